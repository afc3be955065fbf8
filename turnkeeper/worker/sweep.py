"""A standing worker's watch over every Goal. It looks at one when its ledger changes or its time comes, so a
Goal that waits costs nothing."""

import asyncio
import math
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from temporalio.service import RPCError

from turnkeeper.activities.owner_commands import has_waits, poll_once, send_notices
from turnkeeper.core.errors import Delay, LedgerFault, Refusal
from turnkeeper.core.goal_state import GoalState, ref_of
from turnkeeper.core.payloads import BackgroundJob, Role
from turnkeeper.logs import log
from turnkeeper.worker.connection import Runtime
from turnkeeper.worker.goals import run_goal
from turnkeeper.worker.monitor import Facts
from turnkeeper.worker.reconciler import INSPECT_SECONDS, Look, Reconciler, look_at
from turnkeeper.worker.seat import Seat
from turnkeeper.worker.starting import start_background_job
from turnkeeper.worker.turns import finish_turn
from turnkeeper.workspace.clearing import clear

TICK_SECONDS = 0.25
_LONGEST_GAP_SECONDS = 60
# Another Goal can free a slot in the pool, and that leaves no trace in this one.
_POOL_SECONDS = 30
_LOOKS_AT_ONCE, _HOSTED_AT_ONCE = 8, 64
# Every worker watches every Goal. Unbounded, that would take most of a cluster that is behind, and keep it behind.
_BUSY_LOOKS_A_SECOND, _LONGEST_QUIET_SECONDS = 6, 10


@dataclass
class _Watch:
    reconciler: Reconciler
    seq: int = 0
    due: float = 0
    # How long to leave it after a failure or an errand. It grows until the Goal changes.
    gap: float = 1
    # A busy Goal changes all the time, and its workflow needs no help.
    quiet_until: float = 0
    task: asyncio.Task[None] | None = None
    was_active: bool = False


def _soonest(*times: float | None) -> float:
    return min((seconds for seconds in times if seconds is not None), default=math.inf)


