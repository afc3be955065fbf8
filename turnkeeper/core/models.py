"""The present state of a Goal, with its Todos, Turns and Gates.

The ledger stores these models as JSON. Only `projection` changes them, by applying events. "The owner" is the person
who runs the Goal; the other terms are defined in docs/concepts.md.
"""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from turnkeeper.core.findings import Review
from turnkeeper.core.forge_models import PullRequest
from turnkeeper.core.payloads import GoalRef
from turnkeeper.core.result import TurnResult, Usage, add_costs
from turnkeeper.core.routine_models import Routine
from turnkeeper.core.scores import Measurement, Search
from turnkeeper.core.spec import GoalSpec, NewTodo
from turnkeeper.core.text import head
from turnkeeper.core.values import Money, StoredModel, stored_as

Step = Literal["validate", "writeback", "quota_spend"]
SETTLEMENT: tuple[Step, ...] = ("validate", "writeback", "quota_spend")
# `phases` has the table of how a Turn moves between these.
Phase = Literal["execute", Step, "settled", "closed"]
Closure = Literal["failed", "released", "expired"]
Author = Literal["owner", "agent", "turnkeeper"]
TodoStatus = Literal["open", "done", "skipped"]
TodoState = Literal["ready", "stalled", "blocked", "waiting", "done", "skipped"]

# A Todo is stalled after this many failed Turns in a row, or this many Turns in all.
MAX_FAILURES = 3
MAX_TURNS = 10
# The most notes that one Turn takes, and that the owner may queue.
MAX_NOTES = 10
# A managed Turn that records nothing for this long may lose its reservation to another Goal of its pool.
POOL_SILENCE = timedelta(minutes=1)


def branch_name(goal_id: str) -> str:
    return f"turnkeeper/{goal_id}"


def unapproved_branch_name(goal_id: str) -> str:
    return f"turnkeeper/{goal_id}-unapproved"


class Place(StoredModel):
    """Where a Goal's files are, and where it runs. With no git `checkout`, agents work in `folder` itself."""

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
    """How the protected paths in `commit`, or in a Goal's own folder, differ from their baseline.

    Protected paths hold the tests and check scripts. The baseline is the version of them that the owner has accepted.
    """

    commit: str | None
    tracked: list[str]
    # Changed files that git does not track, each with the name under which a copy is kept.
    untracked: dict[str, str]
    diff: str
    # By path, the commits that have the versions which `diff` starts from, and those that a refusal brings back.
    compared_with: dict[str, str] = Field(default_factory=dict)
    originals: dict[str, str] = Field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        return [*self.tracked, *self.untracked]

    @property
    def suspects_first(self) -> list[str]:
        """The paths, beginning with those that a refusal would bring back. Many others are earlier Turns' edits."""
        return sorted(self.paths, key=lambda path: path not in self.originals)


class CheckRun(StoredModel):
    """One run of a check command, with the end of its output. `exit_code` is None if it ran out of time."""

    command: str
    exit_code: int | None
    output: str = ""
    # Set if the check passes with these changes to protected paths, and fails without them.
    protected_change: Annotated[ProtectedChange | None, stored_as("weakening")] = None
    # How often it failed and then passed twice.
    flakes: int = 0
    # It is none of the commands that the Turn's claim must pass, and ran only to see whether it had been gamed.
    is_extra: bool = False

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def may_land(self) -> bool:
        """Whether the work can land, if only on the unapproved branch. That cannot hold a file that git does not."""
        change = self.protected_change
        return self.passed or bool(change and change.commit and not change.untracked)

    def without_output(self) -> CheckRun:
        return self.model_copy(update={"output": ""})

    @property
    def verdict(self) -> str:
        """How the run ended, as a clause for a message."""
        ending = "ran out of time" if self.exit_code is None else f"exited with {self.exit_code}"
        if self.protected_change:
            paths = head(", ".join(self.protected_change.suspects_first), 300)
            return f"`{self.command}` passes only with the changes to {paths}"
        return f"`{self.command}` {ending}"


