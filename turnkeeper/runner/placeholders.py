"""The placeholders of an agent's own sandbox, and how they are kept apart from its work.

To keep a command from creating a path, a sandbox that is made of mounts needs something there to mount over. So while
a command runs, the workspace holds empty files and folders that nobody wrote, and that cannot be added or deleted.
"""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from turnkeeper.agents import FOOTPRINTS

_NAMES = [name for footprint in FOOTPRINTS.values() for name in footprint.placeholders]


def is_placeholder(path: Path) -> bool:
    """Whether the path has a placeholder's name, and is an empty file that nobody may write to."""
    if not any(map(path.match, _NAMES)):
        return False
    try:
        status = path.lstat()
    except OSError:  # Its command has just ended.
        return True
    return stat.S_ISREG(status.st_mode) and not status.st_size and not status.st_mode & 0o222


def remove_placeholders(folders: Iterable[Path], names: Sequence[str]) -> None:
    """Delete the placeholders that stay behind if an agent is killed during a command."""
    for path in [folder.resolve() / name for folder in folders for name in names]:
        if path.parent.resolve() == path.parent:
            with suppress(OSError):
                if is_placeholder(path):
                    path.unlink()
                else:
                    path.rmdir()  # This fails unless it is an empty folder.


def ignore_placeholders(root: Path, folders: Iterable[Path], names: Sequence[str]) -> None:
    """Have the workspace's own git ignore the placeholders. Otherwise `git add -A` and `git clean` would fail."""
    missing = [folder / name for folder in folders for name in names if not os.path.lexists(folder / name)]
    # After a crash this `.git` is as the agent left it, so a link in it must not be followed.
    exclude = root.resolve() / ".git/info/exclude"
    if exclude.resolve() == exclude:
        with suppress(OSError), exclude.open("ab") as file:
            file.writelines(b"\n/" + os.fsencode(path.relative_to(root)) for path in missing)
