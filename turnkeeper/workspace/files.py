"""Listing, copying and deleting files without git."""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

# Other people's code and build output, which have tests and configuration of their own.
FOREIGN_FOLDERS = frozenset(
    ".git .venv venv site-packages node_modules .tox .nox __pycache__ target build dist vendor .gradle".split()  # noqa: SIM905
)


def walk(
    root: Path, below: str = "", excluding: Path | None = None, skip: Collection[str] = FOREIGN_FOLDERS
) -> Iterator[str]:
    """Yield the files under `root / below`, relative to `root`.

    It does not enter the folder `excluding`, nor any folder with a name in `skip`.
    """
    if Path(below).name in skip:
        return
    for folder, folders, files in os.walk(root / below):
        folders[:] = [name for name in folders if name not in skip and Path(folder, name) != excluding]
        prefix = os.path.relpath(folder, root)
        yield from (name if prefix == "." else f"{prefix}/{name}" for name in files)


def is_real(path: Path) -> bool:
    """Whether the path has no link in it. Turnkeeper is not sandboxed, so it must not follow an agent's link."""
    return Path(os.path.realpath(path)) == path


def copy(source: Path, target: Path) -> None:
    """Make `target` a copy of `source`, or delete it if `source` is missing. A link is copied as a link.

    Whatever is in the way is deleted.
    """
    if blocker := next((parent for parent in target.parents if parent.is_file()), None):
        blocker.unlink()
    remove(target)
    if source.is_file() or source.is_symlink():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target, follow_symlinks=False)


def clear_way(root: Path, name: str, *, keep_inner_links: bool = False) -> None:
    """Delete `name`, and each file or link in place of a folder above it, so that a write there stays inside `root`.

    With `keep_inner_links`, a link to another folder inside `root` stays, and the write goes through it.
    """
    for parent in reversed(Path(name).parents[:-1]):
        folder = root / parent
        may_be_link = keep_inner_links and folder.resolve().is_relative_to(root.resolve())
        if folder.is_file() or (folder.is_symlink() and not may_be_link):
            folder.unlink()
    remove(root / name)


def make_writable(root: Path) -> None:
    """Give this user full access to each folder under `root`. A command can leave one that git cannot empty."""
    for parent, folders, _ in os.walk(root):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(folder.stat().st_mode | 0o700)


def remove(path: Path) -> None:
    """Delete a file, a link or a whole folder, if it is there."""
    if not path.is_dir() or path.is_symlink():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        make_writable(path)
        shutil.rmtree(path)
