"""The Decision's table, and the rules under it."""

import json
from datetime import timedelta

import pytest

from turnkeeper.core import admission, execution, frontier, settlement, steering
from turnkeeper.core.errors import Conflict, Superseded
from turnkeeper.core.execution import Failure, UsageReading
from turnkeeper.core.models import CheckRun
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.spec import NewTodo

pytestmark = pytest.mark.each_ledger


async def test_a_goal_with_no_todos_gets_its_objective_and_finite_defaults(rules):
    await rules.configure()
    decision, goal = await rules.decision(), await rules.ledger.goal("g")
    assert (decision.action, decision.todo.title) == ("run", "The objective")
    assert (str(goal.spec.quota), goal.max_launches) == ("200/24h", 100)
    assert (goal.spec.max_time, goal.spec.turn_timeout) == (timedelta(hours=12), timedelta(hours=1))
    await rules.configure(*map(str, range(49)))
    assert (await rules.ledger.goal("g")).max_launches == 150


async def test_todos_run_by_priority_and_then_in_the_order_added(rules):
    await rules.configure("first", "second")
    await rules.do(frontier.add_todo, NewTodo(title="urgent", priority=0))
    await rules.do(frontier.add_todo, NewTodo(title="later", priority=9))
    assert [(await rules.turn()).todo.title for _ in range(4)] == ["urgent", "first", "second", "later"]


async def test_each_row_outranks_the_ones_below_it(rules):
    await rules.configure("one", "two", quota="1/1h", max_launches=1)
    owing = await rules.admit()
    assert (await rules.decision("a", owing.turn_id)).action == "run"
    await rules.settle(owing, upto="writeback")
    await rules.do(steering.stop)
    assert (await rules.decision("a", owing.turn_id)).action == "paused"
    await rules.do(steering.resume)
    assert (await rules.decision("a", "fresh")).turn_instance_id == owing.turn_id
    assert (await rules.decision("b", "fresh")).action == "halted"
    await rules.configure("one", "two", max_launches=9)
    assert (await rules.decision("b", "fresh")).action == "wait"
    await rules.configure("one", "two", quota="9/1h")
    assert (await rules.decision("b", "fresh")).todo.title == "two"


async def test_terminal_outranks_a_limit_and_an_empty_quota(rules):
    await rules.configure(quota="2/1h", max_launches=2)
    await rules.turn()
    await rules.turn("no_followup")
    assert (await rules.decision()).action == "terminal_no_followup"
    await rules.configure(done_when="a stricter judge", quota="9/1h", max_launches=9)
    assert (await rules.decision()).action == "replan"


async def test_the_quota_is_a_rolling_window(rules):
    await rules.configure("one", "two", "three", quota="2/1h")
    first = rules.now
    for _ in range(2):
        await rules.turn()
        rules.now += timedelta(minutes=20)
    waiting = await rules.decision()
    assert (waiting.action, waiting.retry_at) == ("wait", first + timedelta(hours=1))
    rules.now = waiting.retry_at
    assert (await rules.turn()).quota.spent == 2


@pytest.mark.parametrize(
    ("limit", "usage"), [({"max_tokens": 10}, {"output_tokens": 10}), ({"max_cost": "0.3"}, {"cost_usd": 0.3})]
)
async def test_failed_turns_count_toward_limits_and_raising_one_carries_on(rules, limit, usage):
    await rules.configure(**limit)
    await rules.turn(passes=False, usage=usage)
    await rules.do(steering.resume)
    assert (await rules.decision()).action == "halted"
    await rules.configure(**dict.fromkeys(limit, 1000))
    assert (await rules.decision()).action == "run"


async def test_asking_again_renews_a_lease_and_a_stored_result_ends_it(rules):
    await rules.configure(turn_timeout="10m", max_time="30m")
    ref = await rules.admit()
    for _ in range(4):
        rules.now += timedelta(minutes=9)
        assert (await rules.do(admission.admit, ref, managed=False)).action == "run"
    await rules.settle(ref, upto="validate")
    rules.now += timedelta(days=9)
    assert (await rules.decision("a", ref.turn_id)).action == "settle"
    assert "agent time" in (await rules.decision("b")).reason


@pytest.mark.parametrize(("turns", "claim"), [(3, {"passes": False}), (10, {"outcome": "progress"})])
async def test_a_todo_that_is_not_getting_done_forces_a_replan_that_sees_why(rules, turns, claim):
    await rules.configure("hard", "easy")
    for _ in range(turns):
        assert (await rules.turn(summary="a step", **claim)).todo.title == "hard"
    replan = await rules.admit()
    forced = await rules.decision("a", replan.turn_id)
    assert forced.action == "replan"
    assert ("it broke" if turns == 3 else "a step") in forced.prompt
    assert (await rules.decision("b")).todo.title == "easy"
    await rules.settle(replan, "replanned", todos=[{"title": "a smaller step"}])
    assert (await rules.decision()).todo.title == "hard"


async def test_a_replan_must_change_the_frontier_and_keeps_its_obligation_until_one_does(rules):
    await rules.configure("hard")
    for _ in range(3):
        await rules.turn(passes=False)
    idle = await rules.turn("replanned", todos=[{"title": "hard"}], skip=["todo-9"])
    second = await rules.turn("replanned", todos=[{"title": "easier", "check": "rm -rf ."}], skip=["todo-1"])
    assert (idle.action, second.action) == ("closed", "settled")
    assert idle.replan_obligation_id == second.replan_obligation_id
    assert (await rules.decision()).action == "halted"
    await rules.do(steering.resume)
    assert (await rules.decision()).todo.model_dump(include={"title", "check"}) == {"title": "easier", "check": None}


