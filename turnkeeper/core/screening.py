"""Recording and describing the files that were kept out of a Turn's snapshot, or changed outside its workspace."""

from dataclasses import dataclass, field

from turnkeeper.core import events as ev
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import Screening, Snapshot, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.text import first_few, head, printable

MAX_NAMED = 30


@dataclass(frozen=True)
class ScreenedSnapshot:
    """A snapshot of a workspace, together with what was kept out of it."""

    # None if no file differs from the Turn's base.
    snapshot: Snapshot | None = None
    screening: Screening = field(default_factory=Screening)
    # The files of the Turn's base that the agent has changed or deleted.
    edited: list[str] = field(default_factory=list)


def named(paths: list[str], limit: int = MAX_NAMED) -> list[str]:
    """Return the first few paths, made safe to store and to show, and then a count of the rest."""
    return [head(printable(path).replace("\n", " "), 200) for path in first_few(paths, limit)]


def record(state: GoalState, turn: Turn, screening: Screening | None) -> None:
    """Store what screening found for this Turn, unless that is already stored."""
    if screening and screening != turn.screening:
        state.record(ev.SnapshotScreened(effect_id=turn.effect_id, screening=screening))


def record_checkout_changed(state: GoalState, ref: TurnRef, paths: list[str]) -> None:
    """Record files in the owner's checkout that changed while this Turn's commands ran with no sandbox."""
    turn = turn_of(state, ref)
    if not turn.has_ended and (new := [path for path in named(paths) if path not in turn.changed_in_checkout]):
        state.record(ev.CheckoutChanged(effect_id=turn.effect_id, paths=new))


def advice(screening: Screening) -> str:
    """Tell an agent whose work failed which files the checks did not see, since a missing one may be the cause."""
    parts = []
    if screening.left_out:
        parts.append(
            f"These were left out of the commit, so no check sees them: {', '.join(screening.left_out)}. "
            "Only the owner can let one in, with --allow-file."
        )
    if screening.ignored:
        parts.append(
            f"Git ignores these files, so no check sees them: {', '.join(screening.ignored)}. "
            "If one belongs in the commit, add it with `git add --force`, or change .gitignore."
        )
    return "\n".join(parts)
