"""Each kind of ledger: its schema, racing writers, and moving between them."""

import asyncio
import io
import json
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from cluster import PASSWORD
from harness import BIN, KINDS, ROOT
from rules import Rules, eventful_goal

from turnkeeper.core import admission, steering
from turnkeeper.core.errors import BadInput, Conflict, Unavailable
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.spec import NewTodo
from turnkeeper.ledger import transfer
from turnkeeper.ledger.database import upgrade
from turnkeeper.ledger.tables import metadata

on_each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
async def opened(tmp_path, new_ledger):
    """Opens a new ledger of a kind, or the one at an address."""
    made = []

    def open_one(kind, goal="g"):
        made.append(Rules(tmp_path, goal, url=kind if "://" in kind else new_ledger(kind)))
        return made[-1]

    yield open_one
    for rules in made:
        await rules.ledger.close()


async def tables(rules):
    def read(connection):
        return {name: sorted(map(tuple, connection.execute(table.select()))) for name, table in metadata.tables.items()}

    return await rules.ledger.query(read, None)


async def exported(rules):
    await transfer.export(rules.ledger, await rules.ledger.positions(), file := io.BytesIO())
    return file.getvalue()


def import_file(rules, data):
    return transfer.import_file(rules.ledger, io.BytesIO(data), "the export")


def journal(rules):
    return Path(rules.url.removeprefix("file://"), "events.jsonl")


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
async def test_migrations_produce_the_declared_schema(opened, kind):
    with opened(kind).ledger.database.connect() as connection:
        upgrade(connection)
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@on_each_kind
async def test_a_newer_ledger_is_refused(opened, kind):
    await (rules := opened(kind)).configure()
    if kind == "file":
        with journal(rules).open("a") as file:
            file.write('{"turnkeeper_format": "9999"}\n')
    else:
        await rules.ledger.write_side_table(
            "schema", lambda c: c.execute(sa.text("UPDATE alembic_version SET version_num='9999'"))
        )
    with pytest.raises(Unavailable, match=r"format 9999.*Upgrade"):
        await opened(rules.url).decision()
    with pytest.raises(Unavailable, match="format 9999"):  # Also by one that had it open before.
        await rules.do(steering.stop)


@pytest.mark.parametrize("kind", [*KINDS, "format 0001"])
def test_migrators_at_once_lose_nothing(project, new_ledger, kind):
    url = project.env["TURNKEEPER_LEDGER"] = new_ledger(kind if kind in KINDS else "sqlite")
    if kind not in KINDS:
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript((ROOT / "tests/stored/0001/ledger.sql").read_text())
    for racer in [project.start("goal", "create", f"Goal {n % 2}", "--check=true", "--in-place") for n in range(4)]:
        project.finished(racer)
    assert len(project.json("status")) == 2 + (kind not in KINDS)


@on_each_kind
async def test_racing_writers_never_pass_a_quota_or_a_pool_or_share_a_todo(opened, kind):
    first = opened(kind)
    writers = [first, opened(first.url), opened(first.url, "h"), opened(first.url, "h")]
    for rules in writers[::2]:
        await rules.configure(*"abcdefgh", quota="4/1h", pool="team=6/1h")
    racers = [(rules, TurnRef(rules.goal, f"a{n}", "t")) for n, rules in enumerate(writers * 5)]
    rulings = await asyncio.gather(*(rules.do(admission.admit, ref, managed=False) for rules, ref in racers))
    held = [(ref.goal_id, ruling.turn.todo_id) for (_, ref), ruling in zip(racers, rulings, strict=True) if ruling.turn]
    assert len(held) == len(set(held)) == 6
    assert [(await rules.audit()).problems for rules in writers[::2]] == [[], []]


async def test_a_goal_of_a_pool_waits_for_another_that_is_being_written(opened):
    first = opened("postgresql")
    second, release = opened(first.url, "h"), threading.Event()
    for rules in (first, second):
        await rules.configure(pool="team=1/1h")

    async def admit_meanwhile():
        waiting = sa.text(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        )
        admitting = asyncio.ensure_future(second.do(admission.admit, TurnRef("h", "a", "t"), False))
        while not admitting.done() and not await second.ledger.query(lambda c: c.scalar(waiting), 0):
            await asyncio.sleep(0.01)
        release.set()
        return await admitting

    def admit_and_linger(state):
        admission.admit(state, TurnRef("g", "a", "t"), False)
        other.append(asyncio.run_coroutine_threadsafe(admit_meanwhile(), loop))
        release.wait()

    loop, other = asyncio.get_running_loop(), []
    await first.do(admit_and_linger)
    assert (await asyncio.wrap_future(other[0])).action == "wait"


