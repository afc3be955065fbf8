"""Stops the embedded server once nothing has used it for a while. Run as: idle.py FOLDER SECONDS."""

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def _is_free(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def main(folder: Path, idle_seconds: float) -> None:
    with (folder / "server.lock").open("rb") as server, (folder / "users.lock").open("rb") as users:
        pid, in_use_at = 0, time.time()
        while not _is_free(server, fcntl.LOCK_SH):
            with suppress(FileNotFoundError):
                pid = json.loads((folder / "server.json").read_text())["pid"]
            if not _is_free(users, fcntl.LOCK_EX):
                in_use_at = time.time()
            elif pid and (
                time.time() - max(in_use_at, os.fstat(users.fileno()).st_mtime) > idle_seconds or not folder.exists()
            ):
                # `users.lock` stays taken, so that a new user waits and then starts a new server.
                os.kill(pid, signal.SIGTERM)
                fcntl.flock(server, fcntl.LOCK_SH)
                return
            fcntl.flock(users, fcntl.LOCK_UN)
            time.sleep(min(1, idle_seconds / 4))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
