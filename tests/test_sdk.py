"""The SDK, in this process."""

import asyncio

import pytest

import turnkeeper


async def test_a_program_starts_one_turn_and_then_runs_the_rest(sdk):
    async with turnkeeper.connect() as keeper:
        goal = await keeper.create_goal("Do it", goal_id="g", todos=["a", "b"], agent_command=sdk.agent(), check="true")
        assert (await goal.should_run()).action == "run"
        receipts = [await (await goal.start_turn("nightly-0102")).result() for _ in range(2)]
        assert receipts[0] == receipts[1]
        assert (receipts[0].action, receipts[0].outcome.charged, len(sdk.launches())) == ("settled", True, 1)
        assert receipts[0].outcome.commit == sdk.git("rev-parse", "turnkeeper/g")
        with pytest.raises(turnkeeper.Refusal, match="admitted no Turn"):
            await goal.turn("mistyped").result()
        assert (await goal.run()).action == "terminal_no_followup"
        assert (await (await goal.start_turn("nightly-0103")).result()).action == "terminal_no_followup"
    assert len(sdk.debits()) == len(sdk.launches()) == 3


async def test_turns_that_race_for_the_quota_never_pass_it(sdk):
    async with turnkeeper.connect() as keeper:
        todos = [str(number) for number in range(12)]
        goal = await keeper.create_goal("Do it", todos=todos, agent_command=sdk.agent(), check="true", quota="4/1h")
        turns = [await goal.start_turn(f"t{number}") for number in range(12)]
        actions = [decision.action for decision in await asyncio.gather(*(turn.result() for turn in turns))]
    assert sorted(actions) == ["settled"] * 4 + ["wait"] * 8
    assert sorted(sdk.landed(goal.goal_id)) == sorted(sdk.debits())


async def test_a_bug_of_our_own_stops_the_goal_instead_of_launching_again_and_again(sdk, monkeypatch):
    monkeypatch.setattr("turnkeeper.agents.command.read_result", None)
    async with turnkeeper.connect() as keeper:
        goal = await keeper.create_goal("Do it", agent_command=sdk.agent(), check="true")
        stopped = await goal.run()
    assert (stopped.action, len(sdk.launches())) == ("paused", 1)
    assert "fault of its own" in stopped.reason


async def test_a_program_drives_a_turn_itself(sdk):
    async with turnkeeper.connect() as keeper:
        goal = await keeper.create_goal("Do it", check="test -e made", no_replan=True)
        decision = await goal.should_run("t1")
        (decision.workspace / "made").touch()
        assert (await goal.turn("t1").submit({"outcome": "done"})).action == "settled"
        assert (await goal.status()).action == "terminal_no_followup"
        with pytest.raises(turnkeeper.Refusal) as refusal:
            await goal.turn("t1").submit(turnkeeper.TurnResult(outcome="progress"))
        assert refusal.value.code == "conflict"
        with pytest.raises(turnkeeper.Refusal, match="did you mean check"):
            await keeper.create_goal("Other", chek="true")
