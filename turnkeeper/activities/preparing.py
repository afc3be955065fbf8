"""Filling a workspace before a Turn's work."""

from turnkeeper.activities.catch_up import catch_up
from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.snapshots import tests_among
from turnkeeper.core import admission
from turnkeeper.core.admission import StartingPoint
from turnkeeper.core.models import Snapshot, Todo, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.judges.protected_paths import Guard
from turnkeeper.workspace import starting_points
from turnkeeper.workspace.branch import CommitMissing
from turnkeeper.workspace.workspace import Workspace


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
        turn = await _choose_base(context, ref, space, todo)
        if turn.base is None:  # It has ended.
            return turn
    earlier = todo.attempts.snapshot if todo else None
    if earlier and turn.start and earlier.base == turn.base:  # Its files are the starting point's, with edits.
        for commit in (earlier.commit, turn.start):
            await space.branch.fetch(commit)
        edits = await space.branch.store.commit(f"{earlier.commit}^{{tree}}", [turn.start], "Earlier work\n")
        earlier = Snapshot(commit=edits, base=turn.start)
    await space.reset(turn.start or turn.base, earlier, turn.todo_id)
    await Guard.load(space, [todo.check] if todo and todo.check else [], turn.base)
    if earlier:
        await space.branch.remote.compact_refs()
    space.turn = turn.effect_id
    return turn


async def _choose_base(context: ActivityContext, ref: TurnRef, space: Workspace, todo: Todo | None) -> Turn:
    """Record the commit that the Turn builds on, after catching up with the base branch if that is due."""
    goal = space.goal
    if goal.is_behind or goal.was_reopened or not goal.open_todos:  # With none open, this replan may end the Goal.
        await catch_up(context, space)
    base = (await space.branch.tip()).commit
    start = await _starting_point(space, base, todo) if todo else None
    return await context.ledger.change(ref.goal_id, admission.record_prepared, ref, base, start)


async def _starting_point(space: Workspace, base: str, todo: Todo) -> StartingPoint | None:
    """Make the commit that the agent starts from, for a Todo that merges, reverts or mends a refused change."""
    branch = space.branch
    if todo.merges:
        await branch.fetch(todo.merges.commit)
        if await branch.store.is_ancestor(todo.merges.commit, base):
            return None
        tree = await space.check_tree.check_out(base)
        start = (await starting_points.merge(tree, base, todo.merges.commit, f"{todo.title}\n")).commit
    elif todo.restores and todo.restores.originals:
        for commit in {todo.restores.commit, *todo.restores.originals.values()}:
            await branch.fetch(commit)
        tree = await space.check_tree.check_out(base)
        start = await starting_points.restore(tree, base, todo.restores.commit, todo.restores.originals)
    elif todo.amends and todo.amends.is_revert:
        return await _revert(space, base, todo)
    else:
        return None
    await branch.remote.share(start, base=None)
    return StartingPoint(start)


async def _revert(space: Workspace, base: str, todo: Todo) -> StartingPoint | None:
    """Revert the Todo's commit, if any machine still has it. An agent is needed after a conflict or a failed try."""
    assert todo.amends and todo.amends.commit
    branch = space.branch
    try:
        await branch.fetch(todo.amends.commit)
    except CommitMissing:
        return None
    made = await starting_points.revert(await space.check_tree.check_out(base), base, todo.amends.commit)
    await branch.remote.share(made.commit, base=None)
    undone = [path for path in await branch.store.changed_paths(base, made.commit) if path not in made.conflicts]
    was_tried = todo.attempts.snapshot or todo.attempts.failures or todo.commits
    return StartingPoint(made.commit, tests_among(space, undone), is_clean_revert=not (made.conflicts or was_tried))
