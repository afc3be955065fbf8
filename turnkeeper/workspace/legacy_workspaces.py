"""Taking over a workspace that release 0.2.1 or earlier left. With git, that is a linked worktree."""

import json
import os
from contextlib import suppress
from pathlib import Path

from turnkeeper.workspace.files import remove
from turnkeeper.workspace.folder import Folder, Supplies

_LINK = "git-dir"


def is_linked_worktree(state: Path) -> bool:
    return (state / _LINK).is_symlink()


def forget_worktree(root: Path, state: Path) -> None:
    """Remove the worktree's entry from the owner's repository, unless git has since given that name to another."""
    with suppress(OSError):
        entry = (state / _LINK).resolve()
        if (entry / os.fsdecode((entry / "gitdir").read_bytes().removesuffix(b"\n"))).parent.resolve() == root:
            remove(entry)
    (state / _LINK).unlink(missing_ok=True)


def adopt_setup_mark(space: Folder) -> None:
    """In place, set-up has run in the owner's own folder, and may be one that cannot run twice."""
    if (mark := space.state / "setup.mark").exists():
        space.supplies = Supplies(recipe=mark.read_text(encoding="utf-8"))
        mark.unlink(missing_ok=True)


async def adopt_worktree(space: Folder, base: str | None) -> None:
    """The files stay as they are, so a Turn that began on `base` goes on with all of its work."""
    if not is_linked_worktree(space.state):
        return
    assert space.tree
    if base and space.root.is_dir():
        await space.branch.fetch_refs()
        await space.branch.fetch(base)
        made = space.state / "made.mark"
        space.supplies = Supplies(paths=json.loads(made.read_bytes()) if made.exists() else [])
        space.tree.attach()
        space.tree.point_at(base)
        await space.tree.git("read-tree", base)
        space.renew_git(base)
    forget_worktree(space.root, space.state)
