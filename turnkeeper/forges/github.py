"""GitHub, and GitHub Enterprise Server. Its REST API cannot mark a draft ready or date an edit, so GraphQL does."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

from pydantic import Field

from turnkeeper.core.forge_models import Check, CheckState, Comment
from turnkeeper.core.result import Lenient
from turnkeeper.core.text import one_line
from turnkeeper.forges.api import ForgeFault
from turnkeeper.forges.forge import Forge, Issue, Labelling, Named, Note, Permission, Pull, Review, User

_MARK_READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""
# A pull request is some twenty kilobytes of a list, and most changes are to the first few.
_CHANGES_A_PAGE = 20


class _Object(Lenient):
    sha: str


class _Ref(Lenient):
    object: _Object


class _FileComment(Note):
    pull_request_review_id: int = 0
    in_reply_to_id: int | None = None
    path: str
    original_line: int | None = None
    original_commit_id: str
    diff_hunk: str = ""


class _Output(Lenient):
    title: str = ""
    summary: str = ""
    text: str = ""


class _App(Lenient):
    slug: str = ""


class _CheckRun(Lenient):
    id: int
    name: str
    status: str
    conclusion: str = ""
    completed_at: datetime | None = None
    html_url: str = ""
    output: _Output
    app: _App = Field(default_factory=_App)

    @property
    def state(self) -> CheckState:
        if self.status != "completed":
            return "pending"
        if self.conclusion in ("failure", "timed_out"):
            return "failed"
        return "passed" if self.conclusion in ("success", "neutral", "skipped") else "void"


class _IssueEvent(Lenient):
    id: int
    event: str
    actor: User = Field(default_factory=User)
    label: Named = Field(default_factory=Named)
    created_at: datetime


class _GraphError(Lenient):
    type: str = ""
    message: str = ""


class _GraphReply(Lenient):
    data: dict[str, Any] = Field(default_factory=dict)
    errors: list[_GraphError] = Field(default_factory=list)


class GitHub(Forge):
    async def branch_tip(self, branch: str) -> str | None:
        ref = await self.api.find(_Ref, f"{self._path}/git/ref/heads/{quote(branch)}")
        return ref.object.sha if ref else None

    async def _can_write(self, login: str) -> bool:
        found = await self.api.find(Permission, f"{self._path}/collaborators/{quote(login, safe='')}/permission")
        return bool(found and found.can_write)

    async def changed_pulls(self, since: datetime) -> dict[int, datetime]:
        changed: dict[int, datetime] = {}
        query = {"state": "all", "sort": "updated", "direction": "desc"}
        async for page in self.api.pages(Pull, f"{self._path}/pulls", size=_CHANGES_A_PAGE, **query):
            changed |= {pull.number: pull.updated_at for pull in page if pull.updated_at >= since}
            if page and page[-1].updated_at < since:
                break
        return changed

    async def pulls_from(self, branch: str) -> list[Pull]:
        owner = self.repository.name.partition("/")[0]
        return await self.api.all(Pull, f"{self._path}/pulls", state="all", head=f"{owner}:{branch}")

    async def open_draft(self, branch: str, base: str, title: str, body: str) -> Pull:
        wanted = {"head": branch, "base": base, "title": title, "body": body}
        try:
            return await self.api.send(Pull, "POST", f"{self._path}/pulls", {**wanted, "draft": True})
        except ForgeFault as fault:
            if fault.status != 422 or "draft pull requests are not supported" not in str(fault).lower():
                raise
        return await self.api.send(Pull, "POST", f"{self._path}/pulls", wanted)

    async def mark_ready(self, pull: Pull) -> None:
        await self._graphql(_MARK_READY, id=pull.node_id)

    async def _comments_on_files(self, number: int, reviews: list[Review]) -> list[Comment]:
        by_id = {review.id: review for review in reviews}
        return [
            Comment(
                f"line-{each.id}",
                each.user.account,
                each.body,
                each.created_at,
                each.html_url,
                review=review.key,
                path=each.path,
                line=each.original_line,
                commit=each.original_commit_id,
                hunk=each.diff_hunk,
                thread=each.in_reply_to_id or each.id,
                is_request=review.is_standing,
            )
            for each in await self.api.all(_FileComment, f"{self._path}/pulls/{number}/comments")
            if each.created_at and (review := by_id.get(each.pull_request_review_id))
        ]

    async def post(self, number: int, text: str, *, answers: str = "", thread: int | None = None) -> Note:
        if thread:
            path = f"{self._path}/pulls/{number}/comments/{thread}/replies"
            try:
                return await self.api.send(Note, "POST", path, {"body": text})
            except ForgeFault as fault:
                if fault.status not in (404, 422):  # The thread is deleted, or the token's user has a review pending.
                    raise
        return await super().post(number, text, answers=answers)

    async def checks(self, commit: str) -> list[Check]:
        runs = await self.api.all(_CheckRun, f"{self._path}/commits/{commit}/check-runs", inside="check_runs")
        return await super().checks(commit) + [
            Check(
                run.name,
                run.state,
                run.completed_at,
                "\n".join(filter(None, [run.output.title, run.output.summary, run.output.text])),
                run.html_url,
                job=run.id if run.app.slug == "github-actions" else None,  # A job of Actions has its check run's id.
            )
            for run in runs
        ]

    async def log_of(self, commit: str, check: Check) -> str:
        return await self.api.text(f"{self._path}/actions/jobs/{check.job}/logs") if check.job else ""

    async def _labelling(self, issue: Issue, label: str) -> Labelling | None:
        events = await self.api.all(_IssueEvent, f"{self._path}/issues/{issue.number}/events")
        given = [each for each in events if each.event == "labeled" and each.label.name.lower() == label.lower()]
        if not given:
            return None
        last = max(given, key=lambda each: (each.created_at, each.id))
        owner, _, name = self.repository.name.partition("/")
        data = await self._graphql(_LAST_EDIT, owner=owner, name=name, number=issue.number)
        edits = [each.created_at for each in events if each.event == "renamed"]
        if edited_at := data["repository"]["issue"]["lastEditedAt"]:
            edits.append(datetime.fromisoformat(edited_at))
        return Labelling(last.id, last.actor.account, is_edited=any(edit >= last.created_at for edit in edits))

    async def _graphql(self, query: str, **variables: object) -> dict[str, Any]:
        url = f"{self.api.url.removesuffix('/v3')}/graphql"
        reply = await self.api.send(_GraphReply, "POST", url, {"query": query, "variables": variables})
        if any(error.type == "RATE_LIMITED" for error in reply.errors):
            raise self.api.pause({})
        if reply.errors:
            raise ForgeFault("refused", f"{self.api.host} refuses: {one_line(reply.errors[0].message, 300)}")
        return reply.data
