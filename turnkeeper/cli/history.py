"""`logs`, `diff` and `audit`: commands that show what a Goal's Turns have done."""

import sys
from typing import Annotated
lazy import asyncio

import typer

from turnkeeper.cli.goal_argument import GoalId, OptionalGoal
from turnkeeper.cli.output import Json, call, emit, report, say
from turnkeeper.cli.signals import until_signalled
from turnkeeper.core.errors import BadInput
lazy from turnkeeper.client.goal import GoalHandle


async def _follow(goal: GoalHandle) -> None:
    over, last = asyncio.Event(), None
    waiting = asyncio.create_task(until_signalled(goal.wait, lambda: None))
    waiting.add_done_callback(lambda _: over.set())
    async for effect_id, name, line in goal.follow_logs(over):
        if last != (last := (effect_id, name)):
            say(f"--- {effect_id} {name}")
        say(line)
    await waiting


def logs(
    goal: GoalId,
    turn: Annotated[str | None, typer.Option(metavar="T", help="A Turn's number, id or effect_id.")] = None,
    last: Annotated[int, typer.Option(metavar="N", min=1, max=10**6, help="How many of the latest Turns.")] = 5,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="In words, until the Goal comes to rest.")] = False,
    as_json: Json = False,
) -> None:
    """Print what agents and checks wrote."""
    if follow:
        if as_json or turn:
            raise BadInput("--follow goes on from the latest Turn, so it takes neither --json nor --turn.")
        call(lambda keeper: _follow(keeper.goal(goal)))
        return
    turns = call(lambda keeper: keeper.goal(goal).logs(turn, last=last))
    outputs = (
        {"effect_id": each.effect_id, "log": name, "text": text} for each in turns for name, text in each.read().items()
    )
    if as_json:
        emit(list(outputs))
        return
    for output in outputs:
        say(f"--- {output['effect_id']} {output['log']}\n{output['text']}".rstrip())
    if not any(each.files or each.shared for each in turns):
        say("Nothing has been logged yet.")


def diff(
    goal: GoalId,
    what: Annotated[str | None, typer.Argument(metavar="TURN|GATE", help="A Turn's number or id, or a Gate.")] = None,
    as_json: Json = False,
) -> None:
    """Print the whole diff of a Goal, of one Turn even if it was rejected, or of the work that a Gate holds."""
    text = call(lambda keeper: keeper.goal(goal).diff(what, whole=True))
    if as_json or text:
        report(as_json, {"goal_id": goal, "diff": text}, text.removesuffix("\n"))
    else:
        print("No file was changed.", file=sys.stderr)


def audit(goal: OptionalGoal = None, as_json: Json = False) -> None:
    """Recompute the receipt contract from the ledger's events, and look for its commits in git."""
    found = call(lambda keeper: keeper.audit(goal))
    totals = f"Goals: {found.goals}, Turns: {found.turns}, debits: {found.debits}, events: {found.events}."
    owed = [f"{effect_id} still owes its spend." for effect_id in found.owed]
    verdict = f"The ledger is {'sound' if found.ok else 'NOT sound'}. {totals}"
    report(as_json, found, "\n".join([*found.problems, *owed, *found.unread, verdict]))
    raise typer.Exit(0 if found.ok else 1)
