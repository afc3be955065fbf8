"""The Temporal workers that poll one set of task queues: those of one Goal, or those of a cluster."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence

import temporalio.worker
from temporalio.client import Client
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from turnkeeper.activities.definitions import Activities
from turnkeeper.core.errors import Unavailable
from turnkeeper.core.payloads import Role
from turnkeeper.settings import scaled
from turnkeeper.workflows.background import BackgroundWorkflow
from turnkeeper.workflows.goal import GoalWorkflow
from turnkeeper.workflows.timeouts import NO_DEADLINE
from turnkeeper.workflows.turn import TurnWorkflow

WORKFLOWS = [GoalWorkflow, TurnWorkflow, BackgroundWorkflow]
_RUNNER = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("turnkeeper"))


class Pollers:
    """One Temporal worker for each role. `queue_of` names a role's task queue, and `slots` bounds its activities."""

    def __init__(
        self,
        client: Client,
        activities: Activities,
        queue_of: Callable[[Role], str],
        interceptors: Sequence[temporalio.worker.Interceptor],
        slots: Mapping[Role, int] = {},
    ) -> None:
        self.activities = activities
        self._client, self._queue_of, self._interceptors, self._slots = client, queue_of, interceptors, slots
        self._workers: dict[Role, tuple[temporalio.worker.Worker, asyncio.Task[None]]] = {}
        # The last shutdown of each role, so that a second call of `stop` also waits for it.
        self._shutdowns: dict[Role, asyncio.Task[None]] = {}

    def start(self, role: Role) -> None:
        """Poll the role's task queue, unless that is being done."""
        if role in self._workers:
            return
        worker = temporalio.worker.Worker(
            self._client,
            task_queue=self._queue_of(role),
            workflows=[] if role == "agents" else WORKFLOWS,
            activities=self.activities.for_role(role),
            workflow_runner=_RUNNER,
            identity=self.activities.context.worker_id,
            build_id="turnkeeper",  # Its default is a hash of every module that is loaded.
            interceptors=self._interceptors,
            max_concurrent_activities=self._slots.get(role),
            # Replaying a waiting Goal's workflow costs less than keeping it in memory.
            max_cached_workflows=200,
            sticky_queue_schedule_to_start_timeout=scaled(2 if self._slots else 1),
            max_heartbeat_throttle_interval=scaled(1),
            graceful_shutdown_timeout=NO_DEADLINE,
        )
        self._workers[role] = worker, asyncio.create_task(worker.run())

    def check(self) -> None:
        """Raise `Unavailable` if one of the workers has stopped by itself."""
        for _, polling in self._workers.values():
            if polling.done():
                raise Unavailable(f"The Temporal worker stopped: {polling.exception()}")

    async def stop(self, roles: Collection[Role], *, at_once: bool) -> None:
        """Stop polling, and let these roles' running steps finish.

        With `at_once`, or if this call is cancelled, the steps are ended instead, and a later worker runs them again.
        """
        for role in self._workers.keys() & roles:
            worker, polling = self._workers.pop(role)
            if not polling.done():
                self._shutdowns[role] = asyncio.create_task(worker.shutdown())
        shutdown = asyncio.gather(*(self._shutdowns[role] for role in self._shutdowns.keys() & roles))
        try:
            await self._wait_for_steps(roles, shutdown, at_once=at_once)
        finally:
            await self._wait_for_steps(roles, shutdown, at_once=True)

    async def _wait_for_steps(
        self, roles: Collection[Role], shutdown: asyncio.Future[list[None]], *, at_once: bool
    ) -> None:
        running, queues = self.activities.running, {self._queue_of(role) for role in roles}
        while (steps := [key for key in running if key.task_queue in queues]) or not shutdown.done():
            for key in steps:
                if at_once or key.name == "poll_waits":  # A poll may take minutes, and nothing is lost with it.
                    running.end(key)
            await (asyncio.sleep(0.02) if shutdown.done() else asyncio.wait([shutdown], timeout=0.02))
