"""What each kind of error means to Temporal: retry the activity, or fail it for good.

Each failure carries a message and no chain of causes. A database driver's chain is larger than Temporal will store.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.search_attributes import flag
from turnkeeper.core import settlement, steering
from turnkeeper.core.errors import CannotRun, Delay, LedgerFault, Refusal, Superseded, UnknownGoal
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.text import one_line
from turnkeeper.logs import log
from turnkeeper.workspace.folder import Interrupted

# A step that has come to this attempt counts as stuck.
STUCK_ATTEMPT = 4


def not_yet(reason: str, kind: str = "not_yet") -> ApplicationError:
    """Return the failure of an activity that is only waiting. Temporal retries it, and does not count it as a fault."""
    return ApplicationError(reason, type=kind, category=ApplicationErrorCategory.BENIGN)


@asynccontextmanager
async def translated(context: ActivityContext, goal_id: str, turn: TurnRef | None = None) -> AsyncIterator[None]:
    """Turn whatever the block raises into a Temporal failure. With a `turn`, a passing fault is recorded on it."""
    try:
        yield
        return
    except (Superseded, Interrupted) as overtaken:
        failure = not_yet(str(overtaken), "superseded")
    except (Delay, CannotRun, OSError) as fault:
        await _report_delay(context, turn, fault)
        failure = ApplicationError(one_line(str(fault), 1000), type=type(fault).__name__)
    except UnknownGoal as refusal:
        failure = ApplicationError("This worker's ledger has no such Goal.", type=refusal.code, non_retryable=True)
    except Refusal as refusal:
        failure = ApplicationError(str(refusal), type=refusal.code, non_retryable=True)
    except Exception as bug:
        # Trying again would never end, and could launch a paid agent each time.
        log.exception("stopping the Goal", goal=goal_id)
        await context.ledger.change(goal_id, steering.stop, f"Turnkeeper met a fault of its own: {bug!r}.")
        failure = ApplicationError(one_line(repr(bug), 1000), type="bug", non_retryable=True)
    raise failure from None


async def _report_delay(context: ActivityContext, turn: TurnRef | None, fault: Exception) -> None:
    """Say why the step is being retried: in the log, in the Temporal UI's list, and in the ledger for `status`."""
    info = activity.info()
    if info.attempt == 1:
        log.warning("step will be retried", reason=str(fault))
    if turn is None:
        return
    if info.attempt >= STUCK_ATTEMPT and info.attempt.bit_count() == 1 and info.workflow_id:
        await flag(activity.client(), info.workflow_id, stuck=True)  # This works even while the ledger is down.
    with suppress(LedgerFault):
        await context.ledger.change(turn.goal_id, settlement.record_delay, turn, str(fault))
