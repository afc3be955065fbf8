"""The present state of a Goal. Only `projection` changes these, by applying events."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from turnkeeper.core.payloads import GoalRef
from turnkeeper.core.result import TurnResult, Usage, add_costs
from turnkeeper.core.spec import GoalSpec, NewTodo
from turnkeeper.core.text import head
from turnkeeper.core.values import Money, StoredModel, stored_as

Step = Literal["validate", "writeback", "quota_spend"]
SETTLEMENT: tuple[Step, ...] = ("validate", "writeback", "quota_spend")
# `phases` has the table of how a Turn moves between these.
Phase = Literal["execute", Step, "settled", "closed"]
Closure = Literal["failed", "released", "expired"]
Author = Literal["owner", "agent"]
TodoStatus = Literal["open", "done", "skipped"]
TodoState = Literal["ready", "stalled", "blocked", "waiting", "done", "skipped"]

MAX_FAILURES = 3
MAX_TURNS = 10
# The most notes that one Turn takes, and that the owner may queue.
MAX_NOTES = 10
POOL_SILENCE = timedelta(minutes=1)


def branch_name(goal_id: str) -> str:
    return f"turnkeeper/{goal_id}"


class Place(StoredModel):
    """Where a Goal works. With no `checkout` it works in `folder` itself."""

    folder: Path
    checkout: Path | None = None
    git_dir: Path | None = None
    start: str | None = None
    # The owner's branch that `start` was taken from, into which the Goal's work is likely to be merged.
    base_branch: str | None = None
    # Where the checkout was when the Goal was made, if it has moved since. A default Goal id is derived from that.
    first_checkout: Path | None = None
    # The machine that has `folder`, and the home from which the Goal was made.
    host: str | None = None
    home: Path | None = None
    # With a remote, the branch lives there. With a queue, the workers that poll it run the Goal.
    remote: str | None = None
    queue: str | None = None


class ProtectedChange(StoredModel):
    """How the protected paths of `commit`, or of a Goal's own folder, differ from their baseline."""

    commit: str | None
    tracked: list[str]
    # Those that git does not hold, each with the name under which a copy is kept.
    untracked: dict[str, str]
    diff: str

    @property
    def paths(self) -> list[str]:
        return [*self.tracked, *self.untracked]


class CheckRun(StoredModel):
    """One run of an owner's command, with the tail of its output."""

    command: str
    exit_code: int | None
    output: str = ""
    # Set on a run that failed only because these changes to protected paths were taken away.
    protected_change: Annotated[ProtectedChange | None, stored_as("weakening")] = None

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def verdict(self) -> str:
        ending = "ran out of time" if self.exit_code is None else f"exited with {self.exit_code}"
        if self.protected_change:
            return (
                f"`{self.command}` passes only with the changes to {head(', '.join(self.protected_change.paths), 300)}"
            )
        return f"`{self.command}` {ending}"


class Snapshot(StoredModel):
    """A Turn's files as one commit on top of `base`, whether or not they ever land."""

    commit: str
    base: str


class Screening(StoredModel):
    """What was found in a workspace when its snapshot was taken. Long lists are cut short."""

    # Each path with the reason, as in `.env (it may hold secrets)`.
    left_out: list[str] = Field(default_factory=list)
    # Files that git ignores, and that neither set-up nor an install has made.
    ignored: list[str] = Field(default_factory=list)
    # Why the snapshot cannot land, whatever the checks would say.
    flaw: str | None = None


class AgentSession(StoredModel):
    """A conversation that an agent can resume, with the running total that it has reported."""

    agent: str
    session_id: str
    total: Usage = Field(default_factory=Usage)


class Approval(StoredModel):
    """These protected paths are the baseline as they are in this commit."""

    commit: str
    paths: list[str]


class HeldWork(StoredModel):
    """A result that waits for the owner's approval. Approved, it is settled by a new Turn with no launch."""

    result: TurnResult
    base: str | None
    snapshot: Annotated[Snapshot | None, stored_as("draft")]


class Attempts(StoredModel):
    """What earlier Turns at one Todo, or at the due replan, leave for the next."""

    turns: int = 0
    failures: int = 0
    waits: int = 0
    not_before: datetime | None = None
    feedback: str = ""
    progress: str = ""
    snapshot: Annotated[Snapshot | None, stored_as("draft")] = None
    session: AgentSession | None = None
    approved: HeldWork | None = None
    # They hold for this Todo alone until its work lands.
    approvals: list[Approval] = Field(default_factory=list)

    @property
    def exhausted(self) -> bool:
        return self.failures >= MAX_FAILURES or self.turns >= MAX_TURNS


