"""Taking a Turn's work out of its workspace, as a commit with its message, passed through the owner's hooks."""

from collections.abc import Iterable
from dataclasses import replace

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core.goal_state import ref_of
from turnkeeper.core.models import Goal, Snapshot, Todo, Turn
from turnkeeper.core.result import TurnResult
from turnkeeper.core.screening import ScreenedSnapshot, named
from turnkeeper.core.text import storable
from turnkeeper.judges import hooks
from turnkeeper.judges.protection_rules import Protection
from turnkeeper.masking import mask
from turnkeeper.views import commit_message
from turnkeeper.workspace import disposable_git, starting_points
from turnkeeper.workspace.copies import plan_paths
from turnkeeper.workspace.snapshot import CommitDetails, Tick, take_snapshot
from turnkeeper.workspace.workspace import Workspace
lazy from turnkeeper.plans import formats

# The most changed tests that one Turn's record names.
_MOST_TESTS = 200


def _tick(goal: Goal, todo: Todo, result: TurnResult | None) -> Tick | None:
    """Return the edit that marks the Todo as done in its plan, if it is done and its plan is in the repository."""
    origin = todo.origin
    if not (origin and result and result.outcome == "done" and (path := plan_paths(goal).get(origin.source))):
        return None
    return Tick(path, lambda raw: formats.tick(raw, origin), even_alone=todo.check is not None or result.has_finding)


def commit_details(goal: Goal, todo: Todo, turn: Turn, result: TurnResult | None, message: str) -> CommitDetails:
    """Return what a Turn's commit has beside its files. A merge may change the plans, since the owner may have."""
    if todo.merges and turn.start:
        return CommitDetails(message, [], merged=todo.merges.commit)
    return CommitDetails(message, list(plan_paths(goal).values()), _tick(goal, todo, result))


def tests_among(space: Workspace, paths: Iterable[str]) -> list[str]:
    spec = space.goal.spec
    rules = Protection(frozenset(), tuple(spec.protect), tuple(spec.unprotect), space.subfolder)
    return [path for path in paths if rules.is_among_tests(path)]


async def snapshot_workspace(
    context: ActivityContext, space: Workspace, turn: Turn, result: TurnResult | None
) -> ScreenedSnapshot:
    """Commit the workspace's files to the store. Other machines cannot fetch the commit until it is shared."""
    if not (space.tree and space.tree.exists and turn.base and turn.todo_id):
        return ScreenedSnapshot()
    goal, turn, todo = await context.assignment(ref_of(space.goal, turn))
    assert turn.base and todo
    start, store = turn.start or turn.base, space.branch.store
    own_commits = await disposable_git.own_commit_messages(space.tree.path / ".git", store, start)
    words = mask(commit_message.words_for(todo, result, own_commits, await store.subjects(todo.commits)))
    details = commit_details(goal, todo, turn, result, commit_message.with_trailers(words, turn))
    taken = await take_snapshot(space, start, replace(details, merged=None), todo.todo_id)
    taken.screening.changed_tests = named(tests_among(space, taken.edited), _MOST_TESTS)
    if turn.start and not taken.snapshot:  # The hooks must still see its message.
        taken = replace(taken, snapshot=Snapshot(commit=start, base=start))
    if taken.snapshot and result and result.lands_files and not taken.screening.flaw:
        taken, details = await _pass_through_hooks(space, turn, taken, details)
    return await _onto_base(space, turn, taken, details) if turn.start else taken


async def _onto_base(space: Workspace, turn: Turn, taken: ScreenedSnapshot, details: CommitDetails) -> ScreenedSnapshot:
    """Make one commit, on the Turn's base, of its starting point and what the agent did to that."""
    assert turn.base and taken.snapshot
    store, parents = space.branch.store, details.parents(turn.base)
    commit = await store.commit(f"{taken.snapshot.commit}^{{tree}}", parents, details.message)
    if not details.merged and not await store.changed_paths(turn.base, commit):
        return replace(taken, snapshot=None)
    if marked := await starting_points.conflict_markers_in(store, commit, parents):
        taken.screening.flaw = f"Conflict markers are left in {', '.join(named(marked, 10))}."
    return replace(taken, snapshot=Snapshot(commit=commit, base=turn.base))


async def _pass_through_hooks(
    space: Workspace, turn: Turn, taken: ScreenedSnapshot, details: CommitDetails
) -> tuple[ScreenedSnapshot, CommitDetails]:
    """Run the owner's commit hooks. Their fixes go into the snapshot, and a refusal becomes its flaw."""
    assert taken.snapshot
    if not (folder := await hooks.owners_hooks(space.goal)):
        return taken, details
    space.check_tree.interrupt.clear()  # What ended the agent need not end this, which keeps its finished work.
    base = taken.snapshot.base
    hooked = await hooks.run_hooks(
        space.check_tree, folder, taken.snapshot, details.message, judge_message=not details.merged
    )
    if hooked.refusal and taken.screening.changed_nothing:  # A tick in the plan is not worth another launch.
        return replace(taken, snapshot=None), details
    if hooked.refusal:
        advice = " Give another `commit_message` in your result." if hooked.refusal.command == "commit-msg hook" else ""
        taken.screening.flaw = f"The commit was refused: {hooked.refusal.verdict}.{advice}"
        taken.screening.output = hooked.refusal.output
    details = replace(details, message=commit_message.with_trailers(mask(storable(hooked.message)), turn))
    commit = await space.branch.store.commit(f"{hooked.files}^{{tree}}", [base], details.message)
    return replace(taken, snapshot=Snapshot(commit=commit, base=base)), details
