"""A Goal's or a Turn's changes, for a person to read."""

from collections.abc import Sequence

from turnkeeper.core import patches
from turnkeeper.core.models import Gate, ProtectedChange
from turnkeeper.core.text import storable
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.git import literally

_MAX_LINES = 1500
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

    Earlier Turns may have made some of the protected changes, so those that a refusal would undo come first.
    """
    assert gate.protected_change and gate.protected_change.commit
    change, commit = gate.protected_change, gate.protected_change.commit
    paths = [path for path in change.suspects_first if path not in change.untracked][:_MAX_PATHS]
    await branch.fetch(commit)
    before, protected = await _before(branch, change), ""
    for are_suspects in (True, False):
        if shown := [path for path in paths if (path in change.originals) == are_suspects]:
            protected += await _patch(branch, before, commit, literally(shown))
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
    """Return a commit's changes within a size limit. What does not fit is counted, with a `command` to see it."""
    return patches.shorten(await of_commit(branch, commit), _MAX_LINES).as_text(f"See it all with: {command}")
