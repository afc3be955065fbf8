"""Reads plans from disk or from stdin."""

import sys
from pathlib import Path

from turnkeeper.core.errors import BadInput
from turnkeeper.core.models import Goal
from turnkeeper.plans.plan import Plan
lazy from turnkeeper.plans import formats


def load_plan(path: str | Path, folder: str | Path = ".") -> Plan:
    """Parse a task file, or a folder of Backlog.md tasks, without importing it.

    `FILE#NAME` picks a reading of the file or a Taskmaster tag, and `-` is stdin.
    """
    name, reading = split_reading(str(path), Path(folder))
    limit = formats.MAX_PLAN_BYTES
    if name == "-":
        return formats.read_plan(sys.stdin.buffer.read(limit + 1), "stdin", reading)
    file = Path(folder, Path(name).expanduser())
    try:
        if file.is_dir() and not reading:
            tasks = _tasks_folder(file.resolve())
            return formats.read_folder(_read_tasks(tasks, limit), str(tasks))
        with file.open("rb") as stream:
            raw = stream.read(limit + 1)
    except OSError as error:
        raise BadInput(f"The plan {path} cannot be read: {error.strerror}.") from None
    return formats.read_plan(raw, str(file.resolve()) if file.is_file() else "stdin", reading)


def split_reading(plan: str, folder: Path) -> tuple[str, str | None]:
    """Split `FILE#NAME` in two, unless a file has that whole name."""
    if "#" not in plan or (folder / plan).exists():
        return plan, None
    name, _, reading = plan.rpartition("#")
    return name, reading


def _tasks_folder(folder: Path) -> Path:
    """Return the folder that has the task files, given that or the `backlog` folder above it."""
    return folder / "tasks" if (folder / "tasks").is_dir() else folder


def _read_tasks(folder: Path, limit: int) -> dict[str, bytes]:
    """Read a folder's Markdown files, and those that Backlog.md has moved to `completed`, which others may need."""
    completed = (folder.parent / "completed").glob("*.md") if folder.name == "tasks" else []
    files = sorted(file for file in (*folder.glob("*.md"), *completed) if file.is_file())
    if sum(file.stat().st_size for file in files) > limit:
        raise BadInput(f"{folder} holds more than {limit // 10**6} MB, which is the most that a plan can be.")
    return {str(file): file.read_bytes() for file in files}


def vanished_plans(goal: Goal | None) -> list[str]:
    """Return the Goal's imported plans whose files no longer exist. A new plan may be one of them, moved."""
    files = [source for source in (goal.plans if goal else []) if source.startswith("/")]
    return [source for source in files if not (Path(source).exists() or Path(source.rpartition("#")[0]).is_file())]
