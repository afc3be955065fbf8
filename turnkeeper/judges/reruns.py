"""Telling a flaky check from a failing one.

A check that fails is run once more, with no other check of the Goal running on this machine. If it then passes, it must
pass a second time. Running alone also lets lanes share a project whose tests bind one fixed port.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from turnkeeper.core.models import CheckRun
from turnkeeper.workspace.folder import Folder, Interrupted
from turnkeeper.workspace.locks import try_lock

type Attempt = Callable[[], Awaitable[CheckRun]]
# How often to run a check: `run_until_sure`, or `run_once`.
type Repeat = Callable[[Folder, Attempt], Awaitable[CheckRun]]

_PORT_IN_USE = re.compile("address already in use|EADDRINUSE", re.IGNORECASE)


@asynccontextmanager
async def holding(tree: Folder, name: str, *, shared: bool) -> AsyncIterator[None]:
    """Hold one of the Goal's locks. Raise `Interrupted` if the tree's work is ended while it waits."""
    while (lock := try_lock(tree.state.parent / name, shared=shared)) is None:
        if tree.interrupt.is_set():
            raise Interrupted
        await asyncio.sleep(0.02)
    try:
        yield
    finally:
        os.close(lock)


@asynccontextmanager
async def alone(tree: Folder) -> AsyncIterator[None]:
    """Wait until no other check of the Goal runs on this machine, and keep new ones from starting."""
    async with holding(tree, "checks-queue.lock", shared=False), holding(tree, "checks.lock", shared=False):
        yield


@asynccontextmanager
async def beside_others(tree: Folder) -> AsyncIterator[None]:
    """Run a check together with those of other lanes, unless they are known to collide, or one must run alone."""
    if (tree.state.parent / "checks-collide").exists():
        async with alone(tree):
            yield
        return
    async with holding(tree, "checks-queue.lock", shared=True):
        pass  # Whoever waits to run alone goes first.
    async with holding(tree, "checks.lock", shared=True):
        yield


async def run_once(tree: Folder, attempt: Attempt) -> CheckRun:
    async with beside_others(tree):
        return await attempt()


async def run_until_sure(tree: Folder, attempt: Attempt) -> CheckRun:
    """Run a check until its result can be trusted. Each call of `attempt` must start from a clean tree."""
    if (first := await run_once(tree, attempt)).passed:
        return first
    async with alone(tree):
        for _ in range(2):
            if not (run := await attempt()).passed:
                return run
    if tree.goal.spec.parallel > 1 and _PORT_IN_USE.search(first.output):
        (tree.state.parent / "checks-collide").touch()  # Running one at a time costs less than running three times.
        return run
    return run.model_copy(update={"flakes": 1})