class Todo(NewTodo):
    todo_id: str
    number: int
    author: Author
    status: TodoStatus = "open"
    summary: str = ""
    checked: bool = False
    gate_id: str | None = None
    # The Gates about this Todo that the owner has answered, oldest first. Every prompt for it has the answers.
    answered_gates: list[str] = Field(default_factory=list)
    # One of `after` that is still open. When that one closes, the next is looked for.
    waits_on: str | None = None
    attempts: Attempts = Field(default_factory=Attempts)

    @property
    def state(self) -> TodoState:
        if self.status != "open":
            return self.status
        if self.gate_id or self.waits_on:
            return "blocked"
        if self.wait_for or self.asleep:
            return "waiting"
        return "stalled" if self.attempts.exhausted else "ready"

    @property
    def due_at(self) -> datetime | None:
        return max(filter(None, [self.not_before, self.attempts.not_before]), default=None)


class Gate(StoredModel):
    """A question for the owner. With no `todo_id` it blocks the whole Goal."""

    gate_id: str
    todo_id: str | None
    question: str
    protected_change: Annotated[ProtectedChange | None, stored_as("weakening")] = None
    held: HeldWork | None = None
    answer: str | None = None


class Totals(StoredModel):
    """What has been used, in the measures that have Limits."""

    launches: int = 0
    tokens: int = 0
    cost_usd: Money | None = None
    agent_seconds: float = 0

    @classmethod
    def of(cls, launches: int, usage: Usage, time: timedelta) -> "Totals":
        seconds = round(time.total_seconds(), 3)
        return cls(launches=launches, tokens=usage.tokens, cost_usd=usage.cost_usd, agent_seconds=seconds)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            launches=self.launches + other.launches,
            tokens=self.tokens + other.tokens,
            cost_usd=add_costs(self.cost_usd, other.cost_usd),
            agent_seconds=round(self.agent_seconds + other.agent_seconds, 3),
        )


class Receipt(StoredModel):
    step: Step
    at: datetime
    passed: bool = True


class Ending(StoredModel):
    closure: Closure
    reason: str


class Turn(StoredModel):
    effect_id: str
    phase: Phase
    number: int
    agent_id: str
    turn_id: str
    todo_id: str | None
    obligation_id: str | None
    managed: bool
    pool: str | None
    frontier_version: int
    workspace_number: Annotated[int, stored_as("slot")]
    notes: list[str]
    lease_expires_at: datetime | None
    approvals: list[Approval] = Field(default_factory=list)
    base: str | None = None
    admitted_at: datetime | None = None
    launches: int = 0
    # By this Turn, and by the whole Goal when this Turn last added to it.
    used: Totals = Field(default_factory=Totals)
    goal_used: Totals = Field(default_factory=Totals)
    metered_at: datetime
    # Tokens of the running launch for which no cost has come yet.
    uncosted_tokens: int = 0
    session: AgentSession | None = None
    result: TurnResult | None = None
    snapshot: Annotated[Snapshot | None, stored_as("draft")] = None
    screening: Screening = Field(default_factory=Screening)
    # The owner's files that changed while this Turn's commands ran with no sandbox.
    changed_in_checkout: list[str] = Field(default_factory=list)
    rebasing: bool = False
    landing: Snapshot | None = None
    commit: str | None = None
    checked_by: list[str] = Field(default_factory=list)
    receipts: list[Receipt] = Field(default_factory=list)
    ending: Ending | None = None
    voided: bool = False
    # Why the present step is being retried, and since when. Any other event of this Turn ends the delay.
    delay: str | None = None
    delayed_at: datetime | None = None

    @property
    def has_ended(self) -> bool:
        return self.phase in ("settled", "closed")

    @property
    def completed(self) -> list[Step]:
        return [receipt.step for receipt in self.receipts if receipt.passed]

    @property
    def remaining(self) -> list[Step]:
        """The settlement steps that are still to be done, in order."""
        if self.phase == "execute":
            return list(SETTLEMENT)
        return list(SETTLEMENT[SETTLEMENT.index(self.phase) :]) if self.phase in SETTLEMENT else []

    @property
    def step(self) -> str | None:
        """The step that the Turn is at, or None once it has ended."""
        return None if self.has_ended else self.phase

    @property
    def owes_steps(self) -> bool:
        return self.phase in SETTLEMENT

    @property
    def pool_claim_ends(self) -> datetime | None:
        """When other Goals stop counting its reservation, unless its host shows life. Never, once it has a result."""
        if self.managed and self.phase == "execute":
            return self.metered_at + POOL_SILENCE
        return self.lease_expires_at

    @property
    def holds_branch(self) -> bool:
        return (self.rebasing or self.landing is not None) and self.phase == "writeback"

    @property
    def charged_at(self) -> datetime | None:
        return None if self.voided else next((r.at for r in self.receipts if r.step == "quota_spend"), None)


