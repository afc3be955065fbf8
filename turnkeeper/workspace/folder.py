"""A folder in which a Goal's commands run: the base class of a workspace and a check tree.

A folder holds a commit's files plus its supplies: the files copied from the owner's checkout, and whatever the set-up
command made. Set-up is slow, so supplies stay from one commit to the next. `Supplies` records which paths they are,
which keeps them out of snapshots, and what they were made from, which shows when to make them again.

Beside each folder is a `.state` folder that commands cannot write to, apart from the private virtualenv in it. It has
that record, the locks and Turnkeeper's own git index.
"""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import Approval, CheckRun, Goal
from turnkeeper.core.text import one_line, tail
from turnkeeper.core.values import Model
from turnkeeper.runner import functions
from turnkeeper.runner.environment import environment, overlay_virtualenv, owners_virtualenv, without_virtualenv
from turnkeeper.runner.output import Log
from turnkeeper.runner.processes import Exit, Shell, is_running
from turnkeeper.runner.sandbox import sandbox_for
from turnkeeper.settings import Settings
from turnkeeper.workspace import copies, setup
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.files import remove
from turnkeeper.workspace.store import replacing
from turnkeeper.workspace.submodules import fill_submodules
from turnkeeper.workspace.tree import Tree, pattern_for


class Interrupted(Exception):
    """A check or set-up was ended from outside, so it neither passed nor failed."""


class SetupFailed(CannotRun):
    """The set-up command failed. `run` has its exit code and output."""

    def __init__(self, run: CheckRun, *, from_lock_file: bool) -> None:
        advice = (
            " (It comes from the lock file. Give --setup to run another, or --setup true.)" if from_lock_file else ""
        )
        super().__init__(f"The set-up {run.verdict}: {one_line(tail(run.output, 300), 300)}{advice}")
        self.run = run


class Supplies(Model):
    """The record of what a folder holds beyond its commit: copied files, and what set-up made."""

    # The set-up command and all else that decides what it makes. Empty until it has run to its end.
    recipe: str = ""
    # The commit, or git tree, for which it is up to date.
    files: str = ""
    # What set-up made and what was copied. A folder that counts as a whole ends with a slash.
    paths: list[str] = Field(default_factory=list)
    empty_folders: list[str] = Field(default_factory=list)
    # Whether set-up edits tracked files. Each check starts from the commit's files, so set-up then runs before each.
    edits_sources: bool = False
    # While set-up runs, the untracked paths that were there already. If it is killed, it made all others.
    before_setup: list[str] | None = None
    # For each copied file, a stamp that changes when either the original or the copy does.
    copied: dict[str, str] = Field(default_factory=dict)


