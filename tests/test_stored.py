"""What users have stored keeps working. Each folder of `stored` is from one released format, and is never edited."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from turnkeeper.core import settlement
from turnkeeper.core.refs import TurnRef
from turnkeeper.core.status import status
from turnkeeper.workflows.goal import GoalWorkflow
from turnkeeper.workflows.turn import TurnWorkflow

STORED = Path(__file__).with_name("stored")


async def replay(text):
    history = WorkflowHistory.from_json("stored", json.loads(text))
    await Replayer(workflows=[GoalWorkflow, TurnWorkflow]).replay_workflow(history)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_a_stored_workflow_replays(path):
    await replay(path.read_text())


async def test_a_history_with_other_steps_does_not():
    with pytest.raises(NondeterminismError):
        await replay((STORED / "0001/turn-settled.json").read_text().replace('"writeback"', '"publish"'))


async def test_a_ledger_of_format_0001_opens_whole_and_its_owed_turn_settles(rules):
    with closing(sqlite3.connect(rules.ledger.database.path)) as connection:
        connection.executescript((STORED / "0001/ledger.sql").read_text())
    assert len(await rules.ledger.entries("g")) == (await rules.ledger.positions())["g"]
    found = await rules.ledger.read("g", status, lambda goal, slot: Path())
    assert [todo.status for todo in found.todos] == ["done", "done", "done", "open", "open"]
    assert (found.action, found.usage.launches, found.usage.tokens, found.usage.cost_usd) == ("settle", 5, 14, 1)
    assert [gate.paths for gate in found.gates] == [["judge.sh"]]
    await rules.do(settlement.spend, TurnRef("g", "main", "turn-5"))
    assert (await rules.decision()).todo.todo_id == "todo-5"