class FinalCheckResult(StoredModel):
    """What `--done-when` said of an empty frontier, in a Goal that does not replan."""

    run: CheckRun
    head: str | None
    frontier_version: int


class Goal(StoredModel):
    goal_id: str
    # Tells this Goal's workflows from those of a namesake in another ledger.
    nonce: str
    spec: GoalSpec
    place: Place
    # `turnkeeper.toml` as last read, so that only an edit to it overrides a later option.
    file_fingerprint: Annotated[dict[str, str], stored_as("filed")]
    head: str | None
    started: bool = False
    # Its workspaces and logs are to go, on every host. Reopening it undoes this.
    cleared: bool = False
    stop_reason: str | None = None
    # The owner's notes that no Turn has taken yet, oldest first.
    notes: list[str] = Field(default_factory=list)
    # The Gates whose answers go into every prompt: those about the whole Goal, or about a Todo that an agent skipped.
    answered_gates: list[str] = Field(default_factory=list)
    # What was left out of the latest Turn that was written back, for the next Turn to be told.
    left_out: list[str] = Field(default_factory=list)

    turns: int = 0
    gates: int = 0
    todos: int = 0
    open_todos: int = 0
    done_todos: int = 0
    owner_todos: int = 0
    agent_skips: int = 0
    agent_dones: int = 0
    # The digest of each plan as last imported.
    plans: dict[str, str] = Field(default_factory=dict)

    frontier_version: int = 0
    covered_version: int | None = None
    # How many Todos there were when `--done-when` last passed on them all.
    judged_todos: int = 0
    replans: int = 0
    idle_replans: int = 0
    replan: Attempts = Field(default_factory=Attempts)
    baseline: CheckRun | None = None
    verdict: FinalCheckResult | None = None
    # The baseline of the protected paths, where it is no longer the start. See `ProtectedChange`.
    approvals: list[Approval] = Field(default_factory=list)
    approved_untracked: dict[str, str] = Field(default_factory=dict)

    launches: int = 0
    results: int = 0
    usage: Usage = Field(default_factory=Usage)
    agent_time: timedelta = timedelta()
    parked: dict[str, datetime] = Field(default_factory=dict)
    overloads: int = 0

    served_at: datetime | None = None
    announced: str | None = None
    notices_waiting: int = 0
    # Event numbers: notices up to the first were sent or dropped, and those up to the second were tried.
    notices_sent: int = 0
    notices_tried: int = 0

    workspaces: Annotated[int, stored_as("slots")] = 0
    free_workspaces: Annotated[list[int], stored_as("free_slots")] = Field(default_factory=list)

    @property
    def branch(self) -> str | None:
        return branch_name(self.goal_id) if self.place.checkout else None

    @property
    def ref(self) -> GoalRef:
        return GoalRef(self.goal_id, self.nonce, self.place.queue)

    @property
    def used(self) -> Totals:
        return Totals.of(self.launches, self.usage, self.agent_time)

    @property
    def max_launches(self) -> int:
        return self.spec.max_launches or max(100, 3 * self.owner_todos)

    @property
    def competes_for(self) -> str | None:
        """Its pool, while it may want a slot."""
        is_over = self.covered_version == self.frontier_version or self.current_verdict
        return None if self.stop_reason or is_over else self.spec.pool_name

    @property
    def next_workspace(self) -> int:
        return min(self.free_workspaces, default=self.workspaces + 1)

    @property
    def current_verdict(self) -> FinalCheckResult | None:
        verdict = self.verdict
        return verdict if verdict and verdict.frontier_version == self.frontier_version else None
