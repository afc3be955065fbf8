"""`lesson list`, `add`, `edit` and `remove`: the owner's view of what a Goal's Turns have learnt."""

from turnkeeper.cli.goal_argument import GoalId
from turnkeeper.cli.output import Json, call, report, table
from turnkeeper.core.text import printable
lazy from turnkeeper.core.models import Lesson


def _show(as_json: bool, lessons: list[Lesson]) -> None:
    rows = [[str(lesson.number), lesson.author, printable(lesson.text)] for lesson in lessons]
    report(as_json, lessons, "\n".join(table(rows)) if rows else "Nothing has been learnt yet.")


def list_lessons(goal: GoalId, as_json: Json = False) -> None:
    """List what the Goal's Turns have learnt. Every prompt has this list."""
    _show(as_json, call(lambda keeper: keeper.goal(goal).lessons()))


def add(goal: GoalId, text: str, as_json: Json = False) -> None:
    """Add a lesson of your own. It stays until you remove it."""
    _show(as_json, call(lambda keeper: keeper.goal(goal).add_lesson(text)))


def edit(goal: GoalId, number: int, text: str, as_json: Json = False) -> None:
    """Reword a lesson."""
    _show(as_json, call(lambda keeper: keeper.goal(goal).edit_lesson(number, text)))


def remove(goal: GoalId, number: int, as_json: Json = False) -> None:
    """Remove a lesson."""
    _show(as_json, call(lambda keeper: keeper.goal(goal).remove_lesson(number)))
