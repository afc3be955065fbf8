"""A Todo with its earlier attempts, and the Gates that can block it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from turnkeeper.core.findings import Review
from turnkeeper.core.models.work import AgentSession, Approval, HeldWork, ProtectedChange, Snapshot
from turnkeeper.core.spec import NewTodo
from turnkeeper.core.values import StoredModel, stored_as

Author = Literal["owner", "agent", "turnkeeper"]
TodoStatus = Literal["open", "done", "skipped"]
TodoState = Literal["ready", "stalled", "blocked", "waiting", "done", "skipped"]

# A Todo is stalled after this many failed Turns in a row, or this many Turns in all.
MAX_FAILURES = 3
MAX_TURNS = 10


class Attempts(StoredModel):
    """What earlier Turns at one Todo, or at the replan that is due, pass on to the next Turn."""

    turns: int = 0
    # Failed Turns since the last writeback.
    failures: int = 0
    # How often an agent has asked to wait, and when the latest wait ends.
    waits: int = 0
    not_before: datetime | None = None
    # Why the last attempt failed, and the summary of the last one that was written back.
    feedback: str = ""
    progress: str = ""
    # Work that did not land, from which the next Turn starts.
    snapshot: Annotated[Snapshot | None, stored_as("draft")] = None
    session: AgentSession | None = None
    # Held work that the next Turn is to settle.
    approved: HeldWork | None = None
    # The reviews that have rejected this Todo's work, oldest first.
    rejections: list[Review] = Field(default_factory=list)
    # These hold for this Todo alone until its work lands. Then they pass to the Goal.
    approvals: list[Approval] = Field(default_factory=list)

    @property
    def exhausted(self) -> bool:
        """Whether so many Turns have been tried that a replan, or the owner, must step in."""
        return self.failures >= MAX_FAILURES or self.turns >= MAX_TURNS


class Todo(NewTodo):
    """One unit of work in a Goal, with its progress. `NewTodo` has the fields that its author sets."""

    todo_id: str
    number: int
    author: Author
    status: TodoStatus = "open"
    summary: str = ""
    # Whether a check passed on the Turn that finished it.
    checked: bool = False
    # The commits with which its Turns have landed changes, and the Goal's count of landings when it was done.
    commits: list[str] = Field(default_factory=list)
    done_at_landing: int = 0
    # It was done with no change to any file, so its summary is a finding.
    changed_nothing: bool = False
    # The open Gate that blocks it.
    gate_id: str | None = None
    # The Gates about this Todo that the owner has answered, oldest first. Every prompt for it has the answers.
    answered_gates: list[str] = Field(default_factory=list)
    # One of `after` that is still open. When that one closes, the next is looked for.
    waits_on: str | None = None
    attempts: Attempts = Field(default_factory=Attempts)

    @property
    def state(self) -> TodoState:
        """The status, with `open` divided by what, if anything, keeps the Todo from running."""
        if self.status != "open":
            return self.status
        if self.gate_id or self.waits_on:
            return "blocked"
        if self.wait_for or self.asleep:
            return "waiting"
        return "stalled" if self.attempts.exhausted else "ready"

    @property
    def due_at(self) -> datetime | None:
        """The earliest time at which it may run: the later of the owner's time and the one that an agent asked for."""
        return max(filter(None, [self.not_before, self.attempts.not_before]), default=None)


class Gate(StoredModel):
    """A question for the owner. With no `todo_id` it blocks the whole Goal."""

    gate_id: str
    todo_id: str | None
    question: str
    protected_change: Annotated[ProtectedChange | None, stored_as("weakening")] = None
    held: HeldWork | None = None
    # Set if the work has landed on the unapproved branch, with the Turn that landed it. Such a Gate blocks no Todo.
    landed: Snapshot | None = None
    landed_by: str | None = None
    check: str | None = None
    answer: str | None = None

    @property
    def asks_for_approval(self) -> bool:
        """Whether it is about work that can be approved or turned down, as opposed to a question in words."""
        return bool(self.protected_change or self.held or self.landed)
