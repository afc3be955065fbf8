"""The check tree: a commit as a fresh clone has it, plus what set-up makes. No agent ever runs in it."""

import asyncio
import os
import posixpath

from turnkeeper.workspace.folder import Folder
from turnkeeper.workspace.tree import Tree

# The only untracked folders that stay between checks, beside supplies. Each is either deleted when a manifest changes,
# or belongs to a tool that knows when they are stale.
_CACHES = ("node_modules/", ".venv/", ".tox/", ".nox/", ".gradle/", ".mypy_cache/", ".ruff_cache/")


class CheckTree(Folder):
    """The folder in which a git Goal's checks run. Its files come only from commits, copies and set-up."""

    def open(self, lock: int) -> None:
        """Connect the folder to the store. Its git commands will hold `lock`, which is that of its workspace."""
        # A clone on another machine does not have the owner's choice of line endings.
        self.tree = Tree(self.branch.store, self.root, self.state / "git", lock, ("-c", "core.autocrlf=false"))

    async def remove(self) -> None:
        """Delete the tree with its caches, so that the next check runs in a wholly new one."""
        assert self.tree
        try:
            await asyncio.to_thread(self.tree.remove)
        except PermissionError:  # A check has left files of another user, as Docker does. They can only be moved.
            self.root.rename(self.root.with_name(f"unremovable-{os.urandom(4).hex()}"))

    async def check_out(self, commit: str) -> Tree:
        """Write the commit's files without running set-up, which is enough for a rebase."""
        is_rust = (self.root / "Cargo.toml").exists() or (self.folder / "Cargo.toml").exists()
        keep = [*_CACHES, *(["target/"] if is_rust else [])]
        try:
            return await self._check_out(commit, keep, keep_ignored=False)
        except PermissionError:
            await self.remove()
            return await self._check_out(commit, keep, keep_ignored=False)

    async def reset(self, commit: str | None) -> None:
        """Make the tree a clean copy of the commit, and run set-up if it is due. Raise `SetupFailed` if that fails."""
        assert commit
        await self.branch.fetch(commit)
        _, changed = await asyncio.gather(self.check_out(commit), self._changed_since_supplied(commit))
        if ".gitattributes" in map(posixpath.basename, changed):  # It can change how any other file is written.
            await self.remove()
            await self.check_out(commit)
        await self._supply(commit, commit, changed, for_agent=False)

    async def put_back(self, commit: str, baseline: str, paths: list[str], *, set_up_again: bool) -> None:
        """Restore those paths from the git tree `baseline`, while the rest of `commit` stays checked out."""
        assert self.tree
        await self.tree.git.on_paths(paths, "restore", f"--source={baseline}", "--staged", "--worktree")
        if set_up_again:
            await self._supply_afresh(commit, list(self.supplies.copied), for_agent=False)
        self.renew_git(commit)
