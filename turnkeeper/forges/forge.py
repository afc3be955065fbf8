"""`Forge`: all that Turnkeeper asks of one repository on a forge. It has no way to merge.

GitHub and Gitea share much of their APIs. That part is here, with the models of the replies that both give.
"""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import AliasChoices, Field

from turnkeeper.core.forge_models import Account, Check, CheckState, Comment, Repository
from turnkeeper.core.result import Lenient
from turnkeeper.forges.api import Api

# How long it is remembered that someone has no write access. That someone has it is asked afresh each time.
_STRANGER_SECONDS = 600
# A forge stamps changes in whole seconds. Until a stamp is this old, another change could come and not move it.
SAME_MOMENT = timedelta(seconds=2)


class User(Lenient):
    login: str = "ghost"
    type: str = "User"
    # Gitea's own users, such as that of its Actions, have ids below zero.
    id: int = 0

    @property
    def account(self) -> Account:
        return Account(self.login, is_bot=self.type == "Bot" or self.id < 0)


class Named(Lenient):
    name: str = ""


class _Project(Lenient):
    full_name: str = ""


class _End(Lenient):
    """The head or the base of a pull request."""

    ref: str
    # Gitea keeps the branch's name here once the branch is deleted.
    label: str = ""
    sha: str = ""
    repo: _Project = Field(default_factory=_Project)


class Pull(Lenient):
    """A pull request as the forge has it."""

    number: int
    node_id: str = ""
    html_url: str
    title: str
    body: str = ""
    state: Literal["open", "closed"]
    draft: bool = False
    merged_at: datetime | None = None
    updated_at: datetime
    head: _End
    base: _End

    @property
    def ending(self) -> Literal["merged", "closed"] | None:
        return "merged" if self.merged_at else "closed" if self.state == "closed" else None


class Issue(Lenient):
    number: int
    html_url: str
    title: str
    body: str = ""
    user: User = Field(default_factory=User)
    labels: list[Named] = Field(default_factory=list)
    updated_at: datetime
    # Both forges list pull requests among issues, with this set.
    pull_request: object = None


@dataclass(frozen=True)
class Labelling:
    """The latest time that an issue was given a label."""

    event: int
    by: Account
    # Whether its title or text has, or may have, changed since.
    is_edited: bool


class Note(Lenient):
    """What all kinds of comment have."""

    id: int
    user: User = Field(default_factory=User)
    body: str = ""
    html_url: str = ""
    created_at: datetime | None = Field(None, validation_alias=AliasChoices("created_at", "submitted_at"))


class Review(Note):
    state: str
    dismissed: bool = False
    comments_count: int = 0

    @property
    def key(self) -> str:
        return f"review-{self.id}"

    @property
    def is_submitted(self) -> bool:
        return self.state not in ("PENDING", "REQUEST_REVIEW")

    @property
    def is_standing(self) -> bool:
        return not (self.dismissed or self.state == "DISMISSED")

    def summary(self) -> Comment:
        assert self.created_at
        is_request = self.is_standing and self.state != "APPROVED"
        author = self.user.account
        return Comment(self.key, author, self.body, self.created_at, self.html_url, self.key, is_request=is_request)


class _Status(Lenient):
    context: str
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    description: str = ""
    target_url: str = ""
    updated_at: datetime | None = None


class _Permissions(Lenient):
    push: bool = True


class About(Lenient):
    """A repository's own settings, and what the token's user may do in it."""

    default_branch: str
    permissions: _Permissions = Field(default_factory=_Permissions)


class Permission(Lenient):
    permission: str

    @property
    def can_write(self) -> bool:
        return self.permission in ("write", "admin", "owner")


