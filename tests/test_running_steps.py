"""A step outlives the Temporal attempt that began it."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest

from turnkeeper.activities import definitions
from turnkeeper.activities.running import RunningSteps, fail_attempt
from turnkeeper.workflows.timeouts import heartbeat_timeout

pytestmark = pytest.mark.quick


class Step:
    def __init__(self):
        self.starts, self.began, self.may_end, self.fault = 0, asyncio.Event(), asyncio.Event(), None

    async def __call__(self):
        self.starts += 1
        self.began.set()
        if self.fault:
            fail_attempt(self.fault)
        await self.may_end.wait()
        return "done"


async def test_a_retry_joins_the_step_of_a_cancelled_attempt():
    running, step = RunningSteps(), Step()
    first = asyncio.create_task(running.start_or_join("key", step))
    await step.began.wait()
    first.cancel()
    step.may_end.set()
    assert (await running.start_or_join("key", step), step.starts) == ("done", 1)


async def test_a_step_can_fail_its_attempt_and_go_on():
    running, step = RunningSteps(), Step()
    step.fault = OSError("The remote refuses.")
    with pytest.raises(OSError, match="refuses"):
        await running.start_or_join("key", step)
    step.may_end.set()
    assert (await running.start_or_join("key", step), step.starts) == ("done", 1)


async def test_a_step_that_is_ended_starts_anew():
    running, step = RunningSteps(), Step()
    first = asyncio.create_task(running.start_or_join("key", step))
    await step.began.wait()
    running.end("key")
    await asyncio.wait([first])
    step.may_end.set()
    assert (await running.start_or_join("key", step), step.starts) == ("done", 2)


async def test_a_busy_agent_sends_at_most_twelve_heartbeats_a_minute(monkeypatch):
    clock, beats = SimpleNamespace(now=timedelta()), []

    async def sleep(seconds):
        clock.now += timedelta(seconds=seconds)
        if clock.now > timedelta(minutes=10):
            raise asyncio.CancelledError

    info = SimpleNamespace(heartbeat_timeout=heartbeat_timeout(for_agent=True))
    temporal = SimpleNamespace(info=lambda: info, heartbeat=lambda: beats.append(clock.now))
    monkeypatch.setattr(definitions, "activity", temporal)
    monkeypatch.setattr(definitions, "asyncio", SimpleNamespace(sleep=sleep))
    with pytest.raises(asyncio.CancelledError):
        await definitions._send_heartbeats()
    assert 100 < len(beats) <= 120
