"""The part of `projection` that follows a Goal's search for a better score."""

from turnkeeper.core import events as ev
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.scores import Try
from turnkeeper.core.text import one_line

# How many tries a Goal lists for its prompts. Each Turn keeps its own measurement for the page and the report.
_REMEMBERED = 40


def apply(goal: Goal, event: ev.ScoreEvent) -> None:
    search = goal.search
    match event:
        case ev.StartingScoreMeasured():
            search.start, search.best = event.score, event.score if search.best is None else search.best
        case ev.TotalMeasured():
            search.total = event.measurement


def count_miss(state: GoalState, turn: Turn) -> None:
    """Count a try that gained nothing. A replan that led to a measured idea was not idle."""
    state.goal.search.misses += 1
    if turn.todo_id:
        state.goal.idle_replans = 0
        _remember(state, turn)


def count_gain(state: GoalState, turn: Turn) -> None:
    """Count a gain that has landed, unless it was measured by a command that the Goal no longer has."""
    search, measurement = state.goal.search, turn.measurement
    if turn.has_gain and measurement and measurement.comparison and measurement.scoring == state.goal.spec.scoring:
        search.best, search.misses, search.total = measurement.comparison.score, 0, None
        search.gains += 1
        _remember(state, turn)


def _remember(state: GoalState, turn: Turn) -> None:
    assert turn.todo_id and turn.result and turn.measurement and turn.measurement.comparison
    search = state.goal.search
    idea = ": ".join(filter(None, [one_line(state.todo(turn.todo_id).title, 150), one_line(turn.result.summary, 300)]))
    search.tries += 1
    search.latest.append(Try(turn=turn.number, idea=idea, comparison=turn.measurement.comparison))
    del search.latest[:-_REMEMBERED]
