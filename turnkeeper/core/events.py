"""Everything that can happen to a Goal. `projection` says what each event does to the Goal's state.

An event is stored under the name of its class, with its fields as JSON, and stored histories must always replay. So
neither a class nor a field is ever renamed, and a new field needs a default. That is why some fields keep older names:
`draft` is a snapshot, `slot` a workspace number, and `weakening` a protected change.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar, Literal

from pydantic import Field

from turnkeeper.core.findings import Review
from turnkeeper.core.models import (
    AgentSession,
    Author,
    Candidate,
    CheckRun,
    Closure,
    Denial,
    FinalCheckResult,
    HeldWork,
    Objection,
    Place,
    ProtectedChange,
    Screening,
    Snapshot,
    Step,
    TodoStatus,
    Window,
)
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.scores import Measurement
from turnkeeper.core.spec import GoalSpec, NewTodo, Quota
from turnkeeper.core.values import Model

KINDS: dict[str, type[Event]] = {}


class Event(Model):
    """The base of all events. Each subclass is registered in `KINDS`, by which stored events are read back."""

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls


@dataclass(frozen=True)
class Entry:
    """An event with its number and time in a Goal's history."""

    seq: int
    at: datetime
    event: Event

    @property
    def kind(self) -> str:
        return type(self.event).__name__


class GoalCreated(Event):
    """The first event of every Goal."""

    goal_id: str
    nonce: str
    spec: GoalSpec
    place: Place
    filed: dict[str, str]


class GoalConfigured(Event):
    """The Goal's settings were replaced. `filed` is `turnkeeper.toml` as it was read then."""

    spec: GoalSpec
    filed: dict[str, str]


class GoalMoved(Event):
    """The Goal now works in another place, such as a remote that a cluster's workers share."""

    place: Place


class RepositoryMoved(Event):
    """The owner renamed or moved the Goal's repository, with the plans that are in it."""

    place: Place


class GoalCleared(Event):
    """The owner asked for the Goal's workspaces and logs to be removed."""


class GoalStarted(Event):
    """Someone asked for the Goal to be run, so from now on any worker may carry it on."""


class GoalStopped(Event):
    """The Goal was stopped. No Turn starts or settles until it is resumed."""

    reason: str


class GoalResumed(Event):
    """The stop was lifted."""


class StallLifted(Event):
    """The owner gave a Goal that had halted for getting nowhere another try."""


class NoteLeft(Event):
    """The owner left a note for the next Turn."""

    text: str


class LessonEdited(Event):
    """The owner changed the lesson with this number, or with no number added one. An empty text removes it."""

    number: int | None
    text: str


class BaselineChecked(Event):
    """`--check` ran before any work was done, so that the first prompt can say what already fails."""

    run: CheckRun


class VerdictRecorded(Event):
    """`--done-when` judged a Goal that has `--no-replan` and no open Todo."""

    verdict: FinalCheckResult


class AgentParked(Event):
    """This agent is not to be launched before `until`: its provider is at a limit or overloaded, or it is broken."""

    agent: str
    until: datetime
    overloaded: bool


class PoolSized(Event):
    """A pool's Quota was set. The latest of these events counts, whichever Goal recorded it."""

    pool: str
    quota: Quota


class PlanImported(Event):
    """A plan file was imported. The digest shows later whether the file has changed."""

    source: str
    digest: str


class RestAnnounced(Event):
    """The owner was notified of this halt or end, or, with None, the Goal has moved on from it.

    It keeps a notification from being queued twice. No Decision reads it.
    """

    action: str | None


class NoticeQueued(Event):
    """A notification is to be sent to the `--notify` target."""

    kind: Literal["gate", "halted", "ended"]
    text: str


class NoticeTried(Event):
    """Sending was tried for the notification that the event numbered `seq` had queued."""

    seq: int
    delivered: bool


class BranchEvent(Event):
    """The base of the events in which a Goal's branches move, or must, outside any Turn."""


