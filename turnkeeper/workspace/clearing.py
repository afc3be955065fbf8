"""Freeing the disk that a finished Goal takes on this host."""

import asyncio
import shutil
from pathlib import Path

from turnkeeper.core.models import Goal
from turnkeeper.settings import Settings
from turnkeeper.workspace.files import make_writable
from turnkeeper.workspace.git import Git, registration
from turnkeeper.workspace.locks import locked


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        make_writable(path)
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


async def _has_unsaved_work(git: Git) -> bool:
    """Edits, or commits that no branch has. If git cannot tell, it may."""
    commits = ("rev-list", "-1", "HEAD", "--not", "--branches", "--glob=seen")
    return await git.maybe("status", "--porcelain") != "" or await git.maybe(*commits) != ""


async def clear(settings: Settings, goal: Goal) -> list[Path]:
    """The baseline of its protected files stays, in case the Goal is reopened.

    Returns the worktrees that it left: one that is in use, and one of an expired lease, whose edits are nowhere else.
    """
    folder, left = settings.goal_folder(goal), []
    for state in folder.glob("work-*.state"):
        worktree, slot = state.with_suffix(""), int(state.stem.removeprefix("work-"))
        async with locked(state / "lock", patience=1) as ours:
            admin = registration(worktree, state)
            is_abandoned = admin and worktree.is_dir() and slot not in goal.free_slots and slot <= goal.slots
            if ours is None or (is_abandoned and await _has_unsaved_work(Git(worktree))):
                left.append(worktree)
                continue
            # Not `git worktree prune`, which would also forget the owner's worktrees on a drive that is away.
            for path in filter(None, [worktree, admin, state]):
                await asyncio.to_thread(_remove, path)
    for path in (folder / "turns", *folder.glob("*.log")):
        await asyncio.to_thread(_remove, path)
    return left
