"""What the SDK's handles share: the ledger, and Temporal once something needs it."""

import asyncio
import os
from typing import TYPE_CHECKING

from turnkeeper.activities.site import Site
from turnkeeper.core.errors import InsideTurn
from turnkeeper.ledger.door import Ledger
from turnkeeper.settings import INSIDE_TURN, Settings
from turnkeeper.workspace.processes import is_under_a_warden

if TYPE_CHECKING:
    from turnkeeper.worker.runtime import Runtime


def refuse_inside_turn() -> None:
    if INSIDE_TURN in os.environ or is_under_a_warden():
        raise InsideTurn("Only the owner can do this, and this command is running inside a Turn.")


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.ledger = settings, Ledger(settings.ledger)
        self.site = Site(settings, self.ledger)
        self._runtime: Runtime | None = None
        self._connecting = asyncio.Lock()

    async def runtime(self) -> "Runtime":
        async with self._connecting:
            if self._runtime is None:
                # Imported here, because reads need only the ledger and Temporal's SDK is slow to load.
                from turnkeeper.worker.runtime import Runtime

                runtime = Runtime(self.site)
                try:
                    await runtime.connect()
                except BaseException:
                    await runtime.close(at_once=True)
                    raise
                self._runtime = runtime
        return self._runtime

    async def close(self, *, at_once: bool) -> None:
        try:
            if self._runtime:
                await self._runtime.close(at_once=at_once)
        finally:
            await self.ledger.close()
