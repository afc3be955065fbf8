"""An audit that notices damage."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import ROOT
from mutations import GUARDS
from rules import Rules, eventful_goal


def sql(rules, script):
    with closing(sqlite3.connect(rules.ledger.database.path)) as connection, connection:
        return [connection.execute(statement).fetchall() for statement in script.split(";")]


def repeat(kind):
    columns = "goal_id, (SELECT max(seq) + 1 FROM events), at, kind, NULL, NULL, body"
    return f"INSERT INTO events SELECT {columns} FROM events WHERE kind = '{kind}' LIMIT 1"


def become(kind, other):
    return f"UPDATE events SET kind = '{other}' WHERE kind = '{kind}'"


def edit(kind, old, new):
    return f"UPDATE events SET body = replace(body, '{old}', '{new}') WHERE kind = '{kind}'"


DAMAGE = {
    "QuotaSpent twice": repeat("QuotaSpent"),
    "QuotaVoided twice": repeat("QuotaVoided"),
    "admitted twice": repeat("TurnAdmitted"),
    "is missing": "DELETE FROM events WHERE kind = 'GateOpened'",
    "QuotaSpent out of order": become("WrittenBack", "TurnDelayed"),
    "written back with no passed validation": edit("Validated", "true", "false"),
    "past the Quota": edit("GoalCreated", "200/", "1/"),
    "while the Goal was stopped": become("GoalResumed", "StallLifted"),
    "another Turn held": become("TurnClosed", "TurnDelayed"),
    "not its own": edit("TurnAdmitted", '"agent_id":"a"', '"agent_id":"b"'),
    "had not recorded": edit("WrittenBack", "null", '"abc"'),
    "no Turn wrote that back": edit("TodoClosed", "skipped", "done"),
    "reservations and debits": "UPDATE turns SET charged_at = NULL",
    "on the Todos": "UPDATE todos SET state = 'done'",
    "on the tokens": edit("UsageRecorded", ":3", ":4"),
    "became open from": repeat("TodoAdded"),
    "for a Todo that was not open": repeat("TurnAdmitted"),
    "before its dependencies": edit("TodoAdded", '"after":[]', '"after":["todo-2"]'),
    "it was never admitted": edit("QuotaSpent", ":t", ":x"),
    "after the Turn closed": repeat("Validated"),
    "QuotaSpent while the Goal was stopped": become("TodoClosed", "GoalStopped"),
    "launched after its result": repeat("AgentLaunched"),
    "landing with no passed validation": become("TurnClosed", "LandingRecorded")
    + ";"
    + edit("LandingRecorded", '"closure"', '"landing":{"commit":"a"},"closure"'),
    "released after its writeback": become("QuotaSpent", "TurnClosed"),
    "covered a frontier that was not empty": edit("ResultStored", '"done"', '"no_followup"'),
    "on the number of events": "UPDATE goals SET seq = seq + 1",
    "on the launches": become("AgentLaunched", "TurnDelayed"),
    "on the stop": """UPDATE goals SET body = replace(body, '"stop_reason":null', '"stop_reason":"x"')""",
    "on the number of open Todos": """UPDATE goals SET body = replace(body, '"open_todos":0', '"open_todos":1')""",
    "unreadable": "UPDATE events SET body = '{' WHERE seq = 5",
}


@pytest.mark.parametrize("finding", DAMAGE)
async def test_the_audit_finds_damage(tmp_path, finding):
    rules = Rules(tmp_path)
    await eventful_goal(rules)
    sql(rules, DAMAGE[finding])
    report = await rules.audit()
    assert not report.ok
    assert any(finding in problem for problem in report.problems), report.problems


def test_audit_exits_non_zero_on_an_unsound_ledger(project):
    project.create()
    shutil.copy(project.home / "ledger.db", copy := project.root / "copy.db")
    with closing(sqlite3.connect(copy)) as connection, connection:
        connection.execute("DELETE FROM events WHERE kind = 'TodoAdded'")
    assert project.json("audit", code=1, TURNKEEPER_LEDGER=f"sqlite:///{copy}")["ok"] is False


@pytest.mark.parametrize("guard", GUARDS)
def test_each_guard_that_make_mutations_takes_out_is_there_once(guard):
    path, text, *_ = GUARDS[guard]
    assert (ROOT / "turnkeeper" / path).read_text().count(text) == 1
