"""A folder that holds a commit's files, and Turnkeeper's own view of it.

That view is a private git folder, with its own HEAD and index, on top of the store. So nothing that an agent does to
the `.git` in the tree hides a change, or makes Turnkeeper run a hook.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from turnkeeper.core.errors import CannotRun
from turnkeeper.workspace import disposable_git
from turnkeeper.workspace.files import make_writable, remove
from turnkeeper.workspace.git import Git, GitFailed, literally
from turnkeeper.workspace.store import Store

_FEW_FILES = 50


class MergeConflict(Exception):
    """A snapshot does not apply to the commit that is checked out. The message lists the paths in conflict."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(", ".join(paths[:20]))
        self.paths = paths


@dataclass(frozen=True)
class Change:
    """One entry of `git status`. The path of a folder that git does not look into ends with a slash."""

    code: str
    path: str

    @property
    def is_ignored(self) -> bool:
        return self.code == "!!"

    @property
    def is_deleted(self) -> bool:
        return self.code == " D"

    @property
    def is_untracked(self) -> bool:
        return self.code in ("??", "!!")


def pattern_for(path: str) -> str:
    """Return the `.gitignore` pattern that matches exactly this path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path.rstrip("/")).replace("\n", "?")


class Tree:
    """A working tree at `path`, whose HEAD and index are in `git_dir` and whose objects are in the store."""

    def __init__(self, store: Store, path: Path, git_dir: Path, lock: int | None, options: Sequence[str] = ()) -> None:
        path = path.parent.resolve() / path.name  # So that any link on the way to a file is one inside the tree.
        self.store, self.path, self.git_dir = store, path, git_dir
        self.git = Git(path, (f"--git-dir={git_dir}", f"--work-tree={path}", *options), lock=lock)

    @property
    def exists(self) -> bool:
        """Whether the folder is there, and is attached to this store."""
        link = self.git_dir / "commondir"
        return self.path.is_dir() and link.exists() and link.read_bytes() == os.fsencode(self.store.git_dir)

    def remove(self) -> None:
        remove(self.git_dir)
        remove(self.path)

    def attach(self) -> None:
        """Make the folder a tree of the store, with an empty index. Files that it has are left."""
        self.path.mkdir(parents=True, exist_ok=True)
        self.git_dir.mkdir(parents=True, exist_ok=True)
        disposable_git.link_git_crypt_keys(self.store, self.git_dir)
        (self.git_dir / "commondir").write_bytes(os.fsencode(self.store.git_dir))

    def point_at(self, commit: str) -> None:
        """Set HEAD, which `status` and `apply` compare with, and delete the lock and markers that a killed git left."""
        for leftover in ("index.lock", "MERGE_MSG", "MERGE_HEAD", "MERGE_MODE", "CHERRY_PICK_HEAD"):
            (self.git_dir / leftover).unlink(missing_ok=True)
        (self.git_dir / "HEAD").write_text(f"{commit}\n")

    async def checkout(self, commit: str, keep: Iterable[str] = (), *, keep_ignored: bool = False) -> None:
        """Make the files exactly that commit's, apart from those that match a pattern in `keep`."""
        self.point_at(commit)
        clean = ("clean", "-ffdq" if keep_ignored else "-ffdxq", *(f"--exclude={pattern}" for pattern in keep))
        if await self._update_few_files(commit, clean, may_differ=not keep_ignored):
            return
        for may_retry in (True, False):
            try:
                await self.git("read-tree", "-u", "--reset", commit)
                await self.git(*clean)
                return
            except GitFailed as failure:
                if may_retry:
                    await asyncio.to_thread(make_writable, self.path)
                elif re.search("smudge filter .* failed", str(failure)):
                    raise CannotRun(f"A filter in .gitattributes does not work in a clone: {failure}") from None
                else:
                    raise

    async def _update_few_files(self, commit: str, clean: tuple[str, ...], *, may_differ: bool) -> bool:
        """Check out a commit by writing only the files that differ. Return False if the tree needs a full reset.

        This is the usual case, and takes half as long in a large repository, though it still looks at every file. It
        applies if nothing has touched the tracked files since they were last indexed, and few of them differ from the
        commit. Where ignored files are kept, none may differ, since another `.gitignore` changes what to clean.
        """
        if not (self.git_dir / "index").exists():
            return False
        compare = ("diff-index", "-z", "--name-only", "--no-renames", "--ignore-submodules=dirty")
        on_disk, indexed, cleaned = await asyncio.gather(
            self.git.maybe(*compare, commit), self.git.maybe(*compare, "--cached", commit), self.git.maybe(*clean)
        )
        if indexed is None or cleaned is None or on_disk != indexed:
            return False
        if not (paths := indexed.split("\0")[:-1]):
            return True
        if may_differ and len(paths) <= _FEW_FILES:
            with suppress(GitFailed):
                await self.git.on_paths(paths, "checkout", "--quiet", "--no-overlay", commit)
                return True
        return False

    def renew_git(self, ref: str | None, commit: str, excludes: Iterable[str] = ()) -> None:
        """Give the tree a new disposable `.git`, in which the files are as they are in Turnkeeper's index."""
        disposable_git.write(self.path / ".git", self.store, ref, commit, self.git_dir / "index", excludes)

    async def status(self) -> list[Change]:
        """Return every file that differs from HEAD or is not in it. It never runs git inside a submodule."""
        listing = ("--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty", "--no-renames")
        entries = await self.git.paths("status", "--porcelain", "-z", *listing)
        return [Change(entry[:2], entry[3:]) for entry in entries]

    async def apply(self, snapshot: str, excluding: list[str]) -> None:
        """Cherry-pick a snapshot without committing, except for the `excluding` paths, or raise `MergeConflict`."""
        conflicts = await self._conflicts_of(self.git("cherry-pick", "--no-commit", "--mainline=1", snapshot))
        if others := [path for path in conflicts if path not in excluding]:
            raise MergeConflict(others)
        if tracked := await self.in_commit("HEAD", excluding):
            await self.git.on_paths(tracked, "checkout", "HEAD")

    async def merge(self, commit: str) -> list[str]:
        """Merge a commit into the files without committing. Return the paths that are left with conflicts."""
        git = await self.git.with_identity()
        options = ("--no-commit", "--no-ff", "--no-squash", "--no-verify-signatures", "--no-autostash")
        return await self._conflicts_of(git("merge", "--quiet", *options, commit))

    async def _conflicts_of(self, command: Awaitable[str]) -> list[str]:
        try:
            await command
        except GitFailed:
            if paths := await self.git.paths("diff", "--name-only", "--diff-filter=U", "-z"):
                return paths
            raise
        return []

    async def in_commit(self, commit: str, paths: list[str]) -> list[str]:
        """Return those of the files or folders that the commit has. They go on a command line, so give only a few."""
        listed = await self.git.paths("ls-tree", "-z", "--name-only", commit, "--", *literally(paths)) if paths else []
        return [path for path in listed if path in paths]
