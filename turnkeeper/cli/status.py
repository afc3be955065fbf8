"""`status` and `todo list`: commands that show where a Goal stands now."""

from contextlib import suppress

from turnkeeper.cli.goal_argument import GoalId, OptionalGoal
from turnkeeper.cli.output import Json, call, report, table
from turnkeeper.cli.routines import listing as routine_listing
from turnkeeper.core.errors import BadInput
from turnkeeper.core.text import one_line
from turnkeeper.views.amounts import money
lazy from turnkeeper.client.keeper import Keeper
lazy from turnkeeper.views.status import Status, TodoView

_LISTED_TODOS = 10


def _todo_line(todo: TodoView) -> str:
    remark = f" ({one_line(todo.summary, 100)})" if todo.status == "skipped" and todo.summary else ""
    remark += f" (waits for {one_line(todo.waiting, 60)})" if todo.waiting else ""
    unchecked = " (changed nothing)" if todo.changed_nothing else " (unchecked)" if todo.unchecked else ""
    return f"{todo.todo_id:<9} {todo.status:<8} {one_line(todo.title, 100)}{unchecked}{remark}"


def describe(status: Status) -> str:
    """Format one Goal's status for the terminal."""
    quota, counts = status.quota, status.todo_counts
    when = f" Next look: {status.retry_at.astimezone():%Y-%m-%d %H:%M:%S %Z}." if status.retry_at else ""
    where = f"{status.branch} on {status.remote}" if status.remote else status.branch
    rows = [
        ("Goal", f"{status.goal_id}: {one_line(status.objective)}"),
        ("Now", f"{status.state}: {status.headline}{when}"),
        *(("Next", command) for command in status.next_commands),
        *(("Turn", f"{turn.effect_id} is at {turn.step}") for turn in status.unfinished),
        *(("Gate", f"{gate.gate_id}: {one_line(gate.question, 1000)}") for gate in status.gates),
        *([("Notify", f"{status.unsent_notifications} not sent yet")] if status.unsent_notifications else []),
        ("Branch", where) if where else ("Folder", str(status.folder)),
        *([("Pull request", status.pull_request.text)] if status.pull_request else []),
        *([("Unapproved", status.unapproved_branch)] if status.unapproved_branch else []),
        *([("Tests changed", ", ".join(status.changed_tests))] if status.changed_tests else []),
        *([("Score", status.score.text)] if status.score else []),
        ("Quota", f"{quota.spent} spent and {quota.reserved} reserved, of {quota.allowed} in {quota.window}"),
        ("Used", ", ".join(gauge.text for gauge in status.gauges)),
        *(("Window", window.text) for window in status.windows),
        ("Todos", ", ".join(f"{count} {name}" for name, count in counts.items())),
        *(("", _todo_line(todo)) for todo in status.todos),
    ]
    if status.todos and len(status.todos) < sum(counts.values()):
        rows.append(("", f"See them all with: turnkeeper todo list {status.goal_id}"))
    if status.usage.launches:
        rows += [("Report", f"turnkeeper report {status.goal_id}"), *status.advice]
    diffs = [f"\n{gate.gate_id} asks about this:\n{gate.diff}" for gate in status.gates if gate.diff]
    sides = [f"\n{gate.gate_id} in full:\n{gate.question}" for gate in status.gates if "\n" in gate.question]
    return "\n".join([*table(rows), *sides, *diffs])


def _listing(goals: list[Status]) -> str:
    """Format a table with a row for each Goal."""

    def cells(goal: Status) -> list[str]:
        todos = f"{goal.todo_counts['done']}/{sum(goal.todo_counts.values())}"
        return [goal.goal_id, goal.state, todos, money(goal.usage.cost_usd), one_line(goal.objective, 60)]

    heading, *rows = table([["Goal", "State", "Done", "Cost", "Objective"], *map(cells, goals)])
    lines = [heading]
    for row, goal in zip(rows, goals, strict=True):
        lines.append(row)
        if goal.state != "ended":
            lines.append(f"  {one_line(goal.headline, 600)}")
    return "\n".join(lines)


def status(goal: OptionalGoal = None, as_json: Json = False) -> None:
    """Show where a Goal stands, or list all Goals, with those that need you first."""
    if goal is not None:
        one = call(lambda keeper: keeper.goal(goal).status(todo_limit=None if as_json else _LISTED_TODOS))
        report(as_json, one, "" if as_json else describe(one))
        return

    async def overview(keeper: Keeper) -> None:
        goals, parts = await keeper.goals(), []
        with suppress(BadInput):  # It is not a repository with one Goal.
            parts = [] if as_json else [describe(await (await keeper.goal_here()).status(todo_limit=_LISTED_TODOS))]
        if len(goals) > len(parts):
            parts.insert(0, _listing(goals))
        if not as_json and (routines := await keeper.routines()):
            parts.append(routine_listing(routines))
        report(as_json, goals, "\n\n".join(parts) or "There are no Goals yet. Try: turnkeeper demo")

    call(overview)


def list_todos(goal: GoalId, as_json: Json = False) -> None:
    """List every Todo of a Goal."""
    todos = call(lambda keeper: keeper.goal(goal).status()).todos
    report(as_json, todos, "\n".join(map(_todo_line, todos)))
