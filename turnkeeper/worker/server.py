"""The embedded Temporal server: one for each home, started on demand, on loopback.

The server outlives the command that starts it, so that the next command finds it running. Processes coordinate
through these files in the home's `temporal` folder:

    server.json    The server's process id and ports.
    server.lock    Held by the server for as long as it lives.
    users.lock     Shared by every process that is using the server.
    watcher.lock   Shared by the watchers (`server_watcher.py`). Each ends its server once that is not needed.
    start.lock     Held while a process starts or stops the server.

A lock belongs to a file and not to its path. Once the folder is deleted or replaced, no command can find the old
server, and the old locks guard nothing. So its watcher kills it, and each of its users starts over in a new folder.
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
from typing import IO

import psutil

from turnkeeper.core.errors import Unavailable
from turnkeeper.settings import Settings
from turnkeeper.worker import server_watcher
from turnkeeper.worker.binary import temporal_binary
from turnkeeper.workspace.locks import is_locked, is_shared, lock, locked

IDLE_SECONDS = 600
_START_SECONDS = 60
_PORT_SECONDS = 2
_TUNING = (
    # The default of 20 adds 50 ms to every dispatch.
    "history.transferProcessorMaxPollRPS=1000",
    # Otherwise a run shorter than a second delays the next one with its id.
    'history.workflowIdReuseMinimalInterval="0s"',
    "system.enableActivityEagerExecution=true",
    "frontend.enableServerVersionCheck=false",
)
_SEARCH_ATTRIBUTES = ("TurnkeeperGoal=Keyword", "TurnkeeperStep=Keyword", "TurnkeeperStuck=Bool")
# Children that outlive this process. They are kept so that any which exits first can be reaped.
_started: list[subprocess.Popen[bytes]] = []


@dataclass(frozen=True)
class Endpoint:
    """A server's process id and ports, as `server.json` records them."""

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
    """This process's handle on the home's server. Call `ensure` to use the server, and `release` afterwards."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.home / "temporal"
        self._record = self._folder / "server.json"
        # The descriptor with which this process holds `users.lock`.
        self._use: int | None = None
        # The server that this process last saw listening. Unlike a bare id, a `Process` never means a later process.
        self._ready: Endpoint | None = None
        self._process: psutil.Process | None = None

    def endpoint(self) -> Endpoint | None:
        """Return the address of the latest server, which may no longer be running."""
        return Endpoint(**json.loads(self._record.read_text())) if self._record.exists() else None

    def _is_up(self) -> bool:
        return self._folder.exists() and is_locked(self._folder / "server.lock")

    def _has_lost_folder(self) -> bool:
        """Whether the folder has been deleted or replaced since this process began to use the server."""
        return self._use is not None and not server_watcher.is_same_file(self._use, self._folder / "users.lock")

    async def ensure(self) -> Endpoint:
        """Start the server unless it is up. It stays up at least until `release`."""
        if self._ready and self._use is not None and not self._has_lost_folder() and self._is_up():
            return self._ready
        while True:  # It repeats only if the folder is deleted meanwhile.
            if self._has_lost_folder():
                self.release()
                await self._wait_for_port()
            try:
                self._ready = await self._join_or_start()
            except FileNotFoundError:
                if not self._has_lost_folder():
                    raise
            else:
                if not self._has_lost_folder():
                    return self._ready

    async def _join_or_start(self) -> Endpoint:
        self._settings.private("temporal")
        if self._use is None:
            self._use = await lock(self._folder / "users.lock", shared=True)
        async with locked(self._folder / "start.lock"):
            endpoint = self.endpoint()
            if not (endpoint and await self._comes_up(endpoint)):
                return await self._start()
            if not is_shared(self._folder / "watcher.lock"):
                await self._start_watcher(endpoint.pid)
            return endpoint

    async def _wait_for_port(self) -> None:
        """Give a killed server a moment to free its port, so that connected workers find the next one there."""
        deadline = time.monotonic() + _PORT_SECONDS
        while self._ready and not _is_free(self._ready.port) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def release(self) -> None:
        """Stop using the server. Its idle time counts from now, unless its folder is gone: then it is killed."""
        if self._use is None:
            return
        if self._process and self._has_lost_folder():
            with suppress(psutil.NoSuchProcess):
                self._process.kill()
        os.utime(self._use)
        os.close(self._use)
        self._use = self._process = None

    async def stop(self) -> bool:
        """Stop the server, whoever is using it. Return False if it was not running."""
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
            if self._has_lost_folder():
                raise FileNotFoundError(self._folder)
            if attempt == 2:
                # A store from another version, or from a first start that was killed, never opens.
                # It holds only progress, and every Goal carries on from the ledger without it.
                for part in self._folder.glob("store.db*"):
                    part.replace(part.with_name(f"unreadable-{part.name}"))
            if await self._comes_up(endpoint := await self._launch(binary)):
                return endpoint
        raise Unavailable(f"The Temporal server did not start. See {self._folder / 'server.log'} for why.")

    async def _launch(self, binary: Path) -> Endpoint:
        # The same ports again, so that connected workers and open browser tabs carry on.
        last = self.endpoint() or self._ready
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
        # The shell becomes the server only once it is on record and watched. If this process fails or dies before
        # that, the shell's input closes and it exits, so there is never a server that nobody can find.
        stand_by = ["/bin/sh", "-c", 'read -r _ && exec "$@"', "sh", *argv]
        process = self._spawn(stand_by, alive, stdin=subprocess.PIPE)
        assert process.stdin
        with process.stdin:
            endpoint = Endpoint(process.pid, port, ui_port)
            (temporary := self._record.with_suffix(".new")).write_text(json.dumps(asdict(endpoint)))
            temporary.replace(self._record)
            await self._start_watcher(process.pid)
            if self._has_lost_folder():  # The watcher may have been given the lock of another server.
                raise FileNotFoundError(self._folder)
            process.stdin.write(b"\n")
        return endpoint

    async def _start_watcher(self, pid: int) -> None:
        argv = [sys.executable, "-IS", server_watcher.__file__, str(self._folder), str(pid), str(IDLE_SECONDS)]
        with (self._folder / "server.lock").open("rb") as server_lock:
            watching = await lock(self._folder / "watcher.lock", shared=True)
            assert watching is not None
            self._spawn(argv, watching, stdin=server_lock)

    def _spawn(self, argv: list[str], holding: int, stdin: int | IO[bytes]) -> subprocess.Popen[bytes]:
        """Start a process that outlives this one, and hand the lock `holding` over to it."""
        _started[:] = [process for process in _started if process.poll() is None]
        # Temporal will not start without these where /etc/passwd lacks the user, as in a container or with LDAP.
        env = {"USER": "turnkeeper", "HOME": str(self._folder)}
        env |= {name: value for name, value in os.environ.items() if name in ("HOME", "PATH", "TMPDIR") and value}
        with os.fdopen(holding), (self._folder / "server.log").open("ab") as output:
            process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=output,
                stderr=output,
                cwd="/",
                env=env,
                pass_fds=[holding],
                start_new_session=True,
            )
        _started.append(process)
        return process

    async def _comes_up(self, endpoint: Endpoint) -> bool:
        """Wait until that very process listens, so that another home's server is never taken for ours."""
        deadline = time.monotonic() + _START_SECONDS
        while self._is_up() and time.monotonic() < deadline:
            with suppress(psutil.Error):
                sockets = (process := psutil.Process(endpoint.pid)).net_connections("tcp4")
                if any(s.laddr.port == endpoint.port and s.status == psutil.CONN_LISTEN for s in sockets):
                    self._process = process
                    return True
            await asyncio.sleep(0.02)
        return False


def free_port(preferred: int | None = None) -> int:
    """Return the preferred port on loopback if it is free, and otherwise a random one that is."""
    port = preferred
    while not (port and _is_free(port)):
        port = random.randrange(20000, 32000)  # Below the range that the kernel lends to outgoing connections.
    return port


def _is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return True
    return False
