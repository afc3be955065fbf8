"""Visiting each Goal when its ledger changes, or at a time that the last visit asked for.

A Goal that waits is not read at all, so a worker's cost does not grow with the number of idle Goals.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from temporalio.service import RPCError

from turnkeeper.core.errors import Delay, LedgerFault, Refusal
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.logs import log

NEVER = math.inf
_TICK_SECONDS = 0.25
_VISITS_AT_ONCE = 8
_RETRY_SECONDS, _RETRY_AFTER_REFUSAL_SECONDS = 3, 60
# Every worker watches every Goal, so visits to Goals that keep changing are rationed. Otherwise the workers of an
# overloaded cluster would spend their time on visits, and never catch up.
_BUSY_VISITS_A_SECOND, _LONGEST_PAUSE_SECONDS = 6, 10


def _now() -> float:
    """Read a monotonic clock that also counts the time for which the machine slept, as `time.monotonic` does not."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


@dataclass
class _Schedule:
    """When one Goal is next visited. `position` is the number of its last event that has been seen."""

    position: int = 0
    due: float = 0
    changed_at: float = -math.inf
    visited_at: float = -math.inf
    is_being_visited: bool = False


class GoalWatcher:
    """Calls `visit` with a Goal's id, one call at a time for each. It returns the seconds until it wants another."""

    def __init__(self, ledger: Ledger, visit: Callable[[str], Awaitable[float]]) -> None:
        self._ledger, self._visit = ledger, visit
        self._goals: dict[str, _Schedule] = {}
        self._counter: int | None = None
        self._visiting, self._hurry = asyncio.Semaphore(_VISITS_AT_ONCE), asyncio.Event()

    def visit_now(self, goal_id: str) -> None:
        self._goals.setdefault(goal_id, _Schedule()).due = 0
        self._hurry.set()

    async def run(self) -> None:
        """Watch until cancelled. Raise `Unavailable` once a newer release has migrated the ledger."""
        visits: set[asyncio.Task[None]] = set()
        try:
            while True:
                self._hurry.clear()
                with suppress(LedgerFault):
                    await self._schedule_changed_goals()
                for goal_id, schedule in self._goals.items():
                    if schedule.due <= _now() and not schedule.is_being_visited:
                        schedule.due, schedule.is_being_visited = NEVER, True
                        visits.add(visit := asyncio.create_task(self._visit_and_reschedule(goal_id, schedule)))
                        visit.add_done_callback(visits.discard)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TICK_SECONDS):
                        await self._hurry.wait()
        finally:
            for visit in visits:
                visit.cancel()
            await asyncio.gather(*visits, return_exceptions=True)

    async def _schedule_changed_goals(self) -> None:
        if (counter := await self._ledger.change_counter()) == self._counter:
            return
        positions, now = await self._ledger.positions(), _now()
        busy = sum(now - schedule.changed_at < _LONGEST_PAUSE_SECONDS for schedule in self._goals.values())
        pause = min(busy / _BUSY_VISITS_A_SECOND, _LONGEST_PAUSE_SECONDS)
        for goal_id, position in positions.items():
            schedule = self._goals.setdefault(goal_id, _Schedule())
            if schedule.position not in (0, position):
                schedule.changed_at = now
            if schedule.position != position:
                schedule.position, schedule.due = position, min(schedule.due, schedule.visited_at + pause)
        self._counter = counter

    async def _visit_and_reschedule(self, goal_id: str, schedule: _Schedule) -> None:
        try:
            async with self._visiting:
                seconds = await self._visit(goal_id)
        except LedgerFault, RPCError:  # A server is away. Whoever runs this worker reports that, once.
            seconds = _RETRY_SECONDS
        except (Refusal, Delay, OSError) as error:
            log.warning("cannot serve this Goal just now", goal=goal_id, reason=str(error))
            seconds = _RETRY_AFTER_REFUSAL_SECONDS if isinstance(error, Refusal) else _RETRY_SECONDS
        except Exception:
            log.exception("cannot serve this Goal", goal=goal_id)  # The other Goals must not suffer for it.
            seconds = _RETRY_AFTER_REFUSAL_SECONDS
        schedule.visited_at, schedule.is_being_visited = _now(), False
        schedule.due = min(schedule.due, schedule.visited_at + seconds)
