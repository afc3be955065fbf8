"""What every launch needs, of an author or a reviewer: metering its usage, and storing what was paid for."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.running import fail_attempt
from turnkeeper.agents.launch import Launch
from turnkeeper.core import execution, settlement
from turnkeeper.core.errors import LedgerFault
from turnkeeper.core.execution import UsageReading
from turnkeeper.core.models import Window
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import Usage
from turnkeeper.core.text import one_line
from turnkeeper.workspace.remote import RemoteFailed

_STORE_AGAIN_SECONDS = 2


async def persist[T](context: ActivityContext, ref: TurnRef, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat an attempt to store the agent's work until it succeeds.

    The step must not end meanwhile, because only this host has the work. Each fault still fails Temporal's attempt.
    """
    while True:
        try:
            return await attempt()
        except (LedgerFault, RemoteFailed) as fault:
            with suppress(LedgerFault):
                await context.ledger.change(ref.goal_id, settlement.record_delay, ref, str(fault))
            fail_attempt(fault)
            await asyncio.sleep(_STORE_AGAIN_SECONDS)


class Meter:
    """Copies a running agent's usage to the ledger, so that a crash loses little and Limits hold meanwhile."""

    def __init__(self, context: ActivityContext, ref: TurnRef, number: int, launch: Launch) -> None:
        self._ledger, self._ref, self._number, self._launch = context.ledger, ref, number, launch
        self._usage, self._session, self._at = Usage(), launch.session, time.monotonic()
        self._windows: list[Window] = []
        self.interruption: str | None = None

    def reading(self) -> UsageReading:
        launch, elapsed = self._launch, timedelta(seconds=time.monotonic() - self._at)
        windows = (launch.agent.kind, launch.windows) if launch.windows != self._windows else None
        used, model = launch.usage - self._usage, launch.model and one_line(launch.model, 100)
        return UsageReading(used, elapsed, launch.session, windows, list(launch.denials), model)

    async def must_end(self) -> bool:
        ledger, ref, launch = self._ledger, self._ref, self._launch
        launch.refresh()
        usage, session, windows, reading = launch.usage, launch.session, launch.windows, self.reading()
        has_news = (usage, session, windows) != (self._usage, self._session, self._windows)
        if has_news or reading.time >= execution.METER_INTERVAL:
            await ledger.change(ref.goal_id, execution.meter, ref, reading)
            self._windows = windows
            self._usage, self._session, self._at = usage, session, self._at + reading.time.total_seconds()
        reason = await ledger.read(ref.goal_id, execution.why_agent_must_end, ref, self._number, self.reading())
        self.interruption = self.interruption or reason
        return reason is not None
