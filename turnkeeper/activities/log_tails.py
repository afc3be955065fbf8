"""The ends of a Turn's logs, copied to the ledger so that a client on another host can read them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from turnkeeper.core.errors import LedgerFault
from turnkeeper.ledger import log_tails
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.runner.output import log_files, read_tail

_SECONDS = 2


def _versions(folder: Path) -> dict[Path, int]:
    return {file: file.stat().st_mtime_ns for file in log_files(folder) if file.stat().st_size}


@asynccontextmanager
async def sharing_tails(ledger: Ledger, goal_id: str, number: int, folder: Path) -> AsyncIterator[None]:
    shared = _versions(folder)

    async def share() -> None:
        now = _versions(folder)
        if news := {file.stem: read_tail(file, log_tails.TAIL_BYTES) for file in now if now[file] != shared.get(file)}:
            with suppress(LedgerFault):
                await log_tails.pin_tails(ledger, goal_id, number, news)
                shared.update(now)

    async def keep_sharing() -> None:
        while True:
            await asyncio.sleep(_SECONDS)
            await share()

    sharer = asyncio.create_task(keep_sharing())
    try:
        yield
    finally:
        sharer.cancel()
        await share()
