"""A folder that one attempt has to itself: a worktree, or the Goal's own folder with `--in-place`."""

import asyncio
import re
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import CheckRun, Goal
from turnkeeper.core.text import one_line, tail
from turnkeeper.settings import Settings
from turnkeeper.workspace import functions
from turnkeeper.workspace.environment import environment, overlay_virtualenv
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.output import Log
from turnkeeper.workspace.processes import Exit, Shell, is_running
from turnkeeper.workspace.untracked import Swap
from turnkeeper.workspace.worktree import Worktree


class Interrupted(Exception):
    """A check or set-up was ended early, so it says nothing of the work."""


class Workspace:
    def __init__(self, settings: Settings, goal: Goal, slot: int, logs: Path) -> None:
        self.goal, self.folder, self._logs = goal, settings.workspace(goal, slot), logs
        self.home, self.state = settings.home, settings.worktree(goal, slot).with_suffix(".state")
        self.root = settings.worktree(goal, slot) if goal.place.checkout else self.folder
        self.swap = Swap(self.root, self.state)
        self.worktree: Worktree | None = None
        self.interrupt = asyncio.Event()
        if not self.state.exists():
            settings.private("goals")
            self.state.mkdir(parents=True, exist_ok=True)

    @asynccontextmanager
    async def taken(self, patience: float) -> AsyncIterator[bool]:
        """Hold the folder. False if an earlier attempt will not let go of it."""
        if self.goal.place.checkout is None:
            yield True
            return
        async with locked(self.state / "lock", patience) as lock:
            if lock is not None:
                self.worktree = Worktree(self.goal.place, self.root, self.state, lock)
            yield lock is not None

    @property
    def is_in_use(self) -> bool:
        return is_running(self.state / "running")

    @property
    def shell(self) -> Shell:
        env = environment(self.goal.place.checkout, self.root, self.state / "venv")
        return Shell(self.folder, env, self.state / "running", self.goal.spec.turn_timeout, self.interrupt)

    def marked(self, name: str) -> str | None:
        """A note that this host keeps about the folder. It goes when the folder does."""
        if self.worktree and not self.worktree.exists:
            return None
        path = self.state / f"{name}.mark"
        return path.read_text(encoding="utf-8") if path.exists() else None

    def mark(self, name: str, value: str) -> None:
        (self.state / f"{name}.mark").write_text(value, encoding="utf-8")

    async def reset(self, commit: str | None) -> None:
        """Make the folder hold that commit, set up and ready."""
        self.swap.undo()
        if self.worktree and commit:
            if not self.worktree.exists:
                self.mark("setup", "")
                shutil.rmtree(self.state / "protected", ignore_errors=True)
                await self.worktree.create(commit)
            self.mark("turn", "")
            await self.worktree.checkout(commit)
            self.folder.mkdir(parents=True, exist_ok=True)
        if not self.folder.is_dir():
            raise CannotRun(f"The folder of Goal {self.goal.goal_id}, {self.folder}, is gone.")
        setup = self.goal.spec.setup
        if setup and self.marked("setup") != setup:
            await self._set_up(setup, commit)

    async def _set_up(self, command: str, commit: str | None) -> None:
        await overlay_virtualenv(self.state / "venv")
        shutil.rmtree(self.state / "protected", ignore_errors=True)  # What it makes is the baseline.
        run = await self.check(command, "setup")
        if not run.passed:
            raise CannotRun(f"The set-up {run.verdict}: {one_line(tail(run.output, 300), 300)}")
        if self.worktree and commit:
            await self.worktree.ignore_untracked()
            await self.worktree.checkout(commit)
        self.mark("setup", command)

    async def check(self, command: str, log_name: str = "check") -> CheckRun:
        with Log(self._logs / f"{log_name}.log") as log:
            log.heading(command)
            ending = await (
                self._call(command, log) if functions.is_function(command) else self.shell.run(command, log.write)
            )
        if ending == "interrupted":
            raise Interrupted
        return CheckRun(command=command, exit_code=None if ending == "deadline" else ending, output=log.tail)

    async def _call(self, name: str, log: Log) -> Exit:
        """A function passes by returning True or None. It fails by returning False or a reason, or by raising."""
        call = await functions.call(functions.find(self.goal.goal_id, name), self.folder, self.shell)
        if call.ending == "deadline" or call.ending == "interrupted":
            return call.ending
        if call.ending == "returned" and (call.value is None or call.value is True):
            return 0
        log.write((call.error or f"It returned {call.value!r}.").encode(errors="replace"))
        return 1


def program_of(command: str) -> str | None:
    """The program that a command line starts with, where that can be told without running it."""
    try:
        words = [word for word in shlex.split(command, comments=True) if not re.match(r"\w+=", word)]
    except ValueError:
        return None
    plain = words and re.fullmatch(r"[\w./+ -]+", words[0]) and not re.search(r"PATH=|\$\(|`|\(\)", command)
    return words[0] if plain else None


async def can_run(program: str, cwd: Path, env: dict[str, str] | None = None) -> bool:
    """The shell is asked, because it knows its own keywords and built-ins."""
    lookup = 'case $1 in */*) test -f "$1" && test -x "$1";; *) command -v -- "$1" >/dev/null;; esac'
    shell = await asyncio.create_subprocess_exec("/bin/sh", "-c", lookup, "sh", program, cwd=cwd, env=env)
    return await shell.wait() == 0
