"""`run` for one Goal, and `worker` for all of them."""

import asyncio
import time
from contextlib import suppress

from turnkeeper.activities.errands import send_notices
from turnkeeper.core.agenda import agenda, loose_turns
from turnkeeper.core.books import Books
from turnkeeper.core.errors import Refusal
from turnkeeper.core.models import Goal
from turnkeeper.core.refs import TurnRef
from turnkeeper.logs import log
from turnkeeper.worker.reconciler import POLL_SECONDS, drive, finish_turn, goal_ref
from turnkeeper.worker.runtime import Runtime
from turnkeeper.worker.seat import Seat

_LOOK_AGAIN_SECONDS = 60


async def run_goal(runtime: Runtime, goal: Goal, *, wait: bool, drain: asyncio.Event) -> None:
    """Drive the Goal until it comes to rest, or watch while another process does."""
    seat = Seat(runtime.site.settings, goal)
    while not await seat.take():
        if (await runtime.site.ledger.read(goal.goal_id, agenda, [], wait=wait, draining=drain.is_set())).last:
            return
        await asyncio.sleep(POLL_SECONDS)
    try:
        await drive(runtime, goal, seat, wait=wait, drain=drain)
    finally:
        seat.leave()


def _needs(books: Books) -> tuple[Goal, bool, list[TurnRef]]:
    goal = books.goal
    loose = [] if goal.stop_reason else loose_turns(books)
    return goal, goal.started and not agenda(books, [], wait=True, draining=False).last, loose


async def _attend(runtime: Runtime, goal_id: str, drain: asyncio.Event) -> None:
    goal, driven, loose = await runtime.site.ledger.read(goal_id, _needs)
    try:
        if driven:
            await run_goal(runtime, goal, wait=True, drain=drain)
        elif loose:
            await asyncio.gather(*(finish_turn(runtime, goal, ref, launch=True) for ref in loose))
            await runtime.release(goal_ref(goal), at_once=False)
        await send_notices(runtime.site, goal_id)
    except Refusal as refusal:
        log.error("cannot serve this Goal", goal=goal_id, reason=str(refusal))


async def serve_all(runtime: Runtime, drain: asyncio.Event) -> None:
    """Carry on every Goal that has been started, and finish every loose Turn, until told to drain."""
    seen: dict[str, tuple[int, float]] = {}
    attending: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as tasks:
        while not drain.is_set():
            await runtime.keep_server_up()
            for goal_id, seq in (await runtime.site.ledger.positions()).items():
                mark = seq, time.monotonic() // _LOOK_AGAIN_SECONDS  # So that unsent notices are tried again.
                if seen.get(goal_id) != mark and (goal_id not in attending or attending[goal_id].done()):
                    seen[goal_id] = mark
                    attending[goal_id] = tasks.create_task(_attend(runtime, goal_id, drain))
            with suppress(TimeoutError):
                await asyncio.wait_for(drain.wait(), POLL_SECONDS)
