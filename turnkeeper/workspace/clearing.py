"""Freeing the disk space that a finished Goal takes on this machine."""

import asyncio
from pathlib import Path

from turnkeeper.core.models import Goal
from turnkeeper.settings import Settings
from turnkeeper.workspace import legacy_workspaces
from turnkeeper.workspace.files import remove
from turnkeeper.workspace.git import GitFailed
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.screen import enclosing_entry
from turnkeeper.workspace.tree import Tree
from turnkeeper.workspace.workspace import Workspace


async def _has_unsaved_work(space: Workspace) -> bool:
    """Whether the workspace's files differ from those that its last Turn began with. True if git cannot tell."""
    tree, supplied = Tree(space.branch.store, space.root, space.state / "git", None), space.supplied()
    try:
        return any(not (change.is_ignored or enclosing_entry(supplied, change.path)) for change in await tree.status())
    except GitFailed:
        return True


async def clear(settings: Settings, goal: Goal) -> list[Path]:
    """Delete a Goal's workspaces, check trees and logs. Its store and baseline stay, in case the Goal is reopened.

    Return the workspaces that were kept: those in use, and those of an expired lease whose edits are nowhere else.
    """
    folder, left = settings.goal_folder(goal), []
    for state in folder.glob("work-*.state"):
        root, workspace_number = state.with_suffix(""), int(state.stem.removeprefix("work-"))
        async with locked(state / "lock", patience=1) as ours:
            is_abandoned = (
                root.is_dir() and workspace_number not in goal.free_workspaces and workspace_number <= goal.workspaces
            )
            if ours is None or (
                is_abandoned and await _has_unsaved_work(Workspace(settings, goal, workspace_number, folder))
            ):
                left.append(root)
                continue
            legacy_workspaces.forget_worktree(root, state)
            checks = settings.check_tree(goal, workspace_number)
            copy = settings.review_copy(goal, workspace_number)
            for path in (root, checks, checks.with_suffix(".state"), copy, copy.with_suffix(".state"), state):
                await asyncio.to_thread(remove, path)
    records = [folder / name for name in ("turns", "reviews", "ignored")]
    for path in (*records, settings.left_out_folder(goal), *folder.glob("score-*"), *folder.glob("*.log")):
        await asyncio.to_thread(remove, path)
    return left