@on_each_kind
async def test_an_export_rebuilds_every_table_and_importing_it_again_changes_nothing(opened, kind):
    source, target = opened(kind), opened(kind)
    await eventful_goal(source)
    await source.do(steering.add_todo, NewTodo(title="\x1b[2J \x9b \u2028 '); DROP TABLE goals; -- \U0001f600"))
    for goal, size in {"z": "team=1/1h", "a": "team=2/1h"}.items():  # The later size is in the earlier Goal.
        source.now += timedelta(seconds=1)
        await Rules(source.folder, goal, beside=source).configure(pool=size)
    data = await exported(source)
    assert not set("\x1b\x9b\u2028") & set(data.decode())
    assert (await import_file(target, data)).goals == 3
    assert (await import_file(target, data)).events == 0
    assert await tables(target) == await tables(source)
    assert await exported(target) == data


@on_each_kind
async def test_a_later_export_adds_what_is_new_and_one_that_differs_adds_nothing(opened, kind):
    source, target = opened("sqlite"), opened(kind)
    await source.configure("one", "two")
    await import_file(target, await exported(source))
    await source.turn()
    assert (await import_file(target, await exported(source))).known == 3
    await Rules(source.folder, "earlier-in-the-file", beside=source).configure()
    await source.do(steering.stop)
    await target.do(steering.leave_note, "Only here")
    before = await tables(target)
    with pytest.raises(Conflict, match="differs from event"):
        await import_file(target, await exported(source))
    assert await tables(target) == before


SAVED = {
    "with a byte order mark": lambda data: b"\xef\xbb\xbf" + data,
    "on Windows": lambda data: data.replace(b"\n", b"\r\n"),
    "with blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "with no last newline": lambda data: data.rstrip(),
    "by another JSON writer": lambda data: b"\n".join(json.dumps(json.loads(x)).encode() for x in data.splitlines()),
    "twice over": lambda data: data * 2,
}
DAMAGED = {
    "cut short": lambda data: data[:-20],
    "is cut short": lambda data: b"".join(data.splitlines(keepends=True)[:-1]),
    "not an export": lambda data: b"",
    "not UTF-8": lambda data: data.decode().encode("utf-16"),
    "Line 3 .* is not a line": lambda data: data.replace(b'"seq":2,', b'"seq":2', 1),
    "but 2 is next": lambda data: data.replace(b'"seq":2,', b'"seq":3,', 1),
    "no event that this Turnkeeper knows": lambda data: data.replace(b"TodoAdded", b"TodoEaten"),
    "damaged: todo.title": lambda data: data.replace(b'"title"', b'"name"'),
    "finite number": lambda data: data.replace(b'"position":0.0', b'"position":Infinity'),
    "cannot be the Goal id": lambda data: data.replace(b'"goal_id":"g"', b'"goal_id":"../g"'),
    "does not fit": lambda data: data.replace(
        b'"TodoClosed","event":{"todo_id":"', b'"TodoClosed","event":{"todo_id":"x'
    ),
    "first line": lambda data: data.partition(b"\n")[2],
}


@pytest.mark.parametrize("how", [*SAVED, *DAMAGED])
async def test_an_export_as_people_save_it_is_taken_whole_and_a_damaged_one_not_at_all(opened, how):
    source, target = opened("sqlite"), opened("sqlite")
    await eventful_goal(source)
    data = (SAVED | DAMAGED)[how](await exported(source))
    if how in SAVED:
        await import_file(target, data)
        assert await tables(target) == await tables(source)
    else:
        with pytest.raises(BadInput, match=how):
            await import_file(target, data)
        assert await target.ledger.positions() == {}


@pytest.mark.extended
def test_sqlite_to_file_to_postgresql_in_the_middle_of_a_goal(project, new_ledger):
    project.managed(todos=["one", "two", "three"])
    for kind, crash_at in {"file": "after:writeback", "postgresql": "after:validate"}.items():
        project.cli("run", "--goal=g", code=-9, TURNKEEPER_CRASH_AT=crash_at)
        before, backup = project.status(), project.root / f"to-{kind}.jsonl"
        project.cli("export", backup)
        assert backup.stat().st_mode & 0o077 == 0
        assert "exists" in project.cli("export", backup, code=2).stderr
        project.env["TURNKEEPER_LEDGER"] = new_ledger(kind)
        project.cli("import", "-", stdin=backup.read_text())
        assert (project.status(), before["action"]) == (before, "settle")
    project.run()
    assert project.landed() == project.debits()[:3] == [f"g:main:todo-{n}:turn-{n}" for n in (1, 2, 3)]
    assert len(project.launches()) == 4


