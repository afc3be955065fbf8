"""What the ledger stores about a Goal's pull request, and what the rules are told of a forge."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from turnkeeper.core.spec import Merging
from turnkeeper.core.values import StoredModel

ForgeKind = Literal["github", "gitea"]
# Reading a pull request and writing to it can fail apart, as when the token may only read.
Direction = Literal["read", "write"]
# A check is `void` if it has ended and says nothing of the commit, as when it was cancelled.
CheckState = Literal["pending", "passed", "failed", "void"]
PullRequestState = Literal["pending", "open", "merged", "closed"]


class Repository(StoredModel):
    """A repository on a forge. It holds no token."""

    kind: ForgeKind
    # The address of the forge's API, and the one that git pushes to.
    api: str
    git_url: str
    # As in `owner/project`.
    name: str


class Target(StoredModel):
    """Where a Goal's pull request is to go, and the issue that merging it closes."""

    repository: Repository
    base: str
    issue: int | None = None


class Trouble(StoredModel):
    """Why the forge cannot be used just now. An outage and a rate limit pass; the other kinds need the owner."""

    kind: Literal["outage", "rate_limit", "token", "refused"]
    reason: str

    @property
    def needs_owner(self) -> bool:
        return self.kind in ("token", "refused")


class Post(StoredModel):
    """A comment that Turnkeeper owes. It carries its key unseen, by which a retry finds that it is already there."""

    key: str
    # It asks a Gate's question, or tells what became of a Todo, or else has a fixed text.
    gate_id: str | None = None
    todo_id: str | None = None
    text: str = ""
    # The address of the comment that it answers, and that comment's review thread if it is in one.
    answers: str = ""
    thread: int | None = None


class PullRequest(Target):
    """A Goal's pull request, as far as the ledger knows. It is `pending` until there is something to show."""

    state: PullRequestState = "pending"
    number: int | None = None
    url: str | None = None
    is_ready: bool = False
    # The commit at which the Goal's branch and the forge's copy of it were last the same.
    pushed: str | None = None
    # `revision` goes up with each event that the pull request should show, and `published` follows it.
    revision: int = 0
    published: int = 0
    owed: list[Post] = Field(default_factory=list)
    # When each Gate's question was posted, by the forge's clock.
    asked_at: dict[str, datetime] = Field(default_factory=dict)
    # The keys of the comments and of the failed runs of CI that have been acted on.
    taken: list[str] = Field(default_factory=list)
    # How many repairs CI has had since it last passed, and the commit on which it failed once too often.
    repairs: int = 0
    unrepaired: str | None = None
    # The forge's commits that the Goal must merge: the base branch in a conflict, or a person's push. By branch.
    to_merge: dict[str, Merging] = Field(default_factory=dict)
    # The commit of the base branch that it conflicts with, if it does.
    conflict: str | None = None
    troubles: dict[Direction, Trouble] = Field(default_factory=dict)


@dataclass(frozen=True)
class Account:
    """Someone on a forge."""

    login: str
    is_bot: bool = False


@dataclass(frozen=True)
class Comment:
    """A comment on a pull request: in its conversation, on a line, or as the summary of a review."""

    key: str
    author: Account
    text: str
    at: datetime
    url: str
    # The key of the review that it belongs to. A review's summary has its own key here.
    review: str | None = None
    # For a comment on a file: where it is, the diff up to there, and the thread in which to reply.
    path: str | None = None
    line: int | None = None
    commit: str = ""
    hunk: str = ""
    thread: int | None = None
    # False for what nobody expects a change for: an approval's summary, or a comment that is resolved or dismissed.
    is_request: bool = True


@dataclass(frozen=True)
class Check:
    """One check of a commit in the forge's CI."""

    name: str
    state: CheckState
    at: datetime | None = None
    summary: str = ""
    url: str = ""
    # The id by which the forge gives out its log, if it has one.
    job: int | None = None
