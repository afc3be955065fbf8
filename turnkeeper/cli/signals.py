"""Handles Ctrl-C and SIGTERM for the commands that run until they are interrupted."""

from collections.abc import Awaitable, Callable
lazy import asyncio
lazy import signal


async def until_signalled(
    work: Callable[[asyncio.Event], Awaitable[object]],
    on_drain: Callable[[], None],
    *,
    sigterm_drains: bool = False,
    patience: float | None = None,
) -> None:
    """Run `work`, and wind it down on a signal.

    The first Ctrl-C calls `on_drain` and sets the event that `work` was given, so that it can finish what it has begun.
    A second one cancels it, as does the passing of `patience` seconds. SIGTERM cancels it at once, unless
    `sigterm_drains` makes it act as Ctrl-C does.
    """
    drain, loop = asyncio.Event(), asyncio.get_running_loop()
    task = asyncio.ensure_future(work(drain))

    def end_at_once() -> None:
        if not task.cancelling():
            task.cancel()

    def wind_down() -> None:
        if drain.is_set():
            end_at_once()
            return
        drain.set()
        on_drain()
        if patience is not None:
            loop.call_later(patience, end_at_once)

    loop.add_signal_handler(signal.SIGINT, wind_down)
    loop.add_signal_handler(signal.SIGTERM, wind_down if sigterm_drains else end_at_once)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
