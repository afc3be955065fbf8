"""The options of `run` and `goal create`, derived from the fields of `core.spec.Options`."""

import inspect
from typing import Annotated, Any, get_args, get_origin

import typer
lazy from pydantic.fields import FieldInfo
lazy from typer._click import Context, Parameter

from turnkeeper import agents
from turnkeeper.cli.goal_argument import GoalCommand, complete_goal
lazy from turnkeeper.core.spec import Option, Options


class CommandWithGoalOptions(GoalCommand):
    """A command that takes every Goal option. Its function gets their values from `given_options`.

    The options are added on first use. Reading their declarations imports pydantic, which would double the time
    that `turnkeeper --help` takes.
    """

    _option_names: tuple[str, ...] = ()

    def get_params(self, ctx: Context) -> list[Parameter]:
        if not self._option_names:
            options = _goal_parameters()
            self.params = self.arrange(options)
            self._option_names = tuple(option.name or "" for option in options if option in self.params)
        return super().get_params(ctx)

    def arrange(self, options: list[Parameter]) -> list[Parameter]:
        """Return the command's own parameters and the Goal options that it takes, in the order of `--help`."""
        dry_run, as_json = self.params
        after_plan = [option.name for option in options].index("plan") + 1
        return [*options[:after_plan], dry_run, *options[after_plan:], as_json]

    def invoke(self, ctx: Context) -> object:
        ctx.obj = {name: ctx.params.pop(name) for name in self._option_names}
        return super().invoke(ctx)


def given_options(context: typer.Context) -> dict[str, Any]:
    """Return the Goal options that are on the command line, by field name. The SDK validates them."""
    return {name: value for name, value in context.obj.items() if value not in (None, (), [])}


def _goal_parameters() -> list[Parameter]:
    """Have Typer make the parameters, from a function signature that lists each option."""
    declared = Options.declared()
    names = list(declared)
    for name, option in declared.items():
        if option.listed_after:
            names.remove(name)
            names.insert(names.index(option.listed_after) + 1, name)

    def template() -> None: ...

    parameters = [_parameter(name, Options.model_fields[name], declared[name]) for name in names]
    template.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(template)
    return typer.main.get_command(app).params


def _parameter(name: str, field: FieldInfo, option: Option) -> inspect.Parameter:
    """Every parameter defaults to None, so that an option that is left out overrides no stored setting."""
    kind, flag = _command_line_type(field.annotation), f"--{name.replace('_', '-')}"
    help = option.help.replace("{agents}", agents.choices())
    if name == "objective":
        info = typer.Argument(metavar=option.metavar, help=help)
    elif kind is bool:
        info = typer.Option(f"{flag}/{option.opposite}" if option.opposite else flag, help=help)
    else:
        if field.default is not None and field.default_factory is None:
            help += f" [default: {field.default}]"
        completion = complete_goal if name == "goal" else None
        info = typer.Option(flag, metavar=option.metavar, help=help, autocompletion=completion)
    annotation = Annotated[kind | None, info]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _command_line_type(annotation: object) -> type:
    """Typer reads flags, repeated options and integers. Any other value stays text, for its field to parse."""
    if get_origin(annotation) is list:
        return list[str]
    if inner := get_args(annotation):  # `X | None`, or `Annotated[X, ...]`
        return _command_line_type(inner[0])
    return bool if annotation is bool else int if annotation is int else str
