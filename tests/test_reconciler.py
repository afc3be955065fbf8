"""The reconciler adds nothing to the load of workers that are behind. No worker runs here, so they always are."""

import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from temporalio.client import Client

from turnkeeper.client.session import Session
from turnkeeper.core import admission, steering
from turnkeeper.core.goal_state import turn_input_of
from turnkeeper.core.payloads import TurnRef
from turnkeeper.ledger import board
from turnkeeper.settings import Settings
from turnkeeper.worker import reconciler
from turnkeeper.worker.starting import start_turn


@pytest.fixture
async def behind(cluster, monkeypatch):
    cluster.write({"agent": "#!/bin/sh\n"}, cluster.root)
    cluster.create(f"--agent-command={cluster.root}/agent")
    session = Session(Settings.from_environment(cluster.home, cluster.env["TURNKEEPER_LEDGER"]))
    client, ledger = await Client.connect(cluster.env["TEMPORAL_ADDRESS"]), session.ledger
    clock, watcher = SimpleNamespace(now=time.monotonic()), reconciler.Reconciler(session.context, client)
    monkeypatch.setattr(reconciler, "time", SimpleNamespace(monotonic=lambda: clock.now))
    await ledger.change("g", steering.start)

    async def reconcile(times):
        for _ in range(times):
            await board.show_life(ledger, "slow", cluster.env["TURNKEEPER_TASK_QUEUE"], ["agents", "settlement"])
            await watcher.wake(look := await ledger.read("g", reconciler.look_at))
            await watcher.inspect(look)
            clock.now += 60

    async def signals(workflow_id):
        events = (await client.get_workflow_handle(workflow_id).fetch_history()).events
        sent = [event.workflow_execution_signaled_event_attributes for event in events]
        return [(each.signal_name, *(value.data for value in each.input.payloads)) for each in sent if each.signal_name]

    yield SimpleNamespace(ledger=ledger, client=client, reconcile=reconcile, signals=signals)
    await session.close(at_once=True)


async def test_a_goals_workflow_that_has_yet_to_run_is_neither_woken_again_nor_replaced(behind):
    await behind.reconcile(2)
    handle = behind.client.get_workflow_handle((await behind.ledger.goal("g")).ref.workflow_id)
    first = await handle.describe()
    await behind.reconcile(6)
    assert (await behind.signals(handle.id), (await handle.describe()).run_id) == ([("wake",)], first.run_id)


@pytest.mark.parametrize(("age", "signals"), [(-3600, []), (3600, [("stuck", b"false")])])
async def test_a_healthy_turn_is_labelled_only_once_its_step_has_lasted(behind, age, signals):
    behind.ledger.clock = lambda: datetime.now(UTC) - timedelta(seconds=age)
    ruling = await behind.ledger.change("g", admission.admit, TurnRef("g", "main", "t"), managed=True)
    order = turn_input_of(await behind.ledger.goal("g"), ruling.turn)
    await start_turn(behind.client, order)
    await behind.reconcile(2 if age < 0 else 1)
    assert await behind.signals(order.workflow_id) == signals
