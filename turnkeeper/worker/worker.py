"""`Worker`: all that one process does for Temporal, on a laptop or on a cluster.

Theory of operation
-------------------

A worker serves task queues. A cluster's Goals share one set of them. A Goal of one machine has a set of its own, which
is how its commands get the environment of the shell that runs it. Either way there is a queue for each role:

    goal         The Goal's workflow, which starts Turns. On a cluster it shares the queue of `settlement`.
    agents       `execute`. A process that leaves this role out can never launch an agent.
    settlement   The Turn's workflow, with `validate`, `writeback` and `quota_spend`.
    background   Waits and notifications, so that they never hold a slot that settlement needs.

Beside the pollers, two loops run for as long as the worker serves anything. One announces its duties in the record of
live workers (`ledger/workers.py`), and the other is the reconciler.
"""

import asyncio
from collections.abc import Collection, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args

from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.worker import Interceptor

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.definitions import Activities
from turnkeeper.core.errors import LedgerFault, Unavailable
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import Role, queue_for
from turnkeeper.ledger import workers
from turnkeeper.ledger.workers import Duty
from turnkeeper.settings import scaled
from turnkeeper.worker.connection import Connection
from turnkeeper.worker.interceptors import fault_injection
from turnkeeper.worker.pollers import Pollers
from turnkeeper.worker.reconciler import Reconciler

ALL_ROLES: frozenset[Role] = frozenset(get_args(Role))


@dataclass
class _Served:
    """One set of task queues that the worker serves."""

    pollers: Pollers
    roles: set[Role] = field(default_factory=set)
    # How many calls are waiting for its steps to finish. Meanwhile it takes no new role.
    stopping: int = 0


