"""The report as the Goal's page shows it. It reads a bounded part of the Goal, and counts what it leaves out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Todo, TodoState, Turn
from turnkeeper.core.values import Model
from turnkeeper.views.report import Report, TodoReport, TodoVerdict, report_on, todo_report
from turnkeeper.views.status import Status, TodoView
from turnkeeper.views.timeline import TurnRecord

_TURNS_READ = 300
_TODOS_OF_EACH_STATE, _DONE_TODOS, _NEWEST_TODOS = 8, 20, 3
_OPEN_STATES: tuple[TodoState, ...] = ("stalled", "blocked", "waiting", "ready")


class TodoOverview(Model):
    """A Todo with its Turns, newest first, and what came of them."""

    todo: TodoView
    report: TodoReport
    turns: list[TurnRecord]

    @property
    def label(self) -> TodoVerdict | Literal["running", "untouched"]:
        """The report's verdict, with `open` divided further."""
        if self.todo.status == "open" and self.turns and self.turns[0].step:
            return "running"
        return "untouched" if self.report.verdict == "open" and not self.turns else self.report.verdict

    @property
    def landed(self) -> list[TurnRecord]:
        return [turn for turn in self.turns if turn.outcome and turn.outcome.commit]

    @property
    def passed_checks(self) -> list[str]:
        """The commands that passed on its latest work that was written back."""
        return next((turn.checked_by for turn in self.turns if turn.outcome and turn.outcome.status == "settled"), [])


class Overview(Model):
    """What landed, what waits, what failed and what it cost."""

    # It covers the latest Turns, and lists no Todos.
    report: Report
    # How many Turns the Goal has had, and how many commits it has landed, in all.
    turns: int
    landings: int
    # Open Todos are in the order in which they would run, and closed ones are newest first.
    open: list[TodoOverview]
    done: list[TodoOverview]
    skipped: list[TodoOverview]


def overview(state: GoalState, now: Status) -> Overview:
    latest = state.turns(_TURNS_READ)[::-1]
    groups = {
        "open": _open_todos(state, latest),
        "done": _done_todos(state),
        "skipped": state.todos("skipped", _TODOS_OF_EACH_STATE),
    }
    todo_ids = {todo.todo_id for todos in groups.values() for todo in todos}
    turns = latest if len(latest) == state.goal.turns else state.turns_at(todo_ids)
    return Overview(
        report=report_on(state, now, latest),
        turns=state.goal.turns,
        landings=state.goal.landings,
        **{name: _with_turns(state, todos, turns) for name, todos in groups.items()},
    )


def todo_overviews(state: GoalState, todo_ids: Sequence[str]) -> list[TodoOverview]:
    return _with_turns(state, [state.todo(todo_id) for todo_id in todo_ids], state.turns_at(set(todo_ids)))


def _open_todos(state: GoalState, latest: list[Turn]) -> list[Todo]:
    """Choose the first open Todos of each state, those that run or failed lately, and those that were added last."""
    failed = {turn.todo_id: None for turn in reversed(latest) if turn.ending and turn.ending.closure == "failed"}
    failing = [todo for todo in map(state.todo, filter(None, failed)) if todo.status == "open"]
    running = [state.todo(turn.todo_id) for turn in state.unfinished() if turn.todo_id]
    newest = [state.todo(f"todo-{number}") for number in range(state.goal.todos, 0, -1)[:_NEWEST_TODOS]]
    first = [todo for each in _OPEN_STATES for todo in state.todos(each, _TODOS_OF_EACH_STATE)]
    chosen = {todo.todo_id: todo for todo in (*failing[:_TODOS_OF_EACH_STATE], *running, *newest, *first)}
    still_open = [todo for todo in chosen.values() if todo.status == "open"]
    return sorted(still_open, key=lambda todo: (todo.priority, todo.position))


def _done_todos(state: GoalState) -> list[Todo]:
    """Choose the Todos that were done last, and then those that are last in the list."""
    found = [*map(state.todo, reversed(state.goal.latest_done)), *state.todos("done", _DONE_TODOS)]
    done = list({todo.todo_id: todo for todo in found if todo.status == "done"}.values())[:_DONE_TODOS]
    return sorted(done, key=lambda todo: todo.done_at_landing, reverse=True)


def _with_turns(state: GoalState, todos: list[Todo], turns: list[Turn]) -> list[TodoOverview]:
    by_todo: dict[str | None, list[Turn]] = defaultdict(list)
    for turn in turns:
        by_todo[turn.todo_id].append(turn)
    found = []
    for todo in todos:
        view, own = TodoView.of(state, todo), by_todo[todo.todo_id]
        records = [TurnRecord.of(state, turn) for turn in reversed(own)]
        found.append(TodoOverview(todo=view, report=todo_report(view, own), turns=records))
    return found
