"""Freeing the disk that a finished Goal takes on this host."""

import asyncio
import shutil
from pathlib import Path

from turnkeeper.core.models import Goal
from turnkeeper.settings import Settings
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.worktree import make_writable


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        make_writable(path)
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


async def clear(settings: Settings, goal: Goal) -> None:
    """The baseline of its protected files stays, in case the Goal is reopened."""
    folder = settings.goal_folder(goal)
    for state in folder.glob("work-*.state"):
        async with locked(state / "lock", patience=1) as ours:
            if ours is None:
                continue
            # Not `git worktree prune`, which would also forget the owner's worktrees on a drive that is away.
            registration = [(state / "git-dir").resolve()] if (state / "git-dir").is_symlink() else []
            for path in (state.with_suffix(""), *registration, state):
                await asyncio.to_thread(_remove, path)
    for path in (folder / "turns", *folder.glob("*.log")):
        await asyncio.to_thread(_remove, path)
