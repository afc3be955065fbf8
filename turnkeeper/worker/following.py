"""Waiting for workflows, through restarts of the server."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError, RPCStatusCode

from turnkeeper.core.errors import LedgerFault, Unavailable
from turnkeeper.logs import log
from turnkeeper.settings import scaled
from turnkeeper.worker.connection import Runtime
from turnkeeper.worker.starting import Handle
from turnkeeper.workflows.turn import LONGEST_RETRY_SECONDS

POLL_SECONDS = 0.2
_REFUSED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED)
T = TypeVar("T")


async def follow(runtime: Runtime, handle: Handle, give_up: Callable[[], Awaitable[bool]]) -> bool:
    """Wait for a workflow to end in any way, or for the server to forget it. False if `give_up` said so."""
    ended = asyncio.ensure_future(handle.result())
    try:
        while not (await asyncio.wait([ended], timeout=POLL_SECONDS))[0]:
            await runtime.keep_server_up()
            if await give_up():
                return False
        with suppress(WorkflowFailureError):
            ended.result()
        return True
    finally:
        ended.cancel()


async def despite_restarts(runtime: Runtime, attempt: Callable[[], Awaitable[T | None]]) -> T:
    """Repeat an attempt until it has an answer."""
    warned = False
    while True:
        try:
            if answer := await attempt():
                return answer
        except (RPCError, LedgerFault) as error:
            if isinstance(error, RPCError) and error.status in _REFUSED:
                raise Unavailable(f"Temporal refuses: {error.message}") from None
            if isinstance(error, LedgerFault) and not runtime.context.settings.has_postgres:
                raise
            if not warned:
                log.warning("waiting for a server", reason=str(error))
            warned = True
            await asyncio.sleep(POLL_SECONDS)
            await runtime.keep_server_up()


class Patience:
    """Runs out when something has been wrong for longer than the gap between two retries."""

    def __init__(self) -> None:
        self._since: float | None = None

    def is_out(self, wrong: object) -> bool:
        self._since = (self._since or time.monotonic()) if wrong else None
        patience = scaled(LONGEST_RETRY_SECONDS).total_seconds() + 1
        return bool(self._since and time.monotonic() - self._since > patience)
