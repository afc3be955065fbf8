"""The Temporal workers that this process hosts: for one Goal's own task queues, or for a cluster's."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import get_args

from temporalio.client import Client
from temporalio.worker import Interceptor, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from turnkeeper.activities.definitions import Activities
from turnkeeper.core.errors import Unavailable
from turnkeeper.core.payloads import Role
from turnkeeper.settings import scaled
from turnkeeper.worker.fault_injection import crash_drill
from turnkeeper.workflows.background import BackgroundWorkflow
from turnkeeper.workflows.goal import GoalWorkflow
from turnkeeper.workflows.turn import NO_DEADLINE, TurnWorkflow

WORKFLOWS: dict[Role, list[type]] = {
    "goal": [GoalWorkflow, BackgroundWorkflow],
    "agents": [],
    "settlement": [TurnWorkflow],
}
_RUNNER = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("turnkeeper"))


class Host:
    def __init__(
        self,
        client: Client,
        activities: Activities,
        queue: Callable[[Role], str],
        slots: Mapping[Role, int] = {},
        interceptors: Sequence[Interceptor] = (),
    ) -> None:
        self.activities = activities
        self._client, self._queue, self._slots = client, queue, slots
        crash_at = activities.context.settings.crash_at
        self._interceptors = [*interceptors, *([crash_drill(crash_at)] if crash_at else [])]
        self._workers: dict[Role, tuple[Worker, asyncio.Task[None]]] = {}

    def serve(self, role: Role) -> None:
        if role in self._workers:
            if (running := self._workers[role][1]).done():
                raise Unavailable(f"The Temporal worker stopped: {running.exception()}")
            return
        roles = [other for other in get_args(Role) if self._queue(other) == self._queue(role)]
        worker = Worker(
            self._client,
            task_queue=self._queue(role),
            workflows=[workflow for each in roles for workflow in WORKFLOWS[each]],
            activities=[activity for each in roles for activity in self.activities.for_role(each)],
            workflow_runner=_RUNNER,
            build_id="turnkeeper",  # Its default is a hash of every module that is loaded.
            interceptors=self._interceptors,
            max_concurrent_activities=self._slots.get(role),
            # A waiting Goal is cheap to replay, and dear to keep in memory.
            max_cached_workflows=200,
            sticky_queue_schedule_to_start_timeout=scaled(2 if self._slots else 1),
            max_heartbeat_throttle_interval=scaled(1),
            graceful_shutdown_timeout=NO_DEADLINE,
        )
        self._workers[role] = worker, asyncio.create_task(worker.run())

    async def close(self, *roles: Role, at_once: bool) -> None:
        """Finish the activities that were taken, or end them so that a later worker runs them again."""
        leaving = [self._workers.pop(role) for role in roles or list(self._workers) if role in self._workers]
        closing = asyncio.gather(*(worker.shutdown() for worker, running in leaving if not running.done()))
        ended: set[asyncio.Task[object]] = set()
        try:
            if not at_once:
                await asyncio.shield(closing)
        finally:
            while not closing.done():
                for task in self.activities.running - ended:
                    ended.add(task)
                    task.cancel()
                await asyncio.wait([closing], timeout=0.05)
