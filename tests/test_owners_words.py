"""An answer, a refusal's words and a note all reach an agent's prompt."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from turnkeeper.core import events as ev
from turnkeeper.core import execution, frontier, settlement, steering
from turnkeeper.core.execution import Failure
from turnkeeper.core.models import CheckRun, FinalCheckResult, ProtectedChange
from turnkeeper.core.result import TurnResult
from turnkeeper.core.spec import GoalSpec, NewTodo

NEEDS_APPROVAL = CheckRun(
    command="judge",
    exit_code=1,
    protected_change=ProtectedChange(commit=None, tracked=[], untracked={"judge.sh": "copy"}, diff=""),
)


async def next_turn(rules, agent="a"):
    """The Decision that a newly admitted Turn is given."""
    return await rules.decision(agent, (await rules.admit(agent)).turn_id)


async def answer(rules, text):
    [gate] = await rules.do(lambda state: state.open_gates())
    await rules.do(steering.answer, gate.gate_id, text)


async def ask_and_answer(rules, text, question="Which?"):
    await rules.turn("blocked", question=question)
    await answer(rules, text)


async def change_a_protected_path(rules):
    await rules.do(execution.submit, ref := await rules.admit(), TurnResult(outcome="done"), None)
    await rules.do(settlement.validate, ref, [NEEDS_APPROVAL])


async def settle_approved_work(rules, passes=True):
    ref = await rules.admit()
    await rules.do(settlement.validate, ref, [CheckRun(command="judge", exit_code=int(not passes))])
    await rules.do(settlement.write_back, ref, None)
    await rules.do(settlement.spend, ref)


async def stall(rules):
    for _ in range(3):
        await rules.turn(passes=False)


async def test_a_second_answer_joins_the_first(rules):
    await rules.configure("one")
    await ask_and_answer(rules, "SQLite", "Which database?")
    await ask_and_answer(rules, "8080", "Which port?")
    assert (await next_turn(rules)).notes == [
        "Question: Which database?\nAnswer: SQLite",
        "Question: Which port?\nAnswer: 8080",
    ]


async def test_an_answer_outlasts_a_replan(rules):
    await rules.configure("one")
    await ask_and_answer(rules, "SQLite")
    await stall(rules)
    await rules.turn("replanned", todos=["two"])
    assert "Answer: SQLite" in (await next_turn(rules)).prompt


async def test_a_replan_is_told_the_answer_about_a_todo_that_it_may_drop(rules):
    await rules.configure("one")
    await ask_and_answer(rules, "SQLite")
    await stall(rules)
    assert "SQLite" in (await next_turn(rules)).prompt


async def test_an_answer_reaches_the_todo_that_replaces_its_own(rules):
    await rules.configure("one")
    await ask_and_answer(rules, "SQLite")
    await stall(rules)
    await rules.turn("replanned", skip=["todo-1"], todos=["one, in another way"])
    assert (await next_turn(rules)).notes == ["Question about todo-1: Which?\nAnswer: SQLite"]


async def test_an_answer_about_one_todo_is_not_given_to_another(rules):
    await rules.configure("one", "two")
    await ask_and_answer(rules, "SQLite")
    await rules.turn()
    assert (await next_turn(rules)).notes == []


async def test_a_reopened_todo_has_the_owners_answers_and_no_others(rules):
    await rules.configure("one")
    await ask_and_answer(rules, "SQLite")
    await rules.turn("blocked", question="Never answered?")
    await rules.do(frontier.skip_todo, "todo-1", "It left the plan.")
    await rules.do(lambda state: state.record(ev.TodoReopened(todo_id="todo-1")))
    assert (await next_turn(rules)).notes == ["Question: Which?\nAnswer: SQLite"]


async def test_an_answer_to_a_goal_wide_gate_reaches_the_next_work_prompt_of_every_lane(rules):
    await rules.configure("one", "two", agent="codex")
    await rules.launch_fails(Failure("needs_owner", "Codex is not logged in."))
    await answer(rules, "Logged in. Stay off the network.")
    for lane in "ab":
        assert "Stay off the network" in (await next_turn(rules, lane)).prompt


async def test_an_answer_to_a_replan_reaches_the_todos_that_it_then_adds(rules):
    await rules.configure("one")
    await rules.turn()
    await ask_and_answer(rules, "SQLite")
    await rules.turn("replanned", todos=["two"])
    assert "Answer: SQLite" in (await next_turn(rules)).prompt


async def test_the_words_of_a_refusal_outlast_a_later_answer(rules):
    await rules.configure("one")
    await change_a_protected_path(rules)
    await answer(rules, "Leave the judge alone")
    await ask_and_answer(rules, "SQLite")
    assert "Leave the judge alone" in (await next_turn(rules)).prompt


async def test_the_words_of_a_refusal_at_the_final_check_reach_the_next_todo(rules):
    await rules.configure("one", no_replan=True)
    await rules.turn()
    version = (await rules.ledger.goal("g")).frontier_version
    await rules.do(steering.record_verdict, FinalCheckResult(run=NEEDS_APPROVAL, head=None, frontier_version=version))
    await answer(rules, "Leave the judge alone")
    await rules.do(steering.add_todo, NewTodo(title="two"))
    assert "Leave the judge alone" in (await next_turn(rules)).prompt


async def test_a_prompt_has_the_ten_latest_answers_and_counts_the_rest(rules):
    await rules.configure("one")
    for number in range(12):
        await ask_and_answer(rules, f"No. {number}")
    assert (await next_turn(rules)).notes == [
        "(Earlier answers left out for length: 2.)",
        *(f"Question: Which?\nAnswer: No. {number}" for number in range(2, 12)),
    ]


async def test_long_answers_leave_out_earlier_ones_and_the_latest_is_whole(rules):
    await rules.configure("one")
    for letter in "xy":
        await ask_and_answer(rules, letter * 100_000)
    assert (await next_turn(rules)).notes == [
        "(Earlier answers left out for length: 1.)",
        f"Question: Which?\nAnswer: {'y' * 100_000}",
    ]


async def test_a_shortened_envelope_cuts_the_question_and_keeps_the_answer(rules):
    await rules.configure("one")
    await ask_and_answer(rules, "SQLite", "Which? " * 1100)
    assert (await next_turn(rules)).envelope().notes[0].endswith("Answer: SQLite")


async def test_an_envelope_with_all_the_words_that_a_turn_can_have_is_within_8_kib(rules):
    text = "😀" * 500
    await rules.configure("one", objective=text, done_when=text)
    await rules.turn()
    for _ in range(11):
        await ask_and_answer(rules, text, text)
    await rules.turn("replanned", todos=[{"title": text, "detail": text}])
    for _ in range(11):
        await ask_and_answer(rules, text, text)
    for _ in range(10):
        await rules.do(steering.leave_note, text)
    envelope = (await next_turn(rules, "a" * 100)).envelope()
    assert len(json.dumps(envelope.model_dump(mode="json"))) < 8192


@pytest.mark.parametrize("passes", [True, False])
async def test_an_approved_turn_leaves_a_note_for_a_turn_that_has_a_prompt(rules, passes):
    await rules.configure("one", "two")
    await change_a_protected_path(rules)
    await answer(rules, None)
    await rules.do(steering.leave_note, "Mind the gap")
    await settle_approved_work(rules, passes)
    assert "Mind the gap" in (await next_turn(rules)).notes


@pytest.mark.parametrize("kind", ["failed", "timed_out", "interrupted"])
async def test_a_launch_that_gives_no_result_passes_its_note_on(rules, kind):
    await rules.configure("one", agent="codex")
    await rules.do(steering.leave_note, "Mind the gap")
    await rules.launch_fails(Failure(kind, "It gave no result."))
    assert (await next_turn(rules)).notes == ["Mind the gap"]


async def test_a_turn_that_is_released_before_its_launch_passes_its_note_on(rules):
    await rules.configure("one", agent="codex")
    await rules.do(steering.leave_note, "Mind the gap")
    await rules.do(execution.give_up, await rules.admit(managed=True), 0, Failure("interrupted", "Stopped."))
    assert (await next_turn(rules)).notes == ["Mind the gap"]


async def test_notes_that_pile_up_behind_an_expired_turn_go_out_in_order_ten_at_a_time(rules):
    await rules.configure("one", "two", turn_timeout="1m")
    notes = [f"No. {number}" for number in range(12)]
    for note in notes[:10]:
        await rules.do(steering.leave_note, note)
    await rules.admit()
    for note in notes[10:]:
        await rules.do(steering.leave_note, note)
    rules.now += timedelta(minutes=1)
    assert [(await next_turn(rules, lane)).notes for lane in "ab"] == [notes[:10], notes[10:]]


@pytest.mark.parametrize("passes", [True, False])
async def test_a_note_is_not_repeated_once_its_agent_has_given_a_result(rules, passes):
    await rules.configure("one", "two")
    await rules.do(steering.leave_note, "Mind the gap")
    await rules.turn(passes=passes)
    assert (await next_turn(rules)).notes == []


async def test_a_replan_cannot_end_the_goal_past_a_note_that_it_has_not_read(rules):
    await rules.configure("one")
    await rules.turn()
    replan = await rules.admit()
    await rules.do(steering.leave_note, "Mind the gap")
    await rules.settle(replan, "no_followup")
    assert (await next_turn(rules)).notes == ["Mind the gap"]


async def test_an_answer_in_a_ledger_of_an_earlier_format_reaches_the_prompt(rules):
    with closing(sqlite3.connect(rules.ledger.database.path)) as connection, connection:
        connection.executescript((Path(__file__).with_name("stored") / "0003/ledger.sql").read_text())
        gate = {"gate_id": "gate-1", "todo_id": None, "question": "Which?", "answer": "SQLite"}
        connection.execute("INSERT INTO gates VALUES ('g', 'gate-1', 0, ?)", [json.dumps(gate)])
        for kind in ("GateOpened", "GateAnswered"):
            connection.execute("UPDATE goals SET seq = seq + 1")
            connection.execute(
                "INSERT INTO events SELECT 'g', seq, 0, ?, NULL, NULL, ? FROM goals",
                [kind, json.dumps(gate | {"approved": False})],
            )
    await rules.do(lambda state: state.record(ev.GoalConfigured(spec=GoalSpec(check="judge"), filed={})))  # No Limit.
    assert "Answer: SQLite" in (await next_turn(rules)).prompt
