"""A Turn's phase follows one table, and its delay has a start and an end."""

import io
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from rules import Rules, eventful_goal

from turnkeeper.core import events as ev
from turnkeeper.core import execution, settlement
from turnkeeper.core.errors import BadInput, Inconsistent
from turnkeeper.core.goal_state import turn_of
from turnkeeper.core.models import CheckRun
from turnkeeper.core.phases import TRANSITIONS
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.ledger import transfer

STORED = Path(__file__).with_name("stored")


@pytest.fixture
async def ref(rules):
    await rules.configure("one")
    return await rules.admit()


async def exported(rules):
    await transfer.export(rules.ledger, await rules.ledger.positions(), file := io.BytesIO())
    return file.getvalue()


async def test_each_step_moves_a_turn_to_the_next_phase(rules, ref):
    phases = [(await rules.do(turn_of, ref)).phase]
    for rule, *arguments in [
        (execution.submit, TurnResult(outcome="done"), None),
        (settlement.validate, [CheckRun(command="judge", exit_code=0)]),
        (settlement.write_back, None),
        (settlement.spend,),
    ]:
        await rules.do(rule, ref, *arguments)
        phases.append((await rules.do(turn_of, ref)).phase)
    assert phases == ["execute", "validate", "writeback", "quota_spend", "settled"]


async def test_a_failed_check_closes_the_turn(rules, ref):
    await rules.settle(ref, passes=False)
    assert (await rules.do(turn_of, ref)).phase == "closed"


def test_the_table_has_a_place_for_every_event_of_an_admitted_turn():
    events = {kind for kind in ev.KINDS.values() if issubclass(kind, ev.TurnEvent)}
    listed = {kind for row in TRANSITIONS.values() for kind in row}
    assert events - listed == {ev.TurnEvent, ev.StepEvent, ev.TurnAdmitted}


async def test_a_turn_that_was_written_back_cannot_close(rules, ref):
    effect_id = (await rules.settle(ref, upto="writeback")).settlement.effect_id
    with pytest.raises(Inconsistent, match="cannot take TurnClosed in its phase quota_spend"):
        await rules.do(lambda state: state.record(ev.TurnClosed(effect_id=effect_id, closure="failed", reason="")))


@pytest.mark.parametrize("passes", [True, False])
async def test_usage_counts_after_a_turn_has_ended(rules, ref, passes):
    await rules.settle(ref, passes=passes)
    await rules.do(execution.meter, ref, execution.UsageReading(Usage(input_tokens=5), timedelta()))
    assert (await rules.do(turn_of, ref)).used.tokens == 5


async def test_an_import_refuses_an_event_that_the_phase_forbids_and_names_its_line(rules, new_ledger):
    await eventful_goal(rules)
    damaged = (await exported(rules)).replace(b'"kind":"WrittenBack"', b'"kind":"QuotaSpent"', 1)
    other = Rules(rules.folder, url=new_ledger("sqlite"))
    with pytest.raises(BadInput, match=r"Line \d+ of backup does not fit .* QuotaSpent in its phase writeback"):
        await transfer.import_file(other.ledger, io.BytesIO(damaged), "backup")
    await other.ledger.close()


@pytest.mark.parametrize("version", ["0001", "0002", "0003"])
async def test_the_migration_gives_each_turn_the_phase_and_delay_that_a_replay_does(rules, new_ledger, version):
    with closing(sqlite3.connect(rules.ledger.database.path)) as connection:
        connection.executescript((STORED / version / "ledger.sql").read_text())
    replayed = Rules(rules.folder, url=new_ledger("sqlite"))
    await transfer.import_file(replayed.ledger, io.BytesIO(await exported(rules)), "backup")

    def phases(state):
        return [(turn.phase, turn.delay, turn.delayed_at) for turn in state.turns(100)]

    assert await rules.ledger.read("g", phases) == await replayed.ledger.read("g", phases)
    await replayed.ledger.close()


async def test_a_delay_keeps_its_start_when_its_reason_changes(rules, ref):
    began = rules.now
    await rules.do(settlement.record_delay, ref, "The disk is full.")
    rules.now += timedelta(seconds=5)
    await rules.do(settlement.record_delay, ref, "The remote is down.")
    turn = await rules.do(turn_of, ref)
    assert (turn.delay, turn.delayed_at) == ("The remote is down.", began)


async def test_an_empty_reason_ends_a_delay(rules, ref):
    await rules.do(settlement.record_delay, ref, "The disk is full.")
    await rules.do(settlement.record_delay, ref, "")
    turn = await rules.do(turn_of, ref)
    assert (turn.delay, turn.delayed_at) == (None, None)


async def test_progress_ends_a_delay(rules, ref):
    await rules.do(settlement.record_delay, ref, "The disk is full.")
    await rules.do(execution.submit, ref, TurnResult(outcome="done"), None)
    turn = await rules.do(turn_of, ref)
    assert (turn.delay, turn.delayed_at) == (None, None)


async def test_ending_a_delay_that_never_began_records_nothing(rules, ref):
    before = await rules.ledger.position("g")
    await rules.do(settlement.record_delay, ref, "")
    assert await rules.ledger.position("g") == before


async def test_the_migration_dates_a_delay_from_its_first_event(rules):
    with closing(sqlite3.connect(rules.ledger.database.path)) as connection, connection:
        connection.executescript((STORED / "0003/ledger.sql").read_text())
        connection.execute("UPDATE turns SET body = json_set(body, '$.delay', 'Again.')")
        for at, reason in [(100, "The disk is full."), (200, "Again.")]:
            connection.execute("UPDATE goals SET seq = seq + 1")
            connection.execute(
                "INSERT INTO events SELECT 'g', seq, ?, 'TurnDelayed', NULL, NULL,"
                " json_object('effect_id', effect_id, 'reason', ?) FROM goals, turns",
                [at, reason],
            )
    [turn] = await rules.ledger.read("g", lambda state: state.unfinished())
    assert turn.delayed_at.timestamp() == 100
