"""`writeback`: move the branch to the checked commit, then apply the claim.

Git and the ledger share no transaction. So the landing is recorded first, the branch moves by
compare-and-swap, and every attempt begins by looking for a recorded landing on the branch.
"""

import asyncio
import time

from turnkeeper.activities.advance import advance_branch
from turnkeeper.activities.catch_up import is_behind
from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.judging import judge
from turnkeeper.activities.snapshots import commit_details
from turnkeeper.core import catching_up, settlement
from turnkeeper.core.errors import CannotLand, Delay, Superseded
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import Goal, Snapshot, Turn, unapproved_branch_name
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.settlement import Findings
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
            if goal.is_diverted:  # This Turn may have mended the last thing that held the Goal's branch back.
                await advance_branch(context, ref.goal_id)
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
    if seen and await _has_landed(context, goal, turn, tip):
        return await ledger.change(ref.goal_id, settlement.write_back, ref, seen)
    if goal.stop_reason:
        return turn
    if turn.result.outcome == "no_followup" and tip.commit != turn.base:
        reason = "The branch moved during the replan, so its no_followup no longer holds."
        return await ledger.change(ref.goal_id, settlement.abandon_landing, ref, seen, reason)
    if turn.result.outcome == "no_followup" and await is_behind(context, goal, tip.commit):
        await ledger.change(ref.goal_id, catching_up.request)
    if not turn.result.lands_files:
        return await ledger.change(ref.goal_id, settlement.write_back, ref, None)
    if turn.snapshot and tip.in_use:
        raise Delay(f"Writeback waits, because {branch.name} {tip.in_use}")
    landing = seen or turn.snapshot or Snapshot(commit=turn.base, base=turn.base)
    found = Findings(turn.checked_by, turn.objection)
    if landing.base != tip.commit:
        if not turn.rebasing:
            await ledger.change(ref.goal_id, settlement.begin_rebase, ref, seen)
            return None
        rebased = await _rebase(context, ref, goal, turn, tip)
        if rebased is None:
            return None
        landing, found = rebased
    elif landing is turn.snapshot and not turn.launches:  # It is approved work, whose commit names an earlier Turn.
        landing = await branch.reword(landing, with_trailers(await branch.message_of(landing.commit), turn))
    if landing != seen:
        landing = await branch.signed_if_wanted(landing)

    def record(state: GoalState) -> bool:
        is_same_branch = state.goal.work_branch == branch.name
        return is_same_branch and settlement.record_landing(state, ref, seen, landing, found)

    if not await ledger.change(ref.goal_id, record):
        return None
    if landing.base != turn.base and await branch.tip() != tip:
        return None  # The checks took a while, and the owner has used the branch meanwhile.
    if found.objection and not goal.is_diverted:
        await _start_unapproved_branch(context, goal, landing, turn.snapshot)
    else:
        await branch.advance(landing, turn.snapshot)
    return await ledger.change(ref.goal_id, settlement.write_back, ref, landing)


async def _has_landed(context: ActivityContext, goal: Goal, turn: Turn, tip: Tip) -> bool:
    """Whether an earlier attempt has put the recorded landing on its branch. `tip` is that of the Goal's work."""
    assert turn.landing
    if turn.lands_unapproved and not goal.is_diverted:
        branch = Branch(context.settings, goal, unapproved_branch_name(goal.goal_id))
        return bool(await branch.remote.tip()) and await branch.contains(await branch.tip(), turn.landing.commit)
    return await Branch(context.settings, goal).contains(tip, turn.landing.commit)


async def _start_unapproved_branch(
    context: ActivityContext, goal: Goal, landing: Snapshot, snapshot: Snapshot | None
) -> None:
    """Create the unapproved branch at the landing. One that is left from earlier is reused, if that loses nothing."""
    branch = Branch(context.settings, goal, unapproved_branch_name(goal.goal_id))
    old = await branch.tip() if await branch.remote.tip() else None
    if old and old.in_use:
        raise Delay(f"Writeback waits, because {branch.name} {old.in_use}")
    if old and not await branch.store.is_ancestor(old.commit, landing.base):
        raise Delay(f"Writeback waits, because {branch.name} has commits that {goal.branch} lacks. Rename that branch.")
    await branch.advance(landing, snapshot, old.commit if old else "")


async def _rebase(
    context: ActivityContext, ref: TurnRef, goal: Goal, turn: Turn, tip: Tip
) -> tuple[Snapshot, Findings] | None:
    """Put the Turn's work on top of the tip, and check it there. Return None if it cannot land, or not yet."""

    async def abandon(what: str, output: str = "") -> None:
        reason = f"Other work landed on {goal.work_branch} first, and {what}."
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
    if failed := settlement.failure_among(runs or [], has_commit=snapshot is not None):
        await abandon(f"with both together the check {failed.verdict}", failed.output)
        return None
    return None if runs is None else (landing, Findings.of(runs, turn.dispute))
