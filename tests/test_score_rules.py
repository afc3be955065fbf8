"""The rules of a Goal with a score, on a ledger with no worker."""

import pytest
from rules import Rules

from turnkeeper.core import events as ev
from turnkeeper.core import execution, frontier, scoring, settlement, steering
from turnkeeper.core.decision import awaits_total
from turnkeeper.core.errors import BadInput, Superseded
from turnkeeper.core.goal_state import turn_of
from turnkeeper.core.models import CheckRun, FinalCheckResult, Snapshot
from turnkeeper.core.result import TurnResult
from turnkeeper.core.scores import Comparison, Measurement, Scoring
from turnkeeper.core.spec import NewTodo, Options
from turnkeeper.core.values import parse
from turnkeeper.judges.quiet import in_quiet, unless_measuring
from turnkeeper.settings import Settings
from turnkeeper.workspace.folder import Folder, Interrupted

HOW = Scoring(command="bench", is_maximized=False)
PASSING = [CheckRun(command="judge", exit_code=0)]


def measured(snapshot, score, base_score=100):
    found = Comparison(score=score, base_score=base_score, margin=2, runs=6, is_gain=score < base_score)
    return Measurement(scoring=HOW, commit=snapshot.commit, base=snapshot.base, comparison=found)


async def submit(rules, summary=""):
    ref, goal = await rules.admit(), await rules.ledger.goal(rules.goal)
    snapshot = Snapshot(commit=ref.turn_id, base=goal.head)
    await rules.do(execution.submit, ref, TurnResult(outcome="done", summary=summary), snapshot)
    return ref, snapshot


async def try_idea(rules, score, summary=""):
    """Take a Turn with that score as far as it goes."""
    ref, snapshot = await submit(rules, summary)
    await rules.do(scoring.record, ref, measured(snapshot, score))
    if (await rules.do(settlement.validate, ref, PASSING)).phase == "writeback":
        assert await rules.do(settlement.record_landing, ref, None, snapshot, settlement.Findings(["judge"]))
        await rules.do(settlement.write_back, ref, snapshot)
    return await rules.do(settlement.spend, ref)


async def after_final_check(rules):
    goal = await rules.ledger.goal(rules.goal)
    await rules.do(
        steering.record_verdict, FinalCheckResult(run=PASSING[0], head=None, frontier_version=goal.frontier_version)
    )
    return await rules.decision()


async def statuses(rules):
    return [todo.status for todo in await rules.do(lambda state: state.todos())]


@pytest.mark.parametrize("options", [{"minimize": "bench"}, {"target": 3}])
async def test_a_score_in_place_and_a_target_with_no_score_are_refused(tmp_path, options):
    with pytest.raises(BadInput):
        await Rules(tmp_path).configure(**options)


@pytest.mark.parametrize("options", [{"minimize": "a", "maximize": "b"}, {"target": "nan"}, {"max_misses": 0}])
def test_bad_options_are_refused(options):
    with pytest.raises(BadInput):
        parse(Options, options, "Bad option")


async def test_no_change_passes_before_it_is_measured(rules):
    await rules.configure_in_git(minimize="bench")
    with pytest.raises(Superseded):
        await rules.do(settlement.validate, (await submit(rules))[0], PASSING)


async def test_no_gain_closes_the_idea_without_a_failure_and_later_turns_are_told(rules):
    await rules.configure_in_git("Use a set", "Use a heap", minimize="bench")
    turn = await try_idea(rules, 140, "Swapped the list")
    assert (turn.ending.closure, await statuses(rules)) == ("released", ["skipped", "open"])
    ref = await rules.admit()
    prompt = (await rules.decision(ref.agent_id, ref.turn_id)).prompt
    assert "- No gain, 140 against 100 (+40% ± 2%). Use a set: Swapped the list" in prompt


async def test_an_idea_with_no_gain_is_not_reviewed(rules):
    await rules.configure_in_git(minimize="bench", reviewer="codex")
    assert (await try_idea(rules, 100)).ending.reason.startswith("No gain")


async def test_a_repair_that_turnkeeper_asks_for_needs_no_gain(rules):
    await rules.configure_in_git(minimize="bench")
    await rules.do(frontier.add_todo, NewTodo(title="Make CI pass", priority=0), "turnkeeper")
    assert (await rules.land("repair")).commit == "repair"


async def test_a_missing_score_fails_the_turn_and_leaves_the_idea_open(rules):
    await rules.configure_in_git(minimize="bench")
    ref, snapshot = await submit(rules)
    await rules.do(scoring.record, ref, Measurement(scoring=HOW, **dict(snapshot), reason="It printed no number."))
    turn = await rules.do(settlement.validate, ref, PASSING)
    assert (turn.ending.closure, await statuses(rules)) == ("failed", ["open"])


