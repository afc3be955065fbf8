"""A Goal's pull request: when it is behind the ledger, and the Receipts of bringing it up to date.

Theory of operation
-------------------

Two things happen apart, and meet only in the ledger.

    ledger ──▶ forge    Publishing: push the branch, open the pull request, rewrite its body, post what is owed.
    forge ──▶ ledger    Reading: comments, failed CI and conflicts become Todos and answers. See `feedback`.

Each event that the pull request should show raises its `revision`. While `published` is lower, the reconciler keeps a
workflow running that publishes. A forge and the ledger share no transaction, so that workflow looks for each effect on
the forge before it causes it, and records a Receipt afterwards. A crash between the two only repeats the looking.

A pull request that waits has no workflow, no timer and no task queue. A worker asks its repository what has changed.
"""

from datetime import datetime
from typing import Literal

from turnkeeper.core import forge_events as forge
from turnkeeper.core import steering
from turnkeeper.core.decision import decide, is_terminal
from turnkeeper.core.forge_models import Direction, Post, PullRequest, Target, Trouble
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal


def of(goal: Goal) -> PullRequest:
    """Return the pull request of a Goal that is known to have one."""
    assert goal.pull_request
    return goal.pull_request


def want(state: GoalState, target: Target) -> None:
    """Give the Goal a pull request, or have one that was closed looked at again. Repeating it changes nothing."""
    pull = state.goal.pull_request
    is_new = pull is None or (pull.number is None and (pull.repository, pull.base) != (target.repository, target.base))
    if is_new or (pull and pull.state == "closed"):
        state.record(forge.PullRequestWanted(target=target))


def must_publish(goal: Goal) -> bool:
    """Say whether the forge is behind the ledger. Nothing is opened before there is a commit or a question to show."""
    if (pull := goal.watched_pull_request) is None or pull.published == pull.revision:
        return False
    return pull.number is not None or bool(pull.owed) or (goal.approved_head or goal.head) != goal.place.start


def is_work_done(state: GoalState) -> bool:
    return is_terminal(state) and not state.unfinished() and not state.goal.stop_reason


def is_looked_after(state: GoalState) -> bool:
    """Say whether the Goal may get more work from its pull request, without its owner doing anything first."""
    goal = state.goal
    has_pull_request = must_publish(goal) or bool(goal.watched_pull_request and of(goal).number)
    return has_pull_request and decide(state).action not in ("halted", "paused")


def is_due(state: GoalState, post: Post) -> bool:
    """Say whether an owed comment can be written yet. A reply waits until its Todo's work is on the Goal's branch."""
    if post.todo_id is None:
        return True
    todo, waiting = state.todo(post.todo_id), state.goal.unapproved
    return todo.status != "open" and not (todo.commits and waiting and todo.done_at_landing >= waiting[0].landing)


def record_push(state: GoalState, commit: str) -> None:
    if of(state.goal).pushed != commit:
        state.record(forge.BranchPushed(commit=commit))


def record_opening(state: GoalState, number: int, url: str) -> None:
    if of(state.goal).number is None:
        state.record(forge.PullRequestOpened(number=number, url=url))


def record_post(state: GoalState, key: str, at: datetime | None) -> None:
    if any(post.key == key for post in of(state.goal).owed):
        state.record(forge.CommentPosted(key=key, at=at))


def record_update(state: GoalState, revision: int, is_ready: bool) -> None:
    pull = of(state.goal)
    if revision > pull.published:
        state.record(forge.PullRequestUpdated(revision=revision, is_ready=is_ready or pull.is_ready))


def record_base(state: GoalState, base: str) -> None:
    if of(state.goal).base != base:
        state.record(forge.BaseChanged(base=base))


def record_end(state: GoalState, how: Literal["merged", "closed"]) -> None:
    """End the watch. Work that is still going on would reach nobody, so it is stopped."""
    pull = of(state.goal)
    if pull.state == "open":
        state.record(forge.PullRequestEnded(state=how))
        if not is_work_done(state):
            steering.stop(state, f"Its pull request, {pull.url}, was {how}.")


def record_trouble(state: GoalState, direction: Direction, trouble: Trouble | None) -> None:
    """Record that the forge cannot be used, once for each cause, or that it can be again."""
    pull = state.goal.watched_pull_request
    if pull and pull.troubles.get(direction) != trouble:
        state.record(forge.TroubleChanged(direction=direction, trouble=trouble))
