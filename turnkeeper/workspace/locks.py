"""File locks. The kernel frees them when their holder dies, so a crash leaves none behind."""

import asyncio
import fcntl
import math
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path


def try_lock(path: Path, *, shared: bool = False) -> int | None:
    """Take the lock and return its descriptor, or None if someone else has it. The file and its folder are made.

    The lock is held until the descriptor is closed, both here and in any child that inherits it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _is_refused(path: Path, *, shared: bool) -> bool:
    descriptor = try_lock(path, shared=shared)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def is_locked(path: Path) -> bool:
    """Whether someone holds the lock exclusively."""
    return _is_refused(path, shared=True)


def is_shared(path: Path) -> bool:
    """Whether anyone holds the lock, shared or exclusively."""
    return _is_refused(path, shared=False)


async def lock(path: Path, *, shared: bool = False, patience: float = math.inf) -> int | None:
    """Wait for the lock and return its descriptor, or None if it is still taken after `patience` seconds."""
    deadline = time.monotonic() + patience
    while (descriptor := try_lock(path, shared=shared)) is None and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return descriptor


@asynccontextmanager
async def locked(path: Path, patience: float = math.inf, *, shared: bool = False) -> AsyncIterator[int | None]:
    """Hold the lock and yield its descriptor, or None if it is still taken after `patience` seconds."""
    descriptor = await lock(path, shared=shared, patience=patience)
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)
