"""The timeouts and retry policies of every workflow and activity. `TURNKEEPER_TIME_SCALE` shortens them for tests."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

with workflow.unsafe.imports_passed_through():
    from turnkeeper.settings import scaled

# A step has no deadline in Temporal. Its commands have their own, and a dead worker is noticed by its heartbeat.
NO_DEADLINE = timedelta(days=3650)
# For a local activity that is one transaction of the ledger.
LEDGER_TIMEOUT = timedelta(minutes=2)
LONGEST_RETRY_SECONDS = 5


def heartbeat_timeout(*, for_agent: bool = False) -> timedelta:
    """Return how long an activity may be silent before it is retried. It sends a heartbeat at half of that.

    An agent's is longer, because agents run for hours and Temporal Cloud bills each heartbeat.
    """
    return scaled(11 if for_agent else 6)


def workflow_task_timeout() -> timedelta:
    """Return how long a dead worker keeps a workflow task from the others."""
    return scaled(4)


def step_retries() -> RetryPolicy:
    """Retry without end, at gaps that double up to a few seconds."""
    return RetryPolicy(initial_interval=scaled(0.2), maximum_interval=scaled(LONGEST_RETRY_SECONDS))


def background_retries() -> RetryPolicy:
    """Retry without end, at gaps that grow to a minute."""
    return RetryPolicy(initial_interval=scaled(1), backoff_coefficient=1.5, maximum_interval=scaled(60))
