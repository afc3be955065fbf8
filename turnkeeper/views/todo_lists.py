"""The parts of a prompt that list other Todos. Each is bounded, however many Todos the Goal has."""

from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Todo, TodoState
from turnkeeper.core.text import ends, head, one_line

_LISTED_FOR_REPLAN, _LISTED_FOR_WORK = 20, 8
_FINDING_CHARACTERS = 1500
# The last replan checks the work against what each Todo asked for, as far as that fits.
_MOST_REVIEWED, _REVIEW_CHARACTERS, _LEAST_FOR_EACH = 300, 60_000, 200


def _line(todo: Todo, remark: str = "") -> str:
    return f"- {todo.todo_id}: {one_line(todo.title)}" + (f" ({remark})" if remark else "")


def _with_rest(lines: list[str], total: int) -> str:
    return "\n".join([*lines, f"- and {total - len(lines):,} more"] if total > len(lines) else lines)


def other_open_todos(state: GoalState, own: Todo) -> str:
    """List what other Turns are doing and will do, so that this one keeps to its own part."""
    held = {turn.todo_id for turn in state.unfinished()}
    next_up = [*state.waiting_on(own.todo_id)[:_LISTED_FOR_WORK], *state.todos("ready", _LISTED_FOR_WORK + 1)]
    if len(next_up) < min(_LISTED_FOR_WORK, state.goal.open_todos):
        next_up += state.todos("blocked", _LISTED_FOR_WORK)
    others = list({todo.todo_id: todo for todo in next_up if todo.todo_id != own.todo_id}.values())
    lines = [_line(todo, "being done now" if todo.todo_id in held else "") for todo in others[:_LISTED_FOR_WORK]]
    return _with_rest(lines, state.goal.open_todos - 1)


def earlier_work(state: GoalState, own: Todo) -> str:
    """List what was done lately, what this Todo depends on, and the latest findings, oldest first."""
    goal = state.goal
    if not goal.done_todos:
        return ""
    named = map(state.todo, [*own.after[-_LISTED_FOR_WORK:], *goal.findings, *goal.latest_done])
    todos = {todo.todo_id: todo for todo in named if todo.status == "done"}
    lines = []
    for todo in sorted(todos.values(), key=lambda todo: todo.position):
        summary = one_line(todo.summary, _FINDING_CHARACTERS if todo.changed_nothing else 300)
        lines.append(_line(todo, f"It changed no file, and found: {summary}" if todo.changed_nothing else summary))
    return _with_rest(lines, goal.done_todos)


def done_todos_to_review(state: GoalState) -> str:
    """List finished Todos for a replan. With no Todo open, each comes with its detail, which holds its criteria."""
    is_last = not state.goal.open_todos
    todos = state.todos("done", _MOST_REVIEWED if is_last else _LISTED_FOR_REPLAN)[::-1]
    share = max(_LEAST_FOR_EACH, _REVIEW_CHARACTERS // (sum(bool(todo.detail) for todo in todos) or 1))
    lines = []
    for todo in todos:
        found = f"It changed no file, and found: {one_line(todo.summary, 500)}" if todo.changed_nothing else ""
        detail = head(todo.detail, share).splitlines() if is_last else []
        lines.append("\n  ".join([_line(todo, found), *filter(str.strip, detail)]))
    return _with_rest(lines, state.goal.done_todos)


def todos_in_state(state: GoalState, todo_state: TodoState) -> str:
    """List the first Todos in one state, for a replan."""
    todos = state.todos(todo_state, _LISTED_FOR_REPLAN + 1)
    lines = [_described(todo) + _latest_answer(state, todo) for todo in todos[:_LISTED_FOR_REPLAN]]
    return "\n".join([*lines, "- and more"] if len(todos) > _LISTED_FOR_REPLAN else lines)


def _latest_answer(state: GoalState, todo: Todo) -> str:
    """Quote the owner's latest answer about an open Todo, for a replan that may drop or replace that Todo."""
    if todo.status != "open" or not todo.answered_gates:
        return ""
    gate = state.gate(todo.answered_gates[-1])
    return f"\n  Asked: {one_line(gate.question, 300)} The owner answered: {one_line(gate.answer or '', 1000)}"


def _described(todo: Todo) -> str:
    if todo.state == "stalled":
        last = ends(todo.attempts.feedback or todo.attempts.progress, 1000)
        return f"{_line(todo, f'{todo.attempts.turns} Turns')}. Last: {last}"
    return _line(todo, one_line(todo.summary, 300) if todo.state == "skipped" else "")
