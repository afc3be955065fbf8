"""Keeping workflows true to the ledger: start what is missing, wake what sleeps, retry what a dead worker held."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, get_args

import psutil
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from turnkeeper.activities.errands import Errands, poll_once
from turnkeeper.core.books import Books, ref_of
from turnkeeper.core.envelope import Decision
from turnkeeper.core.errors import Unavailable
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.refs import MANAGED_AGENT, GoalRef, Role, TurnOrder, TurnRef
from turnkeeper.logs import log
from turnkeeper.worker.runtime import Runtime
from turnkeeper.worker.seat import Seat
from turnkeeper.workflows.goal import GoalWorkflow
from turnkeeper.workflows.turn import RETRY, TASK_TIMEOUT, TurnWorkflow

POLL_SECONDS = 0.2
_REFUSED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED)
T = TypeVar("T")
Handle = WorkflowHandle[Any, Any]


def goal_ref(goal: Goal) -> GoalRef:
    return GoalRef(goal.goal_id, goal.nonce)


def _is_dead(identity: str) -> bool:
    """Whether the worker that Temporal names `pid@host` was a process on this host that has ended."""
    pid, _, host = identity.partition("@")
    if host != socket.gethostname() or not pid.isdecimal():
        return False
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


async def _unstick(runtime: Runtime, order: TurnOrder, turn: Turn) -> bool:
    """Spare a Turn the wait for a dead worker's heartbeat. Says whether its workflow is running."""
    with suppress(RPCError):  # There is no such workflow, or it moved on meanwhile.
        described = await runtime.client.get_workflow_handle(order.workflow_id).describe()
        for pending in described.raw_description.pending_activities:
            activity = runtime.client.get_async_activity_handle(
                workflow_id=order.workflow_id, run_id=described.run_id, activity_id=pending.activity_id
            )
            started = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
            with suppress(RPCError):
                if started and _is_dead(pending.last_worker_identity):
                    await activity.fail(ApplicationError("The worker died.", type="worker_died"))
                    started = False
                if not started and pending.activity_id == "execute" and turn.result:
                    await activity.complete("settle")  # So that settling needs no host for agents.
        return described.status == WorkflowExecutionStatus.RUNNING
    return False


async def _follow(runtime: Runtime, handle: Handle, give_up: Callable[[], Awaitable[bool]]) -> bool:
    """Wait for a workflow to end in any way, or for the server to forget it. False if `give_up` said so."""
    ended = asyncio.ensure_future(handle.result())
    try:
        while not (await asyncio.wait([ended], timeout=POLL_SECONDS))[0]:
            await runtime.keep_server_up()
            if await give_up():
                return False
        with suppress(WorkflowFailureError):
            ended.result()
        return True
    finally:
        ended.cancel()


async def _despite_restarts(runtime: Runtime, attempt: Callable[[], Awaitable[T | None]]) -> T:
    """Repeat an attempt until it has an answer."""
    warned = False
    while True:
        try:
            if answer := await attempt():
                return answer
        except RPCError as error:
            if error.status in _REFUSED:
                raise Unavailable(f"Temporal refuses: {error.message}") from None
            if not warned:
                log.warning("waiting for Temporal", reason=error.message)
            warned = True
            await asyncio.sleep(POLL_SECONDS)
            await runtime.keep_server_up()


class _Patience:
    """Runs out when some Turn has been delayed for longer than the gap between two retries."""

    def __init__(self) -> None:
        self._since: float | None = None

    def is_out(self, turns: list[Turn]) -> bool:
        self._since = (self._since or time.monotonic()) if any(turn.delay for turn in turns) else None
        assert RETRY.maximum_interval
        return bool(self._since and time.monotonic() - self._since > RETRY.maximum_interval.total_seconds() + 1)


def _serve(runtime: Runtime, goal: Goal, *, launch: bool) -> None:
    host = runtime.host(goal_ref(goal))
    host.serve("settlement")
    if launch and not Seat(runtime.site.settings, goal).is_taken():
        host.serve("agents")


async def start_turn(runtime: Runtime, goal: Goal, ref: TurnRef, *, launch: bool = False) -> Handle:
    order = TurnOrder(goal_ref(goal), ref)
    _serve(runtime, goal, launch=launch)
    return await runtime.client.start_workflow(
        TurnWorkflow.run,
        order,
        id=order.workflow_id,
        task_queue=order.goal.queue("settlement"),
        task_timeout=TASK_TIMEOUT,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )


