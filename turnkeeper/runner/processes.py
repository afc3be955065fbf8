"""Running a command so that neither it nor anything it starts outlives its deadline or this process.

A worker can be killed with SIGKILL, so it cannot clean up after its own commands. It therefore never starts one itself.
`Shell.run` sends the command and its streams over a socket to a helper process (`supervisor.py`), which replies with
the exit code. When the socket closes, on purpose or because the worker has died, the supervisor ends the command and
all its descendants.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Literal, cast

lazy import psutil

from turnkeeper.core.errors import CannotRun, Superseded
from turnkeeper.core.text import one_line, tail
from turnkeeper.runner import denials
from turnkeeper.runner.access import Command
from turnkeeper.runner.sandbox import Policy
from turnkeeper.settings import INSIDE_TURN

Exit = int | Literal["deadline", "interrupted"]
Sink = Callable[[bytes], None]
_LINGER_SECONDS = 10
_SUPERVISOR = Path(__file__).with_name("supervisor.py")


class _Supervisor:
    """The worker's end of one supervisor process."""

    def __init__(self) -> None:
        library = [] if sys.platform == "linux" else [str(Path(psutil.__file__).parent.parent)]
        self.socket, theirs = socket.socketpair()
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-IS", str(_SUPERVISOR), *library],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={name: value for name, value in os.environ.items() if name.startswith(("LC_", "LANG", "LD_"))},
                cwd="/",
                start_new_session=True,
            )
        except OSError as error:
            self.socket.close()
            raise _supervisor_failed(str(error)) from None
        finally:
            theirs.close()
        self._stderr = b""
        self.socket.setblocking(False)

    async def run(
        self, job: dict[str, object], streams: list[int], reasons_to_end: list[Awaitable[object]]
    ) -> int | str | None:
        """Run a job until it exits or one of `reasons_to_end` completes. Return its exit code, or what ended it.

        This returns only once the command and all that it started are gone, even when cancelled. None means that a
        signal killed the supervisor. One that fails by itself raises `CannotRun`, because another would fail too.
        """
        loop = asyncio.get_running_loop()

        async def send_and_wait() -> bytes:
            with suppress(ConnectionError):
                socket.send_fds(self.socket, [b"."], streams)
                await loop.sock_sendall(self.socket, json.dumps(job).encode() + b"\n")
                return await loop.sock_recv(self.socket, 64)
            return b""

        reply, asked = (
            asyncio.ensure_future(send_and_wait()),
            [asyncio.ensure_future(reason) for reason in reasons_to_end],
        )
        try:
            await asyncio.wait([reply, *asked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for waiting in asked:
                waiting.cancel()
            if reply.done() and reply.result():
                _idle.append(self)
            else:
                await self._shut_down(reply)
        if reply.result():
            return cast(int | str, json.loads(reply.result()))
        if self.process.returncode >= 0:
            raise _supervisor_failed(self._stderr.decode(errors="replace") or f"exit code {self.process.returncode}")
        return None

    async def _shut_down(self, reply: asyncio.Future[bytes]) -> None:
        """Close the socket, which makes the supervisor end its command, and wait for the supervisor to exit."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
        await asyncio.shield(reply)
        self.socket.close()
        self._stderr = (await asyncio.to_thread(self.process.communicate))[1]


def _supervisor_failed(reason: str) -> CannotRun:
    said = one_line(tail(reason.strip(), 400), 500)
    return CannotRun(f"No command can be run, because Turnkeeper's supervisor fails under {sys.executable}: {said}")


# Starting a supervisor costs more than the rest of a Turn, so they are kept. They exit with this process.
_idle: list[_Supervisor] = []


def warm_up() -> None:
    """Start a supervisor in the background, so that a command that will soon be run need not wait for one."""
    with suppress(CannotRun):  # The command itself will report it.
        _idle.append(_supervisor())


def _supervisor() -> _Supervisor:
    """Return an idle supervisor, or a new one."""
    while _idle:
        if (supervisor := _idle.pop()).process.poll() is None:
            return supervisor
    return _Supervisor()


@contextmanager
def _pipe_to(sink: Sink) -> Iterator[int]:
    """Yield the writing end of a pipe whose data goes to `sink`."""
    loop = asyncio.get_running_loop()
    reader, writer = os.pipe()
    os.set_blocking(reader, False)

    def pump() -> bool:
        try:
            sink(os.read(reader, 1 << 16))
        except BlockingIOError:
            return False
        return True

    loop.add_reader(reader, pump)
    try:
        yield writer
        for _ in range(64):  # Read what is left. It is bounded because, outside Linux, a writer can live on.
            if not pump():
                break
    finally:
        loop.remove_reader(reader)
        os.close(reader)
        os.close(writer)


@cache
def is_under_a_supervisor() -> bool:
    """Whether this process belongs to a Turn, even if it has cleared its environment."""
    if sys.platform != "linux":
        return any(map(_is_supervisor, psutil.Process().parents()))
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1:
            if Path(f"/proc/{pid}/cmdline").read_bytes().endswith(b"/turnkeeper/runner/supervisor.py\0"):
                return True
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return False


def _is_supervisor(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(word.endswith("/turnkeeper/runner/supervisor.py") for word in process.cmdline()[2:3])
    return False


def is_running(lock: Path) -> bool:
    """Whether a command has started under this lock and not been seen to end."""
    return lock.exists() and lock.stat().st_size > 0


@dataclass(frozen=True)
class Shell:
    """The folder, environment, timeout and sandbox with which commands run.

    Only one command runs under a `lock` at a time, across all processes: starting another ends the first.
    """

    cwd: Path
    env: dict[str, str]
    lock: Path
    timeout: timedelta
    interrupt: asyncio.Event = field(default_factory=asyncio.Event)
    # None runs commands unconfined.
    sandbox: Policy | None = field(default=None, kw_only=True)

    async def run(
        self,
        command: str | list[str],
        output: Sink,
        *,
        stdin: int | None = None,
        stdout: Sink | None = None,
        finished: asyncio.Event | None = None,
    ) -> Exit:
        """Run a command line, or a program by its full path. `output` gets whatever `stdout` does not.

        Once `finished` is set, the command has a few seconds left in which to exit by itself.
        If it fails after a denial by the sandbox, `output` also gets the option that would allow it.
        """
        argv = ["/bin/sh", "-c", "--", command] if isinstance(command, str) else command
        plain, latest = Command(argv, self.env), bytearray()

        def remembering(sink: Sink) -> Sink:
            def write(chunk: bytes) -> None:
                latest.extend(chunk)
                del latest[: -denials.SEARCHED_BYTES]
                sink(chunk)

            return write

        confinement, access = self.sandbox.confine(plain, self.cwd) if self.sandbox else (nullcontext(plain), None)
        with confinement as confined:
            ending = await self._supervise(
                confined, remembering(output), stdin, stdout and remembering(stdout), finished
            )
        if ending is None:
            await self.clear()
        if ending in (None, "replaced"):
            raise Superseded("The command was ended from outside, or by another attempt.")
        if access and isinstance(ending, int) and ending != 0:
            output(os.fsencode(denials.hint(os.fsdecode(bytes(latest)), ending, access, self.cwd)))
        return cast(Exit, ending)

    async def _supervise(
        self,
        command: Command,
        output: Sink,
        stdin: int | None = None,
        stdout: Sink | None = None,
        finished: asyncio.Event | None = None,
    ) -> int | str | None:
        async def lingered_too_long() -> None:
            await (finished or asyncio.Event()).wait()
            await asyncio.sleep(_LINGER_SECONDS)

        job = {
            "argv": command.argv,
            "cwd": str(self.cwd),
            "env": {**command.env, "PWD": str(self.cwd), INSIDE_TURN: str(self.lock)},
            "timeout": self.timeout.total_seconds(),
            "lock": str(self.lock),
            "mark": f"{INSIDE_TURN}={self.lock}",
        }
        with ExitStack() as stack:
            if stdin is None:
                stdin = stack.enter_context(Path(os.devnull).open("rb")).fileno()
            errors = stack.enter_context(_pipe_to(output))
            streams = [stdin, stack.enter_context(_pipe_to(stdout)) if stdout else errors, errors]
            if command.ruleset is not None:
                streams.append(command.ruleset)
            return await _supervisor().run(job, streams, [self.interrupt.wait(), lingered_too_long()])

    async def clear(self) -> None:
        """End whatever an earlier attempt left running here."""
        bare, nothing = Shell(Path("/"), {}, self.lock, timedelta(minutes=1)), Command(["/bin/sh", "-c", ":"], {})
        if is_running(self.lock) and await bare._supervise(nothing, lambda _: None) in (None, "replaced"):
            raise Superseded("Clearing the workspace was ended from outside, or by another attempt.")
