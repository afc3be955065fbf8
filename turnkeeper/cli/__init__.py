"""The command line. It holds no rule: it parses, calls the SDK and prints.

The SDK is imported inside each command, so that `--help` and usage errors are quick.
"""

import atexit
import gc
import os
import sys

import typer

from turnkeeper.cli import demo, hosts, operator, owner, reports, run, todos
from turnkeeper.cli.output import fail
from turnkeeper.core.errors import BadInput, Delay, Refusal


def _group(help: str) -> typer.Typer:
    return typer.Typer(help=help, no_args_is_help=True, rich_markup_mode=None, add_completion=False)


def _app() -> typer.Typer:
    app = _group("Drive a coding agent toward a Goal, in Turns that survive any crash.")
    goal, todo = _group("Make a Goal without running it."), _group("See and change a Goal's Todos.")
    quota, turn = _group("For self-driven hosts: ask, and spend."), _group("For self-driven hosts: submit.")
    app.callback()(reports.version)
    app.command("run", epilog=run.EXAMPLES)(run.run)
    goal.command("create", help="Create a Goal, or change its options. Nothing runs.")(run.run)
    for command in (reports.status, reports.logs, owner.stop, owner.resume, owner.answer, owner.note):
        app.command()(command)
    for other in (todos.wake, reports.audit, operator.worker, operator.stuck, operator.register, operator.export):
        app.command()(other)
    app.command("import")(operator.import_events)
    for last in (owner.down, demo.demo):
        app.command()(last)
    todo.command("add", help="Add a Todo. It reopens a Goal that has ended.")(todos.add_or_edit)
    todo.command("edit", help="Change an open Todo.")(todos.add_or_edit)
    todo.command("list")(reports.list_todos)
    todo.command()(todos.move)
    todo.command()(todos.skip)
    todo.command("import")(todos.import_plan)
    for step in (hosts.should_run, hosts.read_capture, hosts.spend_slot, hosts.void_slot):
        quota.command()(step)
    turn.command()(hosts.submit)
    for name, group in {"goal": goal, "todo": todo, "quota": quota, "turn": turn}.items():
        app.add_typer(group, name=name)
    return app


def main() -> None:
    # Imports make nothing that is garbage, and collecting during them and at exit is a third of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(typer.main.get_command(_app()).main(prog_name="turnkeeper", standalone_mode=False))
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
