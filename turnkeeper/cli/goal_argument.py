"""The GOAL argument. The shell can complete it, and it may be left out in a repository that has one Goal."""

import re
from typing import Annotated

import typer
from typer.core import TyperCommand
lazy from typer._click import Context

from turnkeeper.cli.output import call
from turnkeeper.core.errors import Delay, Refusal


def _goal_ids() -> list[str]:
    return call(lambda keeper: keeper.goal_ids())


def complete_goal(incomplete: str) -> list[str]:
    """Return the Goal ids that begin with the text, for the shell's completion."""
    try:
        return [goal_id for goal_id in _goal_ids() if goal_id.startswith(incomplete)]
    except Refusal, Delay:
        return []


_HELP = "It can be left out in a repository that has one Goal."
GoalId = Annotated[str, typer.Argument(metavar="GOAL", help=_HELP, autocompletion=complete_goal)]
OptionalGoal = Annotated[str | None, typer.Argument(metavar="GOAL", autocompletion=complete_goal)]
GoalOption = Annotated[str, typer.Option("--goal-id", metavar="G", help=_HELP, autocompletion=complete_goal)]


class GoalCommand(TyperCommand):
    """A command that fills in a missing GOAL or `--goal-id` with the id of this repository's only Goal."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and (missing := self._left_out(ctx, args)) is not None:
            args = [*missing, call(lambda keeper: keeper.goal_here()).goal_id, *args]
        return super().parse_args(ctx, args)

    def get_help(self, ctx: Context) -> str:
        for param in self.params:
            param.required = param.required and param.name not in ("goal", "goal_id")
        return super().get_help(ctx)

    def _left_out(self, ctx: Context, args: list[str]) -> list[str] | None:
        """Return None if the arguments name a Goal. Otherwise return the words to put before the Goal's id."""
        given = self.make_parser(ctx).parse_args(list(args))[0]
        if given.get("help"):
            return None
        if any(param.name == "goal_id" for param in self.params):
            return None if "goal_id" in given else ["--goal-id"]
        places = [param for param in self.params if param.param_type_name == "argument"]
        if not places or places[0].name != "goal" or not places[0].required:
            return None
        words = [word for param in places if isinstance(word := given.get(param.name or ""), str)]
        if not words:
            return []
        is_enough = len(words) >= sum(param.required for param in places)
        if len(words) == len(places) or (is_enough and not re.fullmatch(r"((todo|gate|turn)-)?\d+", words[0])):
            return None
        return None if words[0] in _goal_ids() else []
