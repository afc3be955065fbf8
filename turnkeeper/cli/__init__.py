"""The command line. It holds no rules: each command parses its arguments, calls the SDK and prints.

Commands import the SDK with `lazy`, so that `--help` and usage errors are quick. A command's docstring is
its help text.
"""

import os
import sys
from collections.abc import Callable
from typing import Annotated
lazy from importlib import metadata

import typer

from turnkeeper.cli import (
    demo,
    history,
    lessons,
    operator,
    planning,
    project_setup,
    report,
    routines,
    run,
    self_driven,
    servers,
    status,
    steering,
    todos,
)
from turnkeeper.cli.goal_argument import GoalCommand
from turnkeeper.cli.goal_options import CommandWithGoalOptions
from turnkeeper.cli.help_examples import EXAMPLES
from turnkeeper.cli.output import fail, say
from turnkeeper.core.errors import BadInput, Delay, Refusal

_GROUPS = {
    "": "Drive a coding agent toward a Goal, in Turns that survive any crash.",
    "goal": "Make a Goal without running it, or clear one.",
    "todo": "See and change a Goal's Todos.",
    "lesson": "See and change what a Goal's Turns have learnt.",
    "routine": "Make a Goal at set times, or for each labelled issue.",
    "quota": "For self-driven hosts: ask, and spend.",
    "turn": "For self-driven hosts: submit.",
}
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "plan": planning.plan,
    "status": status.status,
    "watch": run.watch,
    "report": report.report,
    "logs": history.logs,
    "diff": history.diff,
    "ui": servers.ui,
    "answer": steering.answer,
    "revise": steering.revise,
    "revert": steering.revert,
    "note": steering.note,
    "stop": steering.stop,
    "resume": steering.resume,
    "wake": todos.wake,
    "init": project_setup.init,
    "doctor": project_setup.doctor,
    "demo": demo.demo,
    "mcp": servers.mcp,
    "audit": history.audit,
    "worker": operator.worker,
    "stuck": operator.stuck,
    "register": operator.register,
    "export": operator.export,
    "import": operator.import_events,
    "down": steering.down,
    "goal create": run.run,
    "goal remove": steering.remove,
    "todo add": todos.add_or_edit,
    "todo edit": todos.add_or_edit,
    "todo list": status.list_todos,
    "todo move": todos.move,
    "todo skip": todos.skip,
    "todo import": todos.import_plan,
    "lesson list": lessons.list_lessons,
    "lesson add": lessons.add,
    "lesson edit": lessons.edit,
    "lesson remove": lessons.remove,
    "routine add": routines.add,
    "routine list": routines.list_routines,
    "routine pause": routines.pause,
    "routine resume": routines.resume,
    "routine remove": routines.remove,
    "quota should-run": self_driven.should_run,
    "quota read-capture": self_driven.read_capture,
    "quota spend-slot": self_driven.spend_slot,
    "quota void-slot": self_driven.void_slot,
    "turn submit": self_driven.submit,
}
# The commands that take Goal options.
_CLASSES = {
    "run": CommandWithGoalOptions,
    "goal create": CommandWithGoalOptions,
    "plan": planning.PlanCommand,
    "routine add": routines.AddCommand,
}
# Help for the commands that share their function with another, and so cannot use its docstring.
_HELP = {
    "goal create": "Create a Goal, or change its options. Nothing runs.",
    "todo add": "Add a Todo. It reopens a Goal that has ended.",
    "todo edit": "Change an open Todo.",
}


def _print_version(asked: bool) -> None:
    if asked:
        say(f"turnkeeper {metadata.version('turnkeeper')}")
        raise typer.Exit


def _global_options(
    asked: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _epilog(name: str) -> str | None:
    return "\b\n" + EXAMPLES[name] if name in EXAMPLES else None


def _app(first_word: str = "") -> typer.Typer:
    """Build the Typer app. If `first_word` names a command or group, build only that, because building all is slow."""
    names = [name for name in _COMMANDS if name.split()[0] == first_word] or list(_COMMANDS)
    groups = {
        name: typer.Typer(
            help=text, epilog=_epilog(name), no_args_is_help=True, rich_markup_mode=None, add_completion=not name
        )
        for name, text in _GROUPS.items()
    }
    app = groups[""]
    app.callback()(_global_options)
    for name in names:
        group, _, word = name.rpartition(" ")
        kind = _CLASSES.get(name, GoalCommand)
        groups[group].command(word, cls=kind, help=_HELP.get(name), epilog=_epilog(name))(_COMMANDS[name])
    for name, each in groups.items():
        if name and each.registered_commands:
            app.add_typer(each, name=name)
    return app


def main() -> None:
    """Run the command line, and turn each expected error into one line on stderr and an exit code."""
    try:
        sys.exit(
            typer.main.get_command(_app(*sys.argv[1:2])).main(
                prog_name="turnkeeper", max_content_width=120, standalone_mode=False
            )
        )
    except typer.TyperException as error:
        message = error.format_message()
        if message.startswith("Usage:"):  # A group was called with no command.
            print(message, file=sys.stderr)
            sys.exit(2)
        fail("bad_usage", message, 2)
    except Refusal as refusal:
        fail(refusal.code, str(refusal), 2 if isinstance(refusal, BadInput) else 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except UnicodeEncodeError:
        fail(BadInput.code, "An argument or a path is not valid UTF-8.", 2)
    except (Delay, OSError) as error:
        fail("failed", str(error), 1)
    except typer.Abort:
        sys.exit(130)
