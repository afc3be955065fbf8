"""A Turn, with its Receipts and what it has used."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from turnkeeper.core.findings import Review
from turnkeeper.core.models.work import AgentSession, Approval, Candidate, Denial, Objection, Screening, Snapshot
from turnkeeper.core.result import TurnResult, Usage, add_costs
from turnkeeper.core.scores import Measurement
from turnkeeper.core.values import Money, StoredModel, stored_as

Step = Literal["validate", "writeback", "quota_spend"]
SETTLEMENT: tuple[Step, ...] = ("validate", "writeback", "quota_spend")
# `phases` has the table of how a Turn moves between these.
Phase = Literal["execute", Step, "settled", "closed"]
Closure = Literal["failed", "released", "expired"]
# The most notes that one Turn takes, and that the owner may queue.
MAX_NOTES = 10
# A managed Turn that records nothing for this long may lose its reservation to another Goal of its pool.
POOL_SILENCE = timedelta(minutes=1)


class Totals(StoredModel):
    """What has been used, in the four measures that have Limits."""

    launches: int = 0
    tokens: int = 0
    cost_usd: Money | None = None
    agent_seconds: float = 0

    @classmethod
    def of(cls, launches: int, usage: Usage, time: timedelta) -> Totals:
        seconds = round(time.total_seconds(), 3)
        return cls(launches=launches, tokens=usage.tokens, cost_usd=usage.cost_usd, agent_seconds=seconds)

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            launches=self.launches + other.launches,
            tokens=self.tokens + other.tokens,
            cost_usd=add_costs(self.cost_usd, other.cost_usd),
            agent_seconds=round(self.agent_seconds + other.agent_seconds, 3),
        )


class Receipt(StoredModel):
    """The stored outcome of one settlement step."""

    step: Step
    at: datetime
    passed: bool = True


class Ending(StoredModel):
    """Why a Turn closed uncharged. Only `failed` counts against its Todo."""

    closure: Closure
    reason: str


class Turn(StoredModel):
    """One bounded piece of agent work, bound for life to one Todo or to one replan (its "obligation")."""

    # `GOAL:AGENT:BINDING:TURN`. Each settlement step is idempotent by this id.
    effect_id: str
    phase: Phase
    number: int
    agent_id: str
    turn_id: str
    todo_id: str | None
    obligation_id: str | None
    # True if a worker launches its agent, and False if a self-driven host does the work.
    managed: bool
    pool: str | None
    # The Goal's `frontier_version` when this Turn was admitted.
    frontier_version: int
    workspace_number: Annotated[int, stored_as("slot")]
    # The owner's notes that it took from the Goal. They go back if it closes with no result.
    notes: list[str]
    lease_expires_at: datetime | None
    approvals: list[Approval] = Field(default_factory=list)
    # The commit on which its work builds.
    base: str | None = None
    # The commit that its agent starts from, if that is `base` with a merge, a revert or earlier tests brought back.
    start: str | None = None
    # Its `start` is a whole revert, so it launches no agent.
    is_clean_revert: bool = False
    # The kind of agent that was launched last, or a self-driven host's id, and its model if that is known.
    agent: str | None = None
    model: str | None = None
    admitted_at: datetime | None = None
    launches: int = 0
    # What this Turn has used, and what the whole Goal had used when this Turn last added to that.
    used: Totals = Field(default_factory=Totals)
    goal_used: Totals = Field(default_factory=Totals)
    # The latest of its admission, its launches and its reports of usage.
    metered_at: datetime
    # Tokens of the running launch for which no cost has come yet.
    uncosted_tokens: int = 0
    session: AgentSession | None = None
    result: TurnResult | None = None
    snapshot: Annotated[Snapshot | None, stored_as("draft")] = None
    screening: Screening = Field(default_factory=Screening)
    # The owner's files that changed while this Turn's commands ran with no sandbox.
    changed_in_checkout: list[str] = Field(default_factory=list)
    denials: list[Denial] = Field(default_factory=list)
    measurement: Measurement | None = None
    # Its review: the reviewer that was launched last, why earlier launches gave no verdict, and their part of `used`.
    review: Review | None = None
    reviewer: str | None = None
    review_launches: int = 0
    review_failures: list[str] = Field(default_factory=list)
    review_used: Totals = Field(default_factory=Totals)
    # The owner has overruled the reviewer, or no agent wrote the work.
    is_review_waived: bool = False
    # Once a reviewer is launched, `session` is that reviewer's, and the author's is kept here.
    session_before_review: AgentSession | None = None
    # Whether it is in the line to land, the number of the event before it joined, and what it offers to land.
    rebasing: bool = False
    queued_at: int = 0
    candidate: Candidate | None = None
    # The commit that it is about to put on the branch, and then the one that it did put there.
    landing: Snapshot | None = None
    commit: str | None = None
    objection: Objection | None = None
    lands_unapproved: bool = False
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
    def has_changes(self) -> bool:
        """Whether its claim is about files that the agent changed. A tick in a plan is not such a change."""
        return bool(self.snapshot and self.result and self.result.lands_files and not self.screening.changed_nothing)

    @property
    def has_gain(self) -> bool:
        """Whether it was measured, and beat its base by more than the noise."""
        return bool(self.measurement and self.measurement.comparison and self.measurement.comparison.is_gain)

    @property
    def dispute(self) -> str | None:
        """The question for the owner that its review has left open."""
        return self.objection.dispute if self.objection else None

    @property
    def authors_session(self) -> AgentSession | None:
        """The conversation that the next Turn at this Todo resumes. It is never a reviewer's."""
        return self.session_before_review if self.review_launches else self.session

    @property
    def completed(self) -> list[Step]:
        """The settlement steps that have passed, in order."""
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
        """Whether the Turn has a result and is not yet settled or closed."""
        return self.phase in SETTLEMENT

    @property
    def pool_claim_ends(self) -> datetime | None:
        """When other Goals in its pool stop counting this Turn's reservation.

        A worker puts that time off by recording usage, and a self-driven host by renewing its lease. It is None once
        the Turn has a result, because such a Turn keeps its reservation until it settles.
        """
        if self.managed and self.phase == "execute":
            return self.metered_at + POOL_SILENCE
        return self.lease_expires_at

    @property
    def holds_branch(self) -> bool:
        """Whether this Turn is landing its work, or is in the line to, so that later Turns must wait for it."""
        return (self.rebasing or self.landing is not None) and self.phase == "writeback"

    @property
    def charged_at(self) -> datetime | None:
        """When the Turn's debit was posted. None if it has no debit, or the debit was refunded."""
        return None if self.voided else next((r.at for r in self.receipts if r.step == "quota_spend"), None)
