"""The store: Turnkeeper's own bare repository, which holds every snapshot, landed or not.

Nothing is ever removed from a store, so a commit in it needs no ref. No agent writes to it.
"""

import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from turnkeeper.workspace.git import Git, literally

# A cache for `Store.has`: the latest commits seen to be complete, each with the inode of its store.
_complete_commits: deque[tuple[int, str]] = deque(maxlen=1000)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` at the end, so that readers never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"tmp_{os.urandom(6).hex()}")
    yield temporary
    temporary.replace(path)


def link_or_copy(source: Path, target: Path) -> None:
    """Hard-link a file, or copy it if it is on another file system. Nothing may edit either in place."""
    with replacing(target) as temporary:
        try:
            temporary.hardlink_to(source)
        except OSError:
            shutil.copy(source, temporary)


def copy_objects(source: Path, target: Path) -> None:
    """Give the repository `target` every object of `source`, as a local `git clone` does.

    Unlike a fetch, this works the same for a shallow or partial clone, and for commits that no ref names.
    """
    # A pack counts once its index is there, so indexes go last.
    for pattern in ("objects/??/*", "objects/pack/*.pack", "objects/pack/*.promisor", "objects/pack/*.idx"):
        copy_new_files(source, target, pattern)
    for name in ("shallow", "objects/info/alternates"):
        mirror_file(source / name, target / name)


def copy_new_files(source: Path, target: Path, pattern: str) -> None:
    """Copy the files that match and that `target` lacks. They must be named after their content, as git objects are."""
    for file in source.glob(pattern):
        if not file.name.startswith(("tmp_", ".")) and not (copy := target / file.relative_to(source)).exists():
            link_or_copy(file, copy)


def mirror_file(source: Path, target: Path) -> None:
    """Make `target` a copy of `source`, or absent if that is."""
    if not source.is_file():
        target.unlink(missing_ok=True)
        return
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


class Store:
    """One bare repository in Turnkeeper's home, which may not have been created yet."""

    def __init__(self, git_dir: Path) -> None:
        self.git_dir, self.git = git_dir, Git.of(git_dir)
        # The project's branches and tags as last fetched, in the format of `packed-refs`.
        self.refs_file = git_dir / "project-refs"
        # Settings taken over from the owner's repository, such as their name and their filters.
        self.settings_file = git_dir / "owners.config"

    async def create(self, like: str) -> None:
        """Make the repository unless it exists. `like` is any commit id of the project, whose length tells the hash."""
        if self.git_dir.exists():
            return
        _complete_commits.clear()
        hashes = "sha1" if len(like) == 40 else "sha256"
        try:
            with replacing(self.git_dir) as new:
                git = Git(new.parent, env={"GIT_DEFAULT_REF_FORMAT": "files"})
                await git("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}", new.name)
                with (new / "config").open("a") as config:
                    config.write(f"[gc]\nauto = 0\npruneExpire = never\n[include]\npath = {self.settings_file.name}\n")
        except OSError:
            if not self.git_dir.exists():  # Otherwise another process has just made it.
                raise
            shutil.rmtree(new)

    async def has(self, commit: str) -> bool:
        """Whether the store has the commit with all of its files, which a killed fetch may not have brought."""
        if not self.git_dir.exists():
            return False
        key = self.git_dir.stat().st_ino, commit
        if key not in _complete_commits:
            walk = ("rev-list", "--quiet", "--objects", "--missing=allow-promisor")
            if await self.git.maybe(*walk, f"{commit}^{{commit}}", "--not", "--glob=seen", "--branches") is None:
                return False
            _complete_commits.append(key)
        return True

    async def commit(self, tree: str, parents: list[str], message: str) -> str:
        """Make a commit of a git tree, and return its id."""
        commit = await self.git.commit(tree, parents, message)
        _complete_commits.append((self.git_dir.stat().st_ino, commit))
        return commit

    async def is_ancestor(self, commit: str, descendant: str) -> bool:
        return commit == descendant or await self.git.maybe("merge-base", "--is-ancestor", commit, descendant) == ""

    async def changed_paths(self, old: str, new: str) -> list[str]:
        return await self.git.paths("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    async def patch_of(self, old: str, new: str, path: str) -> str:
        """Return the lines in which one file differs, with no context."""
        return await self.git("diff-tree", "-p", "--unified=0", old, new, "--", *literally([path]))

    async def parents_and_message(self, commit: str) -> tuple[list[str], str]:
        header, _, message = (await self.git("cat-file", "commit", commit)).partition("\n\n")
        return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")], f"{message}\n"

    async def subjects(self, commits: list[str]) -> list[str]:
        """Return the first line of the message of each of these commits that the store has."""
        listing = ("rev-list", "--no-walk", "--ignore-missing", "--no-commit-header", "--format=%s")
        return (await self.git(*listing, *commits)).split("\n") if commits else []

    async def tree_with(self, commit: str, sources: dict[str, str]) -> str:
        """Return the git tree of `commit`, with each of those paths as its source commit has it, or lacks it."""
        with tempfile.TemporaryDirectory() as folder:
            scratch = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder}
            git = replace(self.git, cwd=Path(folder), env=scratch)
            await git("read-tree", commit)
            for source in set(sources.values()):
                await git.on_paths([path for path in sources if sources[path] == source], "reset", "-q", source)
            return await git("write-tree")

    def refs(self) -> dict[str, str]:
        """Return the last fetched commit of each of the project's branches and tags, by the ref's full name."""
        lines = os.fsdecode(self.refs_file.read_bytes()).splitlines() if self.refs_file.exists() else []
        return {ref: commit for commit, _, ref in (line.partition(" ") for line in lines)}
