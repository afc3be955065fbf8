"""Listing and copying a workspace's files without git."""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from turnkeeper.core.protection import FOREIGN_FOLDERS

_SMALL_BYTES = 1 << 20


def walk(
    root: Path, below: str = "", but: Path | None = None, skip: Collection[str] = FOREIGN_FOLDERS
) -> Iterator[str]:
    """The files under a folder, relative to `root`, by default without other people's code."""
    if Path(below).name in skip:
        return
    for folder, folders, files in os.walk(root / below):
        folders[:] = [name for name in folders if name not in skip and Path(folder, name) != but]
        prefix = os.path.relpath(folder, root)
        yield from (name if prefix == "." else f"{prefix}/{name}" for name in files)


def is_real(path: Path) -> bool:
    """Whether no link is on the way to it. Turnkeeper is not confined, so it must never act through an agent's link."""
    return Path(os.path.realpath(path)) == path


def is_script(path: Path) -> bool:
    try:
        return path.is_file() and path.stat().st_size <= _SMALL_BYTES and b"\0" not in path.read_bytes()
    except OSError:
        return False


def copy(source: Path, target: Path) -> None:
    """Make `target` what `source` is, absent included, whatever is in the way. A link is copied as a link."""
    if blocker := next((parent for parent in target.parents if parent.is_file()), None):
        blocker.unlink()
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    target.unlink(missing_ok=True)
    if source.is_file() or source.is_symlink():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target, follow_symlinks=False)


def copy_into(root: Path, source: Path, name: str) -> None:
    """As `copy`, but never through a link that leads out of `root`."""
    for parent in reversed(Path(name).parents[:-1]):
        if (link := root / parent).is_symlink() and not link.resolve().is_relative_to(root.resolve()):
            link.unlink()
    copy(source, root / name)


def clear_way(root: Path, name: str) -> None:
    """Make `name` absent, and each folder above it a real one, so that a write there stays inside `root`."""
    for parent in reversed(Path(name).parents[:-1]):
        if (folder := root / parent).is_symlink() or folder.is_file():
            folder.unlink()
    remove(root / name)
    (root / name).parent.mkdir(parents=True, exist_ok=True)


def replicate(source: Path, target: Path, but: Path, writable: Collection[str]) -> None:
    """A stand-in for a folder. Large files and other people's code are linked, unless a `writable` path is in them."""
    needed = {source / parent for name in writable for parent in Path(name).parents}

    def fill(folder: Path, into: Path) -> None:
        into.mkdir(parents=True)
        for entry in folder.iterdir():
            twin = into / entry.name
            if entry in needed and entry.is_dir():
                fill(entry, twin)
            elif entry.is_symlink():
                twin.symlink_to(entry.readlink() if entry.resolve().is_relative_to(source) else entry.resolve())
            elif entry.name in FOREIGN_FOLDERS or entry == but or not os.access(entry, os.R_OK):
                twin.symlink_to(entry)
            elif entry.is_dir():
                fill(entry, twin)
            elif entry.is_file() and entry.stat().st_size <= _SMALL_BYTES:
                shutil.copy2(entry, twin)
            else:
                twin.symlink_to(entry)

    shutil.rmtree(target, ignore_errors=True)
    fill(source, target)


def make_writable(root: Path) -> None:
    """A check or an agent can leave a folder that git is not allowed to empty."""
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
