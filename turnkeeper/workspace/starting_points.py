"""Commits that Turnkeeper makes itself, on top of the branch: a merge, a revert, and a return of earlier tests.

Where one cannot land as it is, it becomes the starting point of a Turn, whose agent finishes it.
"""

from dataclasses import dataclass

from turnkeeper.workspace.git import literally
from turnkeeper.workspace.store import Store
from turnkeeper.workspace.tree import MergeConflict, Tree

_RESTORING = "Bring back the earlier tests\n"


@dataclass(frozen=True)
class Merge:
    """The commit of a merge or a revert. The files that are listed in `conflicts` have git's conflict markers in it."""

    commit: str
    conflicts: list[str]


async def merge(tree: Tree, base: str, other: str, message: str) -> Merge:
    """Merge the commit `other` into `base`, which `tree` has checked out."""
    if conflicts := await tree.merge(other):
        await tree.git("add", "--update")
    return Merge(await tree.store.commit(await tree.git("write-tree"), [base, other], message), conflicts)


async def revert(tree: Tree, base: str, commit: str) -> Merge:
    """Undo `commit` on top of `base`, which `tree` has checked out."""
    store, conflicts = tree.store, []
    undo = await store.commit(f"{commit}^^{{tree}}", [commit], "Revert\n")
    try:
        await tree.apply(undo, excluding=[])
    except MergeConflict as conflict:
        conflicts = conflict.paths
        await tree.git("add", "--update")
    return Merge(await store.commit(await tree.git("write-tree"), [base], "Revert\n"), conflicts)


async def conflict_markers_in(store: Store, commit: str, parents: list[str]) -> list[str]:
    """Return the files of a commit that have conflict markers, and that had none in any parent."""

    async def marked(revision: str, paths: set[str]) -> set[str]:
        search = ("grep", "-Ilz", "-E", "^(<{7}|>{7}) ", revision, "--", *literally(paths))
        found = await store.git.maybe(*search) if paths else None
        return {entry.partition(":")[2] for entry in (found or "").split("\0") if entry}

    changed = [set(await store.changed_paths(parent, commit)) for parent in parents]
    paths = await marked(commit, set.intersection(*changed))
    for parent in parents:
        paths -= await marked(parent, paths)
    return sorted(paths)


async def restore(tree: Tree, base: str, refused: str, originals: dict[str, str]) -> str:
    """Undo the changes that the commit `refused` has to some paths, on top of `base`, which `tree` has checked out.

    `originals` gives the commit that has each path's earlier version. What later commits added to such a file is kept,
    unless it touches the same lines. The whole earlier version then comes back.
    """
    store = tree.store
    undo = await store.commit(await store.tree_with(refused, originals), [refused], _RESTORING)
    try:
        await tree.apply(undo, excluding=[])
    except MergeConflict as conflict:
        await tree.git.on_paths(conflict.paths, "reset", "-q", undo)
    return await store.commit(await tree.git("write-tree"), [base], _RESTORING)
