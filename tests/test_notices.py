"""Notifications are counted and sent only while there is somewhere to send them."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from turnkeeper.core import events as ev
from turnkeeper.core import notices
from turnkeeper.views.status import status


async def unsent(rules):
    return (await rules.ledger.read("g", status, lambda goal, number: Path())).unsent_notifications


async def queued(rules):
    """The notices that a worker would send."""
    return await rules.ledger.entries("g", (await rules.ledger.goal("g")).notices_sent, ev.NoticeQueued)


@pytest.fixture
async def dropped(rules):
    """A notice that was still queued when `--notify` was unset."""
    await rules.configure("one", "two", notify="false")
    await rules.turn("blocked", question="Old?")
    [notice] = await queued(rules)
    await rules.configure(unset=["notify"])
    return notice


async def test_unsetting_notify_leaves_nothing_counted_as_unsent(rules, dropped):
    assert await unsent(rules) == 0


async def test_setting_notify_again_sends_only_what_happens_afterwards(rules, dropped):
    await rules.configure(notify="true")
    await rules.turn("blocked", question="New?")
    assert [entry.event.text.split()[0] for entry in await queued(rules)] == ["New?"]


async def test_a_dropped_notice_that_was_already_on_its_way_does_not_change_the_count(rules, dropped):
    await rules.configure(notify="true")
    await rules.turn("blocked", question="New?")
    await rules.do(notices.record_delivery, dropped.seq, True)
    assert await unsent(rules) == 1


async def test_a_history_in_which_an_earlier_release_sent_a_dropped_notice_is_counted_right(rules, dropped):
    await rules.do(lambda state: state.record(ev.NoticeTried(seq=dropped.seq, delivered=True)))
    assert await unsent(rules) == 0


async def test_a_halt_from_before_notify_was_unset_does_not_hide_a_later_one(rules):
    await rules.configure("one", "two", notify="true", max_launches=1)
    await rules.turn()
    await rules.configure(unset=["notify"], max_launches=2)
    second = await rules.admit()
    await rules.configure(notify="true")
    await rules.settle(second)
    assert [entry.event.text.split(" is ")[0] for entry in await queued(rules)] == ["The Limit of 2 launches"]


async def test_the_migration_drops_notices_that_have_nowhere_to_go(rules):
    with closing(sqlite3.connect(rules.ledger.database.path)) as connection, connection:
        connection.executescript((Path(__file__).with_name("stored") / "0003/ledger.sql").read_text())
        connection.execute("UPDATE goals SET body = json_set(body, '$.notices_waiting', 1)")
    assert await unsent(rules) == 0
