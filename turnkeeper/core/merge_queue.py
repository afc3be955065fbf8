"""The line of Turns that wait to land, each checked on top of those ahead of it.

Theory of operation
-------------------

When the branch has moved, a Turn must be checked again before it lands. Doing that one Turn at a time would keep
parallel lanes waiting. So, as in Zuul or GitHub's merge queue, each Turn assumes that those ahead of it will land:

    the branch ── A' ── B' ── C'        Each is a "candidate": the Turn's work, rebased on the candidate before it.

All candidates are checked at once. Only the first Turn in line may land or give up, and only if its candidate stands on
the real tip. So every commit on the branch is exactly a tree that has passed.

If B' fails, C is rebased on A' and checked again, which costs no launch. B keeps its place until A has landed: if A
fails too, B may not have been at fault, and it gets a new candidate.
"""

from dataclasses import dataclass

from turnkeeper.core import events as ev
from turnkeeper.core.closing import close
from turnkeeper.core.execution import withdrawn
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import Candidate, Goal, Turn
from turnkeeper.core.payloads import TurnRef


@dataclass(frozen=True)
class PlaceInLine:
    is_first: bool
    # For a Turn that is not first, the commit to build on. None while a Turn ahead has yet to build its candidate.
    parent: str | None = None


def _order(turn: Turn) -> tuple[int, int]:
    """A Turn that has recorded its landing may have moved the branch already, so it stays ahead of all others."""
    return (0 if turn.landing else 1 if turn.rebasing else 2), turn.queued_at


def place_of(state: GoalState, turn: Turn) -> PlaceInLine:
    """Return where a Turn stands. One that has not joined the line is behind all that have."""
    line = sorted((other for other in state.unfinished() if other.holds_branch), key=_order)
    ahead = line[: line.index(turn)] if turn.holds_branch else line
    parent = None
    for other in ahead:
        candidate = other.candidate or (other.landing and Candidate(snapshot=other.landing))
        if not candidate or parent not in (None, candidate.snapshot.base):
            return PlaceInLine(is_first=False)
        parent = candidate.snapshot.base if candidate.problem else candidate.snapshot.commit
    return PlaceInLine(is_first=not ahead, parent=parent)


def is_judged(goal: Goal, candidate: Candidate | None, parent: str) -> bool:
    """Say whether the candidate stands on `parent`, and was checked against the baseline that holds now."""
    return bool(candidate and candidate.snapshot.base == parent and candidate.approvals == len(goal.approvals))


def must_wait(state: GoalState, ref: TurnRef) -> bool:
    """Say whether the Turn can do nothing until a Turn ahead of it moves."""
    turn = turn_of(state, ref)
    if state.goal.stop_reason or not turn.rebasing or turn.phase != "writeback":
        return False
    place = place_of(state, turn)
    return not place.is_first and (place.parent is None or is_judged(state.goal, turn.candidate, place.parent))


def is_in_vain(state: GoalState, ref: TurnRef, parent: str, tip: str) -> bool:
    """Say whether a check of a candidate on `parent` has lost its point. `tip` is where the branch was at its start."""
    place = place_of(state, turn_of(state, ref))
    return parent not in ((tip, state.goal.head) if place.is_first else (place.parent,))


def join(state: GoalState, ref: TurnRef) -> None:
    """Put the Turn at the end of the line."""
    turn = turn_of(state, ref)
    if turn.phase == "writeback" and not turn.rebasing:
        state.record(ev.RebaseBegan(effect_id=turn.effect_id))


def record_candidate(state: GoalState, ref: TurnRef, candidate: Candidate) -> bool:
    """Store the Turn's candidate, for those behind it to build on. Return False if the Turn is to land no more."""
    turn = turn_of(state, ref)
    if turn.phase != "writeback":
        return False
    if not turn.landing and (reason := withdrawn(state, turn)):
        close(state, turn, "released", reason)
        return False
    if candidate != turn.candidate:
        state.record(ev.CandidateRecorded(effect_id=turn.effect_id, candidate=candidate))
    return True
