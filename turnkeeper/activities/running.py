"""The steps that are running in this worker. A step outlives the Temporal attempt that began it.

Temporal gives up on an attempt when its heartbeats stop, which also happens when a laptop sleeps or the server stalls.
The agent is healthy then, and ending it would mean paying for another launch. So a step runs in a task of its own, and
an attempt only waits for that task. A retry that reaches this worker finds the task, and waits in its turn.

A step that no attempt comes back for does no harm. It can write only through the ledger's rules, which refuse it once
another attempt has overtaken it.
"""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, cast

# The attempts that are waiting for the step in whose task this is read.
_waiting: ContextVar[set[asyncio.Future[None]]] = ContextVar("waiting")


def fail_attempt(fault: Exception) -> None:
    """From inside a step, fail the attempt that waits for it, so that Temporal shows the fault. The step goes on."""
    for attempt in _waiting.get(set()):
        if not attempt.done():
            attempt.set_exception(fault)


class RunningSteps[K: Hashable]:
    """The tasks of one worker's steps, each under a key that its retries share."""

    def __init__(self) -> None:
        self._steps: dict[K, tuple[asyncio.Task[object], set[asyncio.Future[None]]]] = {}

    def __iter__(self) -> Iterator[K]:
        return iter(list(self._steps))

    async def start_or_join[T](self, key: K, step: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Wait for the step with this key, starting it unless it is running. Cancelling the wait leaves it running."""
        if key not in self._steps:
            self._start(key, step)
        task, waiting = self._steps[key]
        waiting.add(failed := asyncio.get_running_loop().create_future())
        try:
            await asyncio.wait([task, failed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.remove(failed)
        if failed.done() and (fault := failed.exception()) and not task.done():
            raise fault
        return cast(T, task.result())

    def _start(self, key: K, step: Callable[[], Coroutine[Any, Any, object]]) -> None:
        waiting: set[asyncio.Future[None]] = set()

        async def run() -> object:
            _waiting.set(waiting)
            return await step()

        def forget(task: asyncio.Task[object]) -> None:
            del self._steps[key]
            if not task.cancelled():
                task.exception()  # If no attempt is waiting, the next one runs the step again and meets the error.

        self._steps[key] = (task := asyncio.create_task(run())), waiting
        task.add_done_callback(forget)

    def end(self, key: K) -> None:
        """Cancel the step, which ends its commands."""
        if key in self._steps and not (task := self._steps[key][0]).cancelling():
            task.cancel()
