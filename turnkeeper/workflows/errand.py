"""Work for a Goal that belongs to no Turn. Its workflow id sees to it that one of many workers does it."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from turnkeeper.core.refs import Errand
from turnkeeper.workflows.turn import HEARTBEAT_TIMEOUT, NO_DEADLINE


@workflow.defn
class ErrandWorkflow:
    @workflow.run
    async def run(self, errand: Errand) -> None:
        """Retries add no history, so a wait of a month is as small as one of a second."""
        await workflow.execute_activity(
            errand.kind,
            errand.goal_id,
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(backoff_coefficient=1.5, maximum_interval=timedelta(minutes=1)),
        )
