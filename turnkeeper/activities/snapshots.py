"""Filling a workspace before a Turn's work, and taking the work out of it afterwards."""

from dataclasses import replace

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import admission
from turnkeeper.core.errors import Superseded
from turnkeeper.core.goal_state import ref_of
from turnkeeper.core.models import Goal, Snapshot, Todo, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult
from turnkeeper.core.screening import ScreenedSnapshot, named
from turnkeeper.core.text import storable
from turnkeeper.judges import hooks
from turnkeeper.judges.protected_paths import Guard
from turnkeeper.judges.protection_rules import Protection
from turnkeeper.masking import mask
from turnkeeper.views import commit_message
from turnkeeper.workspace import disposable_git
from turnkeeper.workspace.copies import plan_paths
from turnkeeper.workspace.snapshot import CommitDetails, Tick, take_snapshot
from turnkeeper.workspace.workspace import Workspace
lazy from turnkeeper.plans import formats

# The most changed tests that one Turn's record names.
_MOST_TESTS = 200


def holds_work_of(space: Workspace, turn: Turn) -> bool:
    """Whether the workspace was prepared for this Turn. An in-place Goal's folder always holds its work."""
    return space.tree is None or space.turn == turn.effect_id


async def prepare(context: ActivityContext, ref: TurnRef, space: Workspace, turn: Turn, todo: Todo | None) -> Turn:
    """Fill the workspace from the branch, with the Todo's rejected work on top. Return the Turn with its base.

    A workspace that is already prepared for this Turn is left alone, so a retry keeps the agent's edits.
    """
    if space.turn == turn.effect_id:
        return turn
    if space.tree and turn.base is None:
        turn = await context.ledger.change(
            ref.goal_id, admission.record_prepared, ref, (await space.branch.tip()).commit
        )
        if turn.base is None:
            raise Superseded(f"Turn {turn.turn_id} has ended.")
    earlier = todo.attempts.snapshot if todo else None
    await space.reset(turn.base, earlier, turn.todo_id)
    await Guard.load(space, [todo.check] if todo and todo.check else [], turn.base)
    if earlier:
        await space.branch.remote.compact_refs()
    space.turn = turn.effect_id
    return turn


def _tick(goal: Goal, todo: Todo, result: TurnResult | None) -> Tick | None:
    """Return the edit that marks the Todo as done in its plan, if it is done and its plan is in the repository."""
    origin = todo.origin
    if not (origin and result and result.outcome == "done" and (path := plan_paths(goal).get(origin.source))):
        return None
    return Tick(path, lambda raw: formats.tick(raw, origin), even_alone=todo.check is not None or result.has_finding)


def commit_details(goal: Goal, todo: Todo, turn: Turn, result: TurnResult | None, message: str) -> CommitDetails:
    """Return what a Turn's commit has beside its files."""
    return CommitDetails(message, list(plan_paths(goal).values()), _tick(goal, todo, result))


async def snapshot_workspace(
    context: ActivityContext, space: Workspace, turn: Turn, result: TurnResult | None
) -> ScreenedSnapshot:
    """Commit the workspace's files to the store. Other machines cannot fetch the commit until it is shared."""
    if not (space.tree and space.tree.exists and turn.base and turn.todo_id):
        return ScreenedSnapshot()
    goal, turn, todo = await context.assignment(ref_of(space.goal, turn))
    assert turn.base and todo
    start, store = turn.base, space.branch.store
    own_commits = await disposable_git.own_commit_messages(space.tree.path / ".git", store, start)
    words = mask(commit_message.words_for(todo, result, own_commits, await store.subjects(todo.commits)))
    details = commit_details(goal, todo, turn, result, commit_message.with_trailers(words, turn))
    taken = await take_snapshot(space, start, details, todo.todo_id)
    rules = Protection(frozenset(), tuple(goal.spec.protect), tuple(goal.spec.unprotect), space.subfolder)
    taken.screening.changed_tests = named([path for path in taken.edited if rules.is_among_tests(path)], _MOST_TESTS)
    if taken.snapshot and result and result.lands_files and not taken.screening.flaw:
        taken, details = await _pass_through_hooks(space, turn, taken, details)
    return taken


async def _pass_through_hooks(
    space: Workspace, turn: Turn, taken: ScreenedSnapshot, details: CommitDetails
) -> tuple[ScreenedSnapshot, CommitDetails]:
    """Run the owner's commit hooks. Their fixes go into the snapshot, and a refusal becomes its flaw."""
    assert taken.snapshot
    if not (folder := await hooks.owners_hooks(space.goal)):
        return taken, details
    space.check_tree.interrupt.clear()  # What ended the agent need not end this, which keeps its finished work.
    base = taken.snapshot.base
    hooked = await hooks.run_hooks(space.check_tree, folder, taken.snapshot, details.message, judge_message=True)
    if hooked.refusal and taken.screening.changed_nothing:  # A tick in the plan is not worth another launch.
        return replace(taken, snapshot=None), details
    if hooked.refusal:
        advice = " Give another `commit_message` in your result." if hooked.refusal.command == "commit-msg hook" else ""
        taken.screening.flaw = f"The commit was refused: {hooked.refusal.verdict}.{advice}"
        taken.screening.output = hooked.refusal.output
    details = replace(details, message=commit_message.with_trailers(mask(storable(hooked.message)), turn))
    commit = await space.branch.store.commit(f"{hooked.files}^{{tree}}", [base], details.message)
    return replace(taken, snapshot=Snapshot(commit=commit, base=base)), details
