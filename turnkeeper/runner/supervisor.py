"""A helper process that runs one command at a time and lets nothing that it starts outlive it.

The worker cannot do this for itself, because the worker may get SIGKILL. The supervisor sees its socket close, and ends
the command. As a subreaper it inherits every orphan, so `setsid` is no escape.

Each folder has a lock file, so that two attempts never run in it at once. A supervisor writes a random token into the
file, and ends its command when it finds another token there. It empties the file afterwards. So a token in a file that
nobody has locked means that a supervisor was killed, and the next one ends the processes that it left.

It is run as a script, and on Linux uses the standard library alone. Other systems have no subreaper and no /proc. There
it finds processes with psutil, and its one argument is the folder to import that from.
"""

import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

lazy import psutil

_IS_SUBREAPER = len(sys.argv) == 1
_LOOK_SECONDS = 0.5
GRACE_SECONDS = 1.5
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_LANDLOCK_RESTRICT_SELF = 446
_libc = ctypes.CDLL(None, use_errno=True)


class Job(TypedDict):
    """One command, as the worker sends it in a line of JSON."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    timeout: float
    lock: str
    # The `NAME=value` by which a dead supervisor's orphans are recognised.
    mark: str


def _processes(part: str) -> dict[int, bytes]:
    """Return the content of `/proc/PID/<part>` for each process."""
    found = {}
    for path in Path("/proc").glob(f"[0-9]*/{part}"):
        with suppress(OSError):
            found[int(path.parent.name)] = path.read_bytes()
    return found


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, stat in _processes("stat").items():
        if fields := stat.rpartition(b")")[2].split():
            children.setdefault(int(fields[1]), []).append(pid)
    family = [os.getpid()]
    for pid in family:
        family += children.get(pid, [])
    return family[1:]


def _send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _reap(statuses: dict[int, int]) -> bool:
    """Collect the children that have ended, and say whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _marked(mark: str) -> list[int]:
    """Return the processes that have this `NAME=value` in their environment."""
    if _IS_SUBREAPER:
        return [pid for pid, env in _processes("environ").items() if os.fsencode(mark) in env.split(b"\0")]
    name, _, value = mark.partition("=")
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(name) == value:
                found.append(process.pid)
    return found


class _Family:
    """All that a command has started, on a system where orphans are not handed to the supervisor.

    A process belongs if it is in the command's session, has its mark, or has ever been seen as a member's child. Only
    one that leaves the session, clears its environment and is orphaned, all between two looks, can get away.
    """

    def __init__(self, leader: int) -> None:
        self.leader, self._looked_at = leader, time.monotonic()
        # A `Process` is never taken for a later one that has the same id.
        self._members: set[psutil.Process] = set()

    def watch(self) -> None:
        """Look for new members, if that is due."""
        if time.monotonic() > self._looked_at + _LOOK_SECONDS:
            self.living([])

    def living(self, marked: list[int]) -> list[int]:
        """Look for new members, and return all that have not ended."""
        members, children = [], dict[int, list[psutil.Process]]()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.status() == psutil.STATUS_ZOMBIE:
                    continue
                if process in self._members or process.pid in marked or os.getsid(process.pid) == self.leader:
                    members.append(process)
                else:
                    children.setdefault(process.ppid(), []).append(process)
        members += children.pop(os.getpid(), [])
        for member in members:
            members += children.pop(member.pid, [])
        self._members, self._looked_at = set(members), time.monotonic()
        return [member.pid for member in members]


