"""Admitting a Turn, and expiring the lease or reservation of one whose host has gone silent."""

from dataclasses import dataclass, field

from turnkeeper.core import events as ev
from turnkeeper.core import limits
from turnkeeper.core.closing import close
from turnkeeper.core.decision import Ruling, decide
from turnkeeper.core.goal_state import GoalState, attempts_of, turn_of
from turnkeeper.core.models import Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import Usage


def expire_leases(state: GoalState) -> None:
    """Close each Turn whose lease has run out, or whose lapsed reservation another Goal of its pool has taken.

    The ledger calls this at the start of every transaction, so no rule ever meets a lapsed lease.
    """
    for turn in state.unfinished():
        if turn.lease_expires_at and turn.lease_expires_at <= state.now:
            time = turn.lease_expires_at - turn.metered_at
            state.record(ev.UsageRecorded(effect_id=turn.effect_id, usage=Usage(), time=time, session=None))
            reason = f"The lease of Turn {turn.turn_id} expired with no result."
            state.record(ev.TurnClosed(effect_id=turn.effect_id, closure="expired", reason=reason))
        elif (turn.pool_claim_ends or state.now) < state.now and limits.is_overdrawn(state, turn.pool):
            reason = f"Nothing was running Turn {turn.turn_id}, and another Goal took its slot in the pool."
            state.record(ev.TurnClosed(effect_id=turn.effect_id, closure="expired", reason=reason))


def admit(state: GoalState, ref: TurnRef, managed: bool) -> Ruling:
    """Admit the Turn if the Decision allows it. For a Turn that is already admitted, only renew its lease.

    A `managed` Turn's agent is launched later, by a worker. Any other Turn is done by the caller, so it counts as
    launched now and gets a lease. If held work is ready to settle, the Turn starts with that result and launches no
    author.
    """
    ruling = decide(state, ref.agent_id, ref.turn_id)
    lease = None if managed else state.now + state.goal.spec.turn_timeout
    if lease and ruling.turn and ruling.turn.lease_expires_at:
        state.record(ev.LeaseRenewed(effect_id=ruling.turn.effect_id, lease_expires_at=lease))
    if not ruling.admits:
        return ruling
    todo_id = ruling.todo.todo_id if ruling.todo else None
    effect_id = f"{ref.goal_id}:{ref.agent_id}:{todo_id or ruling.obligation_id}:{ref.turn_id}"
    approved = attempts_of(state, todo_id).approved
    state.record(
        ev.TurnAdmitted(
            effect_id=effect_id,
            agent_id=ref.agent_id,
            turn_id=ref.turn_id,
            todo_id=todo_id,
            obligation_id=ruling.obligation_id,
            managed=managed,
            pool=state.goal.spec.pool_name,
            slot=state.goal.next_workspace,
            lease_expires_at=lease,
        )
    )
    if approved:
        if approved.base:
            state.record(ev.WorkspacePrepared(effect_id=effect_id, base=approved.base, start=approved.start))
        state.record(ev.ResultStored(effect_id=effect_id, result=approved.result, draft=approved.snapshot))
    elif not managed:
        state.record(ev.AgentLaunched(effect_id=effect_id, agent=ref.agent_id, launch=1))
    return decide(state, ref.agent_id, ref.turn_id)


@dataclass(frozen=True)
class StartingPoint:
    """A commit that Turnkeeper has made on a Turn's base, for its agent to start from. See `WorkspacePrepared`."""

    start: str | None = None
    reverted_tests: list[str] = field(default_factory=list)
    is_clean_revert: bool = False


def record_prepared(state: GoalState, ref: TurnRef, base: str, start: StartingPoint | None = None) -> Turn:
    """Record the commit on which the Turn's work builds.

    Only the first is recorded, because another machine may hold work that was begun on it. A replan is released
    instead if catching up with the base branch has just become a Todo.
    """
    turn = turn_of(state, ref)
    if turn.phase != "execute" or turn.base is not None:
        return turn
    merge = state.todo(state.goal.merge_todo) if state.goal.merge_todo and turn.obligation_id else None
    if merge and merge.state == "ready" and turn.frontier_version != state.goal.frontier_version:
        close(state, turn, "released", f"The replan waits for {merge.todo_id}: {merge.title}.")
    else:
        state.record(ev.WorkspacePrepared(effect_id=turn.effect_id, base=base, **vars(start or StartingPoint())))
    return turn


def replace_workspace(state: GoalState, ref: TurnRef, workspace_number: int) -> None:
    """Give the Turn another workspace, because an abandoned attempt may still write in this one.

    The old workspace is never used again.
    """
    turn = turn_of(state, ref)
    if not turn.has_ended and turn.workspace_number == workspace_number:
        state.record(ev.WorkspaceReplaced(effect_id=turn.effect_id, slot=state.goal.next_workspace))