class Worker:
    """Serves nothing until `serve_goal` or `serve_queue` is called. Call `check` often, and `close` at the end."""

    def __init__(
        self, context: ActivityContext, connection: Connection, interceptors: Sequence[Interceptor] = ()
    ) -> None:
        self._registration = workers.Registration(context.ledger, context.settings)
        self.context = replace(context, worker_id=self._registration.worker_id)
        self.connection, self.client = connection, connection.client
        # Duties to announce besides those for single Goals. A standing worker sets them while it can take work.
        self.standing_duties: set[Duty] = set()
        self._interceptors = (
            [*interceptors, fault_injection(context.settings)] if context.settings.crash_at else interceptors
        )
        # By the name of the cluster's queue, or by the workflow id of a Goal with queues of its own.
        self._served: dict[str, _Served] = {}
        self._queue: str | None = None
        self._goal_ids: set[str] = set()
        self._reconciler = Reconciler(self.context, self.client, self.roles_for, self._may_serve)
        self._announcing = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    def roles_for(self, goal: Goal) -> set[Role]:
        """Return the roles that this worker has for the Goal."""
        served = self._served.get(goal.place.queue or goal.ref.workflow_id)
        if served and goal.place.queue and "settlement" in served.roles:
            return served.roles | {"goal"}
        return set(served.roles) if served else set()

    def _may_serve(self, goal_id: str) -> bool:
        return self._queue is not None or goal_id in self._goal_ids

    def serve_queue(self, queue: str, slots: Mapping[Role, int], polled_elsewhere: Collection[Role] = ()) -> None:
        """Serve a cluster's queue, in the roles that have slots. A program's own Temporal worker may poll for some."""
        pollers = Pollers(self.client, Activities(self.context), partial(queue_for, queue), self._interceptors, slots)
        self._queue, self._served[queue] = queue, _Served(pollers, set(slots))
        for role in slots.keys() - polled_elsewhere:
            pollers.start(role)
        self.start_loops()

    async def serve_goal(self, goal: Goal, roles: Collection[Role], *, as_visitor: bool = False) -> bool:
        """Serve a Goal's own queues in these roles, and say whether that is now so. It is cheap to repeat.

        It is refused for a cluster's Goal, and while another worker has the Goal's run lock. A visitor is a command
        such as `resume`, whose shell may lack what the checks need. A check that fails there does not fail the Turn.
        """
        name, context = goal.ref.workflow_id, self.context
        served = self._served.get(name)
        if goal.place.queue or (served and served.stopping):
            return False
        if served and served.roles.issuperset(roles):
            return True
        self.start_loops()
        if "goal" in await workers.served_roles(context.ledger, context.settings, name, besides=context.worker_id):
            return False  # A read is cheaper than a refused announcement, and a waiting `run` asks often.
        # Temporal's SDK gives up for good on a worker that starts while the server is away. This raises instead.
        await self.client.workflow_service.get_system_info(GetSystemInfoRequest())
        async with self._announcing:
            refused = await self._registration.announce(self._duties() | {Duty(name, role) for role in roles})
            served = self._served.get(name)
            if name in refused or (served and served.stopping):
                return False
            if served is None:
                pollers = Pollers(self.client, Activities(context), goal.ref.queue, self._interceptors)
                served = self._served[name] = _Served(pollers)
            served.roles.update(roles)
            served.pollers.activities.context = replace(context, is_visitor=as_visitor)
        for role in roles:
            served.pollers.start(role)
        self._goal_ids.add(goal.goal_id)
        self._reconciler.take_up(goal.goal_id)
        return True

    async def stop_serving(self, name: str, roles: Collection[Role] = ALL_ROLES, *, at_once: bool = False) -> None:
        """Give up roles for a cluster's queue, or for the Goal with this workflow id. See `Pollers.stop`."""
        if not (served := self._served.get(name)) or served.roles.isdisjoint(roles):
            return
        served.stopping += 1
        try:
            await served.pollers.stop(roles, at_once=at_once)
        finally:
            served.stopping -= 1
            served.roles.difference_update(roles)
            if not (served.roles or served.stopping):
                self._served.pop(name, None)
        await self.announce()

    async def stop_serving_all(self, *, at_once: bool) -> None:
        await asyncio.gather(*(self.stop_serving(name, at_once=at_once) for name in list(self._served)))

    def _duties(self) -> set[Duty]:
        """Return what to announce: the roles that this worker has, and each Turn whose agent it is running."""
        duties = set(self.standing_duties)
        for name, served in self._served.items():
            if name != self._queue:
                duties.update(Duty(name, role) for role in served.roles)
            steps = served.pollers.activities.running
            duties.update(Duty(step.subject, "execute") for step in steps if step.name == "execute")
        return duties

    async def announce(self) -> None:
        """Write this worker's duties to the record, and leave any Goal whose run lock another worker now has."""
        with suppress(LedgerFault):  # The next announcement makes up for it.
            async with self._announcing:
                refused = await self._registration.announce(self._duties())
            for name in refused & self._served.keys():
                if not self._served[name].stopping:
                    self._spawn(self.stop_serving(name))

    def start_loops(self) -> None:
        """Begin announcing and reconciling, unless that has begun."""

        async def keep_announcing() -> None:
            while True:
                await asyncio.sleep(scaled(workers.ANNOUNCE_SECONDS).total_seconds())
                await self.announce()

        if not self._tasks:
            self._spawn(keep_announcing())
            self._spawn(self._reconciler.run())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work in the background. If it raises, the next `check` raises the same error."""

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                self._failure = self._failure or task.exception()

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)

    async def check(self) -> None:
        """Raise if this worker cannot go on, and restart the embedded server if it has died. Call it often."""
        if self.context.ledger.database.is_gone():
            raise Unavailable(f"The ledger {self.context.ledger.database.name} was deleted while this command ran.")
        if self._failure:
            raise self._failure
        for served in self._served.values():
            served.pollers.check()
        await self.connection.keep_server_up()

    async def close(self, *, at_once: bool) -> None:
        """Stop serving everything, and sign off. See `Pollers.stop` for `at_once`."""
        self.standing_duties = set()
        try:
            await self.stop_serving_all(at_once=at_once)
            await self.announce()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._registration.close()
            self.connection.close()
