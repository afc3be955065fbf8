"""The reconciler: it keeps the workflows true to the ledger.

The owner's commands only write to the ledger, so there is no signal for a crash to lose. The reconciler sees each such
change and does one of three things, all of which are safe to repeat:

- It wakes the Goal's workflow, which then decides for itself what to do.
- It starts a workflow that is missing: a Goal's, a Turn's, or that of a background job.
- It reports a Turn that is stuck (see `stuck.py`).

It terminates a workflow in one case only: when the Goal has moved to a cluster, and left the workflow behind on task
queues that no worker will poll again.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from temporalio.client import Client

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core.agenda import NEWS, Outlook, is_news, outlook
from turnkeeper.core.events import GoalMoved
from turnkeeper.core.goal_state import turn_input_of
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.payloads import Role
from turnkeeper.logs import log
from turnkeeper.worker import starting, stuck
from turnkeeper.worker.goal_watcher import NEVER, GoalWatcher

# A healthy workflow fills a free lane, and most steps end, before the reconciler looks into either.
_EMPTY_LANE_SECONDS, _FIRST_INSPECTION_SECONDS = 1, 3
_LONGEST_GAP_SECONDS = 20


@dataclass
class _Memory:
    """What the reconciler knows of one Goal from its earlier visits."""

    # The number of the last event that the Goal's workflow has been told of, or None before the first visit.
    position: int | None = None
    # How many Turns had ended when the workflow last had every lane busy, or was woken.
    ended_turns: int = 0
    was_held_by_pool: bool = False
    has_checked_for_move: bool = False
    # Whether the Goal was already at rest at the first visit. Its workflow may then have had nobody to tell it so.
    may_have_missed_rest: bool = False
    # For each thing that is checked now and then: when that is next due, and the gap after that.
    checks: dict[object, tuple[float, float]] = field(default_factory=dict)


class _Checks:
    """Spaces out one visit's checks. Whatever stays the same from visit to visit is checked less and less often."""

    def __init__(self, memory: _Memory) -> None:
        self._earlier, self.now = memory.checks, dict[object, tuple[float, float]]()

    def is_due(self, key: object, first_in: float = 0) -> bool:
        """Say whether to run the check with this key now, and schedule its next run. A new key waits `first_in`."""
        now = time.monotonic()
        due, gap = self._earlier.get(key, (now + first_in, max(first_in, 1)))
        self.now[key] = (now + gap, min(2 * gap, _LONGEST_GAP_SECONDS)) if due <= now else (due, gap)
        return due <= now

    @property
    def seconds_to_next(self) -> float:
        return min((due for due, _ in self.now.values()), default=math.inf) - time.monotonic()


