"""Gitea. Its API looks like GitHub's, and each place where it behaves otherwise is noted."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote, urljoin

from pydantic import Field

from turnkeeper.core.forge_models import Check, Comment
from turnkeeper.core.result import Lenient
from turnkeeper.core.values import Model
from turnkeeper.forges.api import ForgeFault
from turnkeeper.forges.forge import Forge, Issue, Labelling, Named, Note, Permission, Pull, Review, User

# A pull request is a draft for as long as its title begins so.
_DRAFT = re.compile(r"((WIP:|\[WIP\])\s*)+", re.IGNORECASE)
# The page of a job of Gitea's Actions: the run's number in its repository, and the job's place in the run.
_JOB_PAGE = re.compile(r"/actions/runs/(\d+)/jobs/(\d+)$")
_TIME = re.compile(r'datetime="([^"]+)"')


class _Commit(Lenient):
    id: str


class _Branch(Lenient):
    commit: _Commit


class _Team(Lenient):
    units_map: dict[str, str] = Field(default_factory=dict)


class _FileComment(Note):
    path: str
    # The line in the new file, or for a removed line in the old one.
    position: int = 0
    original_position: int = 0
    commit_id: str = ""
    diff_hunk: str = ""
    resolver: User | None = None


class _Run(Lenient):
    id: int
    run_number: int


class _Job(Lenient):
    id: int
    html_url: str


class _Event(Note):
    type: str
    label: Named = Field(default_factory=Named)


class _History(Model):
    """The menu of an issue's versions. Each name is HTML, which ends with the version's time."""

    results: list[Named] | None


class Gitea(Forge):
    async def branch_tip(self, branch: str) -> str | None:
        found = await self.api.find(_Branch, f"{self._path}/branches/{quote(branch)}")
        return found.commit.id if found else None

    async def _can_write(self, login: str) -> bool:
        """Only an administrator may ask for another's permission. Anyone may list who can be assigned an issue.

        Those are the people with write access, and also the members of any team that can read pull requests.
        """
        try:
            found = await self.api.find(Permission, f"{self._path}/collaborators/{quote(login, safe='')}/permission")
            return bool(found and found.can_write)
        except ForgeFault as fault:
            if fault.status != 403:
                raise
        if login not in [user.login for user in await self.api.unpaged(User, f"{self._path}/assignees")]:
            return False
        if any(team.units_map.get("repo.code") not in ("write", "admin", "owner") for team in await self._teams()):
            raise ForgeFault(
                "refused",
                f"{self.repository.name} has a team that cannot write, and Gitea tells only an administrator who is in "
                "it. Make the token's user an administrator of the repository.",
            )
        return True

    async def _teams(self) -> list[_Team]:
        try:
            return await self.api.unpaged(_Team, f"{self._path}/teams")
        except ForgeFault as fault:
            if fault.status != 405:  # The repository is a person's, and not an organisation's.
                raise
            return []

    async def changed_pulls(self, since: datetime) -> dict[int, datetime]:
        """The list of issues has pull requests too, and costs Gitea no work in git."""
        moment = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        found = await self.api.all(Issue, f"{self._path}/issues", type="pulls", state="all", since=moment)
        return {each.number: each.updated_at for each in found}

    async def pulls_from(self, branch: str) -> list[Pull]:
        pulls = await self.api.all(Pull, f"{self._path}/pulls", state="open")
        pulls += await anext(self.api.pages(Pull, f"{self._path}/pulls", state="closed", sort="recentupdate"))
        own = [pull for pull in pulls if pull.head.repo.full_name == pull.base.repo.full_name]
        return [pull for pull in own if branch in (pull.head.ref, pull.head.label)]

    async def open_draft(self, branch: str, base: str, title: str, body: str) -> Pull:
        wanted = {"head": branch, "base": base, "title": f"WIP: {title}", "body": body}
        return await self.api.send(Pull, "POST", f"{self._path}/pulls", wanted)

    async def mark_ready(self, pull: Pull) -> None:
        if prefix := _DRAFT.match(pull.title):
            title = pull.title[prefix.end() :]
            await self.api.send(Pull, "PATCH", f"{self._path}/pulls/{pull.number}", {"title": title})

    async def _conversation(self, number: int) -> list[Note]:
        return await self.api.unpaged(Note, f"{self._path}/issues/{number}/comments")

    async def _comments_on_files(self, number: int, reviews: list[Review]) -> list[Comment]:
        """Gitea's API has no threads. Its pages show the comments on one line as one, so that is done here too."""
        found, threads = [], dict[tuple[str, int, int], _FileComment]()
        for review in (review for review in reviews if review.comments_count):
            for each in await self.api.unpaged(
                _FileComment, f"{self._path}/pulls/{number}/reviews/{review.id}/comments"
            ):
                first = threads.setdefault((each.path, each.position, each.original_position), each)
                comment = replace(
                    review.summary(),
                    key=f"line-{each.id}",
                    text=each.body,
                    url=each.html_url,
                    path=each.path,
                    line=each.position or each.original_position or None,
                    commit=each.commit_id,
                    hunk=each.diff_hunk,
                    thread=first.id,
                    is_request=review.is_standing and each.resolver is None,
                )
                found.append(comment)
        return found

    async def checks(self, commit: str) -> list[Check]:
        """Gitea reports a job that was cancelled as a failure."""
        found = await super().checks(commit)
        return [replace(each, state="void") if each.summary == "Has been cancelled" else each for each in found]

    async def log_of(self, commit: str, check: Check) -> str:
        """Gitea lists runs only for a repository's owner. A public job's page gives its log to anyone."""
        if not (page := _JOB_PAGE.search(check.url)):
            return ""
        try:
            runs = await self.api.all(_Run, f"{self._path}/actions/runs", inside="workflow_runs", head_sha=commit)
        except ForgeFault as fault:
            if fault.status not in (403, 404):
                raise
            return await self.api.text(self._page(f"{page[0]}/logs"))
        for run in (run for run in runs if run.run_number == int(page[1])):
            for job in await self.api.all(_Job, f"{self._path}/actions/runs/{run.id}/jobs", inside="jobs"):
                if job.html_url.endswith(page[0]):
                    return await self.api.text(f"{self._path}/actions/jobs/{job.id}/logs")
        return ""

    async def _labelling(self, issue: Issue, label: str) -> Labelling | None:
        events = await self.api.unpaged(_Event, f"{self._path}/issues/{issue.number}/timeline")
        given = [each for each in events if each.type == "label" and each.label.name.lower() == label.lower()]
        if not given or (last := given[-1]).body != "1" or not last.created_at:  # Without "1", it was taken off.
            return None
        later = [each for each in events if each.id > last.id]
        is_renamed = any(each.type == "change_title" for each in later)
        return Labelling(last.id, last.user.account, is_renamed or await self._is_edited(issue, last.created_at, later))

    async def _is_edited(self, issue: Issue, labelled_at: datetime, later: list[_Event]) -> bool:
        """Say whether an issue's text has, or may have, changed since it was labelled. Gitea's API does not tell.

        The page of a public issue lists its edits. Of a private one, only the time of its last change is known. That
        must be the labelling or, if no stranger can edit the issue, a later event such as a comment.
        """
        if (edits := await self._edits_of(issue)) is not None:
            return any(edit >= labelled_at for edit in edits)
        explained = [labelled_at]
        if later and await self.can_write(issue.user.account):
            explained += [each.created_at for each in later if each.created_at]
        return issue.updated_at > max(explained)

    async def _edits_of(self, issue: Issue) -> list[datetime] | None:
        """Return the times of the edits that the issue's page lists, or None if that list cannot be had or read."""
        text = await self.api.text(self._page(f"/issues/{issue.number}/content-history/list"))
        try:
            versions = _History.model_validate_json(text).results or []
            times = [datetime.fromisoformat(_TIME.findall(version.name)[-1]) for version in versions]
        except ValueError, IndexError:
            return None
        return sorted(times)[1:]  # The first is the issue as it was made.

    def _page(self, path: str) -> str:
        return urljoin(self.api.url, f"../{self.repository.name}{path}")