class Sweep:
    def __init__(
        self, runtime: Runtime, queue: str | None, roles: Collection[Role], drain: asyncio.Event, *, hosts: bool
    ) -> None:
        self._hosts = hosts
        self._runtime, self._context, self._queue, self._roles, self._drain = (
            runtime,
            runtime.context,
            queue,
            roles,
            drain,
        )
        self._watches: dict[str, _Watch] = {}
        self._looking, self._hosting = asyncio.Semaphore(_LOOKS_AT_ONCE), asyncio.Semaphore(_HOSTED_AT_ONCE)
        self._pulse = -1
        self._busy: set[str] = set()
        self.facts: dict[str, Facts] = {}

    async def run(self) -> None:
        """Until it is drained, and the Turns of the Goals that it hosts have finished."""
        async with asyncio.TaskGroup() as tasks:
            while not self._drain.is_set():
                with suppress(LedgerFault, Refusal):  # The worker's pulse reports it.
                    await self._note_changes()
                now = time.monotonic()
                for goal_id, watch in self._watches.items():
                    if watch.due <= now and watch.task is None:
                        watch.due, watch.task = math.inf, tasks.create_task(self._attend(goal_id, watch))
                await asyncio.sleep(TICK_SECONDS)

    async def _note_changes(self) -> None:
        if (pulse := await self._context.ledger.change_counter()) == self._pulse:
            return
        for goal_id, seq in (await self._context.ledger.positions()).items():
            if goal_id not in self._watches:
                self._watches[goal_id] = _Watch(Reconciler(self._context, self._runtime.client))
            if (watch := self._watches[goal_id]).seq != seq:
                watch.seq, watch.gap, watch.due = seq, 1, min(watch.due, watch.quiet_until)
        self._pulse = pulse

    async def _attend(self, goal_id: str, watch: _Watch) -> None:
        try:
            seconds = await self._look_after(goal_id, watch)
        except (Refusal, Delay, RPCError, OSError) as error:
            if not isinstance(error, LedgerFault | RPCError):  # The worker's pulse reports those, once.
                log.warning("cannot serve this Goal just now", goal=goal_id, reason=str(error))
            seconds = min(watch.gap, _LONGEST_GAP_SECONDS if isinstance(error, Refusal) else INSPECT_SECONDS)
        except Exception:
            log.exception("cannot serve this Goal", goal=goal_id)  # The others must not suffer for it.
            seconds = _LONGEST_GAP_SECONDS
        watch.gap = min(watch.gap * 1.5, _LONGEST_GAP_SECONDS)
        watch.due, watch.task = min(watch.due, time.monotonic() + seconds), None

    async def _look_after(self, goal_id: str, watch: _Watch) -> float:
        """Says in how many seconds to look again, if nothing changes."""

        def survey(state: GoalState) -> tuple[Facts, bool, Look]:
            return Facts.of(state), has_waits(state), look_at(state)

        async with self._looking:
            facts, waits, look = await self._context.ledger.read(goal_id, survey)
        goal = look.goal
        if goal.cleared:
            await clear(self._context.settings, goal)
        is_local = self._hosts and self._context.settings.can_host(goal)
        is_ours = is_local or (goal.place.queue and goal.place.queue == self._queue)
        (self._busy.add if look.loose and is_ours and not is_local else self._busy.discard)(goal_id)
        quiet = min(len(self._busy) / _BUSY_LOOKS_A_SECOND, _LONGEST_QUIET_SECONDS) if goal_id in self._busy else 0
        watch.quiet_until = time.monotonic() + max(1, quiet) if look.loose else 0
        if not is_ours or "settlement" not in self._roles:
            self.facts.pop(goal_id, None)
            return math.inf
        self.facts[goal_id] = facts
        waits, notices = waits and goal.started, bool(goal.notices_waiting and goal.spec.notify)
        soon = await (self._reconcile if goal.place.queue else self._host)(look, watch, waits=waits, notices=notices)
        times = [soon, watch.gap if waits or notices else None]
        if goal.started and not look.agenda.last:
            times += [look.agenda.sleep_seconds, _POOL_SECONDS if goal.spec.pool else None]
        return _soonest(*times)

    async def _reconcile(self, look: Look, watch: _Watch, *, waits: bool, notices: bool) -> float:
        """For a Goal of the cluster's queue."""
        goal, todo, client = look.goal, look.agenda, self._runtime.client
        async with self._looking:
            next_inspection = await watch.reconciler.inspect(look)
            # A Goal that was at rest already has no workflow to tell.
            if goal.started and (watch.was_active or not todo.last):
                await watch.reconciler.wake(look)
            if waits:
                await start_background_job(client, goal.ref, BackgroundJob(goal.goal_id, "poll_waits"))
            if notices:
                await start_background_job(client, goal.ref, BackgroundJob(goal.goal_id, "send_notices"))
        next_wake = watch.reconciler.seconds_to_wake
        watch.was_active = next_wake is not None or not todo.last
        is_awaited = next_wake is None and goal.started and not todo.last and (todo.start or todo.judge)
        if next_inspection is not None:
            next_inspection = max(next_inspection, watch.quiet_until - time.monotonic())
        return _soonest(next_wake, next_inspection, INSPECT_SECONDS if is_awaited else None)

    async def _host(self, look: Look, watch: _Watch, *, waits: bool, notices: bool) -> float | None:
        """For a Goal of this machine, whose workers are here only while it has something to run."""
        goal, todo, runtime, launch = look.goal, look.agenda, self._runtime, "agents" in self._roles
        is_active = goal.started and not todo.last
        if Seat(self._context.settings, goal).is_taken():
            return 1 if look.loose or is_active else None
        if launch and is_active and (look.loose or todo.start or todo.judge):
            async with self._hosting:
                if not self._drain.is_set():
                    await run_goal(runtime, goal, wait=False, drain=self._drain, persist=True)
            return 0
        if notices:
            await send_notices(self._context, goal.goal_id)
        if turns := [turn for turn in look.loose if launch or turn.result]:
            finishing = (
                finish_turn(runtime, goal, ref_of(goal, turn), launch=launch, drain=self._drain) for turn in turns
            )
            await asyncio.gather(*finishing)
            await runtime.release(goal.ref, at_once=False)
            return 0
        if waits:
            await poll_once(self._context, goal.goal_id, patiently=True)
        return None