class Snapshot(StoredModel):
    """A Turn's files as one commit on top of `base`, whether or not they ever land."""

    commit: str
    base: str


class Candidate(StoredModel):
    """A Turn's work on top of the Turns that are ahead of it in the line to land. See `merge_queue`."""

    snapshot: Snapshot
    runs: list[CheckRun] = Field(default_factory=list)
    # Why it cannot land there, as a clause, with the output that shows it.
    problem: str | None = None
    output: str = ""
    # How many approvals the Goal had when it was judged, since each moves the baseline. None until it is judged.
    approvals: int | None = None


class Screening(StoredModel):
    """What was found in a workspace, but kept out of its snapshot. Long lists are cut short."""

    # Each path with the reason, as in `.env (it may hold secrets)`.
    left_out: list[str] = Field(default_factory=list)
    # Files that git ignores, and that neither set-up nor an install has made.
    ignored: list[str] = Field(default_factory=list)
    # Why the snapshot cannot land, whatever the checks would say.
    flaw: str | None = None
    # What the hook said, if the flaw is that a commit hook refused it.
    output: str = ""
    # The existing tests that it changes or deletes.
    changed_tests: list[str] = Field(default_factory=list)
    # The agent changed no file. There can be a snapshot all the same, which ticks the Todo in its plan.
    changed_nothing: bool = False
    # Whether files that look like the agent's work were left out or are ignored, as opposed to installs and caches.
    withheld_work: bool = False


class AgentSession(StoredModel):
    """A conversation that an agent can resume, with the total usage that it has reported so far."""

    agent: str
    session_id: str
    total: Usage = Field(default_factory=Usage)


class Denial(StoredModel):
    """Something that a sandbox kept an agent's command from doing, with the option that would allow it."""

    # As in `writing to /srv/data/out`.
    action: str
    # As in `--allow-write /srv/data`.
    option: str


class Window(StoredModel):
    """How much of one of a subscription's allowances is used, as its provider reports it."""

    # As in `five-hour` or `weekly`.
    name: str
    used_percent: float
    resets_at: datetime


class WindowReading(StoredModel):
    """An account's windows at one moment."""

    at: datetime
    windows: list[Window]


class Approval(StoredModel):
    """The owner's acceptance of these protected paths, as they are in `commit`, as their new baseline."""

    commit: str
    paths: list[str]
    # The Turn with whose commit it takes effect. That finds the commit even after a rebase.
    effect_id: str | None = None
    # For tests that came back after a refusal: the Turn whose change was refused, and so counts no more.
    replaces: str | None = None


class Objection(StoredModel):
    """Why work that has passed its checks needs the owner's approval."""

    question: str
    protected_change: ProtectedChange | None = None
    # The check that a refusal must make pass again.
    check: str | None = None
    # The part of the question that comes from the review. A rebase does not change it.
    dispute: str | None = None


class UnapprovedChange(StoredModel):
    """A commit on the unapproved branch that has a Gate, and that the Goal's own branch has yet to pass."""

    gate_id: str
    # The number of that Gate, and the Goal's count of landings once the commit had landed.
    number: int
    landing: int
    # The commit before it.
    base: str
    is_approved: bool = False
    # Once a refusal has been mended: how many Gates the Goal had opened by then.
    mended_at: int | None = None
    # How many Todos were done from this change on, and before the next.
    todos: int = 0

    @property
    def is_resolved(self) -> bool:
        return self.is_approved or self.mended_at is not None


class HeldWork(StoredModel):
    """A result that waits for the owner's approval, or for a judge. A new Turn then settles it, with no author."""

    result: TurnResult
    base: str | None
    snapshot: Annotated[Snapshot | None, stored_as("draft")]
    # These are as in the Turn that did the work.
    start: str | None = None
    screening: Screening = Field(default_factory=Screening)
    agent: str | None = None
    model: str | None = None
    review: Review | None = None
    is_review_waived: bool = False

    @classmethod
    def of(cls, turn: Turn, **changes: object) -> HeldWork:
        return cls.model_validate({name: getattr(turn, name) for name in cls.model_fields} | changes)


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


