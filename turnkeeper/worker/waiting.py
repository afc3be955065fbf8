"""Waiting for a workflow to end, through restarts of Temporal and of the ledger's database."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError, RPCStatusCode

from turnkeeper.core.errors import LedgerFault, Unavailable
from turnkeeper.logs import log
from turnkeeper.settings import scaled
from turnkeeper.worker.starting import Handle
from turnkeeper.worker.worker import Worker
from turnkeeper.workflows.timeouts import LONGEST_RETRY_SECONDS

POLL_SECONDS = 0.2
_REFUSED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED)


async def follow(worker: Worker, handle: Handle, give_up: Callable[[], Awaitable[bool]]) -> bool:
    """Wait for a workflow to end in any way. `give_up` is asked meanwhile; return False as soon as it says yes."""
    ended = asyncio.ensure_future(handle.result())
    try:
        while not (await asyncio.wait([ended], timeout=POLL_SECONDS))[0]:
            await worker.check()
            if await give_up():
                return False
        with suppress(WorkflowFailureError):
            ended.result()
        return True
    finally:
        ended.cancel()


async def despite_restarts[T](worker: Worker, attempt: Callable[[], Awaitable[T | None]]) -> T:
    """Repeat an attempt until it returns something, waiting whenever Temporal or PostgreSQL is away."""
    warned = False
    while True:
        try:
            if answer := await attempt():
                return answer
        except (RPCError, LedgerFault) as error:
            await worker.check()
            if isinstance(error, RPCError) and error.status in _REFUSED:
                raise Unavailable(f"Temporal refuses: {error.message}") from None
            if isinstance(error, LedgerFault) and not worker.context.settings.has_postgres:
                raise
            if not warned:
                log.warning("waiting for a server", reason=str(error))
            warned = True
            await asyncio.sleep(POLL_SECONDS)


class Patience:
    """Runs out when a condition has lasted for longer than the gap between two retries of a step."""

    def __init__(self) -> None:
        self._since: float | None = None

    def is_out(self, condition: object) -> bool:
        """Record whether the condition holds now, and say whether it has held without a break for too long."""
        self._since = (self._since or time.monotonic()) if condition else None
        patience = scaled(LONGEST_RETRY_SECONDS).total_seconds() + 1
        return bool(self._since and time.monotonic() - self._since > patience)
