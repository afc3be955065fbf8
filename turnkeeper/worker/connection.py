"""This process's connection to Temporal, and the workers that it hosts."""

import asyncio
import time

from temporalio.client import Client
from temporalio.runtime import LoggingConfig, TelemetryConfig, TelemetryFilter
from temporalio.runtime import Runtime as CoreRuntime
from temporalio.service import RPCError
from temporalio.worker import Interceptor

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.definitions import Activities
from turnkeeper.core.errors import Unavailable
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import GoalRef
from turnkeeper.core.text import one_line
from turnkeeper.worker.address import connect_config
from turnkeeper.worker.pollers import Host
from turnkeeper.worker.seat import Attendance
from turnkeeper.worker.server import EmbeddedServer

_CONNECT_SECONDS = 20
_core: CoreRuntime | None = None


def _core_runtime() -> CoreRuntime:
    """Temporal's default prints its warnings on stdout, where they would break `--json`."""
    global _core
    if _core is None:
        logging = LoggingConfig(filter=TelemetryFilter(core_level="OFF", other_level="OFF"))
        _core = CoreRuntime(telemetry=TelemetryConfig(logging=logging), worker_heartbeat_interval=None)
    return _core


class Runtime:
    client: Client

    def __init__(self, context: ActivityContext) -> None:
        self.context = context
        self._server: EmbeddedServer | None = None
        self._hosts: dict[GoalRef, Host] = {}
        self._attendance = Attendance(context.settings)
        self.ui = context.settings.temporal_ui
        self.interceptors: list[Interceptor] = []

    @property
    def is_embedded(self) -> bool:
        return self._server is not None

    async def connect(self, client: Client | None = None) -> None:
        if client:
            self.client = client
            return
        config = connect_config()
        if not config.get("target_host"):
            self._server = EmbeddedServer(self.context.settings)
            endpoint = await self._server.ensure()
            config, self.ui = {"target_host": endpoint.address}, self.ui or endpoint.ui
        # A server that has just begun to listen takes a moment more to know its namespace.
        deadline = time.monotonic() + (_CONNECT_SECONDS if self._server else 0)
        while True:
            try:
                self.client = await Client.connect(**config, runtime=_core_runtime())
                await self.client.count_workflows("WorkflowId = ''")
                return
            except (RuntimeError, ValueError, RPCError) as error:
                if time.monotonic() > deadline:
                    cause = one_line(str(error))
                    raise Unavailable(f"Temporal at {config['target_host']} does not answer: {cause}") from None
                await asyncio.sleep(0.02)

    async def keep_server_up(self) -> None:
        if self._server and (await self._server.ensure()).address != self.client.service_client.config.target_host:
            raise Unavailable("The Temporal server had to move to another port. Run the command again.")

    def host(self, goal: Goal) -> Host:
        """The workers of one Goal. They use its own task queues, so its commands get this shell's settings."""
        if goal.ref not in self._hosts:
            self._attendance.enter(goal.ref)
            activities = Activities(self.context)
            self._hosts[goal.ref] = Host(self.client, activities, goal.ref.queue, interceptors=self.interceptors)
        return self._hosts[goal.ref]

    async def release(self, goal: GoalRef, *, at_once: bool) -> None:
        if host := self._hosts.pop(goal, None):
            try:
                await host.close(at_once=at_once)
            finally:
                self._attendance.leave(goal)

    def attend_all(self) -> None:
        """Let `status` know that this process will host any Goal of the home when it has work."""
        self._attendance.enter(None)

    async def close(self, *, at_once: bool) -> None:
        try:
            await asyncio.gather(*(self.release(goal, at_once=at_once) for goal in list(self._hosts)))
        finally:
            self._attendance.leave(None)
            if self._server:
                self._server.release()
