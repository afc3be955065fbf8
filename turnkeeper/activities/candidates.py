"""Building and checking a Turn's candidate: its work, on top of the Turns ahead of it. See `core/merge_queue.py`."""

from turnkeeper.activities.context import ActivityContext, watching
from turnkeeper.activities.judging import judge
from turnkeeper.activities.snapshots import commit_details
from turnkeeper.core import merge_queue, settlement
from turnkeeper.core.errors import CannotLand
from turnkeeper.core.models import Candidate, Snapshot, Todo, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.views.commit_message import with_trailers
from turnkeeper.workspace.snapshot import rebase
from turnkeeper.workspace.tree import MergeConflict
from turnkeeper.workspace.workspace import Workspace


async def build_and_check(context: ActivityContext, ref: TurnRef, parent: str, tip: str) -> None:
    """Record a candidate on the commit `parent`, and then how its checks went, unless they are ended early."""
    ledger = context.ledger
    goal, turn, todo = await context.assignment(ref)
    commands = await ledger.read(ref.goal_id, settlement.checks_for, turn)
    async with context.workspace(goal, turn) as space:
        earlier = turn.candidate
        if earlier and earlier.snapshot.base == parent and not earlier.problem:
            candidate = Candidate(snapshot=earlier.snapshot)  # Those behind have built on this very commit.
        else:
            candidate = await _build(space, turn, todo, parent)
        if not candidate.problem:
            if not await ledger.change(ref.goal_id, merge_queue.record_candidate, ref, candidate):
                return
            async with watching(space, lambda: ledger.read(ref.goal_id, merge_queue.is_in_vain, ref, parent, tip)):
                runs = await judge(context, space, candidate.snapshot.commit, parent, commands, turn)
            if runs is None:
                return
            candidate = Candidate(snapshot=candidate.snapshot, runs=[run.without_output() for run in runs])
            if failed := settlement.failure_among(runs, has_commit=candidate.snapshot.commit != parent):
                candidate.problem, candidate.output = f"with both together the check {failed.verdict}", failed.output
    candidate.approvals = len(goal.approvals)
    await ledger.change(ref.goal_id, merge_queue.record_candidate, ref, candidate)


async def _build(space: Workspace, turn: Turn, todo: Todo | None, parent: str) -> Candidate:
    """Rebase the Turn's snapshot on `parent`. The commit is final, so it is signed here if it is to be."""
    branch, snapshot, unchanged = space.branch, turn.snapshot, Snapshot(commit=parent, base=parent)
    try:
        if snapshot and todo:
            message = with_trailers(await branch.message_of(snapshot.commit), turn)  # Held work names an earlier Turn.
            details = commit_details(space.goal, todo, turn, turn.result, message)
            snapshot = await rebase(await space.check_tree.check_out(parent), snapshot, parent, details)
        if snapshot:
            snapshot = await branch.signed_if_wanted(snapshot)
            await branch.remote.share(snapshot.commit, snapshot.base)
    except MergeConflict as conflict:
        return Candidate(snapshot=unchanged, problem=f"this Turn's changes conflict with it in {conflict}")
    except CannotLand as error:
        return Candidate(snapshot=unchanged, problem="the two together cannot be kept", output=str(error))
    return Candidate(snapshot=snapshot or unchanged)
