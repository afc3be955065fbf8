"""Everything that can happen to a Goal. An event is stored under the name of its class."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar, Literal

from turnkeeper.core.models import (
    AgentSession,
    Author,
    CheckRun,
    Closure,
    FinalCheckResult,
    HeldWork,
    Place,
    ProtectedChange,
    Screening,
    Snapshot,
    Step,
    TodoStatus,
)
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.spec import GoalSpec, NewTodo, Quota
from turnkeeper.core.values import Model

KINDS: dict[str, type["Event"]] = {}


class Event(Model):
    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls


@dataclass(frozen=True)
class Entry:
    """An event in its place in a Goal's history."""

    seq: int
    at: datetime
    event: Event

    @property
    def kind(self) -> str:
        return type(self.event).__name__


class GoalCreated(Event):
    goal_id: str
    nonce: str
    spec: GoalSpec
    place: Place
    filed: dict[str, str]


class GoalConfigured(Event):
    spec: GoalSpec
    filed: dict[str, str]


class GoalMoved(Event):
    place: Place


class RepositoryMoved(Event):
    """The owner has renamed or moved the Goal's repository, with the plans that are in it."""

    place: Place


class GoalCleared(Event):
    pass


class GoalStarted(Event):
    """Someone has asked for the Goal to be driven, so a standing worker may carry it on."""


class GoalStopped(Event):
    reason: str


class GoalResumed(Event):
    pass


class StallLifted(Event):
    pass


class NoteLeft(Event):
    text: str


class BaselineChecked(Event):
    run: CheckRun


class VerdictRecorded(Event):
    verdict: FinalCheckResult


class AgentParked(Event):
    agent: str
    until: datetime
    overloaded: bool


class PoolSized(Event):
    """The latest of these, in whichever Goal, is the pool's Quota."""

    pool: str
    quota: Quota


class PlanImported(Event):
    source: str
    digest: str


class RestAnnounced(Event):
    """The halt or end that the owner has been told of, or None once the Goal has left it. No Decision reads this."""

    action: str | None


class NoticeQueued(Event):
    kind: Literal["gate", "halted", "ended"]
    text: str


class NoticeTried(Event):
    seq: int
    delivered: bool


class TodoAdded(Event):
    todo_id: str
    todo: NewTodo
    author: Author
    # A plan can say that it is done already.
    done: bool = False


class TodoChanged(Event):
    todo_id: str
    todo: NewTodo


class TodoReopened(Event):
    todo_id: str


class TodoClosed(Event):
    todo_id: str
    status: TodoStatus
    author: Author
    summary: str
    checked: bool = False


class TodoReset(Event):
    todo_id: str


class WaitEnded(Event):
    """With no `todo_id`, it is the replan's wait and the provider's that end."""

    todo_id: str | None


class GateOpened(Event):
    gate_id: str
    todo_id: str | None
    question: str
    weakening: ProtectedChange | None = None
    held: HeldWork | None = None


class GateAnswered(Event):
    gate_id: str
    answer: str
    approved: bool = False
    # The Gate went away because its Todo was closed, so `answer` is not the owner's words.
    moot: bool = False


class TurnEvent(Event):
    effect_id: str


class TurnAdmitted(TurnEvent):
    """It reserves one slot of the Quota."""

    agent_id: str
    turn_id: str
    todo_id: str | None
    obligation_id: str | None
    managed: bool
    pool: str | None
    slot: int
    lease_expires_at: datetime | None


class LeaseRenewed(TurnEvent):
    lease_expires_at: datetime


class WorkspaceReplaced(TurnEvent):
    slot: int


class WorkspacePrepared(TurnEvent):
    base: str


class AgentLaunched(TurnEvent):
    agent: str
    launch: int


class UsageRecorded(TurnEvent):
    usage: Usage
    time: timedelta
    session: AgentSession | None


class ResultStored(TurnEvent):
    result: TurnResult
    draft: Snapshot | None


class SnapshotScreened(TurnEvent):
    screening: Screening


class CheckoutChanged(TurnEvent):
    paths: list[str]


class TurnDelayed(TurnEvent):
    """The Turn's present step is being retried for this reason. An empty reason ends the delay."""

    reason: str


class RebaseBegan(TurnEvent):
    pass


class LandingRecorded(TurnEvent):
    """The branch may move from `landing.base` to `landing.commit` at any moment after this."""

    landing: Snapshot
    checked_by: list[str]


class StepEvent(TurnEvent):
    """A Receipt. The ledger admits one for each `(effect_id, step)`."""

    step: ClassVar[Step]


class Validated(StepEvent):
    step = "validate"
    passed: bool
    checked_by: list[str]


class WrittenBack(StepEvent):
    step = "writeback"
    commit: str | None


class QuotaSpent(StepEvent):
    step = "quota_spend"


class QuotaVoided(TurnEvent):
    pass


class TurnClosed(TurnEvent):
    """It releases the Turn's slot of the Quota, uncharged."""

    closure: Closure
    reason: str
    feedback: str = ""
    draft: Snapshot | None = None
    not_before: datetime | None = None