@pytest.mark.parametrize("fate", ["deleted", "garbage", "behind"])
async def test_the_files_index_is_made_again(opened, fate):
    await (rules := opened("file")).configure("one", "two")
    await rules.ledger.close()
    index = journal(rules).with_name("index.db")
    early = index.read_bytes()
    await eventful_goal(rules := opened(rules.url))
    before = await tables(rules)
    for part in index.parent.glob("index.db*"):  # While it is open.
        part.unlink()
    if fate != "deleted":
        index.write_bytes(early if fate == "behind" else b"garbage" * 1000)
    assert await tables(opened(rules.url)) == before == await tables(rules)


async def test_the_file_is_the_truth_when_it_is_edited_or_put_back(opened):
    await (rules := opened("file")).configure("one")
    early = journal(rules).read_bytes()
    await rules.turn()
    journal(rules).write_bytes(early.replace(b'"one"', b'"two"'))
    assert (await rules.decision()).todo.title == "two"
    journal(rules).write_bytes(early.replace(b'"seq":1,', b'"seq":1'))
    with pytest.raises(Unavailable, match="Line 2"):
        await rules.decision()
    journal(rules).unlink()
    with pytest.raises(Unavailable, match="is gone"):
        await rules.decision()


@pytest.mark.parametrize("acknowledged", [False, True])
async def test_a_file_torn_at_any_byte_of_its_last_transaction_loses_nothing_acknowledged(opened, acknowledged):
    await (rules := opened("file")).configure("één")
    early, start = await tables(rules), journal(rules).stat().st_size
    await rules.admit("a")
    late, whole = await tables(rules), journal(rules).read_bytes()
    assert whole[start:].count(b"\n") > 1
    for end in [*range(start + 1, len(whole) - 2, 7), whole.index(b"\n", start) + 1]:
        if not acknowledged:
            journal(rules).write_bytes(whole[:start])
            await tables(rules)
        journal(rules).write_bytes(whole[:end] + b"\0" * (end % 2))
        assert (await tables(rules), journal(rules).read_bytes()) == (
            (late, whole) if acknowledged else (early, whole[:start])
        )
    assert list(journal(rules).parent.glob("torn-*"))
    journal(rules).write_bytes(whole[:-1])
    await rules.do(steering.stop)
    journal(rules).with_name("index.db").unlink()
    assert (await rules.decision()).quota.reserved == 1


FILLS_THE_DISK = """
import asyncio, os, sys, turnkeeper

async def main():
    added, refused = [], 0
    for spare in range(0, 200_000, 4096 * 3):
        async with turnkeeper.connect() as keeper:
            goal = await keeper.create_goal("Fill", goal_id="g", check="true", in_place=True)
            stat = os.statvfs("disk")
            with open("disk/ballast", "wb") as ballast:
                ballast.write(bytes(max(0, stat.f_bavail * stat.f_bsize - spare)))
            try:
                while True:
                    added.append((await goal.add_todo(f"{len(added)}", detail="x" * 3000)).title)
            except turnkeeper.core.errors.LedgerFault:
                refused += 1
        os.remove("disk/ballast")
        async with turnkeeper.connect() as keeper:
            assert [todo.title for todo in (await keeper.goal("g").status()).todos][1:] == added
            assert (await keeper.audit()).ok
    assert added and refused

asyncio.run(main())
"""


@pytest.mark.parametrize("url", ["sqlite:///{}/disk/ledger.db", "file://{}/disk/ledger"])
def test_a_full_disk_loses_nothing_that_was_acknowledged_and_keeps_nothing_that_was_refused(project, url):
    (project.root / "disk").mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs disk && exec "$0" -c "$1"'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, BIN / "python", FILLS_THE_DISK]
    env = project.env | {"TURNKEEPER_LEDGER": url.format(project.root)}
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


async def test_a_connection_that_postgresql_has_dropped_is_made_again(opened):
    await (rules := opened("postgresql")).configure()
    end = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database()"
    await opened(rules.url).ledger.query(lambda c: c.execute(sa.text(f"{end} AND pid <> pg_backend_pid()")), None)
    assert (await rules.turn()).action == "settled"


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://keeper:wrong-{secret}@127.0.0.1:{port}/postgres",
        "postgresql://keeper:{secret}@127.0.0.1:{port}/absent",
        "postgresql://keeper:a@{secret}@127.0.0.1:{port}/postgres",
        "postgresql://keeper:{secret}/a@127.0.0.1:{port}/postgres",
        "postgresql://keeper:{secret}%zz@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/absent?user=keeper&password={secret}",
        "mysql://keeper:{secret}@127.0.0.1:{port}/postgres",
    ],
)
def test_a_ledger_that_cannot_be_opened_is_one_line_without_its_password(project, postgres, form):
    done = project.cli("status", code=None, TURNKEEPER_LEDGER=form.format(secret=PASSWORD, port=postgres.port))
    assert (done.returncode in (1, 2), done.stderr.count("\n"), PASSWORD in done.stderr) == (True, 1, False)