class BranchAdvanced(BranchEvent):
    """The Goal's branch moved over approved work: to just before that Gate's change, or with no Gate over all of it."""

    commit: str
    before_gate: str | None


class AdvanceDelayed(BranchEvent):
    """The Goal's branch should move over approved work, and cannot just now."""

    reason: str


class CatchUpRequested(BranchEvent):
    """Another branch has commits that the Goal must merge before it may end."""


class BaseMerged(BranchEvent):
    """Another branch was brought in with no agent. The result, `commit`, has passed the checks."""

    # The base branch's commit. None if it was the Goal's own branch, merged into its unapproved one.
    merged: str | None
    commit: str
    flakes: int


class CaughtUp(BranchEvent):
    """The Goal has merged all that it had to, or has a Todo for doing so."""


class ScoreEvent(Event):
    """The base of the measurements of a Goal's score that belong to no Turn."""


class StartingScoreMeasured(ScoreEvent):
    """The score was taken before any work."""

    score: float


class TotalMeasured(ScoreEvent):
    """The Goal's branch was measured afresh against the commit that it builds on."""

    measurement: Measurement


class TodoAdded(Event):
    """A Todo was added, by the owner or by an agent."""

    todo_id: str
    todo: NewTodo
    author: Author
    # A plan can say that it is done already.
    done: bool = False


class TodoChanged(Event):
    """The fields of a Todo that its author sets were replaced."""

    todo_id: str
    todo: NewTodo


class TodoReopened(Event):
    """A Todo that was skipped for leaving its plan is back in the plan."""

    todo_id: str


class TodoClosed(Event):
    """A Todo became done or skipped. `checked` says whether a check passed on its work."""

    todo_id: str
    status: TodoStatus
    author: Author
    summary: str
    checked: bool = False
    changed_nothing: bool = False


class TodoReset(Event):
    """A stalled Todo got a fresh count of tries. Its last feedback and progress are kept."""

    todo_id: str


class WaitEnded(Event):
    """The owner cut short a wait that an agent had asked for.

    With no `todo_id`, the replan's wait ends, and so does every wait for a provider.
    """

    todo_id: str | None


class GateOpened(Event):
    """A question was put to the owner. With `weakening`, it asks for approval of a protected change."""

    gate_id: str
    todo_id: str | None
    question: str
    weakening: ProtectedChange | None = None
    held: HeldWork | None = None
    landed: Snapshot | None = None
    landed_by: str | None = None
    check: str | None = None


class GateAnswered(Event):
    """A Gate was answered, and blocks nothing any more."""

    gate_id: str
    answer: str
    approved: bool = False
    # The Gate went away because its Todo was closed, so `answer` is not the owner's words.
    moot: bool = False


class TurnEvent(Event):
    """The base of the events of one Turn. `phases` lists which of them each phase allows."""

    effect_id: str


class TurnAdmitted(TurnEvent):
    """A Turn began. It reserves one slot of the Quota, and holds its Todo or obligation and a workspace."""

    agent_id: str
    turn_id: str
    todo_id: str | None
    obligation_id: str | None
    managed: bool
    pool: str | None
    slot: int
    lease_expires_at: datetime | None


class LeaseRenewed(TurnEvent):
    """A self-driven host showed that it is still working on the Turn."""

    lease_expires_at: datetime


class WorkspaceReplaced(TurnEvent):
    """The Turn moved to another workspace, because an abandoned attempt may still write in the old one."""

    slot: int


class WorkspacePrepared(TurnEvent):
    """The Turn's workspace was set to the commit `base`, on which its work builds, or to `start` on top of that."""

    base: str
    start: str | None = None
    # For a revert: the tests that it changes, which need no approval, and whether it needs no agent to finish it.
    reverted_tests: list[str] = Field(default_factory=list)
    is_clean_revert: bool = False


class ReviewWaived(TurnEvent):
    """The Turn's work needs no review, because no agent has written it."""


