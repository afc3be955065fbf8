"""What `run` does for a Goal with `--pr`, beside driving it: watch the pull request, and stay until that has ended."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from turnkeeper.core import pull_requests
from turnkeeper.core.decision import is_at_rest
from turnkeeper.core.errors import LedgerFault
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.worker.pull_request_watcher import PullRequestWatcher
from turnkeeper.worker.waiting import despite_restarts
from turnkeeper.worker.worker import ALL_ROLES, Worker

_LEDGER_SECONDS = 0.5


@asynccontextmanager
async def watching_pull_request(worker: Worker, goal: Goal) -> AsyncIterator[None]:
    """Read the Goal's pull request now, and watch it while the block lasts. On a cluster, the workers do that."""
    if goal.place.queue:
        yield
        return
    watcher, ledger = PullRequestWatcher(worker.context), worker.context.ledger

    async def follow_ledger() -> None:
        while True:
            await asyncio.sleep(_LEDGER_SECONDS)
            with suppress(LedgerFault):
                watcher.update(await ledger.goal(goal.goal_id))

    # This process may have a better token than the last, so it must try before it gives up.
    await ledger.change(goal.goal_id, pull_requests.record_trouble, "write", None)
    watcher.update(await ledger.goal(goal.goal_id))
    await watcher.poll()
    tasks = [asyncio.create_task(follow_ledger()), asyncio.create_task(watcher.run())]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def stay_with_pull_request(worker: Worker, goal: Goal, *, wait: bool, drain: asyncio.Event) -> None:
    """Go on serving a Goal that has come to rest, so that the reconciler wakes it when its pull request brings work.

    Leave once the pull request is merged or closed, or the Goal needs its owner. Without `wait`, leave as soon as the
    forge is up to date, or cannot be brought up to date.
    """

    def must_stay(state: GoalState) -> bool:
        can_write = not goal.place.queue and "write" not in pull_requests.of(state.goal).troubles
        if can_write and pull_requests.must_publish(state.goal):
            return True
        return wait and (pull_requests.is_looked_after(state) or not is_at_rest(state))

    async def attempt() -> bool:
        await worker.check()
        if drain.is_set() or not await worker.context.ledger.read(goal.goal_id, must_stay):
            return True
        await worker.serve_goal(goal, ALL_ROLES if wait else ["background"])
        with suppress(TimeoutError):
            await asyncio.wait_for(drain.wait(), _LEDGER_SECONDS)
        return False

    await despite_restarts(worker, attempt)
