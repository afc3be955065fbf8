"""A folder in which a Goal's commands run: what a workspace and a check tree have in common."""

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
    """A check or set-up was ended early, so it says nothing of the work."""


class SetupFailed(CannotRun):
    def __init__(self, run: CheckRun, *, from_lock_file: bool) -> None:
        advice = " It comes from the lock file. Give --setup to run another, or --setup true." if from_lock_file else ""
        super().__init__(f"The set-up {run.verdict}: {one_line(tail(run.output, 300), 300)}{advice}")
        self.run = run


class Supplies(Model):
    """What a tree has been given beyond its commit, and for what."""

    # The set-up command and all else that decides what it makes. Empty until it has run to its end.
    recipe: str = ""
    # The commit, or git tree, for which it is up to date.
    files: str = ""
    # What set-up made and what was copied. A folder that counts as a whole ends with a slash.
    paths: list[str] = Field(default_factory=list)
    empty_folders: list[str] = Field(default_factory=list)
    # Set-up changes tracked files. Each check starts from the commit's, so it has to run before each.
    edits_sources: bool = False
    # While set-up runs, the untracked paths that were there already. After a kill, all others are its leavings.
    before_setup: list[str] | None = None
    # For each copied file, a stamp that changes when either the original or the copy does.
    copied: dict[str, str] = Field(default_factory=dict)


class Folder:
    """`root` is the top of a tree, or the Goal's own folder with `--in-place`. Commands run in `folder`."""

    def __init__(self, settings: Settings, goal: Goal, path: Path, logs: Path) -> None:
        place = goal.place
        self.settings, self.goal, self.logs, self.state = settings, goal, logs, path.with_suffix(".state")
        self.root = path if place.checkout else place.folder
        self.subfolder = place.folder.relative_to(place.checkout or place.folder).as_posix()
        self.folder = self.root / self.subfolder
        self.tree: Tree | None = None
        # Those that the owner has given for the work in here, which has yet to land.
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
        return is_running(self.state / "running")

    @property
    def shell(self) -> Shell:
        return self.shell_in(self.root)

    def shell_in(self, root: Path) -> Shell:
        """`root` is this folder's own, or that of a copy of it."""
        settings, goal, overlay = self.settings, self.goal, self.state / "venv"
        original = goal.place.checkout or (self.root if root != self.root else None)
        env = environment(settings, original, root, overlay, root / self.subfolder)
        if self.tree and goal.spec.no_sandbox:  # Nothing else would keep `git config --global` off the owner's file.
            env["GIT_CONFIG_GLOBAL"] = str(root / ".git/global-config")
        read = [self.logs, settings.baseline_folder(goal), *([self.tree.store.git_dir] if self.tree else [])]
        sandbox = sandbox_for(settings, goal, write=[root, overlay], read=read)
        lock, timeout = self.state / "running", goal.spec.turn_timeout
        return Shell(root / self.subfolder, env, lock, timeout, self.interrupt, sandbox=sandbox)

    async def check(self, command: str, log_name: str = "check", shell: Shell | None = None) -> CheckRun:
        shell = shell or self.shell
        with Log(self.logs / f"{log_name}.log") as log:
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
        """The owner's, or else the one that the tree's lock files call for."""
        return self.goal.spec.setup or (setup.default_setup(self.root, self.subfolder) if self.tree else "")

    async def reset(self, commit: str | None) -> None:
        """Make the folder hold that commit, set up and ready. In place there is no commit, and set-up runs once."""
        if not self.folder.is_dir():
            raise CannotRun(f"The folder of Goal {self.goal.goal_id}, {self.folder}, is gone.")
        recipe = json.dumps([self.setup_command, str(owners_virtualenv())])
        if self.supplies.recipe != recipe:
            await self._run_setup()
            self.supplies = Supplies(recipe=recipe)

    async def _run_setup(self) -> None:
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
        """Write the commit's files, in a new tree if there is none. What set-up made stays, as does `keep`."""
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
        assert self.tree
        self.tree.renew_git(self.branch.remote.ref, commit, map(pattern_for, self.supplies.paths))

    async def _supply(self, commit: str, files: str, changed: list[str], *, for_agent: bool) -> None:
        """Bring copies and set-up up to date for `files`, in which `changed` differ from the last time."""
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
        """Remove what was supplied before, so that a dependency which has been dropped is gone, and begin again."""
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
                # Its edits must not be taken for an agent's. A check sees them, as it would in CI.
                if await setup.undo_edits(tree, only_manifests=not for_agent):
                    self.supplies = self.supplies.model_copy(update={"edits_sources": True})
                self.renew_git(commit)
            else:
                self.supplies = Supplies()

    async def _discard_supplies(self) -> set[str]:
        """Returns the untracked paths that stay, and that are no work of set-up."""
        assert self.tree
        await self.tree.git("clean", "-ffdxq")
        return set()

    async def _changed_since_supplied(self, files: str) -> list[str]:
        assert self.tree
        earlier = self.supplies.files
        if earlier in ("", files) or not self.tree.exists:
            return []
        return await self.tree.store.git.paths("diff-tree", "-r", "-z", "--name-only", "--no-renames", earlier, files)
