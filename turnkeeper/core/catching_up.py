"""Keeping a Goal's branch up with its base branch. A worker merges and checks; these rules record what came of it."""

from turnkeeper.core import events as ev
from turnkeeper.core import frontier
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import CheckRun, Goal
from turnkeeper.core.spec import FIRST_PRIORITY, Merging, NewTodo
from turnkeeper.core.text import first_few, printable


def may_try(state: GoalState, commit: str) -> bool:
    """Say whether to try merging this commit. Not while a merge is a Todo, nor if that Todo was skipped."""
    todo = state.todo(state.goal.merge_todo) if state.goal.merge_todo else None
    return not (todo and todo.merges) or (todo.status != "open" and todo.merges.commit != commit)


def request(state: GoalState) -> None:
    """Keep the Goal from ending until it has caught up."""
    if not state.goal.is_behind:
        state.record(ev.CatchUpRequested())


def record_merge(state: GoalState, merging: Merging, branch: str, commit: str, flakes: int) -> Goal:
    """Record that `branch` is at `commit`, which has passed its checks and contains the other branch.

    That counts for nothing if the Goal's work has gone over to its other branch meanwhile.
    """
    if branch != state.goal.work_branch:
        return state.goal
    merged = None if merging.branch == state.goal.branch else merging.commit
    state.record(ev.BaseMerged(merged=merged, commit=commit, flakes=flakes))
    return state.goal


def record_caught_up(state: GoalState) -> Goal:
    if state.goal.is_behind or state.goal.was_reopened:
        state.record(ev.CaughtUp())
    return state.goal


def add_merge_todo(state: GoalState, merging: Merging, conflicts: list[str], failed: CheckRun | None) -> Goal:
    """Add the Todo of a merge that has conflicts or fails a check. It runs before all others."""
    if not may_try(state, merging.commit):
        return state.goal
    name = printable(merging.branch)
    detail = f"{name} has moved on, and is being merged into this work. The merge is in your folder."
    if failed:
        detail += f" It has no conflict, but {failed.verdict}. Make both sides work together.\n\n{failed.output}"
    else:
        detail += (
            f" Resolve the conflicts in {printable(', '.join(first_few(conflicts, 30)))}, keeping what both sides "
            "meant. Only edit the files: do not run `git merge` yourself."
        )
    check = failed.command if failed and failed.command == state.goal.spec.done_when else None
    todo = NewTodo(title=f"Merge {name}", detail=detail, priority=FIRST_PRIORITY, check=check, merges=merging)
    frontier.add_todo(state, todo, "turnkeeper")
    return state.goal
