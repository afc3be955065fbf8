"""`turnkeeper worker`: polling the cluster's task queues, showing life, and draining."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Mapping
from contextlib import nullcontext, suppress
from functools import partial

from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.service import RPCError

from turnkeeper.activities.definitions import Activities
from turnkeeper.core.errors import LedgerFault
from turnkeeper.core.payloads import Role, queue_for
from turnkeeper.ledger import board
from turnkeeper.logs import log
from turnkeeper.worker.around import Around
from turnkeeper.worker.connection import Runtime
from turnkeeper.worker.monitor import Monitor
from turnkeeper.worker.pollers import Host
from turnkeeper.worker.sweep import Sweep


async def until_first(*work: Awaitable[object]) -> None:
    """Run these until one ends, as it ends, and cancel the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class StandingWorker:
    """With no `queue` it serves only the Goals of this machine. The `slots` give its roles, and bound the queue's work.

    A guest lives beside a program's own worker, which polls for settlement. It leaves this machine's Goals alone.
    """

    def __init__(self, runtime: Runtime, queue: str | None, slots: Mapping[Role, int], is_guest: bool = False) -> None:
        self._runtime, self._queue, self._roles, self._is_guest = runtime, queue, list(slots), is_guest
        self._polled = [role for role in slots if queue and not (is_guest and role == "settlement")]
        self._monitor, self._id = Monitor(), secrets.token_hex(8)
        runtime.interceptors.append(Around(self._monitor.measuring))
        queues = partial(queue_for, queue or "")
        self._host = Host(runtime.client, Activities(runtime.context), queues, slots, runtime.interceptors)

    async def serve(self, drain: asyncio.Event, listen: str | None = None) -> None:
        sweep = Sweep(self._runtime, self._queue, self._roles, drain, hosts=not self._is_guest)
        self._monitor.facts = sweep.facts
        await self._runtime.context.ledger.change_counter()  # A ledger that cannot be opened is an error at once.
        if {"agents", "settlement"} <= set(self._roles) and not self._is_guest:
            self._runtime.attend_all()
        with self._monitor.listening(listen) if listen else nullcontext():
            for role in self._polled:
                self._host.serve(role)
            try:
                await until_first(self._pulse(drain), asyncio.gather(sweep.run(), self._drain(drain)))
            finally:
                await self._host.close(at_once=True)
                with suppress(LedgerFault):
                    await self._show([])

    async def _drain(self, drain: asyncio.Event) -> None:
        await drain.wait()
        self._monitor.unready = "draining"
        # Agents first, so that a lone worker can still take what they finish.
        await self._host.close("agents", at_once=False)
        await self._host.close(at_once=False)

    async def _show(self, roles: list[Role]) -> None:
        await self._runtime.context.ledger.change_counter()  # A worker ends here once the ledger is newer than it.
        if self._queue:
            await board.show_life(self._runtime.context.ledger, self._id, self._queue, roles)

    async def _pulse(self, drain: asyncio.Event) -> None:
        runtime, monitor = self._runtime, self._monitor
        while True:
            for role in [] if drain.is_set() else self._polled:
                self._host.serve(role)  # It raises if that worker has stopped.
            await runtime.keep_server_up()
            try:
                async with asyncio.timeout(board.SILENCE.total_seconds()):
                    await runtime.client.workflow_service.get_system_info(GetSystemInfoRequest())
                    await self._show([] if drain.is_set() else self._roles)
                trouble = None
            except (RPCError, LedgerFault, TimeoutError) as error:
                trouble = {RPCError: "no Temporal", LedgerFault: "no ledger"}.get(type(error), "no answer")
                if trouble != monitor.unready:
                    log.warning("not ready", cause=trouble, reason=str(error))
            monitor.unready, monitor.pulse_at = "draining" if drain.is_set() else trouble, time.monotonic()
            await asyncio.sleep(board.PULSE.total_seconds())
