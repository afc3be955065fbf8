"""Bringing files that git does not hold from the owner's checkout into a workspace or a check tree."""

import asyncio
import os
import posixpath
import shutil
from pathlib import Path, PurePosixPath

from turnkeeper.agents import FOOTPRINTS
from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import Goal
from turnkeeper.core.patterns import anchored
from turnkeeper.workspace.files import clear_way
from turnkeeper.workspace.git import Git
from turnkeeper.workspace.screen import Installs, is_named_like_a_secret
from turnkeeper.workspace.tree import Tree, pattern_for

INCLUDE_FILE = ".worktreeinclude"
# What agents read before they start. People often keep these out of git.
INSTRUCTIONS = [pattern for agent in FOOTPRINTS.values() for pattern in agent.instructions]
_MAX_PLAN_FILES = 500


def plan_paths(goal: Goal) -> dict[str, str]:
    """Map the full path of each of the Goal's plans that is inside the repository to its path in the repository."""
    checkout = goal.place.checkout
    inside = (source for source in goal.plans if checkout and Path(source).is_relative_to(checkout))
    return {source: Path(source).relative_to(checkout or "").as_posix() for source in inside}


def _patterns(goal: Goal) -> list[str]:
    """Return the patterns of `--copy` and of the project's `.worktreeinclude`."""
    place = goal.place
    assert place.checkout
    patterns = [anchored(pattern) for pattern in goal.spec.copy]
    if place.folder != place.checkout:  # A pattern with a slash in it may be meant from the Goal's folder.
        folder = pattern_for(place.folder.relative_to(place.checkout).as_posix())
        patterns += [f"{folder}/{each.lstrip('/')}" for each in patterns if "/" in each[:-1] and each[0] != "!"]
    if (file := place.checkout / INCLUDE_FILE).is_file():
        try:
            patterns = [*file.read_text(encoding="utf-8-sig").splitlines(), *patterns]
        except UnicodeDecodeError:
            raise CannotRun(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    return [each.rstrip() for each in patterns if each.strip() and not each.startswith("#")]


async def _untracked(checkout: Path, patterns: list[str], *, skip_installs: bool) -> list[str]:
    """Return the checkout's untracked files that match one of the patterns."""
    if not patterns or not (checkout / ".git").exists():  # A cluster's worker has no checkout.
        return []
    listed = await Git(checkout).paths("ls-files", "-z", "--others", "--ignored", *(f"--exclude={p}" for p in patterns))
    installs = Installs(checkout)
    return [path for path in listed if not path.endswith("/") and not (skip_installs and installs.folder_of(path))]


async def requested_files(goal: Goal) -> list[str]:
    """Return the files that the owner wants both agents and checks to have."""
    assert goal.place.checkout
    return await _untracked(goal.place.checkout, _patterns(goal), skip_installs=False)


async def agent_files(goal: Goal) -> list[str]:
    """Return the files that an agent gets by default: its instructions, and each plan with the rest of its folder."""
    checkout, plans = goal.place.checkout, plan_paths(goal).values()
    assert checkout
    folders = [f"{pattern_for(folder)}/" if folder else "/*.md" for folder in map(posixpath.dirname, plans)]
    instructions = await _untracked(checkout, INSTRUCTIONS, skip_installs=True)
    beside = await _untracked(checkout, [*folders, *map(pattern_for, plans)], skip_installs=True)
    return [*instructions, *[path for path in beside if not is_named_like_a_secret(path)][:_MAX_PLAN_FILES]]


async def left_behind(goal: Goal) -> tuple[list[str], list[str]]:
    """Return the owner's uncommitted files, and then the ignored ones, that an agent will not have. Installs aside."""
    checkout = goal.place.checkout
    assert checkout
    entries = await Git(checkout).paths("status", "--porcelain", "-z", "--no-renames", "--ignored=matching")
    brought = [] if goal.place.queue and goal.place.remote else [*await requested_files(goal), *await agent_files(goal)]
    brought += [f"{folder}/" for path in brought for folder in PurePosixPath(path).parents]
    installs, known = Installs(checkout), {*brought, INCLUDE_FILE}
    missing = [entry for entry in entries if entry[3:] not in known and not installs.folder_of(entry[3:])]
    return [entry[3:] for entry in missing if entry[0] != "!"], [entry[3:] for entry in missing if entry[0] == "!"]


def stamp(checkout: Path, root: Path, path: str) -> str:
    """Return a text that changes whenever the owner's file or its copy under `root` does."""
    infos = [file.stat() if file.exists() else None for file in (checkout / path, root / path)]
    return " ".join(f"{info.st_size}@{info.st_mtime_ns}" if info else "-" for info in infos)


async def refresh(checkout: Path, tree: Tree, stamps: dict[str, str]) -> dict[str, str]:
    """Copy each file whose stamp has changed, unless the tree's commit has it. Return the new stamps."""
    if not stamps:
        return {}
    tracked = set(await tree.git.paths("ls-files", "-z"))

    def copy(path: str) -> str:
        original = checkout / path
        if stamp(checkout, tree.path, path) != stamps[path] and os.path.lexists(original):
            clear_way(tree.path, path)
            (tree.path / path).parent.mkdir(parents=True, exist_ok=True)
            leads_out = original.is_file() and not original.resolve().is_relative_to(checkout)
            shutil.copy2(original, tree.path / path, follow_symlinks=leads_out)
        return stamp(checkout, tree.path, path)

    return await asyncio.to_thread(lambda: {path: copy(path) for path in stamps if path not in tracked})
