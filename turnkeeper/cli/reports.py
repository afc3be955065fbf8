"""Commands that only read the ledger."""

from typing import TYPE_CHECKING, Annotated

import typer

from turnkeeper.cli.output import GoalId, Json, call, emit, report, say
from turnkeeper.core.text import one_line

if TYPE_CHECKING:
    from turnkeeper.core.status import Status, TodoView

_LISTED_TODOS = 10
OptionalGoal = Annotated[str | None, typer.Argument(metavar="GOAL")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        say(f"turnkeeper {metadata.version('turnkeeper')}")
        raise typer.Exit


def version(
    asked: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _todo_line(todo: "TodoView") -> str:
    remark = f" ({one_line(todo.summary, 100)})" if todo.status == "skipped" and todo.summary else ""
    remark += f" (waits for {one_line(todo.waiting, 60)})" if todo.waiting else ""
    return f"{todo.todo_id:<9} {todo.status:<8} {one_line(todo.title, 100)}{' (unchecked)' * todo.unchecked}{remark}"


def describe(status: "Status") -> str:
    usage, quota, counts = status.usage, status.quota, status.todo_counts
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.2f}"
    when = f" Next look: {status.retry_at.astimezone():%Y-%m-%d %H:%M:%S %Z}." if status.retry_at else ""
    rows = [
        ("Goal", f"{status.goal_id}: {one_line(status.objective)}"),
        ("Now", f"{status.action}: {one_line(status.reason, 1000)}{when}"),
        *([("Worker", status.no_worker)] if status.no_worker else []),
        *(("Next", command) for command in status.next_commands),
        *(("Turn", f"{turn.effect_id} is at {turn.step}. {turn.delay or ''}") for turn in status.unfinished),
        *(("Gate", f"{gate.gate_id}: {one_line(gate.question, 1000)}") for gate in status.gates),
        *[("Notify", f"{status.unsent_notifications} not sent yet")] * bool(status.unsent_notifications),
        ("Branch", status.branch + f" on {status.remote}" * bool(status.remote))
        if status.branch
        else ("Folder", str(status.folder)),
        ("Quota", f"{quota.spent} spent and {quota.reserved} reserved, of {quota.allowed} in {quota.window}"),
        ("Usage", f"{usage.launches} of {status.limits.launches} launches, {usage.tokens:,} tokens, {cost}"),
        ("Todos", ", ".join(f"{count} {name}" for name, count in counts.items())),
        *(("", _todo_line(todo)) for todo in status.todos),
    ]
    if status.todos and len(status.todos) < sum(counts.values()):
        rows.append(("", f"See them all with: turnkeeper todo list {status.goal_id}"))
    diffs = [f"\n{gate.gate_id} asks about this:\n{gate.diff}" for gate in status.gates if gate.diff]
    return "\n".join([*(f"{label:<7} {text}".rstrip() for label, text in rows), *diffs])


def status(goal: OptionalGoal = None, as_json: Json = False) -> None:
    """Show where a Goal stands, or list all Goals."""
    if goal is not None:
        one = call(lambda keeper: keeper.goal(goal).status(todo_limit=None if as_json else _LISTED_TODOS))
        report(as_json, one, "" if as_json else describe(one))
        return
    goals = call(lambda keeper: keeper.goals())
    width = max((len(each.goal_id) for each in goals), default=0)
    lines = [f"{each.goal_id:<{width}}  {each.action:<20}  {one_line(each.objective, 60)}" for each in goals]
    report(as_json, goals, "\n".join(lines) or "There are no Goals yet. Try: turnkeeper demo")


def list_todos(goal: GoalId, as_json: Json = False) -> None:
    """List every Todo of a Goal."""
    todos = call(lambda keeper: keeper.goal(goal).status()).todos
    report(as_json, todos, "\n".join(map(_todo_line, todos)))


def logs(
    goal: GoalId,
    turn: Annotated[str | None, typer.Option(metavar="T", help="A Turn's number, id or effect_id.")] = None,
    last: Annotated[int, typer.Option(metavar="N", min=1, max=10**6, help="How many of the latest Turns.")] = 5,
    as_json: Json = False,
) -> None:
    """Print what agents and checks wrote."""
    turns = call(lambda keeper: keeper.goal(goal).logs(turn, last=last))
    outputs = (
        {"effect_id": each.effect_id, "log": name, "text": text} for each in turns for name, text in each.read().items()
    )
    if as_json:
        emit(list(outputs))
        return
    for output in outputs:
        say(f"--- {output['effect_id']} {output['log']}\n{output['text']}".rstrip())
    if not any(each.files or each.tails for each in turns):
        say("Nothing has been logged yet.")


def audit(goal: OptionalGoal = None, as_json: Json = False) -> None:
    """Recompute the receipt contract from the ledger's events. Exits 0 only if it holds."""
    found = call(lambda keeper: keeper.audit(goal))
    totals = f"Goals: {found.goals}, Turns: {found.turns}, debits: {found.debits}, events: {found.events}."
    owed = [f"{effect_id} still owes its spend." for effect_id in found.owed]
    verdict = f"The ledger is {'sound' if found.ok else 'NOT sound'}. {totals}"
    report(as_json, found, "\n".join([*found.problems, *owed, verdict]))
    raise typer.Exit(0 if found.ok else 1)
