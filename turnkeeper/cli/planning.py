"""`plan`: the command that has the agent write a task file."""

import shlex
from typing import Annotated

import typer
lazy from typer._click import Parameter

from turnkeeper.cli.goal_options import CommandWithGoalOptions, given_options
from turnkeeper.cli.output import Json, call, report
from turnkeeper.cli.run import progress_printer
from turnkeeper.cli.todos import plan_as_json, plan_as_lines
from turnkeeper.views.amounts import count, money, plural, span
lazy from turnkeeper.cli.live_view import following
lazy from turnkeeper.client.keeper import Keeper
lazy from turnkeeper.client.planning import PLANNING_OPTIONS, WrittenPlan

_Output = Annotated[
    str, typer.Option("--output", "-o", metavar="FILE", help="The task file to write: Markdown, .json or .yaml.")
]


class PlanCommand(CommandWithGoalOptions):
    """A command that takes those Goal options which bear on one launch."""

    def arrange(self, options: list[Parameter]) -> list[Parameter]:
        output, as_json = self.params
        return [output, *(option for option in options if option.name in PLANNING_OPTIONS), as_json]


def plan(context: typer.Context, output: _Output, as_json: Json = False) -> None:
    """Have the agent read the repository and write a task file, for you to edit and then run."""
    options = given_options(context)

    async def work(keeper: Keeper) -> WrittenPlan:
        return await keeper.plan(
            options.pop("objective", None),
            output,
            watch=lambda goal: following(goal, progress_printer(as_json, goal.goal_id), as_json),
            **options,
        )

    written = call(work, logs=True)
    used = written.used
    lines = [
        f"Wrote {output}, with {plural(len(written.plan.items), 'Todo')}.",
        *plan_as_lines(written.plan),
        f"It took {plural(used.launches, 'launch')} and {span(used.agent_seconds)}. "
        f"Tokens: {count(used.tokens)}. Cost: {money(used.cost_usd)}.",
        f"Edit and commit it, and then: turnkeeper run --plan {shlex.quote(output)}",
    ]
    report(as_json, {**plan_as_json(written.plan), "goal_id": written.goal_id, "usage": used}, "\n".join(lines))
