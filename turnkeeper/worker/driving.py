"""What a command does to see a Goal or one Turn through: offer to serve it, start its workflow, and wait.

To serve a Goal is to poll its task queues, so that its workflows and steps run in this process. The offer is refused if
the Goal belongs to a cluster, or another process has its run lock. The command then only watches, and keeps offering,
so that it takes over if that process dies.

`turnkeeper run` enters at `run_goal`. The workflow that it starts is in `workflows/goal.py`.
"""

import asyncio
from contextlib import nullcontext
from dataclasses import replace

from turnkeeper.activities.owner_commands import poll_waits, send_notices
from turnkeeper.core import admission
from turnkeeper.core.agenda import outlook
from turnkeeper.core.goal_state import ref_of
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import BackgroundJob, Role, TurnInput, TurnRef
from turnkeeper.logs import log
from turnkeeper.runner.wakefulness import staying_awake
from turnkeeper.views.envelope import Decision
from turnkeeper.worker import starting
from turnkeeper.worker.liveness import missing_worker
from turnkeeper.worker.stuck import describe_if_running
from turnkeeper.worker.waiting import POLL_SECONDS, Patience, despite_restarts, follow
from turnkeeper.worker.worker import ALL_ROLES, Worker
lazy from turnkeeper.worker.looking_after import stay_with_pull_request, watching_pull_request


async def run_goal(worker: Worker, goal: Goal, *, wait: bool, drain: asyncio.Event) -> None:
    """Run Turns until the Goal comes to rest, or until `drain` is set and the running Turns have ended.

    A Goal is at rest once it has ended, halted or been stopped. Without `wait`, also return once nothing can run,
    or a step keeps failing. With it, a Goal that has ended is looked after for as long as its pull request is open.
    """
    context, name = worker.context, goal.ref.workflow_id
    failing, resting = Patience(), Patience()

    async def is_still_waiting() -> bool:
        """Give the Goal's `--wait-for` commands one more try, here, so that their answer is known."""
        await worker.stop_serving(name, ["background"])
        await poll_waits(context, goal.goal_id)
        return (await context.ledger.read(goal.goal_id, outlook)).is_idle

    async def must_leave() -> bool:
        """Renew the offer to serve the Goal, and say whether to stop waiting for its workflow."""
        if drain.is_set():
            return True
        is_serving = await worker.serve_goal(goal, ALL_ROLES)
        now = await context.ledger.read(goal.goal_id, outlook)
        # The process that serves the workflow gives it time to end by itself.
        if resting.is_out(now.is_at_rest) or (now.is_at_rest and not is_serving):
            return True
        if wait or now.is_at_rest:
            return False
        if now.is_idle:
            return not (is_serving and now.polled_todos) or await is_still_waiting()
        return failing.is_out(now.has_delay)

    async def attempt() -> bool:
        """Start the Goal's workflow and wait for it. Return False if it has ended too soon, and must start again."""
        if drain.is_set():
            return True
        # This raises while the ledger is away, so that an outage does not fill the workflow's history with signals.
        await context.ledger.change_counter()
        handle = await starting.wake_goal(worker.client, goal.ref)
        await worker.serve_goal(goal, ALL_ROLES)
        if await follow(worker, handle, must_leave):
            return (await context.ledger.read(goal.goal_id, outlook)).is_at_rest
        return True

    try:
        async with watching_pull_request(worker, goal) if goal.watched_pull_request else nullcontext():
            with staying_awake():
                await despite_restarts(worker, attempt)
            if goal.watched_pull_request:  # A review can take days, for which the machine may sleep.
                await stay_with_pull_request(worker, goal, wait=wait, drain=drain)
        was_serving = bool(worker.roles_for(goal)) and not goal.place.queue
        if drain.is_set():
            with staying_awake():
                await finish_running_turns(worker, goal)
    except BaseException:
        await worker.stop_serving(name, at_once=True)
        raise
    await worker.stop_serving(name)
    if was_serving:
        await send_notices(context, goal.goal_id)


async def finish_running_turns(worker: Worker, goal: Goal) -> None:
    """Start no more Turns of a Goal that this worker serves, and wait for the others, unless a step keeps failing."""
    failing = Patience()

    async def attempt() -> bool:
        await worker.check()
        now = await worker.context.ledger.read(goal.goal_id, outlook)
        if not now.turns or not worker.roles_for(goal) or failing.is_out(now.has_delay):
            return True
        await asyncio.sleep(POLL_SECONDS)
        return False

    if not goal.place.queue:
        await worker.stop_serving(goal.ref.workflow_id, ["goal"])
        await despite_restarts(worker, attempt)


