"""The events of a Goal's pull request. `events` says how events are stored, and why none is ever renamed."""

from datetime import datetime
from typing import Literal

from turnkeeper.core.events import Event
from turnkeeper.core.forge_models import Direction, Post, Target, Trouble
from turnkeeper.core.spec import Merging


class PullRequestEvent(Event):
    """The base of these events. None of them changes a Decision, other than through the events that come with it."""


class PullRequestWanted(PullRequestEvent):
    """The Goal is to have a pull request there. For one that was closed, the owner asks to look at it again."""

    target: Target


class BranchPushed(PullRequestEvent):
    """The Goal's branch and the forge's copy of it are both at this commit."""

    commit: str


class PullRequestOpened(PullRequestEvent):
    """The Receipt of opening the pull request."""

    number: int
    url: str


class PullRequestUpdated(PullRequestEvent):
    """The pull request shows the Goal as it was at this revision."""

    revision: int
    is_ready: bool


class BaseChanged(PullRequestEvent):
    """Someone has pointed the pull request at another branch."""

    base: str


class PullRequestEnded(PullRequestEvent):
    """Someone merged or closed the pull request."""

    state: Literal["merged", "closed"]


class CommentTaken(PullRequestEvent):
    """A comment from someone with write access was acted on. `reply` is what it is owed in return."""

    key: str
    author: str
    reply: Post | None = None


class CommentPosted(PullRequestEvent):
    """The Receipt of an owed comment. `at` is None if it was dropped, because it had lost its point."""

    key: str
    at: datetime | None


class CiFailed(PullRequestEvent):
    """CI failed on this commit. With no `todo_id`, it has had all the repairs that it may have."""

    commit: str
    todo_id: str | None
    notice: Post | None = None


class CiPassed(PullRequestEvent):
    """CI passed, after it had failed."""

    commit: str


class ConflictChanged(PullRequestEvent):
    """The pull request conflicts with this commit of its base branch or, with None, does so no more."""

    commit: str | None


class MergeRequested(PullRequestEvent):
    """The Goal must merge this commit of the forge's."""

    merging: Merging


class TroubleChanged(PullRequestEvent):
    """Reading from the forge, or writing to it, has begun to fail in this way or, with None, works again."""

    direction: Direction
    trouble: Trouble | None
