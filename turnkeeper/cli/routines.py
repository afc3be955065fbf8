"""`routine add`, `list`, `pause`, `resume` and `remove`."""

from typing import Annotated

import typer
lazy from typer._click import Parameter

from turnkeeper.cli.goal_options import CommandWithGoalOptions, given_options
from turnkeeper.cli.output import Json, call, report, table
from turnkeeper.core.text import one_line
lazy from turnkeeper.client.routines import NOT_FOR_ROUTINES
lazy from turnkeeper.views.routine import RoutineStatus

_Name = Annotated[str, typer.Argument(metavar="NAME")]


class AddCommand(CommandWithGoalOptions):
    """A command that takes a routine's own options, and then those of its Goals."""

    def arrange(self, options: list[Parameter]) -> list[Parameter]:
        *own, as_json = self.params
        return [*own, *(option for option in options if option.name not in NOT_FOR_ROUTINES), as_json]


def listing(routines: list[RoutineStatus]) -> str:
    """Format a table with a row for each routine."""

    def cells(routine: RoutineStatus) -> list[str]:
        latest = f"{routine.latest_goal} ({routine.latest_state or 'starting'})" if routine.latest_goal else "-"
        return [routine.name, routine.state, routine.trigger, str(routine.runs), latest]

    heading, *rows = table([["Routine", "State", "Runs for", "Runs", "Latest"], *map(cells, routines)])
    lines = [heading]
    for row, routine in zip(rows, routines, strict=True):
        lines += [row, f"  {one_line(routine.headline, 600)}", f"  Used {', and '.join(routine.caps)}."]
        lines += [f"  Passed over #{number}: {reason}" for number, reason in routine.passed_over.items()]
    return "\n".join(lines)


def add(
    context: typer.Context,
    name: _Name,
    every: Annotated[
        str | None, typer.Option(metavar="CRON", help="Run at these times, as in '0 3 * * 1-5 Europe/Berlin'.")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option("--label", metavar="LABEL", help="Run for each issue with this label. It implies --pr."),
    ] = None,
    cap_launches: Annotated[
        str | None, typer.Option(metavar="N/TIME", help="Launches, over all its Goals. [default: 500/7d]")
    ] = None,
    cap_cost: Annotated[str | None, typer.Option(metavar="USD/TIME", help="Cost, over all its Goals.")] = None,
    as_json: Json = False,
) -> None:
    """Add a routine, which makes a Goal with these options each time, or change one. `worker` runs it."""
    options = given_options(context)
    objective, todos = options.pop("objective", None), options.pop("todo", ())
    options |= {"every": every, "label": label, "cap_launches": cap_launches, "cap_cost": cap_cost}
    _show(as_json, call(lambda keeper: keeper.add_routine(name, objective, todos=todos, **options)))


def _show(as_json: bool, routine: RoutineStatus) -> None:
    report(as_json, routine, listing([routine]))


def list_routines(as_json: Json = False) -> None:
    """List the routines, with when each is next due."""
    routines = call(lambda keeper: keeper.routines())
    report(as_json, routines, listing(routines) if routines else "There are no routines.")


def pause(name: _Name, as_json: Json = False) -> None:
    """Make no more Goals until `routine resume`. Those that it has made go on."""
    _show(as_json, call(lambda keeper: keeper.pause_routine(name)))


def resume(name: _Name, as_json: Json = False) -> None:
    """Make Goals again, from the next due time on."""
    _show(as_json, call(lambda keeper: keeper.resume_routine(name)))


def remove(name: _Name, as_json: Json = False) -> None:
    """Remove a routine. The Goals that it has made stay, and go on."""
    report(as_json, call(lambda keeper: keeper.remove_routine(name)), f"Removed the routine {name}.")
