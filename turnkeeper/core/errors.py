"""The errors that Turnkeeper raises on purpose, in three kinds.

- A `Refusal` answers a request that is wrong. It has a stable `code`, and is never retried.
- A `Delay` is a passing fault. The step is tried again.
- `Inconsistent` is a bug in Turnkeeper.

Work that fails its checks is not an error. It is an outcome, which the ledger records.
"""


class Refusal(Exception):
    """Turnkeeper will not do this, and has written nothing."""

    code = "refused"


class BadInput(Refusal):
    """An argument, a setting or a file is not valid."""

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
    """The workspace's files cannot be made into a commit."""

    code = "cannot_land"


class OutOfOrder(Refusal):
    """A settlement step was asked for before the one that must come first."""

    code = "out_of_order"


class WrongBinding(Refusal):
    """A request names another Todo or obligation than the one that its Turn is bound to."""

    code = "wrong_binding"


class Conflict(Refusal):
    """The request contradicts what the ledger already records."""

    code = "conflict"


class LateResult(Refusal):
    """A result came after its Turn had closed, as when the lease expired."""

    code = "late_result"


class Paused(Refusal):
    """The Goal is stopped."""

    code = "paused"


class CaptureAltered(Refusal):
    """A saved Decision does not match its digest."""

    code = "capture_altered"


class InsideTurn(Refusal):
    """An agent or a check ran a command that only the owner may run."""

    code = "inside_turn"


class Unavailable(Refusal):
    """The ledger or the Temporal server cannot be used."""

    code = "unavailable"


class Delay(Exception):
    """A passing fault with a known cause. The step is tried again."""


class Superseded(Delay):
    """Another attempt at this step got in first, so this one must not write."""


class WrongShell(Delay):
    """A check failed in a process that lacks the Goal's environment, so the failure says nothing about the work."""


class LedgerFault(Delay):
    """The database failed. The change was written whole or not at all, and a later try may well work."""


class Inconsistent(Exception):
    """A bug in Turnkeeper: the ledger disagrees with itself, or a rule recorded an event that cannot happen."""