def _end_descendants(family: _Family, mark: str, statuses: dict[int, int]) -> None:
    """End the command and all that it started: by SIGTERM, and after a grace period by SIGKILL."""

    def left() -> list[int] | None:
        """Return the processes that are left, or None once there are none to wait for."""
        has_children = _reap(statuses)
        if _IS_SUBREAPER:
            return _descendants() if has_children else None
        living = [pid for pid in family.living(_marked(mark)) if _may_signal(pid)]
        return living if living or has_children else None

    if (pids := left()) is None:
        return
    _send(pids, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while (pids := left()) is not None:
        if time.monotonic() > deadline:
            _send(pids or [-family.leader], signal.SIGKILL)
        time.sleep(0.01)


def _may_signal(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _take_over(lock: int, token: bytes, mark: str) -> bool:
    """Ask the previous command in this folder to end, by writing over its token, and wait until it has.

    Return False if a still newer attempt writes its own token meanwhile.
    """
    was_busy = bool(os.pread(lock, 1, 0))
    os.pwrite(lock, token, 0)
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            if os.pread(lock, len(token), 0) not in (token, b""):
                return False
            time.sleep(0.01)
    os.pwrite(lock, token, 0)
    while was_busy and (left := _marked(mark)):
        _send(left, signal.SIGKILL)
        time.sleep(0.005)
    return True


def _restrict(ruleset: int) -> None:
    """Apply a Landlock ruleset to this process and all that it starts, for good."""
    if _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or _libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0):
        raise OSError(f"The sandbox cannot be applied ({os.strerror(ctypes.get_errno())}). See --no-sandbox.")


def _spawn(job: Job, streams: list[int]) -> int:
    """Start the command in a session of its own. If it cannot start, it says why and exits with 127, as a shell does.

    `streams` are its three standard streams, and then a Landlock ruleset if it has one. `posix_spawn` could not apply
    that, and some builds of Python lack its `setsid`.
    """
    if child := os.fork():
        return child
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.setsid()
        for target, stream in enumerate(streams[:3]):
            os.dup2(stream, target)
        for ruleset in streams[3:]:
            _restrict(ruleset)
        os.chdir(job["cwd"])
        os.execve(job["argv"][0], job["argv"], job["env"])
    except Exception as error:
        os.write(streams[2], os.fsencode(f"{error}\n"))
    finally:
        os._exit(127)


def _supervise(job: Job, streams: list[int], lock: int, worker: socket.socket, signals: int) -> int | str:
    """Run one job to its end. Return the command's exit code, or the name of what ended it."""
    token = os.urandom(8).hex().encode()
    if not _take_over(lock, token, job["mark"]):
        return "replaced"
    leader = _spawn(job, streams)
    family, deadline = _Family(leader), time.monotonic() + job["timeout"]
    statuses: dict[int, int] = {}
    ending: int | str | None = None
    while ending is None:
        ready = select.select([worker.fileno(), signals], [], [], min(0.1, max(0, deadline - time.monotonic())))[0]
        terminated = signals in ready and signal.SIGTERM in os.read(signals, 4096)
        if not _IS_SUBREAPER:
            family.watch()
        _reap(statuses)
        if leader in statuses:
            ending = statuses[leader]
        elif worker.fileno() in ready:
            ending = "interrupted"
        elif terminated or os.pread(lock, len(token), 0) != token:
            ending = "replaced"
        elif time.monotonic() >= deadline:
            ending = "deadline"
    _end_descendants(family, job["mark"], statuses)
    if os.pread(lock, len(token), 0) == token:
        os.ftruncate(lock, 0)
    return ending


def main() -> None:
    """Run each job that arrives on standard input, which is a socket, until the worker closes it."""
    worker = socket.socket(fileno=0)
    sys.path += sys.argv[1:]
    if _IS_SUBREAPER:
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    with suppress(ConnectionError):
        while streams := socket.recv_fds(worker, 1, 4)[1]:
            with worker.makefile("rb") as lines:
                line = lines.readline()
            if not line.endswith(b"\n"):  # The worker gave up while it was sending the job.
                return
            job: Job = json.loads(line)
            for stream in streams:
                os.set_inheritable(stream, False)
            lock = os.open(job["lock"], os.O_RDWR | os.O_CREAT, 0o600)
            ending = _supervise(job, streams, lock, worker, signals)
            for descriptor in (*streams, lock):
                os.close(descriptor)
            worker.sendall(json.dumps(ending).encode())


if __name__ == "__main__":
    main()