class Reconciler:
    """Visits each Goal that a worker serves, whenever its ledger changes or one of its checks is due.

    `roles_for` returns the worker's roles for a Goal. `may_serve` is a cheap test by id, so that other Goals are not
    even read.
    """

    def __init__(
        self,
        context: ActivityContext,
        client: Client,
        roles_for: Callable[[Goal], set[Role]],
        may_serve: Callable[[str], bool],
    ) -> None:
        self._context, self._client, self._roles_for, self._may_serve = context, client, roles_for, may_serve
        self._memories: dict[str, _Memory] = {}
        self._watcher = GoalWatcher(context.ledger, self.reconcile)

    async def run(self) -> None:
        await self._watcher.run()

    def take_up(self, goal_id: str) -> None:
        """Look at a Goal afresh and at once, because this worker has just begun to serve it."""
        self._memories.pop(goal_id, None)
        self._watcher.visit_now(goal_id)

    async def reconcile(self, goal_id: str) -> float:
        """Bring one Goal's workflows into line with the ledger, and return the seconds until it needs another look."""
        if not self._may_serve(goal_id):
            return NEVER
        memory, ledger = self._memories.setdefault(goal_id, _Memory()), self._context.ledger
        position = await ledger.position(goal_id)  # Read first, so that no event falls between the two.
        now = await ledger.read(goal_id, outlook)
        roles, checks, seconds = self._roles_for(now.goal), _Checks(memory), NEVER
        if "goal" in roles and now.goal.place.queue and not memory.has_checked_for_move:
            if await ledger.entries(goal_id, 0, GoalMoved):
                await stuck.end_stranded_workflows(self._client, now.goal)
            memory.has_checked_for_move = True
        if "settlement" in roles:
            await self._inspect_turns(now, roles, checks, is_first=memory.position is None)
        if "background" in roles:
            await self._start_background_jobs(now, checks)
        if "goal" in roles and now.goal.started:
            await self._wake_goal(now, memory, checks)
            if now.seconds_to_wait is not None:  # Its timer should fire then, unless its workflow has been lost.
                seconds = now.seconds_to_wait + _FIRST_INSPECTION_SECONDS
        memory.position, memory.checks = position, checks.now
        return min(seconds, checks.seconds_to_next)

    async def _wake_goal(self, now: Outlook, memory: _Memory, checks: _Checks) -> None:
        """Wake the Goal's workflow if something has happened that it cannot know of, and start it if it is missing."""
        goal, ended = now.goal, now.goal.turns - now.unfinished
        if now.unfinished >= goal.spec.parallel:
            memory.ended_turns = ended
        if memory.position is None:
            must_wake, memory.ended_turns = not now.is_at_rest, ended
            memory.may_have_missed_rest = now.is_at_rest
        else:
            entries = await self._context.ledger.entries(goal.goal_id, memory.position, *NEWS)
            must_wake = any(is_news(entry.event) for entry in entries)
        if memory.may_have_missed_rest and checks.is_due("rest", _EMPTY_LANE_SECONDS):
            must_wake = True
        # A Turn that the workflow did not start, such as a self-driven one, ends without telling it.
        if ended > memory.ended_turns and checks.is_due(("empty lane", goal.turns, ended), _EMPTY_LANE_SECONDS):
            must_wake = True
        # Another Goal can free a slot in the pool, and that leaves no event in this one.
        if now.is_held_by_pool:
            checks.is_due("pool")  # This only schedules the next visit.
        elif memory.was_held_by_pool:
            must_wake = True
        if must_wake:
            wake = starting.wake_goal_if_running if now.is_at_rest else starting.wake_goal
            await wake(self._client, goal.ref)
            memory.ended_turns, memory.may_have_missed_rest = ended, False
        elif now.has_work_to_start and checks.is_due(("workflow", goal.turns), _FIRST_INSPECTION_SECONDS):
            await self._start_goal_if_missing(goal)
        memory.was_held_by_pool = now.is_held_by_pool

    async def _start_goal_if_missing(self, goal: Goal) -> None:
        if not await stuck.describe_if_running(self._client, goal.ref.workflow_id):
            await starting.wake_goal(self._client, goal.ref)

    async def _inspect_turns(self, now: Outlook, roles: set[Role], checks: _Checks, *, is_first: bool) -> None:
        goal = now.goal
        if is_first and not goal.place.queue:  # The last worker may have died after a step's last write.
            for turn in await self._context.ledger.read(goal.goal_id, lambda state: state.turns(limit=1)):
                if turn.has_ended:
                    await self._inspect(goal, turn, may_start=False)
        for turn in now.turns:
            wait = 0 if is_first else _FIRST_INSPECTION_SECONDS
            if checks.is_due((turn.effect_id, turn.phase, turn.delay), wait):
                # A process that only settles its own Turn leaves the others alone, unless one is in its way.
                await self._inspect(goal, turn, may_start="background" in roles or turn.holds_branch)

    async def _inspect(self, goal: Goal, turn: Turn, *, may_start: bool) -> None:
        """See that the Turn has a workflow which is getting on, and report it if it is not."""
        context, input = self._context, turn_input_of(goal, turn)
        workflow = await stuck.describe_if_running(self._client, input.workflow_id)
        goal, turn = await context.goal_and_turn(input.turn)  # Read afterwards, because it may have ended meanwhile.
        if workflow:
            await stuck.skip_needless_waits(context, self._client, turn, workflow)
        if goal.stop_reason or turn.has_ended:
            return
        if workflow:
            await stuck.report(context, self._client, goal, turn, workflow)
        elif may_start:
            log.info("starting a Turn's workflow", effect_id=turn.effect_id)
            await starting.start_turn(self._client, input)

    async def _start_background_jobs(self, now: Outlook, checks: _Checks) -> None:
        goal = now.goal
        # A job that has ended can be due again, for the next notification or the next change to a pull request.
        progress = goal.notices_sent, goal.pull_request.published if goal.pull_request else 0
        for job in now.background_jobs:
            if checks.is_due((job, None if job.todo_id else progress)):
                await starting.start_background_job(self._client, goal.ref, job)
