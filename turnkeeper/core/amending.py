"""The owner's second thoughts about work that has landed: `revise` and `revert`.

Neither rewrites history. Each adds a Todo that runs before all others, and whose commit is checked like any other.
"""

from turnkeeper.core import events as ev
from turnkeeper.core import steering
from turnkeeper.core.errors import Conflict
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import Todo, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult
from turnkeeper.core.screening import ScreenedSnapshot
from turnkeeper.core.screening import record as record_screening
from turnkeeper.core.spec import FIRST_PRIORITY, Amendment, NewTodo
from turnkeeper.core.text import head, one_line


def revise(state: GoalState, turn: Turn, text: str) -> Todo:
    """Add a Todo that changes what the Turn landed, as `text` asks. Asking again while it is open adds no other."""
    original = _todo_landed_by(state, turn)
    assert turn.result
    where = f", as commit {turn.commit[:12]}" if turn.commit else ""
    detail = (
        f"The owner has read what Turn {turn.number} landed{where}, and asks for this change:\n{head(text, 50_000)}\n\n"
        f"That Turn's summary:\n{head(turn.result.summary, 2000)}\n\n"
        f"Its Todo was {original.todo_id}: {one_line(original.title, 500)}\n{head(original.detail, 10_000)}"
    )
    todo = NewTodo(
        title=f"Revise: {one_line(original.title, 100)}",
        detail=detail.strip(),
        priority=FIRST_PRIORITY,
        check=original.check if original.status == "done" else None,
        amends=Amendment(effect_id=turn.effect_id, commit=turn.commit),
    )
    twin = next(
        (other for other in _amendments(state, todo) if other.status == "open" and other.detail == todo.detail), None
    )
    return twin or steering.add_todo(state, todo)


def revert(state: GoalState, turn: Turn) -> Todo:
    """Add a Todo that undoes the Turn's commit. Asking again adds no other, unless that one was skipped."""
    original = _todo_landed_by(state, turn)
    if not turn.commit:
        reason = "it changed no file" if state.goal.branch else "the Goal works in place"
        raise Conflict(f"Turn {turn.number} has no commit to revert, because {reason}.")
    if original.merges or original.restores:
        what = "merged another branch" if original.merges else "mended what you refused"
        raise Conflict(f"Turn {turn.number} {what}, so it cannot be reverted. Use `turnkeeper revise` to change it.")
    detail = (
        f"The owner wants commit {turn.commit[:12]} undone, and the work that landed after it kept. `git revert` was "
        "run in your folder, and needs finishing: resolve any conflict markers, take out what is left of that commit "
        "(see `git show`), and mend what depended on it."
    )
    todo = NewTodo(
        title=f"Revert: {one_line(original.title, 100)}",
        detail=detail,
        priority=FIRST_PRIORITY,
        amends=Amendment(effect_id=turn.effect_id, commit=turn.commit, is_revert=True),
    )
    twin = next((other for other in _amendments(state, todo) if other.status != "skipped"), None)
    return twin or steering.add_todo(state, todo)


def _todo_landed_by(state: GoalState, turn: Turn) -> Todo:
    if not (turn.todo_id and "writeback" in turn.completed and turn.result and turn.result.lands_files):
        raise Conflict(f"Turn {turn.number} of Goal {state.goal.goal_id} has landed no work.")
    return state.todo(turn.todo_id)


def _amendments(state: GoalState, todo: NewTodo) -> list[Todo]:
    return [other for other in state.titled([todo.title]) if other.amends == todo.amends]


def store_clean_revert(state: GoalState, ref: TurnRef, result: TurnResult, taken: ScreenedSnapshot) -> Turn:
    """Store a revert that git has made alone as the Turn's result. No agent wrote it, so none reviews it."""
    turn = turn_of(state, ref)
    if turn.phase == "execute" and not turn.launches:
        record_screening(state, turn, taken.screening)
        state.record(ev.ReviewWaived(effect_id=turn.effect_id))
        state.record(ev.ResultStored(effect_id=turn.effect_id, result=result, draft=taken.snapshot))
    return turn
