"""Seeing one Turn through. This process hosts its worker, unless the Goal has a cluster's."""

import asyncio
from dataclasses import replace

from turnkeeper.core import admission
from turnkeeper.core.goal_state import ref_of, turn_input_of
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.payloads import BackgroundJob, Role, TurnInput, TurnRef
from turnkeeper.logs import log
from turnkeeper.views.envelope import Decision
from turnkeeper.worker import starting
from turnkeeper.worker.attendance import absence
from turnkeeper.worker.connection import Runtime
from turnkeeper.worker.following import Patience, despite_restarts, follow
from turnkeeper.worker.reconciler import hasten
from turnkeeper.worker.seat import Seat
from turnkeeper.worker.stuck import running


def _serve(runtime: Runtime, goal: Goal, *, launch: bool) -> None:
    if goal.place.queue is None:
        host = runtime.host(goal)
        host.serve("settlement")
        if launch and not Seat(runtime.context.settings, goal).is_taken():
            host.serve("agents")


class _Absence:
    """Says once that no worker of the cluster is there."""

    def __init__(self, runtime: Runtime, goal: Goal) -> None:
        self._context, self._goal, self._told = runtime.context, goal, False

    async def of(self, *roles: Role) -> bool:
        message = self._goal.place.queue and await absence(self._context, self._goal, set(roles))
        if message and not self._told:
            log.warning(message)
        self._told = bool(message)
        return self._told


async def has_workflow(runtime: Runtime, goal: Goal, turn: Turn) -> bool:
    if workflow := await running(runtime.client, turn_input_of(goal, turn).workflow_id):
        await hasten(runtime.client, goal, turn, workflow)
    return workflow is not None


async def start_turn(runtime: Runtime, goal: Goal, ref: TurnRef, *, launch: bool = False) -> starting.Handle:
    _serve(runtime, goal, launch=launch)
    return await starting.start_turn(runtime.client, TurnInput(goal.ref, ref))


async def finish_turn(
    runtime: Runtime, goal: Goal, ref: TurnRef, *, launch: bool, drain: asyncio.Event | None = None
) -> Decision:
    """Run a Turn's workflow until the Turn has ended or is held.

    Without `launch` no agent is hosted, and a Turn whose step keeps failing is left to a later worker, as it is
    once `drain` is set.
    """
    context, patience, absent = runtime.context, Patience(), _Absence(runtime, goal)

    async def decision() -> Decision:
        return await context.ledger.read(ref.goal_id, context.describe, ref.agent_id, ref.turn_id)

    async def give_up() -> bool:
        _serve(runtime, goal, launch=launch)
        unfinished = await context.ledger.read(ref.goal_id, lambda state: state.unfinished())
        if goal.place.queue:
            if not any(ref_of(goal, turn) == ref for turn in unfinished):
                return True
        else:
            for other in {ref_of(goal, turn) for turn in unfinished if turn.holds_branch} - {ref}:
                await start_turn(runtime, goal, other)  # This Turn may be queueing behind one whose host has died.
        is_alone = await (absent.of("settlement", "agents") if launch else absent.of("settlement"))
        return (not launch or bool(drain and drain.is_set())) and patience.is_out(
            is_alone or any(turn.delay for turn in unfinished)
        )

    async def attempt() -> Decision | None:
        turn = await context.ledger.read(ref.goal_id, lambda state: state.find_turn(ref.agent_id, ref.turn_id))
        if turn and not await has_workflow(runtime, goal, turn) and not turn.remaining:
            return await decision()
        if turn is None and goal.place.queue:
            turn = (await context.ledger.change(ref.goal_id, admission.admit, ref, managed=True)).turn
            if turn is None:
                return await decision()
        ended = await follow(runtime, await start_turn(runtime, goal, ref, launch=launch), give_up)
        now = await decision()
        if now.turn_instance_id and now.turn_instance_id != ref.turn_id:  # An earlier Turn must settle first.
            await finish_turn(runtime, goal, replace(ref, turn_id=now.turn_instance_id), launch=launch)
            return None if launch or ended else now
        return None if ended and now.should_run else now

    return await despite_restarts(runtime, attempt)


async def ask_for_final_check(runtime: Runtime, goal: Goal) -> None:
    """Have a worker of the cluster run `--done-when`, and wait while there is one."""
    patience, absent = Patience(), _Absence(runtime, goal)

    async def give_up() -> bool:
        return patience.is_out(await absent.of("settlement"))

    async def attempt() -> bool:
        errand = await starting.start_background_job(runtime.client, goal.ref, BackgroundJob(goal.goal_id, "verdict"))
        await follow(runtime, errand, give_up)
        return True

    await despite_restarts(runtime, attempt)