class Forge(ABC):
    """One repository. Every method may raise `ForgeFault`."""

    def __init__(self, repository: Repository, api: Api) -> None:
        self.repository, self.api, self._path = repository, api, f"/repos/{repository.name}"
        self._strangers: dict[str, float] = {}
        self._labellings: dict[tuple[int, str], tuple[datetime, int]] = {}

    async def about(self) -> About:
        return await self.api.get(About, self._path)

    @abstractmethod
    async def branch_tip(self, branch: str) -> str | None:
        """Return a branch's commit, or None if there is no such branch."""

    async def can_write(self, account: Account) -> bool:
        """Say whether this is a person with write access. A bot is never one, since anyone may be behind its words."""
        if account.is_bot or self._strangers.get(account.login, 0) > time.monotonic():
            return False
        if await self._can_write(account.login):
            return True
        self._strangers[account.login] = time.monotonic() + _STRANGER_SECONDS
        return False

    @abstractmethod
    async def _can_write(self, login: str) -> bool: ...

    async def is_self(self, account: Account) -> bool:
        """Say whether this is who the token logs in as. An app's token cannot ask that, and writes as a bot."""
        user = await self.api.find(User, "/user", absent=(403, 404))
        return account.login == user.login if user else account.is_bot

    # Pull requests.

    @abstractmethod
    async def changed_pulls(self, since: datetime) -> dict[int, datetime]:
        """Return the pull requests that have changed since then, each with the time of its last change."""

    @abstractmethod
    async def pulls_from(self, branch: str) -> list[Pull]:
        """Return the pull requests of one of this repository's own branches: the open ones, and those closed lately."""

    async def pull(self, number: int) -> Pull:
        return await self.api.get(Pull, f"{self._path}/pulls/{number}")

    @abstractmethod
    async def open_draft(self, branch: str, base: str, title: str, body: str) -> Pull: ...

    async def set_body(self, pull: Pull, body: str) -> None:
        await self.api.send(Pull, "PATCH", f"{self._path}/pulls/{pull.number}", {"body": body})

    @abstractmethod
    async def mark_ready(self, pull: Pull) -> None: ...

    # Comments.

    async def comments(self, number: int) -> list[Comment]:
        """Return all that has been said on a pull request, oldest first, as it was written."""
        notes = await self._conversation(number)
        found = [
            Comment(f"comment-{note.id}", note.user.account, note.body, note.created_at, note.html_url)
            for note in notes
            if note.created_at
        ]
        reviews = await self.api.all(Review, f"{self._path}/pulls/{number}/reviews")
        if reviews := [review for review in reviews if review.is_submitted]:
            found += [review.summary() for review in reviews] + await self._comments_on_files(number, reviews)
        return sorted(found, key=lambda comment: comment.at)

    async def _conversation(self, number: int) -> list[Note]:
        return await self.api.all(Note, f"{self._path}/issues/{number}/comments")

    @abstractmethod
    async def _comments_on_files(self, number: int, reviews: list[Review]) -> list[Comment]: ...

    async def post(self, number: int, text: str, *, answers: str = "", thread: int | None = None) -> Note:
        """Post a comment. A reply goes into its thread if the forge allows, and otherwise links to what it answers."""
        text = f"In reply to {answers}\n\n{text}" if answers else text
        return await self.api.send(Note, "POST", f"{self._path}/issues/{number}/comments", {"body": text})

    # CI.

    async def checks(self, commit: str) -> list[Check]:
        """Return the latest result of each of a commit's checks."""
        states: dict[str, CheckState] = {"pending": "pending", "failure": "failed", "error": "failed"}
        statuses = await self.api.all(_Status, f"{self._path}/commits/{commit}/status", inside="statuses")
        return [
            Check(each.context, states.get(each.state, "passed"), each.updated_at, each.description, each.target_url)
            for each in statuses
        ]

    @abstractmethod
    async def log_of(self, commit: str, check: Check) -> str:
        """Return the end of a check's log, or "" if the forge has none. No other site is ever asked for one."""

    # Issues.

    async def labelled_issues(self, label: str) -> list[Issue]:
        """Return the open issues that have this label, oldest first."""
        issues = await self.api.all(Issue, f"{self._path}/issues", state="open", labels=label)
        # Asked for a label that does not exist, Gitea lists every issue.
        found = [each for each in issues if label.lower() in [has.name.lower() for has in each.labels]]
        return sorted((issue for issue in found if issue.pull_request is None), key=lambda issue: issue.number)

    async def new_labelling(self, issue: Issue, label: str, known: int | None) -> Labelling | None:
        """Find out who labelled an issue, unless that is the event `known`. No edit since the issue was read is missed.

        An issue keeps its label for as long as its Goal takes, so one that has not changed costs no request.
        """
        if known and self._labellings.get((issue.number, label)) == (issue.updated_at, known):
            return None
        is_stamp_final = self.api.now - issue.updated_at > SAME_MOMENT
        if (found := await self._labelling(issue, label)) and is_stamp_final:
            self._labellings[issue.number, label] = issue.updated_at, found.event
        return found if found and found.event != known else None

    @abstractmethod
    async def _labelling(self, issue: Issue, label: str) -> Labelling | None: ...
