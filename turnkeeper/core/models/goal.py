"""A Goal, and the place where it works."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

from pydantic import Field

from turnkeeper.core.forge_models import PullRequest
from turnkeeper.core.models.todo import Attempts, Author
from turnkeeper.core.models.turn import Totals
from turnkeeper.core.models.work import Approval, CheckRun
from turnkeeper.core.payloads import GoalRef
from turnkeeper.core.result import Usage
from turnkeeper.core.routine_models import Routine
from turnkeeper.core.scores import Search
from turnkeeper.core.spec import GoalSpec
from turnkeeper.core.values import StoredModel, stored_as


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


class Lesson(StoredModel):
    """One fact about the project that later Turns are told. Its number never changes."""

    number: int
    text: str
    author: Author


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
