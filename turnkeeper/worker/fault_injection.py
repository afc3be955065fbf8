"""`TURNKEEPER_CRASH_AT`: a real SIGKILL at a chosen point. No step knows of it."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from turnkeeper.worker.around import Around


def crash_drill(point: str) -> Around:
    def crash_at(here: str) -> None:
        if here == point:
            os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def drill(step: str) -> Iterator[None]:
        crash_at(f"before:{step}")
        yield
        crash_at(f"after:{step}")

    return Around(drill)
