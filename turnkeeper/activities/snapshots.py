"""Filling a workspace before a Turn's work, and taking the work out of it afterwards."""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import admission
from turnkeeper.core.errors import Superseded
from turnkeeper.core.models import Goal, Todo, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult
from turnkeeper.core.screening import ScreenedSnapshot
from turnkeeper.core.text import head, one_line, printable
from turnkeeper.judges.protected_paths import Guard
from turnkeeper.masking import mask
from turnkeeper.workspace.copies import plan_paths
from turnkeeper.workspace.history import EFFECT_TRAILER
from turnkeeper.workspace.snapshot import Tick, Wording, take_snapshot
from turnkeeper.workspace.workspace import Workspace
lazy from turnkeeper.plans import formats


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


async def wording_for(context: ActivityContext, goal_id: str, turn: Turn, result: TurnResult | None) -> Wording:
    """Return the message of a Turn's commit, and what the commit does to the Goal's plans."""
    goal, todo = await context.ledger.read(goal_id, lambda state: (state.goal, state.todo(turn.todo_id or "")))
    summary = printable(head(mask(result.summary), 2000)).strip() if result else ""
    paragraphs = [one_line(todo.title, 120), summary, f"{EFFECT_TRAILER}: {turn.effect_id}"]
    message = "\n\n".join(filter(None, paragraphs)) + "\n"
    return Wording(message, list(plan_paths(goal).values()), _tick(goal, todo, result))


async def snapshot_workspace(
    context: ActivityContext, space: Workspace, turn: Turn, result: TurnResult | None
) -> ScreenedSnapshot:
    """Commit the workspace's files to the store. Other machines cannot fetch the commit until it is shared."""
    if not (space.tree and space.tree.exists and turn.base and turn.todo_id):
        return ScreenedSnapshot()
    wording = await wording_for(context, space.goal.goal_id, turn, result)
    return await take_snapshot(space, turn.base, wording, turn.todo_id)
