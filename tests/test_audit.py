"""An audit that notices damage."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from rules import Rules, eventful_goal


def sql(rules, script):
    with closing(sqlite3.connect(rules.ledger.database.path)) as connection, connection:
        return [connection.execute(statement).fetchall() for statement in script.split(";")]


def repeat(kind):
    columns = "goal_id, (SELECT max(seq) + 1 FROM events), at, kind, NULL, NULL, body"
    return f"INSERT INTO events SELECT {columns} FROM events WHERE kind = '{kind}' LIMIT 1"


def edit(kind, old, new):
    return f"UPDATE events SET body = replace(body, '{old}', '{new}') WHERE kind = '{kind}'"


DAMAGE = {
    "QuotaSpent twice": repeat("QuotaSpent"),
    "QuotaVoided twice": repeat("QuotaVoided"),
    "admitted twice": repeat("TurnAdmitted"),
    "is missing": "DELETE FROM events WHERE kind = 'GateOpened'",
    "QuotaSpent out of order": "UPDATE events SET kind = 'TurnDelayed' WHERE kind = 'WrittenBack'",
    "no passed validation": edit("Validated", "true", "false"),
    "past the Quota": edit("GoalCreated", "200/", "1/"),
    "while the Goal was stopped": "UPDATE events SET kind = 'StallLifted' WHERE kind = 'GoalResumed'",
    "another Turn held": "UPDATE events SET kind = 'TurnDelayed' WHERE kind = 'TurnClosed'",
    "not its own": edit("TurnAdmitted", '"agent_id":"a"', '"agent_id":"b"'),
    "had not recorded": edit("WrittenBack", "null", '"abc"'),
    "no Turn wrote that back": edit("TodoClosed", "skipped", "done"),
    "reservations and debits": "UPDATE turns SET charged_at = NULL",
    "on the Todos": "UPDATE todos SET state = 'done'",
    "on the tokens": edit("UsageRecorded", ":3", ":4"),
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
