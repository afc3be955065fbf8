"""Reads plan files from disk or from stdin."""

import sys
from pathlib import Path

from turnkeeper.core.errors import BadInput
from turnkeeper.core.models import Goal
from turnkeeper.plans.plan import Plan


def load_plan(path: str | Path, folder: str | Path = ".") -> Plan:
    """Parse a task file without importing it. `FILE#TAG` picks a Taskmaster tag, and `-` is stdin."""
    from turnkeeper.plans import formats  # Its parsers are slow to load.

    name, tag = str(path), None
    if name == "-":
        return formats.read_plan(sys.stdin.buffer.read(formats.MAX_PLAN_BYTES + 1), "stdin")
    if "#" in name and not Path(folder, name).exists():
        name, _, tag = name.rpartition("#")
    file = Path(folder, Path(name).expanduser())
    try:
        with file.open("rb") as stream:
            raw = stream.read(formats.MAX_PLAN_BYTES + 1)
    except OSError as error:
        raise BadInput(f"The plan {path} cannot be read: {error.strerror}.") from None
    return formats.read_plan(raw, str(file.resolve()) if file.is_file() else "stdin", tag)


def vanished_plans(goal: Goal | None) -> list[str]:
    """Return the Goal's imported plans whose files no longer exist. A new plan may be one of them, moved."""
    files = [source for source in (goal.plans if goal else []) if source.startswith("/")]
    return [source for source in files if not (Path(source).exists() or Path(source.rpartition("#")[0]).is_file())]
