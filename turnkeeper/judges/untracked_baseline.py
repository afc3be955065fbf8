"""The baseline of protected files that git does not hold: scripts outside the project, and an in-place Goal's files.

The baseline is a set of copies in the Goal's baseline folder:

    files/        Copies of the project's files, under their own names.
    outside/      Copies of scripts that live outside the project.
    shown/LABEL/  Changed files as the owner was shown them. An approval copies them into the baseline.
    rules.json    The rules at the last copying, so that only newly protected files are copied the next time.
"""

import difflib
import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from turnkeeper.core.errors import CannotRun
from turnkeeper.judges.protection_rules import Protection
from turnkeeper.workspace.files import FOREIGN_FOLDERS, clear_way, copy, walk
from turnkeeper.workspace.folder import Folder

_MAX_DIFF_BYTES = 200_000
_SMALL_BYTES = 1 << 20


def _files_differ(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return not (one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink())
    if one.is_file() and other.is_file():
        filecmp.clear_cache()  # The cache goes by size and time, which an edit can leave the same.
        return not filecmp.cmp(one, other, shallow=False)
    return one.is_file() != other.is_file()


class UntrackedBaseline:
    """The baseline copies of one Goal. Names are relative to the folder's root, or absolute for a script outside it."""

    def __init__(self, space: Folder) -> None:
        self._space = space
        self._shared = space.settings.baseline_folder(space.goal)
        self.baseline = self._shared / "files"

    def copy_of(self, name: str) -> Path:
        """Return the path of a file's baseline copy, which may not exist."""
        if name[0] == "/":
            return self._shared / "outside" / hashlib.sha256(os.fsencode(name)).hexdigest()[:16] / Path(name).name
        return self.baseline / name

    def file(self, name: str) -> Path:
        """Return the path of the file itself."""
        return Path(name).resolve() if name[0] == "/" else self._space.root / name

    def in_baseline(self) -> Iterator[str]:
        """Yield the names of the project's files that have a copy. A git Goal has none."""
        return iter(()) if self._space.tree else walk(self.baseline, skip=())

    def _present(self, rules: Protection) -> list[str]:
        """Return the protected files that an in-place Goal's folder has now. Compiled programs do not count."""
        space = self._space
        if space.tree:
            return []
        scripts = [name for name in rules.scripts if name[0] != "/" and is_script(self.file(name))]
        names = list(walk(space.root, excluding=space.settings.home))
        return [*filter(rules.covers, scripts), *(name for name in rules.among(names) if name not in rules.scripts)]

    def take_baseline(self, rules: Protection) -> None:
        """Copy each file that has not been protected until now, and each change that the owner has approved."""
        for name in rules.scripts:
            if name[0] == "/" and is_script(self.file(name)) and not self.copy_of(name).exists():
                copy(self.file(name), self.copy_of(name))
        record = self._shared / "rules.json"
        known = json.loads(record.read_text()) if record.exists() else None
        goal = self._space.goal
        if known is None and goal.place.queue and goal.launches and not self._space.tree:
            raise CannotRun(f"Goal {goal.goal_id} works in place, so its workers must all reach {goal.place.home}.")
        current = [sorted({*rules.scripts, *(known[0] if known else [])}), list(rules.protect), list(rules.unprotect)]
        if known != current:
            earlier = known and Protection(frozenset(known[0]), tuple(known[1]), tuple(known[2]), rules.folder)
            for name in self._present(rules):
                if not (earlier and earlier.covers(name)):
                    copy(self.file(name), self.copy_of(name))
            self._shared.mkdir(parents=True, exist_ok=True)
            (temporary := record.with_suffix(f".{self._space.state.stem}")).write_text(json.dumps(current))
            temporary.replace(record)
        for name, shown in self._space.goal.approved_untracked.items():
            is_here = (
                self._space.goal.place.remote is None or self._reviewed_copy(shown, "").is_dir()
            )  # Else on another host.
            if is_here and _files_differ(approved := self._reviewed_copy(shown, name), self.copy_of(name)):
                copy(approved, self.copy_of(name))

    def changed(self, rules: Protection) -> list[str]:
        """Return the protected files that have been added, edited or deleted since their baseline was taken."""
        present = self._present(rules)
        outside = [name for name in rules.scripts if name[0] == "/" and self.copy_of(name).exists()]
        names = sorted(name for name in {*present, *self.in_baseline(), *outside} if rules.covers(name))
        return [name for name in names if _files_differ(self.copy_of(name), self.file(name))]

    def put_back(self, names: list[str], root: Path) -> None:
        """Write the baseline of those files into `root`, which must be a replica and never the owner's folder."""
        for name in names:
            if name[0] != "/":
                clear_way(root, name, keep_inner_links=True)
                copy(self.copy_of(name), root / name)

    def keep_for_review(self, names: list[str], label: str) -> None:
        """Copy the files as they are now. An approval of `label` makes these copies the baseline."""
        shutil.rmtree(self._shared / "shown" / label, ignore_errors=True)
        if names:
            self._reviewed_copy(label, "").mkdir(parents=True)
        for name in names:
            copy(self.file(name), self._reviewed_copy(label, name))

    def _reviewed_copy(self, label: str, name: str) -> Path:
        return self._shared / "shown" / label / name.lstrip("/")

    def diff(self, name: str) -> str:
        """Return a patch in git's format, from a file's baseline to its present content."""

        def lines(path: Path) -> list[str]:
            if not path.is_file():
                return []
            with path.open("rb") as file:
                return file.read(_MAX_DIFF_BYTES).decode(errors="replace").splitlines()

        old, new = lines(self.copy_of(name)), lines(self.file(name))
        header = [f"diff --git a/{name} b/{name}", *([] if self.file(name).exists() else ["deleted file mode 100644"])]
        return "\n".join([*header, *difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm=""), ""])


def is_script(path: Path) -> bool:
    """Whether the path is a small, readable text file."""
    try:
        return path.is_file() and path.stat().st_size <= _SMALL_BYTES and b"\0" not in path.read_bytes()
    except OSError:
        return False


def replicate(source: Path, target: Path, excluding: Path, writable: Collection[str]) -> None:
    """Make `target` a cheap copy of the folder `source`, in which the `writable` paths can be replaced safely.

    Large files, `FOREIGN_FOLDERS` and `excluding` become links to the originals, unless they hold a writable path.
    """
    needed = {source / parent for name in writable for parent in Path(name).parents}

    def fill(folder: Path, into: Path) -> None:
        into.mkdir(parents=True)
        for entry in folder.iterdir():
            twin = into / entry.name
            if entry in needed and entry.is_dir():
                fill(entry, twin)
            elif entry.is_symlink():
                twin.symlink_to(entry.readlink() if entry.resolve().is_relative_to(source) else entry.resolve())
            elif entry.name in FOREIGN_FOLDERS or entry == excluding or not os.access(entry, os.R_OK):
                twin.symlink_to(entry)
            elif entry.is_dir():
                fill(entry, twin)
            elif entry.is_file() and entry.stat().st_size <= _SMALL_BYTES:
                shutil.copy2(entry, twin)
            else:
                twin.symlink_to(entry)

    shutil.rmtree(target, ignore_errors=True)
    fill(source, target)
