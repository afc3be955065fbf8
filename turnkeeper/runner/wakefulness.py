"""Keeping a Mac awake while Turnkeeper works. By default it sleeps a few minutes after its owner leaves."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

CAFFEINATE = "/usr/bin/caffeinate"


@contextmanager
def staying_awake() -> Iterator[None]:
    """On macOS, prevent idle sleep until the block ends or this process dies. The display may still sleep."""
    if sys.platform != "darwin" or not os.access(CAFFEINATE, os.X_OK):
        yield
        return
    quiet = subprocess.DEVNULL
    command = [CAFFEINATE, "-i", "-s", "-w", str(os.getpid())]
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True) as assertion:
        try:
            yield
        finally:
            assertion.kill()
