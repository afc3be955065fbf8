"""The reconciler wakes a Goal's workflow for news and for nothing else. No worker polls here, so nothing else moves."""

import time
from types import SimpleNamespace

import pytest
from rules import Rules
from temporalio.client import Client

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import steering
from turnkeeper.core.spec import NewTodo
from turnkeeper.settings import Settings
from turnkeeper.worker import reconciler


class Reconciled:
    """A started Goal, with a reconciler whose clock moves a minute between visits."""

    def __init__(self, rules, client, clock):
        context = ActivityContext(Settings.from_environment(rules.folder), rules.ledger)
        self.rules, self._client, self._clock = rules, client, clock
        self._reconciler = reconciler.Reconciler(context, client, lambda goal: {"goal"}, lambda goal_id: True)
        self.workflow = client.get_workflow_handle(f"{rules.goal}@n")

    async def wakes(self):
        """Visit the Goal a few times, and count all the signals that its workflow has had."""
        for _ in range(3):
            await self._reconciler.reconcile(self.rules.goal)
            self._clock.now += 60
        events = (await self.workflow.fetch_history()).events
        return sum(event.HasField("workflow_execution_signaled_event_attributes") for event in events)


@pytest.fixture
async def goal(tmp_path, shared_server, monkeypatch):
    clock = SimpleNamespace(now=time.monotonic())
    monkeypatch.setattr(reconciler, "time", SimpleNamespace(monotonic=lambda: clock.now))
    rules = Rules(tmp_path, goal=tmp_path.name.replace("_", "-"))
    await rules.configure("one", "two", "three")
    await rules.do(steering.start)
    goal = Reconciled(rules, await Client.connect(shared_server), clock)
    assert await goal.wakes() == 1
    yield goal
    await rules.ledger.close()


async def test_a_workflow_that_has_yet_to_run_is_not_replaced(goal):
    first = await goal.workflow.describe()
    await goal.wakes()
    assert (await goal.workflow.describe()).run_id == first.run_id


async def test_an_owners_change_wakes_it_once(goal):
    await goal.rules.do(steering.add_todo, NewTodo(title="four"))
    assert await goal.wakes() == 2


async def test_turns_that_follow_one_another_do_not_wake_it(goal):
    await goal.rules.turn()
    await goal.rules.admit()
    assert await goal.wakes() == 1


async def test_a_lane_that_stays_empty_wakes_it_once(goal):
    await goal.rules.turn()
    assert await goal.wakes() == 2


async def test_a_workflow_that_is_lost_is_started_again(goal):
    first = await goal.workflow.describe()
    await goal.workflow.terminate()
    await goal.wakes()
    assert (await goal.workflow.describe()).run_id != first.run_id
