"""`init`: writes a first `turnkeeper.toml`, with a check that suits the project."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from turnkeeper import agents
from turnkeeper.client.options import CONFIG_NAME
from turnkeeper.core.errors import BadInput
from turnkeeper.workspace.setup import default_setup

_TEMPLATE = """\
# Settings for `turnkeeper run`. Each of its options can be a key here, and an option that you type wins.

# Must pass after every Turn, or that Turn's work does not land.
{check}
# Must pass for the Goal to end. Set it if that will take several Turns.
# done-when = "make acceptance"
# Installs what a commit needs. By default, its lock file says what to run.
{setup}

# {choices}. For any other program, use agent-command.
{agent}

# The Goal halts at the first of these that it reaches.
# max-launches = 100
# max-time = "12h"
# max-cost = 20

# Told of a question, a halt and the end: a command, or an Apprise URL.
# notify = 'notify-send Turnkeeper "$TURNKEEPER_MESSAGE"'
"""
_NODE = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "mvnw": "./mvnw -q test",
    "pom.xml": "mvn -q test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
}
_PYTHON = ("pytest.ini", "conftest.py", "pyproject.toml", "setup.py", "setup.cfg", "tests/test_*.py", "test_*.py")


@dataclass(frozen=True)
class Starter:
    """The file that `init` wrote, and the values that it found for it."""

    path: Path
    check: str | None
    setup: str | None
    agent: str | None


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _node(folder: Path) -> tuple[str | None, str | None]:
    """Return the check and the set-up command of a Node project, as far as there are any."""
    if not (folder / "package.json").is_file():
        return None, None
    tool = next((name for lock, name in _NODE.items() if (folder / lock).exists()), "npm")
    setup = None if default_setup(folder, ".") else f"{tool} install"
    try:
        script = str(json.loads((folder / "package.json").read_bytes())["scripts"]["test"])
    except ValueError, KeyError, TypeError, RecursionError:
        return None, setup
    # CI=1 keeps Jest and Vitest from watching for changes for ever.
    return None if "no test specified" in script else f"CI=1 {tool} run test", setup


def _suited(folder: Path) -> tuple[str | None, str | None]:
    """Guess the project's check and set-up commands from its files. A Makefile's `test` target comes first."""
    check, setup = _node(folder)
    if any(
        re.search(r"^([\w-]+ +)*test( +[\w-]+)* *:(?!=)", _text(folder / name), re.MULTILINE)
        for name in ("Makefile", "GNUmakefile")
    ):
        return "make test", setup
    check = check or next((command for name, command in _BY_FILE.items() if (folder / name).exists()), None)
    if not check and any(next(folder.glob(pattern), None) for pattern in _PYTHON):
        check = "uv run pytest -q" if (folder / "uv.lock").exists() else "pytest -q"
    return check, setup


def write_starter(folder: Path) -> Starter:
    """Write `turnkeeper.toml` in the folder. An existing file is never overwritten."""
    path, (check, setup) = folder.resolve() / CONFIG_NAME, _suited(folder)
    agent = next(filter(shutil.which, agents.PROGRAMS), None)
    values = {"check": (check, "make test"), "setup": (setup, "npm ci"), "agent": (agent, agents.PROGRAMS[0])}
    lines = {key: f'{key} = "{value}"' if value else f'# {key} = "{hint}"' for key, (value, hint) in values.items()}
    choices = agents.choices([*agents.PROGRAMS, f"{agents.GENERAL_PROTOCOL}:COMMAND"])
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATE.format(choices=choices, **lines))
    except FileExistsError:
        raise BadInput(f"{path} is already there. Edit it, or delete it first.") from None
    return Starter(path, check, setup, agent)
