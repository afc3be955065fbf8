"""How a standing worker serves the Goals of its own machine.

Each such Goal has task queues of its own, and polling them costs memory. So the worker serves a Goal only while it has
something to run, and only if no other process does.
"""

import asyncio
import time
from collections.abc import Collection

from turnkeeper.core.agenda import Outlook
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import Role
from turnkeeper.ledger.workers import served_roles
from turnkeeper.worker.driving import finish_running_turns
from turnkeeper.worker.goal_watcher import NEVER
from turnkeeper.worker.stuck import describe_if_running
from turnkeeper.worker.waiting import Patience
from turnkeeper.worker.worker import ALL_ROLES, Worker

_MOST_AT_ONCE = 64
# Time for a Goal's workflows to end, after the ledger shows that their work has.
_LINGER_SECONDS = 2
_ASK_AGAIN_SECONDS = 1
_POOL_SECONDS = 10


class LocalGoals:
    """Decides which of this machine's Goals the worker serves. It takes at most these `roles` for any of them."""

    def __init__(self, worker: Worker, roles: Collection[Role]) -> None:
        self._worker, self._roles = worker, set(roles)
        # The Goals whose Turns this worker serves, with the last time at which each had any to run.
        self._busy: dict[str, tuple[Goal, float]] = {}
        # The Goals that are at rest and whose workflows have yet to end.
        self._closing: dict[str, Patience] = {}
        self._leaving: set[asyncio.Task[None]] = set()

    def _has_work(self, now: Outlook) -> bool:
        if "agents" not in self._roles:
            return any(turn.owes_steps for turn in now.turns)
        return bool(now.turns) or (now.goal.started and now.has_work_to_start)

    async def _has_workflow_to_end(self, now: Outlook) -> bool:
        """Whether a Goal at rest has an open workflow, which needs a worker in order to end. It gets a few seconds."""
        name = now.goal.ref.workflow_id
        may_be_open = "goal" in self._roles and now.goal.started and now.is_at_rest
        if may_be_open and await describe_if_running(self._worker.client, name):
            return not self._closing.setdefault(name, Patience()).is_out(True)
        self._closing.pop(name, None)
        return False

    def _keep_only(self, goal: Goal, roles: set[Role]) -> None:
        """Give up the Goal's other roles. That happens in the background, because their steps are left to finish."""
        name = goal.ref.workflow_id
        self._busy.pop(name, None)
        self._leaving.add(task := asyncio.create_task(self._worker.stop_serving(name, ALL_ROLES - roles)))
        task.add_done_callback(self._leaving.discard)

    async def visit(self, now: Outlook) -> float:
        """Begin or stop serving one Goal, and return the seconds until it needs another look."""
        worker, goal, name = self._worker, now.goal, now.goal.ref.workflow_id
        if not worker.context.settings.can_host(goal):  # Its folder may just have been deleted, or it has moved.
            self._keep_only(goal, set())
            return NEVER
        has_work = await self._has_workflow_to_end(now) or self._has_work(now)
        _, last_busy = self._busy.get(name, (goal, -NEVER))
        if has_work or time.monotonic() - last_busy < _LINGER_SECONDS:
            wanted = self._roles
        elif now.needs_background_role:
            wanted = {"background"}
        else:
            wanted = set()
        if wanted != self._roles:
            self._keep_only(goal, wanted)
        if wanted and not (await self._is_free(name, wanted) and await worker.serve_goal(goal, wanted)):
            return _ASK_AGAIN_SECONDS
        if has_work:
            self._busy[name] = goal, time.monotonic()
        if wanted == self._roles:
            return _LINGER_SECONDS
        seconds = now.seconds_to_wait if goal.started and now.seconds_to_wait is not None else NEVER
        # Neither a slot that another Goal frees nor the exit of another process leaves an event in this Goal.
        return min(seconds, _POOL_SECONDS) if wanted or (goal.started and now.is_held_by_pool) else seconds

    async def _is_free(self, name: str, wanted: set[Role]) -> bool:
        """Whether this worker has room for the Goal, and no other process has the roles that it wants."""
        if name in self._busy:
            return True
        if wanted == self._roles and len(self._busy) >= _MOST_AT_ONCE:
            return False
        context = self._worker.context
        taken = await served_roles(context.ledger, context.settings, name, besides=context.worker_id)
        return taken.isdisjoint(wanted - {"background"} or wanted)

    async def drain(self) -> None:
        """Start no more Turns, and wait for those that are running."""
        if "agents" in self._roles:
            await asyncio.gather(*(finish_running_turns(self._worker, goal) for goal, _ in self._busy.values()))
