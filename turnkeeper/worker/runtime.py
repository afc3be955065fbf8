"""This process's connection to Temporal, and the workers that it hosts."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta

from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LoggingConfig, TelemetryConfig, TelemetryFilter
from temporalio.runtime import Runtime as CoreRuntime
from temporalio.service import RPCError
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from turnkeeper.activities.registry import Activities
from turnkeeper.activities.site import Site
from turnkeeper.core.errors import Unavailable
from turnkeeper.core.refs import GoalRef, Role
from turnkeeper.core.text import one_line
from turnkeeper.worker.drill import CrashDrill
from turnkeeper.worker.server import EmbeddedServer
from turnkeeper.workflows.goal import GoalWorkflow
from turnkeeper.workflows.turn import NO_DEADLINE, TurnWorkflow

_RUNNER = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("turnkeeper"))
_CONNECT_SECONDS = 20
_core: CoreRuntime | None = None


def _core_runtime() -> CoreRuntime:
    """Temporal's default prints its warnings on stdout, where they would break `--json`."""
    global _core
    if _core is None:
        logging = LoggingConfig(filter=TelemetryFilter(core_level="OFF", other_level="OFF"))
        _core = CoreRuntime(telemetry=TelemetryConfig(logging=logging), worker_heartbeat_interval=None)
    return _core


class Host:
    """The workers of one Goal. They use the Goal's own task queues, so its commands get this shell's settings."""

    def __init__(self, client: Client, site: Site, goal: GoalRef) -> None:
        self.activities = Activities(site)
        self._client, self._goal = client, goal
        self._workers: dict[Role, tuple[Worker, asyncio.Task[None]]] = {}

    def serve(self, role: Role) -> None:
        if role in self._workers:
            if (running := self._workers[role][1]).done():
                raise Unavailable(f"The Temporal worker stopped: {running.exception()}")
            return
        steps, crash_at = self.activities, self.activities.site.settings.crash_at
        work: dict[Role, tuple[list[type], list[Callable[..., object]]]] = {
            "goal": ([GoalWorkflow], [steps.survey, steps.verdict]),
            "agents": ([], [steps.execute]),
            "settlement": ([TurnWorkflow], [steps.admit, steps.validate, steps.writeback, steps.quota_spend]),
        }
        worker = Worker(
            self._client,
            task_queue=self._goal.queue(role),
            workflows=work[role][0],
            activities=work[role][1],
            workflow_runner=_RUNNER,
            interceptors=[CrashDrill(crash_at)] if crash_at else [],
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=NO_DEADLINE,
        )
        self._workers[role] = worker, asyncio.create_task(worker.run())

    async def close(self, *, at_once: bool) -> None:
        """Finish the activities that were taken, or end them so that a later worker runs them again."""
        workers = [worker for worker, running in self._workers.values() if not running.done()]
        self._workers.clear()
        closing = asyncio.gather(*(worker.shutdown() for worker in workers))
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


class Runtime:
    client: Client
    # The address of the Temporal UI, where Turnkeeper runs it.
    ui: str | None = None

    def __init__(self, site: Site) -> None:
        self.site = site
        self._server: EmbeddedServer | None = None
        self._hosts: dict[GoalRef, Host] = {}

    async def connect(self) -> None:
        config = ClientConfig.load_client_connect_config()
        if not config.get("target_host"):
            self._server = EmbeddedServer(self.site.settings)
            endpoint = await self._server.ensure()
            config, self.ui = {"target_host": endpoint.address}, endpoint.ui
        # A server that has just begun to listen takes a moment more to know its namespace.
        deadline = time.monotonic() + (_CONNECT_SECONDS if self._server else 0)
        while True:
            try:
                self.client = await Client.connect(**config, runtime=_core_runtime())
                await self.client.count_workflows("WorkflowId = ''")
                return
            except (RuntimeError, RPCError) as error:
                if time.monotonic() > deadline:
                    cause = one_line(str(error))
                    raise Unavailable(f"Temporal at {config['target_host']} does not answer: {cause}") from None
                await asyncio.sleep(0.02)

    async def keep_server_up(self) -> None:
        if self._server and (await self._server.ensure()).address != self.client.service_client.config.target_host:
            raise Unavailable("The Temporal server had to move to another port. Run the command again.")

    def host(self, goal: GoalRef) -> Host:
        if goal not in self._hosts:
            self._hosts[goal] = Host(self.client, self.site, goal)
        return self._hosts[goal]

    async def release(self, goal: GoalRef, *, at_once: bool) -> None:
        if host := self._hosts.pop(goal, None):
            await host.close(at_once=at_once)

    async def close(self, *, at_once: bool) -> None:
        try:
            await asyncio.gather(*(self.release(goal, at_once=at_once) for goal in list(self._hosts)))
        finally:
            if self._server:
                self._server.release()
