"""The result of a Turn whose whole work is a revert that git has made with no conflict."""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.snapshots import snapshot_workspace
from turnkeeper.core import amending
from turnkeeper.core.errors import CannotLand
from turnkeeper.core.models import Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult
from turnkeeper.workspace.workspace import Workspace


async def store_revert(context: ActivityContext, ref: TurnRef, space: Workspace, turn: Turn) -> Turn | None:
    """Store the prepared revert as the Turn's result. Return None if it cannot be kept, and an agent must see to it."""
    _, _, todo = await context.assignment(ref)
    assert todo and todo.amends and todo.amends.commit and turn.base and turn.start
    branch, commit = space.branch, todo.amends.commit
    subject = (await branch.message_of(commit)).partition("\n")[0]
    has_changes = bool(await branch.store.changed_paths(turn.base, turn.start))
    result = TurnResult(
        outcome="done" if has_changes else "skipped",
        summary=f"The owner had commit {commit[:12]} undone. Do not bring it back."
        if has_changes
        else f"Commit {commit[:12]} is undone already.",
        commit_message=f'Revert "{subject}"\n\nThis reverts commit {commit}.',
    )
    try:
        taken = await snapshot_workspace(context, space, turn, result)
    except CannotLand:
        return None
    if taken.snapshot:
        await branch.remote.share(taken.snapshot.commit, taken.snapshot.base)
    return await context.ledger.change(ref.goal_id, amending.store_clean_revert, ref, result, taken)