@pytest.mark.parametrize("remedy", ["resume", "another Todo", "another agent"])
async def test_the_owner_can_lift_a_stall_and_the_todo_gets_fresh_tries(rules, remedy):
    await rules.configure("hard")
    for claim in ["done"] * 3 + ["no_followup"] * 2:
        await rules.turn(claim, passes=False)
    await rules.configure("hard", max_launches=500)
    assert "it broke" in (await rules.decision()).reason
    if remedy == "resume":
        await rules.do(steering.resume)
    elif remedy == "another Todo":
        await rules.do(steering.add_todo, NewTodo(title="more"))
    else:
        await rules.configure("hard", agent="claude")
    assert (await rules.decision()).todo.title == "hard"


async def test_resume_ends_an_agents_wait(rules):
    await rules.configure()
    for outcome, action in (("done", "run"), ("no_followup", "replan")):
        await rules.turn("wait", retry_at=rules.now + timedelta(days=9000))
        await rules.do(steering.resume)
        assert (await rules.decision()).action == action
        await rules.turn(outcome)


async def test_absurd_usage_does_not_break_the_totals(rules):
    await rules.configure("one", "two")
    for _ in range(2):
        assert (await rules.turn(usage={"input_tokens": 10**15, "cost_usd": 10**9})).action == "settled"


async def test_an_end_at_which_the_agent_skipped_everything_is_a_halt(rules):
    await rules.configure()
    await rules.turn("skipped", summary="it looks fine to me")
    replan = await rules.admit()
    assert "it looks fine to me" in (await rules.decision("a", replan.turn_id)).prompt
    await rules.settle(replan, "no_followup")
    assert "skipped every Todo" in (await rules.decision()).reason
    await rules.do(steering.resume)
    assert (await rules.decision()).action == "terminal_no_followup"


async def test_an_agents_wait_backs_off_from_a_minute_and_costs_nothing(rules):
    await rules.configure()
    for minutes in (1, 2, 4):
        assert (await rules.turn("wait", retry_at=rules.now)).outcome.charged is False
        assert (await rules.decision()).retry_at == rules.now + timedelta(minutes=minutes)
        rules.now += timedelta(minutes=minutes)
    await rules.turn("wait", retry_at=rules.now + timedelta(days=1))
    assert (await rules.decision()).retry_at == rules.now + timedelta(days=1)


async def test_a_question_blocks_only_its_todo(rules):
    await rules.configure("one", "two")
    await rules.turn("blocked", question="Which database?")
    assert (await rules.turn()).todo.title == "two"
    waiting = await rules.decision()
    assert waiting.action == "wait" and "Which database?" in waiting.reason


async def test_an_answer_that_is_given_twice_reaches_the_next_turn_once(rules):
    await rules.configure("one")
    await rules.turn("blocked", question="Which database?")
    for _ in range(2):
        await rules.do(steering.answer, "gate-1", "SQLite")
    assert (await rules.decision("a", (await rules.admit()).turn_id)).prompt.count("SQLite") == 1


async def test_an_answer_cannot_be_changed(rules):
    await rules.configure("one")
    await rules.turn("blocked", question="Which database?")
    await rules.do(steering.answer, "gate-1", "SQLite")
    with pytest.raises(Conflict):
        await rules.do(steering.answer, "gate-1", "MySQL")


async def test_with_no_replan_a_failing_todo_opens_a_gate(rules):
    await rules.configure(no_replan=True)
    for _ in range(3):
        await rules.turn(passes=False)
    assert "it broke" in (await rules.decision()).reason
    await rules.do(steering.answer, "gate-1", "Try the other way")
    assert (await rules.decision()).action == "run"


async def test_a_providers_limit_is_a_wait_and_no_failure(rules):
    await rules.configure(agent="codex")
    for _ in range(4):
        reset = rules.now + timedelta(hours=5)
        await rules.launch_fails(Failure("usage_limit", "Out of use.", retry_at=reset))
        waiting = await rules.decision()
        assert (waiting.action, waiting.retry_at, waiting.quota.spent) == ("wait", reset, 0)
        rules.now = reset
    assert (await rules.decision()).action == "run"


async def test_a_replaced_launch_cannot_store_its_result(rules):
    await rules.configure(agent="codex")
    ref = await rules.admit(managed=True)
    for _ in range(2):
        await rules.do(execution.launch, ref, None)
    finish = ("codex", TurnResult(outcome="done"), UsageReading(Usage(), timedelta()), None)
    with pytest.raises(Superseded):
        await rules.do(execution.finish_launch, ref, 1, *finish)
    assert (await rules.do(execution.finish_launch, ref, 2, *finish)).result


@pytest.mark.parametrize("filler", ["x", "語", "😀", "\x01", '"'])
async def test_no_envelope_passes_8_kib(rules, filler):
    text = filler * 90_000
    await rules.configure(text, objective=text, check=text, done_when=text)
    await rules.turn(passes=False)
    for _ in range(10):
        await rules.do(steering.leave_note, text)
    full = await rules.decision("a" * 100, (await rules.admit("a" * 100)).turn_id)
    short = full.envelope()
    assert len(json.dumps(short.model_dump(mode="json"))) < 8192
    assert (short.shortened, short.settlement, short.next_commands) == (True, full.settlement, full.next_commands)


async def test_checks_that_changed_while_they_ran_validate_nothing(rules):
    await rules.configure()
    await rules.do(execution.submit, ref := await rules.admit(), TurnResult(outcome="done"), None)
    await rules.configure(check="a stricter judge")
    with pytest.raises(Superseded):
        await rules.do(settlement.validate, ref, [CheckRun(command="judge", exit_code=0)])