def _roles_for_one_turn(launch: bool) -> set[Role]:
    return {"settlement", "agents"} if launch else {"settlement"}


async def start_turn(worker: Worker, goal: Goal, ref: TurnRef) -> None:
    """Start a managed Turn, and serve it in the background."""
    await worker.serve_goal(goal, _roles_for_one_turn(launch=True))
    await starting.start_turn(worker.client, TurnInput(goal.ref, ref))


async def finish_turn(worker: Worker, goal: Goal, ref: TurnRef, *, launch: bool, as_visitor: bool = False) -> Decision:
    """Run a Turn's workflow until the Turn has ended or is held by a stop.

    Without `launch`, this process runs no agent, and leaves a Turn whose step keeps failing to a later worker.
    `Worker.serve_goal` explains `as_visitor`.
    """
    context, input, roles = worker.context, TurnInput(goal.ref, ref), _roles_for_one_turn(launch)
    patience, cluster = Patience(), _ClusterWatch(worker, goal)

    async def give_up() -> bool:
        """Renew the offer to serve the Turn, and say whether to stop waiting for its workflow."""
        await worker.serve_goal(goal, roles, as_visitor=as_visitor)
        unfinished = await context.ledger.read(ref.goal_id, lambda state: state.unfinished())
        if goal.place.queue and not any(ref_of(goal, turn) == ref for turn in unfinished):
            return True
        is_unserved = await cluster.lacks_worker(roles)
        return not launch and patience.is_out(is_unserved or any(turn.delay for turn in unfinished))

    async def decision() -> Decision:
        return await context.ledger.read(ref.goal_id, context.describe, ref.agent_id, ref.turn_id)

    async def attempt() -> Decision | None:
        """Start the Turn's workflow and wait for it. Return None if the Turn needs another run of it."""
        turn = await context.ledger.read(ref.goal_id, lambda state: state.find_turn(ref.agent_id, ref.turn_id))
        if turn and turn.has_ended and not await describe_if_running(worker.client, input.workflow_id):
            return await decision()
        if turn is None and goal.place.queue:  # Admitted here, it is in the ledger for `give_up` to watch.
            turn = (await context.ledger.change(ref.goal_id, admission.admit, ref, managed=True)).turn
            if turn is None:
                return await decision()
        handle = await starting.start_turn(worker.client, input)
        await worker.serve_goal(goal, roles, as_visitor=as_visitor)
        ended = await follow(worker, handle, give_up)
        if as_visitor and not ended:  # Otherwise leaving would wait for one more try of the check.
            await worker.stop_serving(goal.ref.workflow_id, roles, at_once=True)
        now = await decision()
        if now.turn_instance_id and now.turn_instance_id != ref.turn_id:  # An earlier Turn must settle first.
            await finish_turn(worker, goal, replace(ref, turn_id=now.turn_instance_id), launch=launch)
            return None if launch or ended else now
        return None if ended and now.should_run else now

    return await despite_restarts(worker, attempt)


async def ask_for_final_check(worker: Worker, goal: Goal) -> None:
    """Have a worker of the cluster run `--done-when`, and wait for as long as there is such a worker."""
    patience, cluster = Patience(), _ClusterWatch(worker, goal)

    async def give_up() -> bool:
        return patience.is_out(await cluster.lacks_worker({"settlement"}))

    async def attempt() -> bool:
        job = BackgroundJob(goal.goal_id, "verdict")
        await follow(worker, await starting.start_background_job(worker.client, goal.ref, job), give_up)
        return True

    await despite_restarts(worker, attempt)


class _ClusterWatch:
    """Tells whether a cluster's Goal lacks a worker, and logs that once each time it begins to."""

    def __init__(self, worker: Worker, goal: Goal) -> None:
        self._context, self._goal, self._has_warned = worker.context, goal, False

    async def lacks_worker(self, roles: set[Role]) -> bool:
        message = self._goal.place.queue and await missing_worker(self._context, self._goal, roles)
        if message and not self._has_warned:
            log.warning(message)
        self._has_warned = bool(message)
        return self._has_warned
