"""Adding, changing and closing Todos, for the owner and for a Turn's writeback. The open Todos are the frontier."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from turnkeeper.core import events as ev
from turnkeeper.core.errors import BadInput, Conflict, UnknownTodo
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Author, Todo, TodoStatus, Turn
from turnkeeper.core.result import TurnResult
from turnkeeper.core.spec import MAX_TODOS, NewTodo
from turnkeeper.core.text import one_line
from turnkeeper.core.values import parse


def make_room(state: GoalState, count: int) -> None:
    """Refuse if the Goal cannot take this many more Todos."""
    if state.goal.todos + count > MAX_TODOS:
        raise BadInput(f"Goal {state.goal.goal_id} would pass {MAX_TODOS:,} Todos, which is the most it can have.")


def add_todo(state: GoalState, todo: NewTodo, author: Author = "owner") -> Todo:
    """Add a Todo under the next id. An agent's are added even past `MAX_TODOS`, since a writeback must not fail."""
    if author == "owner":
        make_room(state, 1)
    for other in todo.after:
        state.todo(other)  # Refuses an unknown id.
    todo_id = f"todo-{state.goal.todos + 1}"
    state.record(ev.TodoAdded(todo_id=todo_id, todo=todo, author=author))
    return state.todo(todo_id)


def change_todo(state: GoalState, todo: Todo, changes: Mapping[str, object]) -> None:
    """Validate and record changes to a Todo's fields, unless they change nothing."""
    if any(getattr(todo, name) != value for name, value in changes.items()):
        changed = parse(NewTodo, {**dict(todo), **changes}, "Bad Todo")
        for other in changed.after:
            state.todo(other)  # Refuses an unknown id.
        state.record(ev.TodoChanged(todo_id=todo.todo_id, todo=changed))


def refuse_cycle(state: GoalState, changed: list[str]) -> None:
    """Refuse if the dependencies of the changed Todos now form a cycle."""
    graph: dict[str, list[str]] = {}
    pending = list(changed)
    while pending:
        if (todo := state.todo(pending.pop())).todo_id not in graph:
            graph[todo.todo_id] = todo.after if todo.status == "open" else []
            pending += graph[todo.todo_id]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as cycle:
        ring = [f"{name} ({one_line(state.todo(name).title, 40)})" for name in reversed(cycle.args[1])]
        raise BadInput(f"These Todos would depend on each other in a cycle: {' -> '.join(ring[:12])}") from None


def close_todo(state: GoalState, todo: Todo, status: TodoStatus, summary: str, author: Author) -> None:
    """Close a Todo, together with its Gate if it has one open."""
    if todo.gate_id:
        state.record(ev.GateAnswered(gate_id=todo.gate_id, answer=f"The Todo is {status}.", moot=True))
    state.record(ev.TodoClosed(todo_id=todo.todo_id, status=status, author=author, summary=summary))


def why_unskippable(state: GoalState, todo: Todo) -> str | None:
    """Return a clause that says why the Goal's branch could never move again without this Todo, or None."""
    if todo.restores:
        return f"mends what was refused at {todo.restores.gate_id}"
    if todo.merges and todo.merges.branch == state.goal.branch and state.goal.is_diverted:
        return f"joins the approved work with the commits that were made on {state.goal.branch} meanwhile"
    return None


def skip_todo(state: GoalState, todo_id: str, reason: str, author: Author = "owner") -> Todo:
    todo = state.todo(todo_id)
    if todo.status == "done":
        raise Conflict(f"{todo_id} of Goal {state.goal.goal_id} is already done.")
    if purpose := why_unskippable(state, todo):
        raise Conflict(f"{todo_id} {purpose}, and the branch needs that.")
    if todo.status == "open":
        close_todo(state, todo, "skipped", reason, author)
    return todo


def _todos_to_skip(state: GoalState, result: TurnResult) -> list[str]:
    """Return the Todos that a replan's result skips. An agent may not skip one that is blocked or waiting."""
    found = []
    for todo_id in dict.fromkeys(result.skip if result.outcome == "replanned" else []):
        try:
            todo = state.todo(todo_id)
            if todo.state in ("ready", "stalled") and not why_unskippable(state, todo):
                found.append(todo_id)
        except UnknownTodo:
            continue
    return found


def _todos_to_add(state: GoalState, result: TurnResult, leaving: list[str]) -> list[NewTodo]:
    """Return the proposed Todos, without those that have the title of a Todo that stays open."""
    proposed = {todo.title: NewTodo(**dict(todo)) for todo in result.todos}
    for todo in state.titled(proposed) if proposed else []:
        if todo.status == "open" and todo.todo_id not in leaving:
            proposed.pop(todo.title, None)
    return list(proposed.values())


def propose(state: GoalState, proposal: TurnResult) -> list[Todo]:
    """Add Todos that an agent proposes outside any Turn. Unlike the owner's, they lift no halt and raise no Limit."""
    goal = state.goal
    if goal.spec.no_replan:
        raise Conflict(f"Goal {goal.goal_id} has --no-replan, so it does only the owner's Todos.")
    if goal.covered_version == goal.frontier_version:
        raise Conflict(f"Goal {goal.goal_id} has ended, and only its owner can reopen it.")
    additions = _todos_to_add(state, proposal, leaving=[])
    make_room(state, len(additions))
    return [add_todo(state, addition, "agent") for addition in additions]


def would_change(state: GoalState, result: TurnResult) -> bool:
    """Say whether a replan's result would add or skip any Todo."""
    return bool(_todos_to_skip(state, result) or _todos_to_add(state, result, leaving=[]))


def has_changed_nothing(state: GoalState, turn: Turn) -> bool:
    """Say whether the Turn's agent left every file as it was. In place, that cannot be told."""
    return bool(state.goal.branch) and (turn.snapshot is None or turn.screening.changed_nothing)


def apply_claim(state: GoalState, turn: Turn, result: TurnResult) -> None:
    """Close, skip and add the Todos that a written-back result names. A replan also resets the stalled ones."""
    skips = _todos_to_skip(state, result)
    if turn.todo_id is None:
        for todo in state.todos("stalled"):
            state.record(ev.TodoReset(todo_id=todo.todo_id))
    elif result.outcome == "skipped" and state.todo(turn.todo_id).status == "open":
        skips = [turn.todo_id]
    elif result.outcome == "done" and state.todo(turn.todo_id).status == "open":
        changed_nothing = has_changed_nothing(state, turn) and not state.todo(turn.todo_id).commits
        done = ev.TodoClosed(
            todo_id=turn.todo_id,
            status="done",
            author="agent",
            summary=result.summary,
            checked=state.todo(turn.todo_id).check in turn.checked_by if changed_nothing else bool(turn.checked_by),
            changed_nothing=changed_nothing,
        )
        state.record(done)
    additions = _todos_to_add(state, result, leaving=skips)
    for todo_id in skips:
        skip_todo(state, todo_id, result.summary, "agent")
    for addition in additions:
        add_todo(state, addition, "agent")
