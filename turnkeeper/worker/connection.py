"""This process's connection to Temporal: to the server that the settings name, or else to the embedded one."""

import asyncio
import logging
import time
from functools import cache

from temporalio import runtime
from temporalio.client import Client
from temporalio.service import RPCError

from turnkeeper.core.errors import Unavailable
from turnkeeper.core.text import one_line
from turnkeeper.settings import Settings
from turnkeeper.worker.address import connect_config
from turnkeeper.worker.server import EmbeddedServer

_CONNECT_SECONDS = 20


@cache
def _quiet_runtime() -> runtime.Runtime:
    """Return a runtime for Temporal's SDK that logs nothing. Its default prints on stdout, which breaks `--json`."""
    nothing = runtime.LoggingConfig(filter=runtime.TelemetryFilter(core_level="OFF", other_level="OFF"))
    return runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=nothing), worker_heartbeat_interval=None)


def reporting_runtime(metrics_address: str | None) -> runtime.Runtime:
    """Return a runtime for Temporal's SDK that logs its warnings, and serves its Prometheus metrics at that address."""
    telemetry = runtime.TelemetryConfig(
        logging=runtime.LoggingConfig(
            filter=runtime.TelemetryFilter(core_level="WARN", other_level="ERROR"),
            forwarding=runtime.LogForwardingConfig(logger=logging.getLogger("temporalio.core")),
        ),
        metrics=runtime.PrometheusConfig(metrics_address, durations_as_seconds=True) if metrics_address else None,
    )
    return runtime.Runtime(telemetry=telemetry, worker_heartbeat_interval=None)


class Connection:
    """A Temporal client, with the embedded server if that is what it talks to. Make one with `open`."""

    def __init__(self, client: Client, ui: str | None, server: EmbeddedServer | None = None) -> None:
        self.client, self.ui, self._server = client, ui, server

    @classmethod
    async def open(
        cls, settings: Settings, client: Client | None = None, sdk_runtime: runtime.Runtime | None = None
    ) -> Connection:
        """Connect, starting the embedded server if need be. A program's own `client` is used as it is."""
        if client:
            return cls(client, settings.temporal_ui)
        config, ui = connect_config(), settings.temporal_ui
        server = None if config.get("target_host") else EmbeddedServer(settings)
        try:
            if server:
                endpoint = await server.ensure()
                config, ui = {"target_host": endpoint.address}, ui or endpoint.ui
            # A server that has just begun to listen takes a moment more to know its namespace.
            deadline = time.monotonic() + (_CONNECT_SECONDS if server else 0)
            while True:
                try:
                    client = await Client.connect(**config, runtime=sdk_runtime or _quiet_runtime())
                    await client.count_workflows("WorkflowId = ''")
                    return cls(client, ui, server)
                except (RuntimeError, ValueError, RPCError) as error:
                    if time.monotonic() > deadline:
                        cause = one_line(str(error))
                        raise Unavailable(f"Temporal at {config['target_host']} does not answer: {cause}") from None
                    await asyncio.sleep(0.02)
        except BaseException:
            if server:
                server.release()
            raise

    @property
    def is_embedded(self) -> bool:
        return self._server is not None

    async def keep_server_up(self) -> None:
        """Start the embedded server again if it has died."""
        if self._server and (await self._server.ensure()).address != self.client.service_client.config.target_host:
            raise Unavailable("The Temporal server had to move to another port. Run the command again.")

    def close(self) -> None:
        if self._server:
            self._server.release()
