"""The part of `projection` that follows a Goal's branches: unapproved work, and merges of the base branch."""

from turnkeeper.core import events as ev
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Approval, Gate, Goal, Todo, Turn, UnapprovedChange

# The most changed tests that a Goal lists for `status`. Each Turn keeps its own list for the report.
_MAX_CHANGED_TESTS = 200


def apply(goal: Goal, event: ev.BranchEvent) -> None:
    match event:
        case ev.BranchAdvanced(before_gate=str(gate_id)):
            goal.unapproved = goal.unapproved[goal.unapproved.index(change_of(goal, gate_id)) :]
            goal.approved_head, goal.advance_delay = event.commit, None
        case ev.BranchAdvanced():
            goal.unapproved, goal.approved_head, goal.advance_delay, goal.head = [], None, None, event.commit
        case ev.AdvanceDelayed():
            goal.advance_delay = event.reason
        case ev.CatchUpRequested():
            goal.is_behind = True
        case ev.BaseMerged():
            goal.head, goal.merged_base, goal.verdict = event.commit, event.merged or goal.merged_base, None
            goal.landings += 1
            goal.flakes += event.flakes
        case ev.CaughtUp():
            goal.is_behind = goal.was_reopened = False


def apply_landing(state: GoalState, turn: Turn) -> None:
    """Apply a writeback to the Goal's branches."""
    goal = state.goal
    if turn.lands_unapproved and not goal.is_diverted:
        assert turn.landing
        goal.approved_head = turn.landing.base
    if not turn.commit:
        return
    goal.head = turn.commit
    goal.landings += 1
    for own in turn.approvals:
        source = own.commit if own.replaces else turn.commit
        goal.approvals.append(own.model_copy(update={"commit": source, "effect_id": turn.effect_id}))
    goal.changed_tests = list(dict.fromkeys([*goal.changed_tests, *turn.screening.changed_tests]))[:_MAX_CHANGED_TESTS]
    if turn.todo_id and (merges := state.todo(turn.todo_id).merges) and merges.branch != goal.branch:
        goal.merged_base = merges.commit


def add_unapproved(goal: Goal, gate: Gate) -> None:
    """Note the change that a new Gate asks about. Later Turns are judged as if it had been approved."""
    assert gate.landed
    change = UnapprovedChange(gate_id=gate.gate_id, number=goal.gates, base=gate.landed.base, landing=goal.landings)
    goal.unapproved.append(change)
    if gate.protected_change:
        paths = gate.protected_change.tracked
        goal.approvals.append(Approval(commit=gate.landed.commit, paths=paths, effect_id=gate.landed_by))


def change_of(goal: Goal, gate_id: str) -> UnapprovedChange:
    return next(change for change in goal.unapproved if change.gate_id == gate_id)


def note_done(goal: Goal, todo: Todo) -> None:
    """Note after which landing an agent finished a Todo, and whether that has mended a refused change."""
    todo.done_at_landing = goal.landings
    if todo.restores:
        change_of(goal, todo.restores.gate_id).mended_at = goal.gates
    if goal.unapproved:
        goal.unapproved[-1].todos += 1
