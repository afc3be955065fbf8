"""Taking over a workspace that release 0.2.1 or earlier left. With git, that is a linked worktree."""

import json
import os
from contextlib import suppress
from pathlib import Path

from turnkeeper.workspace.files import remove
from turnkeeper.workspace.folder import Folder, Supplies

_LINK = "git-dir"


def is_linked_worktree(state: Path) -> bool:
    """Whether the workspace with this state folder is still a linked worktree of the owner's repository."""
    return (state / _LINK).is_symlink()


def forget_worktree(root: Path, state: Path) -> None:
    """Remove the worktree's entry from the owner's repository, unless git has since given that name to another."""
    with suppress(OSError):
        entry = (state / _LINK).resolve()
        if (entry / os.fsdecode((entry / "gitdir").read_bytes().removesuffix(b"\n"))).parent.resolve() == root:
            remove(entry)
    (state / _LINK).unlink(missing_ok=True)


def adopt_setup_mark(space: Folder) -> None:
    """Carry over the record that an in-place Goal's set-up has run, since it may not be safe to run twice."""
    if (mark := space.state / "setup.mark").exists():
        space.supplies = Supplies(recipe=mark.read_text(encoding="utf-8"))
        mark.unlink(missing_ok=True)


async def adopt_worktree(space: Folder, base: str | None) -> None:
    """Turn a linked worktree into a tree of the store. Its files stay, so a Turn that began on `base` can go on."""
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
