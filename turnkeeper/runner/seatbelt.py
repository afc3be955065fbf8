"""The sandbox on macOS: a Seatbelt profile for `sandbox-exec`. Tests read the profile, but no Mac has run it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from turnkeeper.runner.access import Access, Command, NoSandbox

PROGRAM = "/usr/bin/sandbox-exec"


class Seatbelt:
    """The `Mechanism` for macOS. It wraps each command in `sandbox-exec`."""

    name = "Seatbelt, through sandbox-exec"

    def __init__(self) -> None:
        if not os.access(PROGRAM, os.X_OK):
            raise NoSandbox(f"{PROGRAM} is missing")

    @contextmanager
    def confine(self, command: Command, access: Access) -> Iterator[Command]:
        yield replace(command, argv=[PROGRAM, "-p", _profile(access), *command.argv])


def _profile(access: Access) -> str:
    """Write the rules from the widest to the narrowest, because in Seatbelt the last one that matches decides."""
    rules = ["(version 1)", "(allow default)", "(deny file-write*)"]
    for path, readable in sorted(access.readable.items()):
        rules.append(f"({'allow' if readable else 'deny'} file-read-data {_subpath(path)})")
    rules += [f"(allow file-read-data file-write* {_subpath(path)})" for path in sorted(access.writable)]
    rules.append('(allow file-write* (regex #"^/dev/(ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))')
    return "\n".join(rules)


def _subpath(path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'(subpath "{escaped}")'
