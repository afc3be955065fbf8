"""Taking an agent's work out of its workspace, as one commit in the store.

The files on disk are the work, whatever the agent has or has not committed. They are compared with the Turn's base
through Turnkeeper's own index, screened (`screen.py`), and committed on that base. If the agent has checked out another
commit, the files are committed on that one and then rebased, so that only the agent's own change lands.
"""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from turnkeeper.core.errors import CannotLand
from turnkeeper.core.models import Screening, Snapshot
from turnkeeper.core.screening import ScreenedSnapshot, named
from turnkeeper.runner.placeholders import is_placeholder
from turnkeeper.workspace import disposable_git
from turnkeeper.workspace.files import is_real, remove, walk
from turnkeeper.workspace.git import GitFailed
from turnkeeper.workspace.screen import INSTALL_FOLDERS, INSTALL_REASON, Screen, enclosing_entry
from turnkeeper.workspace.submodules import edits_in_submodules
from turnkeeper.workspace.tree import Change, MergeConflict, Tree
from turnkeeper.workspace.workspace import Workspace

_MAX_OWN_COMMITS = 1000


@dataclass(frozen=True)
class Tick:
    """The edit that marks a Todo as done in its plan."""

    path: str
    edit: Callable[[bytes], bytes]
    # Whether to commit the tick even if no other file has changed. That is for a Todo that needs no change.
    even_alone: bool


@dataclass(frozen=True)
class CommitDetails:
    """What Turnkeeper itself puts into a Turn's commit: its message, and the state of the plans."""

    message: str
    # The Goal's plans that are in its repository. An agent's edits to them do not land.
    plans: list[str]
    tick: Tick | None = None
    # The commit that this one merges.
    merged: str | None = None

    def parents(self, base: str) -> list[str]:
        return [base, self.merged] if self.merged else [base]


async def take_snapshot(space: Workspace, base: str, details: CommitDetails, todo_id: str) -> ScreenedSnapshot:
    """Commit the workspace's files on `base`. Return the commit, if anything changed, and what screening found."""
    tree, goal = space.tree, space.goal
    assert tree and goal.place.checkout
    tree.point_at(base)
    screen = Screen(tree, base, space.supplied(), tuple(goal.spec.allow_file), space.subfolder, goal.place.checkout)
    try:
        changes, ignored, flaw = await _find_changes(tree, screen)
        await _stage(tree, base, changes, details.plans)
        screen.left_out |= dict.fromkeys(await edits_in_submodules(tree), "inside a submodule")
    except GitFailed as failure:
        raise CannotLand(f"The workspace cannot be committed: {failure}") from None
    await asyncio.to_thread(space.set_aside, todo_id, ignored, screen.left_out)

    if (origin := await _commit_worked_on(tree, base)) == base:
        snapshot = await _commit(tree, base, details) if changes or (details.tick and details.tick.even_alone) else None
    else:
        snapshot = await _commit(tree, origin, replace(details, tick=None))
        try:
            snapshot = await rebase(await space.check_tree.check_out(base), snapshot, base, details)
        except MergeConflict as conflict:
            flaw = (
                f"The agent checked out commit {origin[:12]} and worked on that, so its changes would undo other "
                f"work in {conflict}. Stay on the commit that the Turn starts from."
            )
    if screen.conflict_markers:
        flaw = f"Conflict markers are left at {', '.join(named(screen.conflict_markers, 10))}."
    left_out = named([f"{path} ({reason})" for path, reason in screen.left_out.items()])
    is_only_a_tick = origin == base and all(change.path in details.plans for change in changes)
    screening = Screening(
        left_out=left_out,
        ignored=named(ignored),
        flaw=flaw,
        changed_nothing=snapshot is not None and is_only_a_tick,
        withheld_work=_has_withheld_work(screen, ignored),
    )
    return ScreenedSnapshot(snapshot, screening, [change.path for change in changes if not change.is_untracked])


def _has_withheld_work(screen: Screen, ignored: list[str]) -> bool:
    """Whether the agent made files that cannot land. Hidden files and logs are what running the tests leaves."""
    made = [path for path, reason in screen.left_out.items() if reason != INSTALL_REASON]
    return bool(made) or any(not path.startswith(".") and not path.endswith(".log") for path in ignored)


async def rebase(tree: Tree, snapshot: Snapshot | None, base: str, details: CommitDetails) -> Snapshot | None:
    """Commit a snapshot's changes on another base, which `tree` has checked out. Return None if nothing changes.

    Raise `MergeConflict` if they do not apply.
    """
    if snapshot:
        await tree.apply(snapshot.commit, excluding=details.plans)
    return await _commit(tree, base, details)


