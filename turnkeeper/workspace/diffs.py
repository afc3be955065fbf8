"""A Goal's or a Turn's changes, for a person to read."""

from collections.abc import Sequence
from dataclasses import replace

from turnkeeper.core.models import Gate, ProtectedChange
from turnkeeper.core.text import head, printable, storable
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.git import literally

_MAX_FILES, _MAX_LINES, _MAX_CHARACTERS = 50, 1500, 150_000
_MAX_PATHS = 5000


async def _patch(branch: Branch, old: str, new: str, pathspecs: Sequence[str] = ()) -> str:
    patch = await branch.store.git("diff-tree", "-p", "--find-renames", old, new, "--", *pathspecs)
    return storable(f"{patch}\n") if patch else ""


async def of_commit(branch: Branch, commit: str) -> str:
    """Return the patch that one commit makes."""
    await branch.fetch(commit)
    return await _patch(branch, f"{commit}^", commit)


async def of_branch(branch: Branch) -> str:
    """Return the patch of all the Goal's work. If the branch is merged or deleted, it is what the Goal had landed."""
    await branch.fetch_refs()
    tip = await branch.remote.tip()
    await branch.fetch(head := tip.commit if tip else branch.head)
    fork = await branch.fork_point(head)
    return await _patch(branch, branch.start if fork == head else fork, head)


async def of_gate(branch: Branch, gate: Gate) -> str:
    """Return the patch that a Gate asks about: its protected changes, and then the rest of the work that it holds.

    Earlier Turns may have made some of the protected changes.
    """
    assert gate.protected_change and gate.protected_change.commit
    commit, paths = gate.protected_change.commit, gate.protected_change.tracked[:_MAX_PATHS]
    await branch.fetch(commit)
    protected = await _patch(branch, await _before(branch, gate.protected_change), commit, literally(paths))
    if not (work := gate.landed or (gate.held and gate.held.snapshot)):
        return protected
    return protected + await _patch(branch, work.base, commit, [f":(exclude,literal){p}" for p in paths])


async def _before(branch: Branch, change: ProtectedChange) -> str:
    """Return a git tree with the versions that the change is compared with."""
    assert change.commit
    for commit in set(change.compared_with.values()):
        await branch.fetch(commit)
    return await branch.store.tree_with(await branch.fork_point(change.commit), change.compared_with)


async def shortened(branch: Branch, commit: str, command: str) -> str:
    """Return a commit's patch within a size limit. Files that do not fit are counted, with a `command` to see them.

    A large file is shown as if it were binary.
    """
    await branch.fetch(commit)
    git = replace(branch.store.git, options=(*branch.store.git.options, "-c", "core.bigFileThreshold=512k"))
    compare = ("diff-tree", "-r", "--no-commit-id", "--no-renames", commit)
    entries, shown, room = await git.paths(*compare, "--numstat", "-z"), list[str](), _MAX_LINES
    for added, removed, path in (entry.split("\t", 2) for entry in entries):
        size = int(added) + int(removed) if added.isdecimal() else 0
        if size <= room and len(shown) < _MAX_FILES:
            shown.append(path)
            room -= size
    text = await git(*compare, "-p", "--", *literally(shown)) if shown else ""
    rest = f"\n\n{len(entries) - len(shown)} more files. See them with: {command}" if len(shown) < len(entries) else ""
    return (printable(head(text, _MAX_CHARACTERS)) + rest).strip()
