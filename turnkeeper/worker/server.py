"""The embedded Temporal server: one for each home, started on demand, on loopback.

The server holds `server.lock` for as long as it lives, and each of its users shares `users.lock`.
"""

import asyncio
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from turnkeeper.core.errors import Unavailable
from turnkeeper.settings import Settings
from turnkeeper.worker.binary import temporal_binary
from turnkeeper.workspace.locks import is_locked, lock, locked

IDLE_SECONDS = 600
_START_SECONDS = 60
_TUNING = (
    # The default of 20 adds 50 ms to every dispatch.
    "history.transferProcessorMaxPollRPS=1000",
    # Otherwise a run shorter than a second delays the next one with its id.
    'history.workflowIdReuseMinimalInterval="0s"',
    "system.enableActivityEagerExecution=true",
    "frontend.enableServerVersionCheck=false",
)
_SEARCH_ATTRIBUTES = ("TurnkeeperGoal=Keyword", "TurnkeeperStep=Keyword", "TurnkeeperStuck=Bool")
# Children that outlive this process. They are kept so that those which die first are collected.
_started: list[subprocess.Popen[bytes]] = []


@dataclass(frozen=True)
class Endpoint:
    pid: int
    port: int
    ui_port: int

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def ui(self) -> str:
        return f"http://127.0.0.1:{self.ui_port}"


class EmbeddedServer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.home / "temporal"
        self._record = self._folder / "server.json"
        self._use: int | None = None
        self._ready: Endpoint | None = None

    def endpoint(self) -> Endpoint | None:
        return Endpoint(**json.loads(self._record.read_text())) if self._record.exists() else None

    def _is_up(self) -> bool:
        return self._folder.exists() and is_locked(self._folder / "server.lock")

    async def ensure(self) -> Endpoint:
        """Start the server unless it is up. It stays up at least until `release`."""
        if self._ready and self._is_up():
            return self._ready
        self._settings.private("temporal")
        if self._use is None:
            self._use = await lock(self._folder / "users.lock", shared=True)
        async with locked(self._folder / "start.lock"):
            endpoint = self.endpoint()
            if not (endpoint and await self._comes_up(endpoint)):
                endpoint = await self._start()
            if (idle := await lock(self._folder / "idle.lock", patience=0)) is not None:
                script = str(Path(__file__).with_name("idle.py"))
                self._spawn([sys.executable, "-IS", script, str(self._folder), str(IDLE_SECONDS)], idle)
        self._ready = endpoint
        return endpoint

    def release(self) -> None:
        if self._use is not None:
            (self._folder / "users.lock").touch()
            os.close(self._use)
            self._use = None

    async def stop(self) -> bool:
        """Whether there was a server to stop."""
        if not self._is_up():
            return False
        async with locked(self._folder / "start.lock"):
            endpoint, deadline = self.endpoint(), time.monotonic() + 5
            while endpoint and self._is_up():
                with suppress(ProcessLookupError):
                    os.kill(endpoint.pid, signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL)
                await asyncio.sleep(0.1)
        return True

    async def _start(self) -> Endpoint:
        binary = await temporal_binary()
        for attempt in range(3):
            if attempt == 2:
                # A store from another version, or from a first start that was killed, never opens.
                # It holds only progress, and every Goal carries on from the ledger without it.
                for part in self._folder.glob("store.db*"):
                    part.replace(part.with_name(f"unreadable-{part.name}"))
            if await self._comes_up(endpoint := await self._launch(binary)):
                return endpoint
        raise Unavailable(f"The Temporal server did not start. Its log is {self._folder / 'server.log'}")

    async def _launch(self, binary: Path) -> Endpoint:
        # The same ports again, so that connected workers and open browser tabs carry on.
        last = self.endpoint()
        port = free_port(last.port if last else None)
        ui_port = free_port(last.ui_port if last else port + 1000)
        argv = [str(binary), "server", "start-dev", "--ip", "127.0.0.1", "--port", str(port)]
        argv += ["--ui-port", str(ui_port), "--db-filename", str(self._folder / "store.db")]
        argv += ["--sqlite-pragma", "journal_mode=WAL", "--log-level", "error"]
        argv += [word for setting in _TUNING for word in ("--dynamic-config-value", setting)]
        argv += [word for attribute in _SEARCH_ATTRIBUTES for word in ("--search-attribute", attribute)]
        alive = await lock(self._folder / "server.lock", patience=10)
        if alive is None:
            raise Unavailable("The Temporal server is running but does not answer. Run: turnkeeper down")
        # The shell stands by until its id is on record, so a crash here leaves no server that nobody can find.
        stand_by = ["/bin/sh", "-c", 'read -r _ && exec "$@"', "sh", *argv]
        process = self._spawn(stand_by, alive, stdin=subprocess.PIPE)
        endpoint = Endpoint(process.pid, port, ui_port)
        (temporary := self._record.with_suffix(".new")).write_text(json.dumps(asdict(endpoint)))
        temporary.replace(self._record)
        assert process.stdin
        with process.stdin:
            process.stdin.write(b"\n")
        return endpoint

    def _spawn(self, argv: list[str], holding: int, stdin: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        _started[:] = [process for process in _started if process.poll() is None]
        with (self._folder / "server.log").open("ab") as output:
            process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=output,
                stderr=output,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name in ("HOME", "PATH", "TMPDIR")},
                pass_fds=[holding],
                start_new_session=True,
            )
        os.close(holding)
        _started.append(process)
        return process

    async def _comes_up(self, endpoint: Endpoint) -> bool:
        """Wait until that very process listens, so that another home's server is never taken for ours."""
        deadline = time.monotonic() + _START_SECONDS
        while self._is_up() and time.monotonic() < deadline:
            with suppress(psutil.Error):
                sockets = psutil.Process(endpoint.pid).net_connections("tcp4")
                if any(s.laddr.port == endpoint.port and s.status == psutil.CONN_LISTEN for s in sockets):
                    return True
            await asyncio.sleep(0.02)
        return False


def free_port(preferred: int | None = None) -> int:
    while True:
        # Below the range from which the kernel lends ports to outgoing connections.
        port, preferred = preferred or random.randrange(20000, 32000), None
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("127.0.0.1", port))
            return port
