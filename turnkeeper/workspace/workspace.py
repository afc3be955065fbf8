"""A folder that one attempt has to itself: a worktree, or the Goal's own folder with `--in-place`."""

import asyncio
import json
import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import Approval, CheckRun, Goal
from turnkeeper.core.text import one_line, tail
from turnkeeper.runner import functions
from turnkeeper.runner.environment import environment, imports_from, overlay_virtualenv, owners_virtualenv
from turnkeeper.runner.output import Log
from turnkeeper.runner.processes import Exit, Shell, is_running
from turnkeeper.runner.sandbox import sandbox_for
from turnkeeper.settings import Settings
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.remote import branch_of
from turnkeeper.workspace.worktree import Worktree


class Interrupted(Exception):
    """A check or set-up was ended early, so it says nothing of the work."""


class SetupFailed(CannotRun):
    def __init__(self, run: CheckRun) -> None:
        super().__init__(f"The set-up {run.verdict}: {one_line(tail(run.output, 300), 300)}")
        self.run = run


class Workspace:
    def __init__(self, settings: Settings, goal: Goal, slot: int, logs: Path) -> None:
        self.goal, self.folder, self._logs = goal, settings.workspace(goal, slot), logs
        self.settings, self.state = settings, settings.worktree(goal, slot).with_suffix(".state")
        self.root = settings.worktree(goal, slot) if goal.place.checkout else self.folder
        # Those that the owner has given for the work in here, which has yet to land.
        self.approvals: list[Approval] = []
        self.worktree: Worktree | None = None
        self.interrupt = asyncio.Event()
        if not self.state.exists():
            settings.make_goal_folder(goal)
            self.state.mkdir(exist_ok=True)

    @asynccontextmanager
    async def taken(self, patience: float) -> AsyncIterator[bool]:
        """Hold the folder. False if an earlier attempt will not let go of it."""
        if self.goal.place.checkout is None:
            yield True
            return
        async with locked(self.state / "lock", patience) as lock:
            if lock is None:
                yield False
                return
            # Git shares this one. A git that outlives its killed caller is waited for, as it ends by itself.
            async with locked(self.state / "git.lock") as shared:
                assert shared is not None
                self.worktree = Worktree(self.goal.place, self.branch, self.root, self.state, shared)
                yield True

    @property
    def branch(self) -> Branch:
        return branch_of(self.settings, self.goal)

    @property
    def is_in_use(self) -> bool:
        return is_running(self.state / "running")

    @property
    def shell(self) -> Shell:
        env = environment(self.settings, self.goal.place.checkout, self.root, self.state / "venv")
        read = [self._logs, self.settings.home / "repositories"]
        sandbox = sandbox_for(self.settings, self.goal, write=[self.root, self.state / "venv"], read=read)
        timeout = self.goal.spec.turn_timeout
        return Shell(self.folder, env, self.state / "running", timeout, self.interrupt, sandbox=sandbox)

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
        if self.worktree and commit:
            await self.branch.fetch(commit)
            if not self.worktree.exists:
                self.mark("setup", "")
                self.mark("made", "[]")
                shutil.rmtree(self.state / "protected", ignore_errors=True)
                await self.worktree.create(commit)
            self.mark("turn", "")
            await self.worktree.checkout(commit)
            self.folder.mkdir(parents=True, exist_ok=True)
        if not self.folder.is_dir():
            raise CannotRun(f"The folder of Goal {self.goal.goal_id}, {self.folder}, is gone.")
        setup, owners = self.goal.spec.setup or "", owners_virtualenv()
        recipe, made = json.dumps([setup, str(owners)]), json.loads(self.marked("made") or "[]")
        lost = not all(os.path.lexists(self.root / name) for name in made)  # `git clean -x` does that.
        if lost and self.worktree:
            await self.worktree.git("clean", "-ffdxq")
        if lost or self.marked("setup") != recipe:
            await self._set_up(setup, owners, commit)
            self.mark("setup", recipe)

    async def _set_up(self, command: str, owners: Path | None, commit: str | None) -> None:
        checkout = self.goal.place.checkout
        shutil.rmtree(self.state / "venv", ignore_errors=True)
        if owners and (command or (checkout and imports_from(owners, checkout))):
            await overlay_virtualenv(self.state / "venv", owners)
        self.mark("made", "[]")
        if not command:
            return
        shutil.rmtree(self.state / "protected", ignore_errors=True)  # What it makes is the baseline.
        await self.run_setup()
        if self.worktree and commit:
            await self.worktree.ignore_untracked()
            await self.worktree.checkout(commit)
            self.mark("made", json.dumps(await self.worktree.git.paths("ls-files", "-zo", "--directory")))

    async def run_setup(self) -> None:
        assert self.goal.spec.setup
        if not (run := await self.check(self.goal.spec.setup, "setup")).passed:
            raise SetupFailed(run)

    async def check(self, command: str, log_name: str = "check", shell: Shell | None = None) -> CheckRun:
        shell = shell or self.shell
        with Log(self._logs / f"{log_name}.log") as log:
            log.heading(command)
            ending = await (
                self._call(command, shell, log) if functions.is_function(command) else shell.run(command, log.write)
            )
        if ending == "interrupted":
            raise Interrupted
        return CheckRun(command=command, exit_code=None if ending == "deadline" else ending, output=log.tail)

    async def _call(self, name: str, shell: Shell, log: Log) -> Exit:
        """A function passes by returning True or None. It fails by returning False or a reason, or by raising."""
        call = await functions.call(functions.find(self.goal.goal_id, name), shell.cwd, shell)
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
    if not words or re.search(r"PATH=|\$\(|`|\(\)", command):
        return None
    program = os.path.expandvars(os.path.expanduser(words[0]))  # noqa: PTH111
    return program if re.fullmatch(r"[\w./+@ -]+", program) else None


async def missing_program(command: str | None, cwd: Path, env: dict[str, str] | None = None) -> str | None:
    """The program that a command starts with, if PATH lacks it. A path does not count: an agent may yet write it."""
    program = program_of(command or "")
    if not program or "/" in program or shutil.which(program, path=(env or os.environ).get("PATH")):
        return None
    return None if await can_run(program, cwd, env) else program


async def can_run(program: str, cwd: Path, env: dict[str, str] | None = None) -> bool:
    """The shell is asked, because it knows its own keywords and built-ins."""
    lookup = 'case $1 in */*) test -f "$1" && test -x "$1";; *) command -v -- "$1" >/dev/null;; esac'
    shell = await asyncio.create_subprocess_exec("/bin/sh", "-c", lookup, "sh", program, cwd=cwd, env=env)
    return await shell.wait() == 0
