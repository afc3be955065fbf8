"""Python functions as agents and checks. The ledger stores `python:MODULE:NAME`, and never code."""

import asyncio
import inspect
import pkgutil
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal

from turnkeeper.core.errors import CannotRun
from turnkeeper.runner.processes import Shell

_PREFIX = "python:"
# Functions that cannot be imported by name are known only to the process that registered them.
_registered: dict[tuple[str, str], Callable[..., Any]] = {}
# The names for which a user's module may have been loaded.
imported: set[str] = set()


def is_function(command: str) -> bool:
    """Whether an agent or check command is the stored name of a Python function."""
    return command.startswith(_PREFIX)


def name_of(function: Callable[..., Any], role: str) -> str:
    """Return the name to store. `role` tells apart lambdas, closures and methods, whose own names may be the same."""
    name = getattr(function, "__qualname__", f"<{type(function).__name__}>")
    suffix = f"#{role}" if "<" in name or inspect.ismethod(function) else ""
    return f"{_PREFIX}{function.__module__}:{name}{suffix}"


def register(goal_id: str, name: str, function: Callable[..., Any]) -> None:
    """Make a function known to this process under its stored name, for one Goal."""
    _registered[goal_id, name] = function


def find(goal_id: str, name: str) -> Callable[..., Any]:
    """Return the function with a stored name: a registered one, or else by import. It may raise `CannotRun`."""
    imported.add(name)
    try:
        function: Callable[..., Any] = _registered.get((goal_id, name)) or pkgutil.resolve_name(
            name.removeprefix(_PREFIX)
        )
    except (ImportError, AttributeError, ValueError) as error:
        raise CannotRun(
            f"The function {name} cannot be found ({error}). Run this Goal from the program that defines it."
        ) from None
    return function


@dataclass(frozen=True)
class Call:
    """How a call of a function ended, with its value or its traceback."""

    ending: Literal["returned", "raised", "deadline", "interrupted"]
    value: object = None
    error: str = ""
    # A plain function runs in a thread, which nothing can end.
    still_running: bool = False


async def call(function: Callable[..., Any], argument: object, shell: Shell) -> Call:
    """Call a plain or async function, and stop waiting at the shell's timeout or interrupt."""
    in_thread: Future[Any] = Future()

    def work() -> None:
        try:
            in_thread.set_result(function(argument))
        except BaseException as error:
            in_thread.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    async def invoke() -> object:
        in_thread.set_running_or_notify_cancel()
        threading.Thread(target=work, daemon=True).start()
        value = await asyncio.wrap_future(in_thread)
        return await value if inspect.isawaitable(value) else value

    running, asked = asyncio.ensure_future(invoke()), asyncio.ensure_future(shell.interrupt.wait())
    try:
        await asyncio.wait([running, asked], timeout=shell.timeout.total_seconds(), return_when="FIRST_COMPLETED")
        if not running.done():
            return Call("interrupted" if asked.done() else "deadline", still_running=not in_thread.done())
        if error := running.exception():
            return Call("raised", error="".join(traceback.format_exception(error)))
        return Call("returned", running.result())
    finally:
        running.cancel()
        asked.cancel()
