"""The ledger: its schema, its history, and an audit that notices damage."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from rules import Rules

from turnkeeper.core import settlement, steering
from turnkeeper.core.errors import Unavailable
from turnkeeper.ledger.tables import metadata


def sql(rules, script):
    with closing(sqlite3.connect(rules.ledger.path)) as connection, connection:
        return [connection.execute(statement).fetchall() for statement in script.split(";")]


async def eventful_goal(rules):
    await rules.configure("one", "two")
    await rules.turn(passes=False, usage={"input_tokens": 3})
    await rules.turn("blocked", question="Which?")
    await rules.do(steering.answer, "gate-1", "This")
    first = await rules.turn()
    await rules.do(settlement.void, first.settlement.effect_id)
    await rules.turn("skipped")
    await rules.do(steering.stop)
    await rules.do(steering.resume)
    await rules.turn("replanned", todos=["three"])
    await rules.settle(await rules.admit(), upto="writeback")


async def test_migrations_produce_the_declared_schema(rules):
    await rules.configure()
    differences = await rules.ledger.query(lambda c: compare_metadata(MigrationContext.configure(c), metadata), None)
    assert differences == []


async def test_a_newer_ledger_is_refused(rules, tmp_path_factory):
    await rules.configure()
    newer = Rules(tmp_path_factory.mktemp("newer"))
    shutil.copy(rules.ledger.path, newer.ledger.path)
    sql(newer, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Unavailable, match="Upgrade"):
        await newer.decision()


async def test_the_events_rebuild_the_tables(rules, tmp_path_factory):
    await eventful_goal(rules)
    rebuilt = Rules(tmp_path_factory.mktemp("rebuilt"))
    created, *rest = await rules.ledger.entries("g")
    await rebuilt.ledger.create(created.event, lambda books: None)
    for entry in rest:
        await rebuilt.do(lambda books, event=entry.event: books.record(event))
    everything = ";".join(f"SELECT * FROM {table} ORDER BY 1, 2" for table in metadata.tables)
    assert sql(rebuilt, everything) == sql(rules, everything)
    assert (await rules.audit()).owed == ["g:a:todo-3:t6"]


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