async def finish_turn(runtime: Runtime, goal: Goal, ref: TurnRef, *, launch: bool) -> Decision:
    """Run a Turn's workflow until the Turn has ended or is held.

    Without `launch` no agent is hosted, and a Turn whose step keeps failing is left to a later worker.
    """
    site, order, patience = runtime.site, TurnOrder(goal_ref(goal), ref), _Patience()

    async def decision() -> Decision:
        return await site.ledger.read(ref.goal_id, site.describe, ref.agent_id, ref.turn_id)

    async def give_up() -> bool:
        _serve(runtime, goal, launch=launch)
        unfinished = await site.ledger.read(ref.goal_id, lambda books: books.unfinished())
        for other in {ref_of(goal, turn) for turn in unfinished if turn.holds_branch} - {ref}:
            await start_turn(runtime, goal, other)  # This Turn may be queueing behind one whose host has died.
        return not launch and patience.is_out(unfinished)

    async def attempt() -> Decision | None:
        turn = await site.ledger.read(ref.goal_id, lambda books: books.find_turn(ref.agent_id, ref.turn_id))
        if turn and not await _unstick(runtime, order, turn) and not turn.remaining:
            return await decision()
        ended = await _follow(runtime, await start_turn(runtime, goal, ref, launch=launch), give_up)
        now = await decision()
        if now.turn_instance_id and now.turn_instance_id != ref.turn_id:  # An earlier Turn must settle first.
            await finish_turn(runtime, goal, replace(ref, turn_id=now.turn_instance_id), launch=launch)
        return None if ended and now.should_run else now

    return await _despite_restarts(runtime, attempt)


async def drive(runtime: Runtime, goal: Goal, seat: Seat, *, wait: bool, drain: asyncio.Event) -> None:
    """Host the Goal's workflow until the Goal comes to rest."""
    ledger, ref, patience = runtime.site.ledger, goal_ref(goal), _Patience()
    host = runtime.host(ref)
    host.activities.wait, host.activities.drain = wait, drain
    errands = Errands(runtime.site, goal.goal_id)
    seen: deque[object] = deque([None, None], maxlen=2)

    def look(books: Books) -> tuple[list[Turn], object]:
        """What the workflow would do if it looked now. Nothing, while its own Turns are all that there is."""
        unfinished, version = books.unfinished(), (books.goal.turns, books.goal.frontier_version)
        own = [ref_of(goal, turn) for turn in unfinished if turn.managed and turn.agent_id.startswith(MANAGED_AGENT)]
        agenda = host.activities.agenda(books, own)
        return unfinished, (agenda.start, agenda.last, version) if agenda.start or agenda.judge or agenda.last else None

    async def wake() -> Handle:
        return await runtime.client.start_workflow(
            GoalWorkflow.run,
            ref,
            id=ref.workflow_id,
            task_queue=ref.queue("goal"),
            task_timeout=TASK_TIMEOUT,
            start_signal="wake",
        )

    async def give_up() -> bool:
        seat.show_life()
        for role in get_args(Role):
            host.serve(role)
        await errands.tend()
        unfinished, news = await ledger.read(goal.goal_id, look)
        # Once, and only for what is still there at a second look: between two Turns the workflow needs no telling.
        if news and news == seen[1] and news != seen[0]:
            with suppress(RPCError):  # It has just ended, and `attempt` will look at the ledger.
                await runtime.client.get_workflow_handle(ref.workflow_id).signal(GoalWorkflow.wake)
        seen.append(news)
        return (not wait or drain.is_set()) and patience.is_out(unfinished)

    async def attempt() -> bool:
        for turn in await ledger.read(goal.goal_id, lambda books: books.turns(limit=1) + books.unfinished()):
            await _unstick(runtime, TurnOrder(ref, ref_of(goal, turn)), turn)
        handle = await wake()
        for role in get_args(Role):
            host.serve(role)
        if not await _follow(runtime, handle, give_up):
            return True
        if (await ledger.read(goal.goal_id, host.activities.agenda, [])).action == "wait" and not drain.is_set():
            await poll_once(runtime.site, goal.goal_id)
        return (await ledger.read(goal.goal_id, host.activities.agenda, [])).last

    at_once = True
    try:
        await _despite_restarts(runtime, attempt)
        at_once = False
    finally:
        await runtime.release(ref, at_once=at_once)
        await errands.close(at_once=at_once)
