"""The watcher of one embedded Temporal server. It ends the server once it is idle, or once its folder is gone.

Run as `server_watcher.py FOLDER PID SECONDS`, with the server's `server.lock` as standard input. The lock is passed
open because its path may already lead to another file by the time this script starts. `server.py` describes the files.

It uses the standard library alone, and exits when its server does.
"""

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 5


def is_same_file(descriptor: int, path: Path) -> bool:
    """Whether the path still leads to the file that is open."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError, NotADirectoryError:
        return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_running(server_lock: int) -> bool:
    return not _try_lock(server_lock, fcntl.LOCK_SH)


def _end_server(pid: int, server_lock: int, grace_seconds: float) -> None:
    """Ask the server to exit, and kill it if it has not done so in time."""
    deadline = time.monotonic() + grace_seconds
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
        while _is_running(server_lock):
            if time.monotonic() >= deadline:
                os.kill(pid, signal.SIGKILL)
                return
            time.sleep(0.02)


def watch(folder: Path, pid: int, server_lock: int, idle_seconds: float) -> None:
    """Return once the server is gone, whether by itself or because it is no longer needed."""
    in_use_at = time.time()
    while _is_running(server_lock):
        try:
            if not is_same_file(server_lock, folder / "server.lock"):
                raise FileNotFoundError(folder)
            if json.loads((folder / "server.json").read_text())["pid"] != pid:
                return  # It has died, and the lock is now held by another server, which has its own watcher.
            users = (folder / "users.lock").open("rb")
        except FileNotFoundError, NotADirectoryError:
            return _end_server(pid, server_lock, grace_seconds=0)  # It has no store left to save.
        with users:
            if not _try_lock(users.fileno(), fcntl.LOCK_EX):
                in_use_at = time.time()
            elif time.time() - max(in_use_at, os.fstat(users.fileno()).st_mtime) > idle_seconds:
                # `users.lock` stays taken meanwhile, so that a new user waits and then starts a new server.
                return _end_server(pid, server_lock, _GRACE_SECONDS)
        time.sleep(min(_POLL_SECONDS, idle_seconds / 4))


if __name__ == "__main__":
    watch(Path(sys.argv[1]), int(sys.argv[2]), sys.stdin.fileno(), float(sys.argv[3]))
