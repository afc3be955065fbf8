"""What users have stored keeps working. Each folder of `stored` is from one released format, and is never edited."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from rules import Rules
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from turnkeeper.core import settlement
from turnkeeper.core.payloads import TurnRef
from turnkeeper.ledger import transfer
from turnkeeper.views.report import report
from turnkeeper.views.status import status
from turnkeeper.worker.pollers import WORKFLOWS

STORED = Path(__file__).with_name("stored")


async def load(rules, stored):
    """Fill an empty SQLite ledger from a dump or an export."""
    if stored.suffix == ".sql":
        with closing(sqlite3.connect(rules.ledger.database.path)) as connection:
            connection.executescript(stored.read_text())
    else:
        with stored.open("rb") as file:
            await transfer.import_file(rules.ledger, file, stored.name)


async def replay(text):
    history = WorkflowHistory.from_json("stored", json.loads(text))
    await Replayer(workflows=WORKFLOWS).replay_workflow(history)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_a_stored_workflow_replays(path):
    await replay(path.read_text())


async def test_a_history_with_other_steps_does_not():
    with pytest.raises(NondeterminismError):
        await replay((STORED / "0001/turn-settled.json").read_text().replace('"writeback"', '"publish"'))


async def test_a_ledger_of_format_0001_opens_whole_and_its_owed_turn_settles(rules):
    await load(rules, STORED / "0001/ledger.sql")
    assert len(await rules.ledger.entries("g")) == (await rules.ledger.positions())["g"]
    found = await rules.ledger.read("g", status, lambda goal, slot: Path())
    assert [todo.status for todo in found.todos] == ["done", "done", "done", "open", "open"]
    assert (found.action, found.usage.launches, found.usage.tokens, found.usage.cost_usd) == ("settle", 5, 14, 1)
    assert [gate.paths for gate in found.gates] == [["judge.sh"]]
    total = (await rules.ledger.read("g", report, lambda goal, slot: Path())).total
    assert (total.launches, total.tokens, total.cost_usd) == (5, 14, 1)
    assert total.agent_seconds == pytest.approx(found.usage.agent_seconds, abs=0.01)
    await rules.do(settlement.spend, TurnRef("g", "main", "turn-5"))
    assert (await rules.decision()).todo.todo_id == "todo-5"


@pytest.mark.parametrize("name", ["ledger.sql", "postgresql.sql", "events.jsonl", "export.jsonl"])
async def test_each_kind_of_ledger_of_format_0002_opens_whole_and_its_owed_turn_settles(tmp_path, new_ledger, name):
    stored = STORED / "0002" / name
    url = new_ledger({"postgresql.sql": "postgresql", "events.jsonl": "file"}.get(name, "sqlite"))
    rules = Rules(tmp_path, url=url)
    if name == "postgresql.sql":
        with psycopg.connect(url) as connection:
            connection.execute(stored.read_text())
    elif name == "events.jsonl":
        (folder := Path(url.removeprefix("file://"))).mkdir()
        shutil.copy(stored, folder)
    else:
        await load(rules, stored)
    found = await rules.ledger.read("g", report, lambda goal, slot: Path())
    assert [todo.verdict for todo in found.todos] == ["done", "waiting", "done", "open", "waiting"]
    assert (found.status.action, found.status.task_queue, found.failed.tokens) == ("settle", "turnkeeper", 7)
    await rules.do(settlement.spend, TurnRef("g", "main", "turn-4"))
    assert ((await rules.decision()).todo.todo_id, (await rules.audit()).problems) == ("todo-4", [])
    await rules.ledger.close()


@pytest.mark.parametrize("name", ["ledger.sql", "export.jsonl"])
async def test_a_ledger_of_format_0003_opens_whole_with_what_screening_found_and_its_moved_repository(rules, name):
    await load(rules, STORED / "0003" / name)
    found = await rules.ledger.read("g", report, lambda goal, slot: Path())
    assert (found.todos[0].left_out, found.changed_in_checkout) == ([".env (it may hold secrets)"], ["stray"])
    assert list((await rules.ledger.goal("g")).plans) == ["/srv/moved/plan.md"]
    await rules.do(settlement.spend, TurnRef("g", "main", "turn-1"))


@pytest.mark.parametrize("name", ["ledger.sql", "export.jsonl"])
async def test_a_ledger_of_format_0004_opens_whole_with_its_unapproved_work_reviews_and_revert(rules, name):
    await load(rules, STORED / "0004" / name)
    found, goal = await rules.ledger.read("g", report, lambda goal, slot: Path()), await rules.ledger.goal("g")
    assert [todo.verdict for todo in found.todos] == ["done", "unapproved", "unapproved", "unapproved"]
    assert ([gate.paths for gate in found.status.gates], found.status.usage.launches) == ([["tests/judge.sh"]], 6)
    assert [lesson.text for lesson in goal.lessons] == ["The value is in one file."]
    await rules.do(settlement.spend, TurnRef("g", "main", "turn-4"))
    assert (await rules.audit()).problems == []
