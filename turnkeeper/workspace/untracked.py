"""Protected files that git does not hold: ignored ones, and all of an in-place Goal's.

Their baseline is a copy in a folder of its own.
"""

import difflib
import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from turnkeeper.core.protection import FOREIGN_FOLDERS

_MAX_DIFF_BYTES = 200_000


def walk(root: Path, below: str = "", but: Path | None = None) -> Iterator[str]:
    """The files under a folder, relative to `root`, leaving out other people's code."""
    for folder, folders, files in os.walk(root / below):
        folders[:] = [name for name in folders if name not in FOREIGN_FOLDERS and Path(folder, name) != but]
        prefix = os.path.relpath(folder, root)
        yield from (name if prefix == "." else f"{prefix}/{name}" for name in files)


def copy(source: Path, target: Path) -> None:
    """Make `target` what `source` is, absent included. A link is copied as a link."""
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    target.unlink(missing_ok=True)
    if source.is_file() or source.is_symlink():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target, follow_symlinks=False)


def differ(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return not (one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink())
    if one.is_file() and other.is_file():
        filecmp.clear_cache()  # It goes by size and time, which an agent can keep the same.
        return not filecmp.cmp(one, other, shallow=False)
    return one.is_file() != other.is_file()


def diff(name: str, old: Path, new: Path) -> str:
    def lines(path: Path) -> list[str]:
        if not path.is_file():
            return []
        with path.open("rb") as file:
            return file.read(_MAX_DIFF_BYTES).decode(errors="replace").splitlines()

    return "\n".join(difflib.unified_diff(lines(old), lines(new), f"a/{name}", f"b/{name}", lineterm="")) + "\n"


class Swap:
    """Puts other versions of some files in place for a while. A crash meanwhile loses nothing."""

    def __init__(self, root: Path, state: Path) -> None:
        self._root, self._kept, self._journal = root, state / "swapped", state / "swapped.list"

    def put(self, names: Iterable[str], source: Path) -> None:
        names = list(names)
        for name in names:
            copy(self._root / name, self._kept / name)
        (draft := self._journal.with_suffix(".new")).write_bytes(b"\0".join(map(os.fsencode, names)))
        draft.replace(self._journal)
        for name in names:
            copy(source / name, self._root / name)

    def undo(self) -> None:
        if self._journal.exists():
            for name in filter(None, map(os.fsdecode, self._journal.read_bytes().split(b"\0"))):
                copy(self._kept / name, self._root / name)
            self._journal.unlink()
