"""`writeback`: move the branch to the checked commit, then apply the claim.

Git and the ledger share no transaction. So the landing is recorded first, the branch moves by
compare-and-swap, and every attempt begins by looking for a recorded landing on the branch.
"""

import asyncio
import time

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.judging import judge
from turnkeeper.activities.snapshots import commit_details
from turnkeeper.core import settlement
from turnkeeper.core.errors import CannotLand, Delay, Superseded
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import Goal, Snapshot, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.views.commit_message import with_trailers
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.files import remove
from turnkeeper.workspace.remote import Tip
from turnkeeper.workspace.snapshot import rebase
from turnkeeper.workspace.tree import MergeConflict

_QUEUE_SECONDS = 0.02
_SHARED_QUEUE_SECONDS = 10


async def writeback(context: ActivityContext, ref: TurnRef) -> Turn:
    def look(state: GoalState) -> tuple[Goal, Turn, bool]:
        turn = turn_of(state, ref)
        due = settlement.is_due(state, turn, "writeback")
        if due and not state.goal.branch:
            return state.goal, settlement.write_back(state, ref, None), False
        return state.goal, turn, due

    while True:
        goal, turn, due = await context.ledger.change(ref.goal_id, look)
        if not due:
            return turn
        if outcome := await _try_to_land(context, ref, await context.follow_repository(goal), turn):
            if outcome.todo_id and "writeback" in outcome.completed:  # No retry will need its ignored files.
                remove(context.settings.ignored_folder(goal, outcome.todo_id))
            return outcome
        deadline = time.monotonic() + _SHARED_QUEUE_SECONDS
        while await context.ledger.read(ref.goal_id, _must_queue, ref):
            if goal.place.queue and time.monotonic() > deadline:  # That Turn may need this one's slot on the worker.
                raise Superseded("Another Turn is landing on the branch, and this one is in line.")
            await asyncio.sleep(_QUEUE_SECONDS)


def _must_queue(state: GoalState, ref: TurnRef) -> bool:
    return settlement.branch_is_busy(state, ref) and not state.goal.stop_reason


async def _try_to_land(context: ActivityContext, ref: TurnRef, goal: Goal, turn: Turn) -> Turn | None:
    """None means look again: another Turn has the branch, or the ledger has changed."""
    ledger, branch, seen = context.ledger, Branch(context.settings, goal), turn.landing
    tip = await branch.tip()
    assert turn.result and turn.base
    if seen and await branch.contains(tip, seen.commit):
        return await ledger.change(ref.goal_id, settlement.write_back, ref, seen)
    if goal.stop_reason:
        return turn
    if turn.result.outcome == "no_followup" and tip.commit != turn.base:
        reason = "The branch moved during the replan, so its no_followup no longer holds."
        return await ledger.change(ref.goal_id, settlement.abandon_landing, ref, seen, reason)
    if not turn.result.lands_files:
        return await ledger.change(ref.goal_id, settlement.write_back, ref, None)
    if turn.snapshot and tip.in_use:
        raise Delay(f"Writeback waits, because {goal.branch} {tip.in_use}")
    landing = seen or turn.snapshot or Snapshot(commit=turn.base, base=turn.base)
    checked_by = turn.checked_by
    if landing.base != tip.commit:
        if not turn.rebasing:
            await ledger.change(ref.goal_id, settlement.begin_rebase, ref, seen)
            return None
        rebased = await _rebase(context, ref, goal, turn, tip)
        if rebased is None:
            return None
        landing, checked_by = rebased
    elif landing is turn.snapshot and not turn.launches:  # It is approved work, whose commit names an earlier Turn.
        landing = await branch.reword(landing, with_trailers(await branch.message_of(landing.commit), turn))
    if landing != seen:
        landing = await branch.signed_if_wanted(landing)
    if not await ledger.change(ref.goal_id, settlement.record_landing, ref, seen, landing, checked_by):
        return None
    if landing.base != turn.base and await branch.tip() != tip:
        return None  # The checks took a while, and the owner has used the branch meanwhile.
    await branch.advance(landing, turn.snapshot)
    return await ledger.change(ref.goal_id, settlement.write_back, ref, landing)


async def _rebase(
    context: ActivityContext, ref: TurnRef, goal: Goal, turn: Turn, tip: Tip
) -> tuple[Snapshot, list[str]] | None:
    """The Turn's work on top of the tip, with the checks that passed on it there."""

    async def abandon(what: str, output: str = "") -> None:
        reason = f"Other work landed on {goal.branch} first, and {what}."
        await context.ledger.change(ref.goal_id, settlement.abandon_landing, ref, turn.landing, reason, output)

    assert turn.result
    commands = await context.ledger.read(ref.goal_id, settlement.checks_for, turn)
    goal, _, todo = await context.assignment(ref)
    async with context.workspace(goal, turn) as space:
        tree, snapshot = await space.check_tree.check_out(tip.commit), turn.snapshot
        try:
            if snapshot and todo:
                details = commit_details(goal, todo, turn, turn.result, await space.branch.message_of(snapshot.commit))
                snapshot = await rebase(tree, snapshot, tip.commit, details)
            if snapshot:
                await space.branch.remote.share(snapshot.commit, snapshot.base)
        except MergeConflict as conflict:
            await abandon(f"this Turn's changes conflict with it in {conflict}")
            return None
        except CannotLand as error:
            await abandon("the two together cannot be kept", str(error))
            return None
        landing = snapshot or Snapshot(commit=tip.commit, base=tip.commit)
        runs = await judge(context, space, landing.commit, tip.commit, commands)
    if runs and not runs[-1].passed:
        await abandon(f"with both together the check {runs[-1].verdict}", runs[-1].output)
        return None
    return None if runs is None else (landing, commands)
