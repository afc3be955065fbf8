"""The phases of a Turn, and the events that move it from one to the next.

Theory of operation
-------------------

A Turn is in exactly one phase, which is stored with it. An unfinished Turn's phase names the step that it has to do
next. The last two phases are final:

    execute ──▶ validate ──▶ writeback ──▶ quota_spend ──▶ settled
       │            │            │
       └────────────┴────────────┴──▶ closed

There is no arrow from `quota_spend` to `closed`: work that was written back is always charged.

Nothing sets a phase directly. A rule reads the phase to decide whether there is anything to do, and records an event.
`projection` then looks up the phase and the event in `TRANSITIONS`. The table lists every event that each phase
allows, including those that leave the phase as it is. Any other event is a bug in the rule that recorded it, so it
raises `Inconsistent` and the transaction writes nothing.

Stored histories are replayed through the same table, by `import` and by the file ledger. So an entry may be added, but
one that a released version has used must stay.
"""

from typing import Final

from turnkeeper.core import events as ev
from turnkeeper.core.errors import Inconsistent
from turnkeeper.core.models import Phase, Turn

# Marks an event that is allowed in a phase and does not end it.
STAY: Final = None

_Row = dict[type[ev.TurnEvent], Phase | None]

# An agent that was replaced or given up on can report what it used at any later time, and that still counts.
_ALWAYS: _Row = {ev.UsageRecorded: STAY, ev.WindowsRead: STAY}
_WHILE_UNFINISHED: _Row = {
    **_ALWAYS,
    ev.TurnDelayed: STAY,
    ev.WorkspaceReplaced: STAY,
    ev.CheckoutChanged: STAY,
    ev.CommandsDenied: STAY,
}

TRANSITIONS: dict[Phase, _Row] = {
    "execute": {
        **_WHILE_UNFINISHED,
        ev.LeaseRenewed: STAY,
        ev.WorkspacePrepared: STAY,
        ev.AccountsFound: STAY,
        ev.AgentLaunched: STAY,
        ev.SnapshotScreened: STAY,
        ev.ReviewWaived: STAY,
        ev.ResultStored: "validate",
        ev.TurnClosed: "closed",
    },
    "validate": {
        **_WHILE_UNFINISHED,
        ev.ScoreMeasured: STAY,
        ev.NothingGained: STAY,
        ev.ReviewLaunched: STAY,
        ev.ReviewFailed: STAY,
        ev.ReviewStored: STAY,
        ev.Validated: "writeback",  # Only if it passed. See `phase_after`.
        ev.TurnClosed: "closed",
    },
    "writeback": {
        **_WHILE_UNFINISHED,
        ev.RebaseBegan: STAY,
        ev.CandidateRecorded: STAY,
        ev.LandingRecorded: STAY,
        ev.WrittenBack: "quota_spend",
        ev.TurnClosed: "closed",
    },
    "quota_spend": {**_WHILE_UNFINISHED, ev.QuotaSpent: "settled"},
    "settled": {**_ALWAYS, ev.QuotaVoided: STAY},
    "closed": _ALWAYS,
}


def phase_after(turn: Turn, event: ev.TurnEvent) -> Phase:
    """Return the phase that the event puts the Turn in. Raise `Inconsistent` if its present phase forbids the event."""
    allowed = TRANSITIONS[turn.phase]
    if type(event) not in allowed:
        raise Inconsistent(f"{turn.effect_id} cannot take {type(event).__name__} in its phase {turn.phase}.")
    if isinstance(event, ev.Validated) and not event.passed:
        return turn.phase  # The same transaction goes on to record `TurnClosed`, with the reason.
    return allowed[type(event)] or turn.phase
