"""Where an agent works: a tree that one attempt has to itself, or the Goal's own folder with `--in-place`.

Each workspace of a git Goal has a check tree beside it, and one lock covers both.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path

from turnkeeper.core.models import Goal, Snapshot
from turnkeeper.settings import Settings
from turnkeeper.workspace import copies, legacy_workspaces, setup
from turnkeeper.workspace.branch import CommitMissing
from turnkeeper.workspace.check_tree import CheckTree
from turnkeeper.workspace.files import copy, is_real, remove, walk
from turnkeeper.workspace.folder import Folder, SetupFailed
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.screen import INSTALL_REASON, Installs
from turnkeeper.workspace.store import link_or_copy
from turnkeeper.workspace.tree import MergeConflict, Tree

_MAX_SET_ASIDE = 200


class Workspace(Folder):
    """One of a Goal's numbered folders for agents. Enter `locked` before using it."""

    def __init__(self, settings: Settings, goal: Goal, workspace_number: int, logs: Path) -> None:
        super().__init__(settings, goal, settings.workspace_root(goal, workspace_number), logs)
        self._number = workspace_number

    @cached_property
    def check_tree(self) -> CheckTree:
        tree = CheckTree(self.settings, self.goal, self.settings.check_tree(self.goal, self._number), self.logs)
        tree.approvals, tree.interrupt = self.approvals, self.interrupt
        return tree

    def update_goal(self, goal: Goal) -> None:
        """Work with a newer state of the Goal from now on."""
        self.goal = self.checks.goal = goal

    @property
    def checks(self) -> Folder:
        """The folder in which this workspace's work is checked: its check tree, or itself with `--in-place`."""
        return self.check_tree if self.goal.branch else self

    @asynccontextmanager
    async def locked(self, patience: float, base: str | None = None) -> AsyncIterator[bool]:
        """Lock the workspace and its check tree. Yield False if another attempt still has it after `patience` seconds.

        `base` is the commit on which the Turn in the workspace began. Only a workspace of an older release needs it.
        """
        if self.goal.place.checkout is None:
            legacy_workspaces.adopt_setup_mark(self)
            yield True
            return
        async with locked(self.state / "lock", patience) as lock:
            if lock is None:
                yield False
                return
            # Git commands inherit this lock, so this waits for any that a killed attempt has left running.
            async with locked(self.state / "git-input.lock") as shared:
                assert shared is not None
                self.tree = Tree(self.branch.store, self.root, self.state / "git", shared)
                self.check_tree.open(shared)
                await legacy_workspaces.adopt_worktree(self, base)
                yield True

    async def end_leftovers(self) -> None:
        """End whatever an earlier attempt left running here or in the check tree."""
        for folder in {self, self.checks}:
            if folder.is_in_use:
                await folder.shell.clear()

    @property
    def turn(self) -> str | None:
        """The `effect_id` of the Turn that the folder was last made ready for."""
        file = self.state / "turn.mark"
        return file.read_text(encoding="utf-8") if file.exists() and (not self.tree or self.tree.exists) else None

    @turn.setter
    def turn(self, effect_id: str) -> None:
        (self.state / "turn.mark").write_text(effect_id, encoding="utf-8")

    async def reset(self, commit: str | None, earlier: Snapshot | None = None, todo_id: str | None = None) -> None:
        """Make the folder hold that commit, set up and ready for an agent. Ignored files stay as they are.

        For a retry, `earlier` is the Todo's rejected work. It is applied on top unless it conflicts, and the ignored
        files that were kept for `todo_id` come back.
        """
        if not (self.tree and commit):
            return await super().reset(None)
        self.turn = ""
        tree, files = await self._check_out(commit, [], keep_ignored=True), commit
        if earlier:
            try:
                await self.branch.fetch(earlier.commit)
                await tree.apply(earlier.commit, excluding=list(copies.plan_paths(self.goal).values()))
                files = await tree.git("write-tree")
            except MergeConflict, CommitMissing:
                await self._check_out(commit, [], keep_ignored=True)
        changed = await self._changed_since_supplied(files) if self.setup_command else []
        try:
            await self._supply(commit, files, changed, for_agent=True)
        except SetupFailed:
            if files == commit:  # Otherwise the rejected work may have broken set-up, and the agent can mend that.
                raise
        if todo_id:
            await asyncio.to_thread(self._bring_back_ignored, todo_id)

    async def _discard_supplies(self) -> set[str]:
        """Delete only the supplies, since other untracked files may be the agent's. Return the paths of those."""
        assert self.tree
        had = self.supplies
        if had.paths or had.empty_folders or had.before_setup is not None:
            present, empty = await setup.untracked_paths(self.tree)
            made = set(had.paths) if had.before_setup is None else set(present) - set(had.before_setup)
            for path in [*made.intersection(present), *empty]:
                await asyncio.to_thread(remove, self.root / path)
                with suppress(OSError):
                    os.removedirs((self.root / path).parent)  # It stops at the first that is not empty.
            self.folder.mkdir(parents=True, exist_ok=True)
        installs = Installs(self.root)
        return {path for path in (await setup.untracked_paths(self.tree))[0] if not installs.folder_of(path)}

    def supplied(self) -> dict[str, str]:
        """Return the paths that are not the agent's work, each with the reason to report, or "" to report none."""
        had, checkout = self.supplies, self.goal.place.checkout
        assert checkout

        def reason(path: str) -> str:
            if path not in had.copied:
                return "set-up made it"
            is_untouched = copies.stamp(checkout, self.root, path) == had.copied[path]
            return "" if is_untouched else "it was copied from the owner's checkout"

        return {path: reason(path) for path in had.paths}

    def set_aside(self, todo_id: str, ignored: list[str], left_out: dict[str, str]) -> None:
        """Save what a snapshot lacks: ignored files for a retry in any workspace, and left-out files for the owner."""
        supplied = set(self.supplies.paths)
        own = [path for path, reason in left_out.items() if reason != INSTALL_REASON and path not in supplied]
        remove(folder := self.settings.ignored_folder(self.goal, todo_id))
        _keep(self.root, folder, ignored)
        _keep(self.root, self.settings.left_out_folder(self.goal) / todo_id, own)

    def _bring_back_ignored(self, todo_id: str) -> None:
        folder = self.settings.ignored_folder(self.goal, todo_id)
        for path in walk(folder, skip=()):
            target = self.root.resolve() / path
            if not os.path.lexists(target) and is_real(target):
                copy(folder / path, target)


def _keep(source: Path, target: Path, paths: Iterable[str]) -> None:
    for path in list(paths)[:_MAX_SET_ASIDE]:
        if (source / path).is_file() and not (source / path).is_symlink():
            with suppress(OSError):  # Something of another kind is in the way, or the file cannot be read.
                link_or_copy(source / path, target / path)
