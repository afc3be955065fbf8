"""`writeback`: move the branch to the checked commit, then apply the claim.

Git and the ledger share no transaction. So the landing is recorded first, the branch moves by
compare-and-swap, and every attempt begins by looking for a recorded landing on the branch.

If other work has landed first, or is about to, the Turn joins the line in `core/merge_queue.py`.
"""

import asyncio
import time

from turnkeeper.activities.advance import advance_branch
from turnkeeper.activities.candidates import build_and_check
from turnkeeper.activities.catch_up import is_behind
from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import catching_up, merge_queue, settlement
from turnkeeper.core.errors import Delay, Superseded
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.merge_queue import PlaceInLine
from turnkeeper.core.models import Candidate, Goal, Snapshot, Turn, unapproved_branch_name
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.settlement import Findings
from turnkeeper.views.commit_message import with_trailers
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.files import remove
from turnkeeper.workspace.remote import Tip

_QUEUE_SECONDS = 0.02
_SHARED_QUEUE_SECONDS = 10


async def writeback(context: ActivityContext, ref: TurnRef) -> Turn:
    def look(state: GoalState) -> tuple[Goal, Turn, PlaceInLine | None]:
        turn = turn_of(state, ref)
        due = settlement.is_due(state, turn, "writeback")
        if due and not state.goal.branch:
            return state.goal, settlement.write_back(state, ref, None), None
        return state.goal, turn, merge_queue.place_of(state, turn) if due else None

    while True:
        goal, turn, place = await context.ledger.change(ref.goal_id, look)
        if not place:
            return turn
        if outcome := await _try_to_land(context, ref, await context.follow_repository(goal), turn, place):
            if outcome.todo_id and "writeback" in outcome.completed:  # No retry will need its ignored files.
                remove(context.settings.ignored_folder(goal, outcome.todo_id))
            if goal.is_diverted:  # This Turn may have mended the last thing that held the Goal's branch back.
                await advance_branch(context, ref.goal_id)
            return outcome
        await _wait_in_line(context, ref, goal)


async def _wait_in_line(context: ActivityContext, ref: TurnRef, goal: Goal) -> None:
    ledger, deadline, seen = context.ledger, time.monotonic() + _SHARED_QUEUE_SECONDS, None
    while (position := await ledger.position(ref.goal_id)) == seen or await ledger.read(
        ref.goal_id, merge_queue.must_wait, ref
    ):
        if goal.place.queue and time.monotonic() > deadline:  # A Turn ahead may need this one's slot on the worker.
            raise Superseded("Another Turn is landing on the branch, and this one is in line.")
        seen = position
        await asyncio.sleep(_QUEUE_SECONDS)


async def _try_to_land(
    context: ActivityContext, ref: TurnRef, goal: Goal, turn: Turn, place: PlaceInLine
) -> Turn | None:
    """Take the Turn one step toward the branch. Return it once it has landed or closed, and None to look again."""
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
    if landing.base != tip.commit or not place.is_first:
        if not (candidate := await _candidate_at_front(context, ref, goal, turn, place, tip)):
            return None
        if candidate.problem:
            reason = f"Other work landed on {branch.name} first, and {candidate.problem}."
            return await ledger.change(ref.goal_id, settlement.abandon_landing, ref, seen, reason, candidate.output)
        landing, found = candidate.snapshot, Findings.of(candidate.runs, turn.dispute)
    elif landing is turn.snapshot:
        if not turn.launches:  # It is approved work, whose commit names an earlier Turn.
            landing = await branch.reword(landing, with_trailers(await branch.message_of(landing.commit), turn))
        landing = await branch.signed_if_wanted(landing)

    def record(state: GoalState) -> bool:
        is_same_branch = state.goal.work_branch == branch.name
        return is_same_branch and settlement.record_landing(state, ref, seen, landing, found)

    if not await ledger.change(ref.goal_id, record):
        return None
    if found.objection and not goal.is_diverted:
        await _start_unapproved_branch(context, goal, landing, turn.snapshot)
    else:
        await branch.advance(landing, turn.snapshot)
    return await ledger.change(ref.goal_id, settlement.write_back, ref, landing)


async def _candidate_at_front(
    context: ActivityContext, ref: TurnRef, goal: Goal, turn: Turn, place: PlaceInLine, tip: Tip
) -> Candidate | None:
    """Return the Turn's judged candidate if it is first in line and stands on the tip. Otherwise work toward that."""
    parent = tip.commit if place.is_first else place.parent
    if not turn.rebasing:
        await context.ledger.change(ref.goal_id, merge_queue.join, ref)
    elif parent and not merge_queue.is_judged(goal, turn.candidate, parent):
        await build_and_check(context, ref, parent, tip.commit)
    elif place.is_first:
        return turn.candidate
    return None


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
