"""Work that waits for the owner's approval, while the Goal goes on.

Theory of operation
-------------------

A Turn can pass its checks and still meet an objection, such as that it passes only with its changes to the tests. It
then settles onto `turnkeeper/<goal>-unapproved`, and a Gate opens. The Goal is now "diverted": every later Turn builds
on that branch and lands there too, and `turnkeeper/<goal>` stays behind.

    turnkeeper/g ──▶ A ── B* ── C ── D* ── E ◀── turnkeeper/g-unapproved        (* has a Gate)

Approving B lets the Goal's branch advance to C, the last commit before the next open question. Refusing B rewrites
nothing. It adds a Todo that brings the earlier tests back and makes them pass, and the branch passes B only when it can
also pass that Todo's commit. Once nothing waits, the two branches meet, and the Goal is no longer diverted.

Git and the ledger share no transaction. So `next_advance` says where the branch should be, a worker moves it, and
`record_advance` stores that. Each of those is safe to repeat.
"""

from dataclasses import dataclass

from turnkeeper.core import events as ev
from turnkeeper.core import frontier
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Gate, Goal, UnapprovedChange
from turnkeeper.core.spec import FIRST_PRIORITY, NewTodo, Restoration
from turnkeeper.core.text import first_few, head, one_line


@dataclass(frozen=True)
class Advance:
    """A move of the Goal's branch that is due. With no `before`, it goes all the way to the unapproved branch."""

    # The first change that it must stop short of.
    before: UnapprovedChange | None = None


def next_advance(goal: Goal) -> Advance | None:
    """Return the furthest move that the owner's answers allow, or None if the branch is where it should be."""
    if not goal.is_diverted:
        return None
    furthest, mended_by = None, 0
    for index, change in enumerate(goal.unapproved):
        if index and change.number > mended_by:  # Every refused change so far was mended before this one landed.
            furthest = Advance(before=change)
        if not change.is_resolved:
            return furthest
        mended_by = max(mended_by, change.mended_at or 0)
    return Advance()


def may_meet(state: GoalState, landings: int) -> bool:
    """Say whether the Goal's branch may go all the way to a commit that the caller has read from the unapproved one.

    `landings` is the Goal's count of landings from before that. A Turn moves the branch before its Gate opens. So if
    one has landed since, or is about to, that commit may hold a change which the owner has not even been asked about.
    """
    is_landing = any(turn.landing and turn.phase == "writeback" for turn in state.unfinished())
    return next_advance(state.goal) == Advance() and landings == state.goal.landings and not is_landing


def record_advance(state: GoalState, commit: str, before_gate: str | None, landings: int) -> Goal:
    """Record that the Goal's branch is at `commit`, which is just before that Gate's change, or after all of them.

    Unless the branches still `may_meet`, the Goal stays diverted and another advance is due.
    """
    goal = state.goal
    if before_gate:
        is_news = before_gate in [change.gate_id for change in goal.unapproved[1:]]
    else:
        is_news = may_meet(state, landings)
    if is_news:
        state.record(ev.BranchAdvanced(commit=commit, before_gate=before_gate))
    return goal


def record_advance_delay(state: GoalState, reason: str) -> None:
    """Record why the Goal's branch cannot advance just now, once for each cause."""
    if next_advance(state.goal) and state.goal.advance_delay != (reason := one_line(reason, 600)):
        state.record(ev.AdvanceDelayed(reason=reason))


def add_mending_todo(state: GoalState, gate: Gate) -> None:
    """After a refusal, add the Todo that undoes what was refused. It runs before all others."""
    assert gate.landed and gate.todo_id and gate.landed_by
    originals = gate.protected_change.originals if gate.protected_change else {}
    title = one_line(state.todo(gate.todo_id).title, 100)
    detail = f"The owner has refused commit {gate.landed.commit[:12]}, of {gate.todo_id}."
    if originals:
        detail += (
            f" It passed only with its changes to {', '.join(first_few(list(originals), 20))}. The earlier versions "
            "are back in your folder. Make the checks pass with them as they are, and keep the work that has landed "
            "since. If they now lack tests that were added later (see `git show`), add those again."
        )
    detail += (
        f"\n\nThe question:\n{head(gate.question, 20_000)}\n\nThe owner's answer:\n{head(gate.answer or '', 50_000)}"
    )
    todo = NewTodo(
        title=f"Pass the original tests again, after: {title}" if originals else f"Mend what was refused in: {title}",
        detail=detail,
        priority=FIRST_PRIORITY,
        check=gate.check,
        restores=Restoration(
            gate_id=gate.gate_id, effect_id=gate.landed_by, commit=gate.landed.commit, originals=originals
        ),
    )
    frontier.add_todo(state, todo, "turnkeeper")
