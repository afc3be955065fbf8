"""A Goal with `--minimize` or `--maximize`: which Turns are measured, what follows, and when the search is over.

Theory of operation
-------------------

Each Todo is an idea. Once its commands pass, a worker measures the Turn's commit against its base, and `record` stores
the result on the Turn, where a retry after a crash finds it. A gain goes on to its review, and lands. Anything less is
no failure: the Turn is released, and the idea is closed and remembered.

A gain holds only on the base that it was measured against. If other work lands first, the rebased commit is held, and a
new Turn measures it again. That launches no author, and no reviewer.

While the search is on, a replan must propose ideas, and cannot end the Goal. It is over once the target is reached, or
too many tries in a row have gained nothing. From then on the Goal ends as one with `--no-replan` does.
"""

from turnkeeper.core import events as ev
from turnkeeper.core import frontier
from turnkeeper.core.closing import ask_if_stalled, close
from turnkeeper.core.errors import Superseded
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import Goal, HeldWork, Snapshot, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.scores import Measurement, Scoring, number

_ASK_AGAIN = (
    "The last replan reported no_followup, but the search goes on until the score is good enough or the tries are "
    "used up. Propose ideas of another kind than those that were tried."
)


def is_wanted(state: GoalState, turn: Turn) -> bool:
    """Say whether the Turn must show a gain. A merge, a repair, a revision or a revert need not."""
    if not (state.goal.spec.scoring and turn.todo_id and turn.has_changes):
        return False
    todo = state.todo(turn.todo_id)
    return todo.author != "turnkeeper" and not todo.amends


def is_due(state: GoalState, turn: Turn) -> bool:
    """Say whether the Turn has yet to be measured, by the command that the Goal has now."""
    return is_wanted(state, turn) and not (turn.measurement and turn.measurement.scoring == state.goal.spec.scoring)


def record(state: GoalState, ref: TurnRef, measurement: Measurement) -> None:
    """Store a Turn's measurement. The first one stands, so that a retry cannot give an idea a second chance."""
    turn = turn_of(state, ref)
    if turn.phase == "validate" and is_due(state, turn) and measurement.scoring == state.goal.spec.scoring:
        state.record(ev.ScoreMeasured(effect_id=turn.effect_id, measurement=measurement))


def shortfall(state: GoalState, turn: Turn) -> Measurement | None:
    """Return the Turn's measurement if that keeps it from landing. Refuse if it has yet to be taken."""
    if is_due(state, turn):
        raise Superseded(f"Turn {turn.turn_id} has yet to be measured.")
    return turn.measurement if is_wanted(state, turn) and not turn.has_gain else None


def close_idea(state: GoalState, turn: Turn) -> None:
    """Release a Turn that has gained nothing, and close its Todo."""
    assert turn.todo_id and turn.measurement
    reason = f"No gain: {turn.measurement.comparison}."
    state.record(ev.NothingGained(effect_id=turn.effect_id))
    frontier.skip_todo(state, turn.todo_id, reason, "turnkeeper")
    close(state, turn, "released", reason)
    wind_up(state)


def gives_up_early(state: GoalState, turn: Turn) -> bool:
    """Say whether this is a replan that would end the Goal while the search is still on."""
    is_searching = state.goal.spec.scoring and not state.goal.is_search_over
    return bool(is_searching and turn.result and turn.result.outcome == "no_followup")


def ask_again(state: GoalState, turn: Turn) -> None:
    """Release a replan that had no idea. That counts as a try with no gain, so the asking comes to an end."""
    state.record(ev.NothingGained(effect_id=turn.effect_id))
    close(state, turn, "released", "No gain: the replan had no new idea.", feedback=_ASK_AGAIN)
    wind_up(state)


def hold_if_base_moved(state: GoalState, turn: Turn, landing: Snapshot) -> bool:
    """Release a Turn whose gain was measured on another base than the one it would land on. Say whether it was."""
    if not (is_wanted(state, turn) and turn.measurement) or turn.measurement.base == landing.base:
        return False
    held = HeldWork.of(turn, base=landing.base, snapshot=landing)
    close(state, turn, "released", "Other work landed first, so its gain is to be measured again.", held=held)
    return True


def wind_up(state: GoalState) -> None:
    """Once the search is over, close the ideas that are left. Short of the target, the owner's are still tried."""
    goal = state.goal
    if not (goal.is_search_over and goal.open_todos):
        return
    for todo in (state.todo(f"todo-{index}") for index in range(1, goal.todos + 1)):
        is_dropped = todo.author == "agent" or (goal.has_reached_target and todo.author == "owner")
        if todo.status == "open" and is_dropped:
            frontier.skip_todo(state, todo.todo_id, f"The search is over. {outcome(goal)}", "turnkeeper")
        elif todo.status == "open":
            ask_if_stalled(state, todo.todo_id)


def outcome(goal: Goal) -> str:
    """Say why the search is over, and with what score. It is empty for a Goal that has none."""
    search, target = goal.search, goal.spec.target
    best = "" if search.best is None else f"The best score is {number(search.best)}"
    if target is None:
        ending = f"{best}." if best else ""
    else:
        relation = "which reaches" if goal.has_reached_target else "short of"
        ending = f"{best or 'No score was measured'}, {relation} the target of {number(target)}."
    is_spent = search.misses >= goal.spec.max_misses and not goal.has_reached_target
    return f"{search.misses} tries in a row gained nothing. {ending}".strip() if is_spent else ending


def record_start(state: GoalState, scoring: Scoring, score: float) -> None:
    """Store the score from before any work, unless the command has changed since. It may meet the target already."""
    if state.goal.search.start is None and scoring == state.goal.spec.scoring:
        state.record(ev.StartingScoreMeasured(score=score))
        wind_up(state)


def record_total(state: GoalState, measurement: Measurement, gains: int) -> None:
    """Store the measurement of the Goal's whole work, unless it has had more than `gains` gains by now."""
    search = state.goal.search
    if search.total is None and search.gains == gains and measurement.scoring == state.goal.spec.scoring:
        state.record(ev.TotalMeasured(measurement=measurement))