async def test_a_second_measurement_gives_an_idea_no_second_chance(rules):
    await rules.configure_in_git(minimize="bench")
    ref, snapshot = await submit(rules)
    for score in (100, 80):
        await rules.do(scoring.record, ref, measured(snapshot, score))
    assert (await rules.do(settlement.validate, ref, PASSING)).phase == "closed"


async def test_it_asks_for_ideas_until_enough_in_a_row_have_gained_nothing(rules):
    await rules.configure_in_git(minimize="bench", max_misses=3)
    for score in (100, 100, 80, 100, 100):
        await try_idea(rules, score)
        await rules.turn("replanned", todos=["another"])
    await try_idea(rules, 100)
    ended = await after_final_check(rules)
    assert ended.action == "terminal_no_followup"
    assert ended.reason.endswith("3 tries in a row gained nothing. The best score is 80.")


async def test_a_replan_with_no_idea_counts_as_a_try_and_cannot_end_the_search(rules):
    await rules.configure_in_git(minimize="bench", max_misses=2)
    await try_idea(rules, 80)
    await rules.turn("no_followup")
    assert (await rules.decision()).action == "replan"
    await rules.turn("no_followup")
    assert (await after_final_check(rules)).action == "terminal_no_followup"


async def test_when_the_tries_are_used_up_the_agents_ideas_are_dropped_and_the_owners_are_not(rules):
    await rules.configure_in_git("one", "two", minimize="bench", max_misses=1)
    await rules.do(frontier.propose, TurnResult(outcome="replanned", todos=["three"]))
    await try_idea(rules, 100)
    assert await statuses(rules) == ["skipped", "open", "skipped"]


async def test_reaching_the_target_ends_the_goal_and_a_harder_one_reopens_it(rules):
    await rules.configure_in_git("one", "two", minimize="bench", target=80)
    await try_idea(rules, 80)
    assert (await after_final_check(rules)).action == "terminal_no_followup"
    await rules.configure_in_git(minimize="bench", target=70)
    assert (await rules.decision()).action == "replan"


async def test_falling_short_of_the_target_is_a_halt_that_resume_lifts(rules):
    await rules.configure_in_git(minimize="bench", target=50, max_misses=1)
    await rules.do(scoring.record_start, HOW, 100)
    await try_idea(rules, 100)
    halted = await after_final_check(rules)
    assert (halted.action, "100, short of the target of 50" in halted.reason) == ("halted", True)
    await rules.do(steering.resume)
    assert (await rules.decision()).action == "replan"


async def test_another_scoring_command_starts_the_search_afresh(rules):
    await rules.configure_in_git(minimize="bench", target=80)
    await try_idea(rules, 80)
    await rules.configure_in_git(maximize="other", target=80)
    assert ((await rules.ledger.goal("g")).search.best, (await rules.decision()).action) == (None, "replan")


async def test_a_goal_that_halts_at_a_limit_has_its_total_measured_once(rules):
    await rules.configure_in_git(minimize="bench", max_launches=1)
    turn = await try_idea(rules, 80)
    assert await rules.do(awaits_total)
    await rules.do(scoring.record_total, measured(turn.snapshot, 85), 1)
    assert not await rules.do(awaits_total)


async def test_a_gain_over_another_base_is_measured_again_with_no_launch(rules):
    await rules.configure_in_git(minimize="bench")
    ref, snapshot = await submit(rules)
    await rules.do(scoring.record, ref, measured(snapshot, 80))
    await rules.do(settlement.validate, ref, PASSING)
    rebased = Snapshot(commit="rebased", base="moved")
    assert not await rules.do(settlement.record_landing, ref, None, rebased, settlement.Findings(["judge"]))
    turn = await rules.do(turn_of, await rules.admit())
    assert (turn.phase, turn.snapshot, turn.measurement, turn.launches) == ("validate", rebased, None, 0)


async def test_a_measurement_waits_for_the_goals_other_commands(rules):
    await rules.configure_in_git(minimize="bench")
    settings, goal = Settings.from_environment(rules.folder / "home"), await rules.ledger.goal("g")
    tree = Folder(settings, goal, settings.score_tree(goal, 1), rules.folder)
    tree.interrupt.set()  # So it gives up where it would otherwise wait.
    async with unless_measuring(settings, goal):
        with pytest.raises(Interrupted):
            async with in_quiet(tree):
                pass


async def test_audit_finds_a_landing_with_no_gain(tmp_path):
    rules = Rules(tmp_path)
    await rules.configure_in_git(minimize="bench")
    ref, snapshot = await submit(rules)
    await rules.do(scoring.record, ref, measured(snapshot, 100))
    effect_id = (await rules.do(turn_of, ref)).effect_id
    await rules.do(lambda state: state.record(ev.Validated(effect_id=effect_id, passed=True, checked_by=[])))
    await rules.do(lambda state: state.record(ev.LandingRecorded(effect_id=effect_id, landing=snapshot, checked_by=[])))
    assert "no gain" in (await rules.audit()).problems[0]
    await rules.ledger.close()