class Folder:
    """Runs a Goal's set-up and checks in one folder, and keeps the folder's supplies up to date.

    `root` is the top of the project's files, and `folder` is the subfolder in which commands run. With `--in-place`
    both are the owner's own folder, and `tree` is None.
    """

    def __init__(self, settings: Settings, goal: Goal, path: Path, logs: Path) -> None:
        place = goal.place
        self.settings, self.goal, self.logs, self.state = settings, goal, logs, path.with_suffix(".state")
        self.root = path if place.checkout else place.folder
        self.subfolder = place.folder.relative_to(place.checkout or place.folder).as_posix()
        self.folder = self.root / self.subfolder
        self.tree: Tree | None = None
        # The owner's approvals of protected changes in this folder's work, which has yet to land.
        self.approvals: list[Approval] = []
        self.interrupt = asyncio.Event()
        if not self.state.exists():
            settings.make_goal_folder(goal)
            self.state.mkdir(exist_ok=True)

    @property
    def branch(self) -> Branch:
        return Branch(self.settings, self.goal)

    @property
    def is_in_use(self) -> bool:
        """Whether a command has started here and has not been seen to end."""
        return is_running(self.state / "running")

    @property
    def shell(self) -> Shell:
        return self.shell_in(self.root)

    def shell_in(self, root: Path) -> Shell:
        """Return the environment and sandbox for commands in `root`, which is this folder's root or a replica of it."""
        settings, goal, overlay = self.settings, self.goal, self.state / "venv"
        original = goal.place.checkout or (self.root if root != self.root else None)
        env = environment(settings, original, root, overlay, root / self.subfolder)
        if self.tree and goal.spec.no_sandbox:  # Nothing else would keep `git config --global` off the owner's file.
            env["GIT_CONFIG_GLOBAL"] = str(root / ".git/global-config")
        read = [self.logs, settings.baseline_folder(goal), *([self.tree.store.git_dir] if self.tree else [])]
        sandbox = sandbox_for(settings, goal, write=[root, overlay], read=read)
        lock, timeout = self.state / "running", goal.spec.turn_timeout
        return Shell(root / self.subfolder, env, lock, timeout, self.interrupt, sandbox=sandbox)

    async def check(
        self, command: str, log_name: str = "check", shell: Shell | None = None, remark: str = ""
    ) -> CheckRun:
        """Run a command line or a Python function, and log its output under a heading that has the `remark`.

        Raise `Interrupted` if it is ended early.
        """
        shell = shell or self.shell
        with Log(self.logs / f"{log_name}.log") as log:
            log.heading(f"{command}  # {remark}" if remark else command)
            ending = await (
                self._call(command, shell, log) if functions.is_function(command) else shell.run(command, log.write)
            )
        if ending == "interrupted":
            raise Interrupted
        return CheckRun(command=command, exit_code=None if ending == "deadline" else ending, output=log.tail)

    async def _call(self, name: str, shell: Shell, log: Log) -> Exit:
        """Call a check function. It passes by returning True or None, and fails by any other value or by raising."""
        call = await functions.call(functions.find(self.goal.goal_id, name), shell.cwd, shell)
        if call.ending == "deadline" or call.ending == "interrupted":
            return call.ending
        if call.ending == "returned" and (call.value is None or call.value is True):
            return 0
        log.write((call.error or f"It returned {call.value!r}.").encode(errors="replace"))
        return 1

    @property
    def supplies(self) -> Supplies:
        file = self.state / "supplies.json"
        return Supplies.model_validate(json.loads(file.read_bytes())) if file.exists() else Supplies()

    @supplies.setter
    def supplies(self, value: Supplies) -> None:
        with replacing(self.state / "supplies.json") as file:
            file.write_text(json.dumps(value.model_dump()))

    @property
    def setup_command(self) -> str:
        """The `--setup` command, or else the one that the tree's lock files call for. Empty if there is neither."""
        return self.goal.spec.setup or (setup.default_setup(self.root, self.subfolder) if self.tree else "")

    async def reset(self, commit: str | None) -> None:
        """Make the folder hold that commit, and run set-up if it is due. Raise `SetupFailed` if that fails.

        This version is for an in-place Goal, which has no commits and runs set-up once. Subclasses add git.
        """
        if not self.folder.is_dir():
            raise CannotRun(f"The folder of Goal {self.goal.goal_id}, {self.folder}, is gone.")
        recipe = json.dumps([self.setup_command, str(owners_virtualenv())])
        if self.supplies.recipe != recipe:
            await self._run_setup()
            self.supplies = Supplies(recipe=recipe)

    async def _run_setup(self) -> None:
        """Make a new private virtualenv if the owner has one active, and run the set-up command."""
        command, owners, overlay = self.setup_command, owners_virtualenv(), self.state / "venv"
        remove(overlay)
        if owners and (self.tree or command):
            overlay_virtualenv(overlay, owners)
        if not command:
            return
        shell, from_lock_file = self.shell, not self.goal.spec.setup
        if from_lock_file:  # Poetry would install into whichever environment is active.
            shell = replace(shell, env=without_virtualenv(shell.env))
        if not (run := await self.check(command, "setup", shell)).passed:
            raise SetupFailed(run, from_lock_file=from_lock_file)

    async def _check_out(self, commit: str, keep: list[str], *, keep_ignored: bool) -> Tree:
        """Write the commit's files, in a new tree if there is none. Supplies stay, and so do the `keep` patterns."""
        tree, branch, place = self.tree, self.branch, self.goal.place
        assert tree and place.checkout
        if not tree.exists:
            await branch.fetch_refs()
            self.supplies = Supplies()
            await asyncio.to_thread(tree.remove)
            tree.attach()
        await branch.fetch(commit)
        await tree.checkout(commit, [*keep, *map(pattern_for, self.supplies.paths)], keep_ignored=keep_ignored)
        await fill_submodules(tree, place.checkout, place.remote)
        return tree

    def renew_git(self, commit: str) -> None:
        """Replace the `.git` that commands see with a new one, which is at `commit` and ignores the supplies."""
        assert self.tree
        self.tree.renew_git(self.branch.remote.ref, commit, map(pattern_for, self.supplies.paths))

    async def _supply(self, commit: str, files: str, changed: list[str], *, for_agent: bool) -> None:
        """Bring the supplies up to date, running set-up again only if it has to.

        `files` is the commit or git tree that the folder now holds, and `changed` are the paths in which that differs
        from the one last supplied.
        """
        had, checkout, command = self.supplies, self.goal.place.checkout, self.setup_command
        assert self.tree and checkout
        self.folder.mkdir(parents=True, exist_ok=True)
        requested = await copies.requested_files(self.goal)
        plans = sorted(copies.plan_paths(self.goal).values()) if for_agent else []
        recipe = json.dumps([command, str(owners_virtualenv()), requested, plans])
        is_outdated = command and setup.is_outdated(command, self.subfolder, changed)
        if not for_agent:  # An agent does its own building.
            builds = changed and setup.builds_project(command, {self.root, self.folder})
            is_outdated = bool(is_outdated or builds or had.edits_sources)
        if had.recipe != recipe or is_outdated or not setup.is_intact(self.root, had.paths, had.copied):
            wanted = [*requested, *(await copies.agent_files(self.goal) if for_agent else [])]
            await self._supply_afresh(commit, wanted, for_agent=for_agent)
            self.supplies = self.supplies.model_copy(update={"recipe": recipe, "files": files})
        else:
            copied = await copies.refresh(checkout, self.tree, had.copied)
            for name in had.empty_folders:
                (self.root / name).mkdir(parents=True, exist_ok=True)
            if (files, copied) != (had.files, had.copied):
                self.supplies = had.model_copy(update={"files": files, "copied": copied})
            self.renew_git(commit)

    async def _supply_afresh(self, commit: str, wanted: list[str], *, for_agent: bool) -> None:
        """Remove the supplies, copy the `wanted` files and run set-up, so that a dropped dependency is really gone."""
        tree, checkout = self.tree, self.goal.place.checkout
        assert tree and checkout
        before = await self._discard_supplies()
        self.supplies = Supplies(before_setup=sorted(before))
        copied = await copies.refresh(checkout, tree, dict.fromkeys(wanted, ""))
        self.renew_git(commit)
        try:
            await self._run_setup()
        finally:  # Even what a failed set-up has made must not land.
            if self.setup_command or copied:
                made, empty = await setup.untracked_paths(tree)
                stamps = {path: copies.stamp(checkout, self.root, path) for path in copied}
                paths = [path for path in made if path not in before or path in copied]
                self.supplies = Supplies(paths=paths, empty_folders=empty, copied=stamps)
                # Set-up's edits must not be taken for an agent's. A check does see them, as it would in CI.
                if await setup.undo_edits(tree, only_manifests=not for_agent):
                    self.supplies = self.supplies.model_copy(update={"edits_sources": True})
                self.renew_git(commit)
            else:
                self.supplies = Supplies()

    async def _discard_supplies(self) -> set[str]:
        """Delete the supplies, and return the untracked paths that stay."""
        assert self.tree
        await self.tree.git("clean", "-ffdxq")
        return set()

    async def _changed_since_supplied(self, files: str) -> list[str]:
        """Return the paths in which `files` differs from the commit or git tree that was last supplied."""
        assert self.tree
        earlier = self.supplies.files
        if earlier in ("", files) or not self.tree.exists:
            return []
        return await self.tree.store.changed_paths(earlier, files)
