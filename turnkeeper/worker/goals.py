"""`run`: hosting a Goal's workflow until the Goal comes to rest, or watching while others do."""

import asyncio
from typing import get_args

from turnkeeper.activities.owner_commands import Errands, poll_once
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import Role
from turnkeeper.worker.connection import Runtime
from turnkeeper.worker.following import POLL_SECONDS, Patience, despite_restarts, follow
from turnkeeper.worker.reconciler import Look, Reconciler, look_at
from turnkeeper.worker.seat import Seat
from turnkeeper.worker.starting import wake_goal
from turnkeeper.worker.turns import has_workflow


async def run_goal(runtime: Runtime, goal: Goal, *, wait: bool, drain: asyncio.Event, persist: bool = False) -> None:
    """Without `wait` it also returns from a step that keeps failing, unless it is to `persist`."""
    seat, patience = Seat(runtime.context.settings, goal), Patience()

    async def watch() -> bool:
        if goal.place.queue:
            await wake_goal(runtime.client, goal.ref)
        while goal.place.queue or not await seat.take():
            look = await runtime.context.ledger.read(goal.goal_id, look_at, wait=wait, draining=drain.is_set())
            if look.agenda.last or (not wait and patience.is_out(any(turn.delay for turn in look.loose))):
                break
            await asyncio.sleep(POLL_SECONDS)
        return True

    try:
        await despite_restarts(runtime, watch)
        if seat.is_ours:
            await _drive(runtime, goal, seat, wait=wait, drain=drain, persist=persist or wait)
    finally:
        seat.leave()


async def _drive(runtime: Runtime, goal: Goal, seat: Seat, *, wait: bool, drain: asyncio.Event, persist: bool) -> None:
    ledger, host, patience = runtime.context.ledger, runtime.host(goal), Patience()
    host.activities.wait, host.activities.drain = wait, drain
    errands, reconciler = Errands(runtime.context, goal.goal_id), Reconciler(runtime.context, runtime.client)

    async def look() -> Look:
        return await ledger.read(goal.goal_id, look_at, wait=wait, draining=drain.is_set())

    async def give_up() -> bool:
        seat.show_life()
        for role in get_args(Role):
            host.serve(role)
        await errands.tend()
        await reconciler.wake(now := await look())
        await reconciler.inspect(now)
        return (not persist or drain.is_set()) and patience.is_out(any(turn.delay for turn in now.loose))

    async def attempt() -> bool:
        seat.show_life()
        for turn in await ledger.read(goal.goal_id, lambda state: state.turns(limit=1) + state.unfinished()):
            await has_workflow(runtime, goal, turn)
        handle = await wake_goal(runtime.client, goal.ref)
        for role in get_args(Role):
            host.serve(role)
        if not await follow(runtime, handle, give_up):
            return True
        if (await look()).agenda.action == "wait" and not drain.is_set():
            await poll_once(runtime.context, goal.goal_id)
        return (await look()).agenda.last

    at_once = True
    try:
        await despite_restarts(runtime, attempt)
        at_once = False
    finally:
        await runtime.release(goal.ref, at_once=at_once)
        await errands.close(at_once=at_once)
