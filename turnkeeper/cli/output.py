"""What all commands share: calling the SDK, and printing text, JSON and errors."""

import json
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, NoReturn
lazy import asyncio

import typer
lazy from pydantic_core import to_json

from turnkeeper.core.text import one_line, printable
lazy from turnkeeper.client.keeper import Keeper, connect
lazy from turnkeeper.logs import log_to_stderr

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def call[T](work: Callable[[Keeper], Awaitable[T]], *, logs: bool = False) -> T:
    """Connect to the SDK and run `work` to its end. `logs` turns on logging, for commands that run a worker."""

    async def connected() -> T:
        async with connect() as keeper:
            return await work(keeper)

    if logs:
        log_to_stderr()
    return asyncio.run(connected())


def say(text: str) -> None:
    """Print text with control characters spelt out, because it may come from a user or an agent."""
    encoding = sys.stdout.encoding or "utf-8"  # The live view replaces stdout with an object that has none.
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Align rows in columns. The last column is not padded."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    return ["  ".join([*map(str.ljust, row, widths, strict=False), row[-1]]).rstrip() for row in rows]


def emit(value: object) -> None:
    """Print a value as one line of JSON, in printable ASCII."""
    print(to_json(value, ensure_ascii=True).decode().replace("\x7f", "\\u007f"), flush=True)


def report(as_json: bool, value: object, text: str) -> None:
    """Print `value` with `--json`, and otherwise `text`."""
    if as_json:
        emit(value)
    else:
        say(text)


def fail(code: str, message: str, exit_code: int) -> NoReturn:
    """Print an error and exit. If the caller expects JSON, the error also goes to stdout as JSON."""
    message = one_line(message, 1000)
    if "--json" in sys.argv or sys.argv[1:2] in (["quota"], ["turn"]):
        print(json.dumps({"error": {"code": code, "message": message}}))
    print(f"error: {message}", file=sys.stderr)
    sys.exit(exit_code)