async def _find_changes(tree: Tree, screen: Screen) -> tuple[list[Change], list[str], str | None]:
    """Return the changes that pass the screen, the agent's files that git ignores, and any reason to fail the Turn."""
    entries = await tree.status()
    if any(not entry.is_untracked and entry.code[0] != " " for entry in entries):
        # The index holds an earlier snapshot, all of which is screened again.
        await tree.git("read-tree", "--reset", "HEAD")
        entries = await tree.status()
    entries = [entry for entry in entries if not (entry.is_untracked and is_placeholder(tree.path / entry.path))]
    ignored = _own_ignored_files(tree, entries, screen)
    forced = await _force_added(tree) & set(ignored) if ignored else set()
    changes = [*(entry for entry in entries if not entry.is_ignored), *(Change("??", path) for path in sorted(forced))]
    changes = await screen.by_origin(changes)

    # Git lists a repository as one folder: untracked with a slash at its end, or as a submodule that has moved.
    repositories = [each for each in changes if _is_repository(tree.path / each.path)]
    modules = file.read_text(errors="replace") if (file := tree.path / ".gitmodules").is_file() else ""
    submodules = [each for each in repositories if f"= {each.path.rstrip('/')}\n" in modules]
    if nested := [each for each in repositories if each not in submodules]:
        for each in nested:  # A project generator has run `git init`. With no `.git`, its files can land.
            remove(tree.path / each.path / ".git")
        return await _find_changes(tree, screen)
    flaw = None
    if submodules:
        flaw = f"{named([submodules[0].path])[0]} is a repository of its own, so changes in it cannot land."
    changes = await screen.by_content([each for each in changes if each not in repositories])
    return changes, [path for path in ignored if path not in forced], flaw


def _is_repository(folder: Path) -> bool:
    """Whether the folder has a `.git` of its own. A link to a repository does not count: that one is someone else's."""
    return os.path.lexists(folder / ".git") and is_real(folder)


def _own_ignored_files(tree: Tree, entries: list[Change], screen: Screen) -> list[str]:
    """Return the ignored files that the agent made. Large folders, likely a build's output, come last."""

    def is_own(path: str) -> bool:
        return not (screen.installs.folder_of(path) or enclosing_entry(screen.supplied, path))

    tops = [entry.path for entry in entries if entry.is_ignored and is_own(entry.path)]
    skip = {".git", *INSTALL_FOLDERS}
    groups = [sorted(walk(tree.path, top, skip=skip)) if top.endswith("/") else [top] for top in tops]
    return [path for group in sorted(groups, key=len) for path in group if is_own(path)]


async def _force_added(tree: Tree) -> set[str]:
    """Return the ignored files that the agent has added with `git add --force`."""
    if not (index := tree.path / ".git/index").is_file():
        return set()
    git = replace(tree.git, env={"GIT_INDEX_FILE": str(index)})
    return set((await git.maybe("ls-files", "-z", "--cached", "--ignored", "--exclude-standard") or "").split("\0"))


async def _stage(tree: Tree, base: str, changes: list[Change], plans: list[str]) -> None:
    """Put the changes into the index, which holds the base. Edits to tracked plans are undone instead."""
    if edited := [change.path for change in changes if change.path in plans and not change.is_untracked]:
        await tree.git.on_paths(edited, "checkout", base)
    paths = [change.path for change in changes if change.path not in edited]
    present = {path for path in paths if _is_file_or_link(tree.path, path)}
    for options, chosen in (("--force-remove",), set(paths) - present), (("--add", "--replace"), present):
        if chosen:
            await tree.git("update-index", *options, "-z", "--stdin", stdin="\0".join(sorted(chosen)) + "\0")


def _is_file_or_link(root: Path, path: str) -> bool:
    file = root / path
    return (file.is_symlink() or file.is_file()) and is_real(file.parent)


async def _commit(tree: Tree, base: str, details: CommitDetails) -> Snapshot | None:
    """Commit the index on `base`, with the Todo ticked in its plan. Return None if that would change nothing."""
    git, tick = tree.git, details.tick
    files, before = await asyncio.gather(git("write-tree"), tree.store.git("rev-parse", f"{base}^{{tree}}"))
    is_due = tick and (files != before or tick.even_alone) and is_real(tree.path / tick.path)
    if tick and is_due and await tree.in_commit(files, [tick.path]):
        (plan := tree.path / tick.path).write_bytes(await asyncio.to_thread(tick.edit, plan.read_bytes()))
        await git("update-index", "--", tick.path)
        files = await git("write-tree")
    if files == before and not details.merged:
        return None
    return Snapshot(commit=await tree.store.commit(files, details.parents(base), details.message), base=base)


async def _commit_worked_on(tree: Tree, base: str) -> str:
    """Return the commit that the agent's files derive from: `base`, unless the agent has checked out another."""
    theirs = tree.path / ".git"
    head = disposable_git.head(theirs)
    if head in (None, base) or disposable_git.has_only_committed(theirs):
        return base
    with_theirs = disposable_git.reader(theirs, tree.store)
    line = await with_theirs.maybe("rev-list", "--first-parent", f"-{_MAX_OWN_COMMITS}", head or "") or ""
    for commit in line.split():
        if not disposable_git.is_own(theirs, commit) and await tree.store.has(commit):
            return commit
    return base
