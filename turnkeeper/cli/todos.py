"""The commands that change Todos: `todo add`, `edit`, `move`, `skip` and `import`, and `wake`."""

from pathlib import PurePath
from typing import Annotated

import typer

from turnkeeper.cli.goal_argument import GoalId
from turnkeeper.cli.output import Json, call, report
from turnkeeper.core.text import one_line
from turnkeeper.views.amounts import plural
lazy from turnkeeper.client.options import TodoOptions
lazy from turnkeeper.client.plan_files import load_plan
lazy from turnkeeper.plans.plan import Plan

_SHOWN = ("title", "line", "key", "detail", "section", "context", "priority", "done", "not_before")
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show how the plan is read, and do nothing.")]


def add_or_edit(
    context: typer.Context,
    goal: GoalId,
    subject: Annotated[str, typer.Argument(metavar="TITLE|TODO_ID")],
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="A new title, for edit.")] = None,
    detail: Annotated[str | None, typer.Option(metavar="TEXT", help="More words for the agent.")] = None,
    priority: Annotated[int | None, typer.Option(metavar="N", help="A lower number runs first. [default: 2]")] = None,
    check: Annotated[str | None, typer.Option(metavar="CMD", help="Must pass for it to be done.")] = None,
    after: Annotated[
        list[str] | None, typer.Option("--after", "--depends-on", metavar="TODO_ID", help="Repeatable.")
    ] = None,
    not_before: Annotated[str | None, typer.Option(metavar="WHEN", help="Such as 2h or 2030-01-31T09:00.")] = None,
    wait_for: Annotated[str | None, typer.Option(metavar="CMD", help="Wait until this succeeds.")] = None,
    asleep: Annotated[bool | None, typer.Option("--asleep", help="Wait for turnkeeper wake.")] = None,
    as_json: Json = False,
) -> None:
    options: TodoOptions = {
        "detail": detail,
        "priority": priority,
        "check": check,
        "after": after or None,
        "not_before": not_before,
        "wait_for": wait_for,
        "asleep": asleep,
    }
    if context.info_name == "add":
        todo = call(lambda keeper: keeper.goal(goal).add_todo(title or subject, **options))
        report(as_json, todo, f"Added {todo.todo_id} to {goal}: {one_line(todo.title)}")
    else:
        todo = call(lambda keeper: keeper.goal(goal).edit_todo(subject, title=title, **options))
        report(as_json, todo, f"Changed {todo.todo_id}.")


def move(
    goal: GoalId,
    todo_id: str,
    before: Annotated[str | None, typer.Option(metavar="TODO_ID", help="[default: the first open one]")] = None,
    as_json: Json = False,
) -> None:
    """Put a Todo ahead of another."""
    report(as_json, call(lambda keeper: keeper.goal(goal).move_todo(todo_id, before=before)), f"Moved {todo_id}.")


def skip(
    goal: GoalId,
    todo_id: str,
    reason: Annotated[str, typer.Option(metavar="TEXT")] = "The owner skipped it.",
    as_json: Json = False,
) -> None:
    """Drop a Todo. A Turn that is working on it ends uncharged."""
    report(as_json, call(lambda keeper: keeper.goal(goal).skip_todo(todo_id, reason)), f"Skipped {todo_id}.")


def import_plan(goal: GoalId, file: str, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Add and update Todos from a task file or folder; - is stdin."""
    if dry_run:
        call(lambda keeper: keeper.goal(goal).position())
        show_plan(file, as_json)
        return
    changes = call(lambda keeper: keeper.goal(goal).import_plan(file))
    report(as_json, {"goal_id": goal, "changes": changes}, "\n".join(changes) or "Nothing has changed.")


def show_plan(file: str, as_json: bool) -> None:
    """Print how a plan file is understood, for `--dry-run`."""
    plan = load_plan(file)
    opening = f"Read {plan.source} as a {plan.format} plan with {plural(len(plan.items), 'Todo')}."
    report(as_json, plan_as_json(plan), "\n".join([opening, *plan_as_lines(plan)]))


def plan_as_lines(plan: Plan) -> list[str]:
    """List a plan's Todos, its check and what is left out of it."""
    lines = []
    for item in plan.items:
        needs = ", ".join(one_line(plan.items[need].name, 30) for need in item.needs)
        place = PurePath(item.file).name if item.file else f"line {item.line}"
        facts = f"{place}, priority {item.priority}" + (f", after {needs}" if needs else "")
        lines.append(f"  [{'x' if item.done else ' '}] {one_line(f'{item.key} {item.title}', 120)} ({facts})")
    if plan.check:
        lines.append(f"Its check: {plan.check}")
    return lines + [f"Left out: {remark}" for remark in plan.left_out]


def plan_as_json(plan: Plan) -> dict[str, object]:
    todos = [
        {name: getattr(item, name) for name in _SHOWN}
        | {"status": "done" if item.done else "open", "needs": [plan.items[n].name for n in item.needs]}
        for item in plan.items
    ]
    return {
        "source": plan.source,
        "format": plan.format,
        "check": plan.check,
        "left_out": plan.left_out,
        "todos": todos,
    }


def wake(
    goal: GoalId, todo_id: Annotated[str | None, typer.Argument(metavar="TODO_ID")] = None, as_json: Json = False
) -> None:
    """End a Todo's wait, whatever it is for. With no Todo, wake those that are asleep or that the agent put off."""
    woken = call(lambda keeper: keeper.goal(goal).wake(todo_id))
    report(as_json, {"woken": woken}, f"Woke {', '.join(woken)}." if woken else "No Todo was waiting.")