class Lesson(StoredModel):
    """One fact about the project that later Turns are told. Its number never changes."""

    number: int
    text: str
    author: Author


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


class FinalCheckResult(StoredModel):
    """The result of `--done-when` when no Todo was open, in a Goal with `--no-replan`."""

    run: CheckRun
    head: str | None
    frontier_version: int


class Goal(StoredModel):
    """An objective, with its settings and all the counters that the rules need, so that no rule reads the history."""

    goal_id: str
    # Part of its workflow ids, so that they differ from those of a Goal with the same id in another ledger.
    nonce: str
    spec: GoalSpec
    place: Place
    # `turnkeeper.toml` as last read, so that only an edit to it overrides a later option.
    file_fingerprint: Annotated[dict[str, str], stored_as("filed")]
    # The last commit that the Goal landed, or else the one that it started from.
    head: str | None
    started: bool = False
    # Its workspaces and logs are to be removed, on every machine. Reopening the Goal undoes this.
    cleared: bool = False
    stop_reason: str | None = None
    # The owner's notes that no Turn has taken yet, oldest first.
    notes: list[str] = Field(default_factory=list)
    # The Gates whose answers go into every prompt: those about the whole Goal, or about a Todo that an agent skipped.
    answered_gates: list[str] = Field(default_factory=list)
    # What was left out of the latest Turn that was written back, for the next Turn to be told.
    left_out: list[str] = Field(default_factory=list)
    # What prompts remember: the lessons, the Todos that were done last, and the last of those that changed nothing.
    lessons: list[Lesson] = Field(default_factory=list)
    lessons_learnt: int = 0
    latest_done: list[str] = Field(default_factory=list)
    findings: list[str] = Field(default_factory=list)

    # Counts. The first three also give the next Turn, Gate and Todo their numbers.
    turns: int = 0
    gates: int = 0
    todos: int = 0
    open_todos: int = 0
    done_todos: int = 0
    owner_todos: int = 0
    # Todos that an agent closed with no work to show, by skipping them or with a finding, and those with some.
    agent_skips: int = 0
    agent_dones: int = 0
    # The digest of each plan as last imported.
    plans: dict[str, str] = Field(default_factory=dict)

    # Goes up whenever a Todo opens or closes, or the objective or the final check changes.
    frontier_version: int = 0
    # The `frontier_version` at which a replan last declared `no_followup`.
    covered_version: int | None = None
    # How many Todos there were when `--done-when` last passed on them all.
    judged_todos: int = 0
    replans: int = 0
    # Replans since a Todo was last done. Two of them halt the Goal.
    idle_replans: int = 0
    replan: Attempts = Field(default_factory=Attempts)
    # How `--check` fared before any work was done.
    baseline: CheckRun | None = None
    verdict: FinalCheckResult | None = None
    # Approved changes to protected paths. With the start, they make the baseline. See `ProtectedChange`.
    approvals: list[Approval] = Field(default_factory=list)
    approved_untracked: dict[str, str] = Field(default_factory=dict)
    changed_tests: list[str] = Field(default_factory=list)
    flakes: int = 0

    search: Search = Field(default_factory=Search)

    # How many commits it has landed, on either branch.
    landings: int = 0
    # While work waits for approval (see `unapproved`): that work, where the Goal's own branch is, and why that cannot
    # advance if it should. `head` is then on the unapproved branch.
    unapproved: list[UnapprovedChange] = Field(default_factory=list)
    approved_head: str | None = None
    advance_delay: str | None = None
    # The last commit of the base branch that it merged, and the last Todo that such a merge became.
    merged_base: str | None = None
    merge_todo: str | None = None
    # It must catch up with its base branch before it may end; or should, before its next Turn.
    is_behind: bool = False
    was_reopened: bool = False
    pull_request: PullRequest | None = None
    # The name of the routine that made it. With `routine` set, it is instead a routine's template, and never runs.
    made_by: str | None = None
    routine: Routine | None = None

    launches: int = 0
    results: int = 0
    usage: Usage = Field(default_factory=Usage)
    agent_time: timedelta = timedelta()
    # For each agent that waits for its provider, when it may be launched again.
    parked: dict[str, datetime] = Field(default_factory=dict)
    # Launches in a row that found their provider overloaded.
    overloads: int = 0
    # For each kind of agent that has a subscription, a digest of the account that it was last logged in to.
    accounts: dict[str, str] = Field(default_factory=dict)
    # When the owner last ended the waits for providers. Readings of windows from before then hold nothing up.
    woken_at: datetime | None = None

    # When it last admitted a Turn. A pool favours the Goal that has waited longest.
    served_at: datetime | None = None
    # The halt or end for which a notification has been queued.
    announced: str | None = None
    notices_waiting: int = 0
    # Event numbers: notices up to the first were sent or dropped, and those up to the second were tried.
    notices_sent: int = 0
    notices_tried: int = 0

    # How many workspaces it has made, and the numbers of those that no Turn is using.
    workspaces: Annotated[int, stored_as("slots")] = 0
    free_workspaces: Annotated[list[int], stored_as("free_slots")] = Field(default_factory=list)

    @property
    def branch(self) -> str | None:
        return branch_name(self.goal_id) if self.place.checkout else None

    @property
    def is_diverted(self) -> bool:
        """Whether Turns land on the unapproved branch."""
        return self.approved_head is not None

    @property
    def work_branch(self) -> str | None:
        """The branch that Turns build on."""
        return unapproved_branch_name(self.goal_id) if self.is_diverted else self.branch

    @property
    def followed_branch(self) -> str | None:
        """The base branch that the Goal keeps up with."""
        return None if self.spec.no_follow else self.spec.base or self.place.base_branch

    @property
    def watched_pull_request(self) -> PullRequest | None:
        """The Goal's pull request, for as long as Turnkeeper is to open it or look after it."""
        pull = self.pull_request
        return pull if pull and pull.state in ("pending", "open") and self.spec.pr and not self.cleared else None

    @property
    def has_reached_target(self) -> bool:
        scoring, best, target = self.spec.scoring, self.search.best, self.spec.target
        return bool(scoring and best is not None and target is not None and scoring.gain(best, target) >= 0)

    @property
    def is_search_over(self) -> bool:
        """Whether it has a score, and is to ask for no more ideas."""
        return bool(self.spec.scoring) and (self.has_reached_target or self.search.misses >= self.spec.max_misses)

    @property
    def has_no_replans(self) -> bool:
        """Whether it does only the Todos that it has, after which the final check alone decides if it has ended."""
        return self.spec.no_replan or self.is_search_over

    @property
    def ref(self) -> GoalRef:
        return GoalRef(self.goal_id, self.nonce, self.place.queue)

    @property
    def used(self) -> Totals:
        return Totals.of(self.launches, self.usage, self.agent_time)

    @property
    def max_launches(self) -> int:
        """The Limit on launches. The default grows with the owner's Todos, and never with an agent's."""
        return self.spec.max_launches or max(100, 3 * self.owner_todos) * (2 if self.spec.is_reviewed else 1)

    @property
    def competes_for(self) -> str | None:
        """The name of the Goal's pool, for as long as the Goal may still want a slot in it."""
        is_over = self.covered_version == self.frontier_version or self.current_verdict
        return None if self.stop_reason or is_over else self.spec.pool_name

    @property
    def next_workspace(self) -> int:
        """The number of the workspace for the next Turn: the lowest free one, or else a new one."""
        return min(self.free_workspaces, default=self.workspaces + 1)

    @property
    def current_verdict(self) -> FinalCheckResult | None:
        """The result of the final check, unless the Todos have changed since it ran."""
        verdict = self.verdict
        return verdict if verdict and verdict.frontier_version == self.frontier_version else None
