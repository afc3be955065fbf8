"""The SDK, in this process."""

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


async def test_a_bug_of_our_own_stops_the_goal_instead_of_launching_again_and_again(sdk, monkeypatch):
    monkeypatch.setattr("turnkeeper.agents.launch.read_result", None)
    async with turnkeeper.connect() as keeper:
        goal = await keeper.create_goal("Do it", agent_command=sdk.agent(), check="true")
        stopped = await goal.run()
    assert (stopped.action, len(sdk.launches())) == ("paused", 1)
    assert "fault of its own" in stopped.reason


@pytest.mark.parametrize("function", ["admit", "agenda", "run_final_check"])
async def test_a_bug_outside_the_steps_stops_the_goal_too(sdk, monkeypatch, function):
    monkeypatch.setattr(f"turnkeeper.activities.definitions.{function}", lambda *arguments, **options: 1 / 0)
    async with turnkeeper.connect() as keeper:
        goal = await keeper.create_goal("Do it", agent_command=sdk.agent(), check="true", no_replan=True)
        assert "fault of its own" in (await goal.run()).reason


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
