"""Commands with which the owner steers a Goal."""

from typing import Annotated

import typer

from turnkeeper.cli.goal_argument import GoalId
from turnkeeper.cli.output import Json, call, report
from turnkeeper.core.text import one_line
lazy from turnkeeper.views.status import TodoView

TurnName = Annotated[str, typer.Argument(metavar="TURN", help="A Turn's number or id.")]


def answer(
    goal: GoalId,
    gate_id: str,
    text: Annotated[str | None, typer.Argument(metavar="TEXT")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Accept the work that it asks about.")] = False,
    as_json: Json = False,
) -> None:
    """Answer a Gate. The answer reaches the next prompt."""
    gate = call(lambda keeper: keeper.goal(goal).answer(gate_id, text, approve=approve))
    now = call(lambda keeper: keeper.goal(goal).status(todo_limit=0)) if gate.commit and not as_json else None
    report(as_json, gate, f"Answered {gate_id}." + (f"\n{now.state}: {now.headline}" if now else ""))


def revise(goal: GoalId, turn: TurnName, text: str, as_json: Json = False) -> None:
    """Ask for a change to what a Turn has landed."""
    _report_added(goal, call(lambda keeper: keeper.goal(goal).revise(turn, text)), as_json)


def revert(goal: GoalId, turn: TurnName, as_json: Json = False) -> None:
    """Undo what a Turn has landed, by a commit that is checked like any other."""
    _report_added(goal, call(lambda keeper: keeper.goal(goal).revert(turn)), as_json)


def _report_added(goal: str, todo: TodoView, as_json: bool) -> None:
    now = None if as_json else call(lambda keeper: keeper.goal(goal).status(todo_limit=0))
    hint = f"\n{now.state}: {now.headline}" if now else ""
    report(as_json, todo, f"{todo.todo_id} is {todo.status}: {one_line(todo.title)}{hint}")


def note(goal: GoalId, text: str, as_json: Json = False) -> None:
    """Leave a note for the next Turn alone."""
    call(lambda keeper: keeper.goal(goal).note(text))
    report(as_json, {"goal_id": goal, "note": text}, f"The next Turn of {goal} will get the note.")


def stop(goal: GoalId, as_json: Json = False) -> None:
    """End a Goal's agents, and hold its finished work until resume."""
    decision = call(lambda keeper: keeper.goal(goal).stop())
    report(as_json, decision, decision.reason)


def resume(goal: GoalId, as_json: Json = False) -> None:
    """Lift a stop or a stall, and settle what was held. It launches no agent."""
    decision = call(lambda keeper: keeper.goal(goal).resume(), logs=True)
    now = None if as_json else call(lambda keeper: keeper.goal(goal).status(todo_limit=0))
    hint = f"\n{now.headline}" if now and decision.should_run and (now.needs or now.is_managed) else ""
    report(as_json, decision, f"{decision.action}: {decision.reason}{hint}")
    raise typer.Exit(3 if decision.action == "settle" else 0)


def remove(goal: GoalId, as_json: Json = False) -> None:
    """Clear a finished Goal's workspaces and logs. Its branch and its debits stay."""
    left = call(lambda keeper: keeper.goal(goal).remove())
    lines = [
        f"Left {path}: it is in use, or has edits that are nowhere else. Delete it to give them up." for path in left
    ]
    lines.append(f"Cleared the workspaces and logs of {goal}. Its branch and its record stay.")
    report(as_json, {"removed": goal, "left": left}, "\n".join(lines))


def down(as_json: Json = False) -> None:
    """Stop the embedded Temporal server. Nothing is lost, and it starts again when needed."""
    stopped = call(lambda keeper: keeper.down())
    report(as_json, {"stopped": stopped}, "Stopped the server." if stopped else "The server was not running.")