class AgentLaunched(TurnEvent):
    """An agent was started. `launch` counts from 1 in each Turn, and only the latest may store a result."""

    agent: str
    launch: int


class UsageRecorded(TurnEvent):
    """An agent used this much since its previous report. It counts even after the Turn has ended."""

    usage: Usage
    time: timedelta
    session: AgentSession | None
    # The model that the agent says it uses.
    model: str | None = None


class AccountsFound(TurnEvent):
    """The Goal's agents are logged in to these accounts, by kind of agent. Each is a digest, and holds no secret."""

    accounts: dict[str, str]


class WindowsRead(TurnEvent):
    """The provider reported the windows of this account. The latest of these events counts, whichever Goal has it."""

    account: str
    windows: list[Window]


class CommandsDenied(TurnEvent):
    """A sandbox denied these things to the agent's commands."""

    denials: list[Denial]


class ResultStored(TurnEvent):
    """The agent's result was stored, with a snapshot of its files if it changed any."""

    result: TurnResult
    draft: Snapshot | None


class SnapshotScreened(TurnEvent):
    """Files were left out of the Turn's snapshot, or the snapshot cannot land."""

    screening: Screening


class ScoreMeasured(TurnEvent):
    """The Turn's snapshot was measured against its base."""

    measurement: Measurement


class NothingGained(TurnEvent):
    """The Turn counts as a try with no gain: its idea was no better, or it was a replan that had none."""


class ReviewLaunched(TurnEvent):
    """A reviewer was started. `launch` counts from 1 in each Turn, and only the latest may store a verdict."""

    agent: str
    launch: int


class ReviewFailed(TurnEvent):
    """The reviewer ended with no verdict, or with a malformed one."""

    reason: str


class ReviewStored(TurnEvent):
    """The reviewer's verdict on the Turn's snapshot."""

    review: Review


class CheckoutChanged(TurnEvent):
    """These files of the owner's changed while the Turn's commands ran with no sandbox."""

    paths: list[str]


class TurnDelayed(TurnEvent):
    """The Turn's present step is being retried for this reason. An empty reason ends the delay."""

    reason: str


class RebaseBegan(TurnEvent):
    """The Turn joined the line of those that must be rebased and checked again before they land."""


class CandidateRecorded(TurnEvent):
    """The Turn's work was put on top of the Turns ahead of it in that line, or was checked there."""

    candidate: Candidate


class LandingRecorded(TurnEvent):
    """The Turn is about to move the branch from `landing.base` to `landing.commit`.

    It is recorded before git is touched, so that a retry after a crash knows which commit to look for on the branch.
    """

    landing: Snapshot
    checked_by: list[str]
    # Whether it is the unapproved branch that is to move, and what the checks found, which may have run again.
    unapproved: bool = False
    objection: Objection | None = None
    flakes: int = 0


class StepEvent(TurnEvent):
    """The base of the events that are Receipts. The ledger's schema allows one for each `(effect_id, step)`."""

    step: ClassVar[Step]


class Validated(StepEvent):
    """The Receipt of `validate`: whether the result passed, and which commands judged it."""

    step = "validate"
    passed: bool
    checked_by: list[str]
    objection: Objection | None = None
    flakes: int = 0


class WrittenBack(StepEvent):
    """The Receipt of `writeback`. `commit` is None if the branch did not move."""

    step = "writeback"
    commit: str | None


class QuotaSpent(StepEvent):
    """The Receipt of `quota_spend`: the Turn's reservation became a debit."""

    step = "quota_spend"


class QuotaVoided(TurnEvent):
    """The Turn's debit was refunded."""


class TurnClosed(TurnEvent):
    """The Turn ended uncharged, which releases its slot of the Quota.

    The next Turn at the same Todo gets `feedback` in its prompt and `draft` in its workspace, and waits for
    `not_before`. With `held`, it launches no agent and settles that work.
    """

    closure: Closure
    reason: str
    feedback: str = ""
    draft: Snapshot | None = None
    not_before: datetime | None = None
    held: HeldWork | None = None
