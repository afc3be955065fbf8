"""With `--no-sandbox`, noticing writes to the owner's checkout, since nothing prevents them."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import screening
from turnkeeper.core.errors import LedgerFault
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import TurnRef


def _stamps(checkout: Path, excluding: Path) -> dict[str, tuple[int, int]]:
    """Return the size and change time of each file, ignored or not, outside `.git` and the folder `excluding`."""
    found, folders = {}, [str(checkout)]
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    info = entry.stat(follow_symlinks=False)
                    found[entry.path] = info.st_size, info.st_ctime_ns
                elif entry.name != ".git" and entry.path != str(excluding):
                    folders.append(entry.path)
    return found


@asynccontextmanager
async def noticing_writes(context: ActivityContext, ref: TurnRef, goal: Goal) -> AsyncIterator[None]:
    """Record on the Turn which files of the checkout change during the block. The owner's own edits count too."""
    checkout = goal.place.checkout
    if not (goal.spec.no_sandbox and checkout):
        yield
        return
    before = await asyncio.to_thread(_stamps, checkout, context.settings.home)
    yield
    after = await asyncio.to_thread(_stamps, checkout, context.settings.home)
    changed = sorted({os.path.relpath(path, checkout) for path, _ in before.items() ^ after.items()})
    if changed and checkout.is_dir():
        with suppress(LedgerFault):  # A busy ledger is no reason to throw away paid work.
            await context.ledger.change(ref.goal_id, screening.record_checkout_changed, ref, changed)
