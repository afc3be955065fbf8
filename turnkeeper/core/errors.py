"""Refusals: named errors with a stable code, which are never retried."""


class Refusal(Exception):
    """Turnkeeper will not do this, and has written nothing."""

    code = "refused"


class BadInput(Refusal):
    code = "bad_input"


class UnknownGoal(BadInput):
    code = "unknown_goal"

    def __init__(self, goal_id: str) -> None:
        super().__init__(f"There is no Goal {goal_id!r}. List them with: turnkeeper status")


class UnknownTurn(BadInput):
    code = "unknown_turn"


class UnknownTodo(BadInput):
    code = "unknown_todo"


class UnknownGate(BadInput):
    code = "unknown_gate"


class MalformedResult(BadInput):
    code = "malformed_result"


class CannotRun(BadInput):
    """An agent, check or set-up command cannot be run at all."""

    code = "cannot_run"


class CannotLand(BadInput):
    code = "cannot_land"


class OutOfOrder(Refusal):
    code = "out_of_order"


class WrongBinding(Refusal):
    code = "wrong_binding"


class Conflict(Refusal):
    code = "conflict"


class LateResult(Refusal):
    code = "late_result"


class Paused(Refusal):
    code = "paused"


class CaptureAltered(Refusal):
    code = "capture_altered"


class InsideTurn(Refusal):
    code = "inside_turn"


class Unavailable(Refusal):
    """The ledger or the Temporal server cannot be used."""

    code = "unavailable"


class Delay(Exception):
    """A passing fault with a known cause. The step is tried again."""


class Superseded(Delay):
    """Another attempt at this step got in first, so this one must not write."""


class LedgerFault(Delay):
    """The database failed. All of the change was written or none, and it may well work on a later try."""


class Inconsistent(Exception):
    """Our bug: the ledger disagrees with itself."""
