"""Commands for operators: `worker`, `stuck`, `register`, `export` and `import`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.cli.goal_argument import OptionalGoal
from turnkeeper.cli.output import Json, call, report, say
from turnkeeper.cli.signals import until_signalled
from turnkeeper.core.errors import BadInput
lazy from turnkeeper.client.keeper import Keeper
lazy from turnkeeper.core.values import parse_duration
lazy from turnkeeper.worker.stuck import StuckTurn

_ADVICE = {
    "no_workflow": "A worker starts it again within seconds.",
    "workflow_failing": "--retry starts its workflow anew, and loses nothing.",
    "paused": "--retry lets it go on.",
    "step_failing": "Mend the cause, and it goes on by itself.",
}


class RoleName(StrEnum):
    all = "all"
    agents = "agents"
    settlement = "settlement"


def _setting(name: str, metavar: str, help: str, **bounds: int) -> object:
    """Declare an option that can also be set by the environment variable `TURNKEEPER_<name>`."""
    return typer.Option(envvar=f"TURNKEEPER_{name}", metavar=metavar, help=help, **bounds)  # type: ignore[call-overload]


def worker(
    role: Annotated[RoleName, _setting("ROLE", "all|agents|settlement", "Which work to take.")] = RoleName.all,
    queue: Annotated[str | None, _setting("TASK_QUEUE", "NAME", "The task queue. [default: turnkeeper]")] = None,
    max_agents: Annotated[
        int | None, _setting("MAX_AGENTS", "N", "Agents at once. [default: 4]", min=1, max=1000)
    ] = None,
    max_settlements: Annotated[
        int | None, _setting("MAX_SETTLEMENTS", "N", "Checks and landings at once. [default: 16]", min=1, max=1000)
    ] = None,
    listen: Annotated[str | None, _setting("LISTEN", "[HOST:]PORT", "Serve /healthz, /readyz and /metrics.")] = None,
    drain_timeout: Annotated[
        str | None, _setting("DRAIN_TIMEOUT", "TIME", "End what is still running this long after SIGTERM.")
    ] = None,
) -> None:
    """Be a standing worker. It carries on every started Goal and settles every owed Turn."""
    try:
        patience = parse_duration(drain_timeout).total_seconds() if drain_timeout else None
    except ValueError as error:
        raise BadInput(f"--drain-timeout: {error}") from None

    async def work(keeper: Keeper) -> None:
        ui = await keeper.temporal_ui()
        say(f"Serving the Goals of {keeper.ledger_name}" + (f"\nTemporal UI: {ui}" if ui else ""))
        await until_signalled(
            lambda drain: keeper.serve(
                drain,
                queue=queue,
                max_agents=0 if role == "settlement" else max_agents,
                max_settlements=0 if role == "agents" else max_settlements,
                listen=listen,
            ),
            lambda: say("Finishing what is running. Signal again to end it at once."),
            sigterm_drains=True,
            patience=patience,
        )

    call(work, logs=True)


def _stuck_lines(turn: StuckTurn) -> str:
    attempt = f", attempt {turn.attempts}" if turn.attempts else ""
    since = f", stuck since {turn.since.astimezone():%Y-%m-%d %H:%M:%S %Z}" if turn.since else ""
    lines = [
        f"{turn.effect_id or f'Goal {turn.goal_id}'} is at {turn.step}{attempt}{since}",
        turn.last_error,
        turn.no_worker or _ADVICE[turn.cause],
        turn.link or f"Workflow {turn.workflow_id}",
    ]
    return "\n  ".join(filter(None, lines))


def stuck(
    goal: OptionalGoal = None,
    retry: Annotated[str | None, typer.Option(metavar="EFFECT_ID", help="Try that Turn's step again now.")] = None,
    as_json: Json = False,
) -> None:
    """List the Turns that are not getting on, with the step, the error and a link to the Temporal UI."""
    if retry is not None:
        no_worker = call(lambda keeper: keeper.retry(retry))
        text = f"{retry} cannot be tried again yet. {no_worker}" if no_worker else f"{retry} is being tried again."
        report(as_json, {"retried": retry, "no_worker": no_worker}, text)
        return
    turns = call(lambda keeper: keeper.stuck(goal))
    report(as_json, turns, "\n".join(map(_stuck_lines, turns)) or "No Turn is stuck.")


def register(as_json: Json = False) -> None:
    """Add Turnkeeper's search attributes to the Temporal namespace."""
    added = call(lambda keeper: keeper.register())
    report(as_json, {"added": added}, f"Added {', '.join(added)}." if added else "The namespace has them already.")


def export(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A new file; - is stdout.")] = "-",
    goal: Annotated[str | None, typer.Option(metavar="ID", help="Only this Goal.")] = None,
    as_json: Json = False,
) -> None:
    """Write the ledger's events as JSON Lines: a backup, and the way to another ledger."""
    if file == "-" and as_json:
        raise BadInput("The events are many JSON values, so --json needs a FILE to put them in.")
    counts = call(lambda keeper: keeper.export(sys.stdout.buffer if file == "-" else Path(file), goal))
    if file != "-":
        goals, events = len(counts), sum(counts.values())
        report(as_json, {"goals": goals, "events": events}, f"Wrote {file}. Goals: {goals}, events: {events}.")


def import_events(
    file: Annotated[str, typer.Argument(metavar="FILE", help="From export; - is stdin.")], as_json: Json = False
) -> None:
    """Add an export to the ledger, whole or not at all. Importing it again changes nothing."""
    done = call(lambda keeper: keeper.import_events(sys.stdin.buffer if file == "-" else Path(file)))
    report(as_json, done, f"Goals: {done.goals}, new events: {done.events}, already there: {done.known}.")
