"""Work for a Goal that belongs to no Turn. Its workflow id sees to it that one of many workers does it."""

from temporalio import workflow
from temporalio.common import RetryPolicy

from turnkeeper.core.payloads import BackgroundJob
from turnkeeper.workflows.turn import HEARTBEAT_TIMEOUT_SECONDS, NO_DEADLINE

with workflow.unsafe.imports_passed_through():
    from turnkeeper.settings import scaled


@workflow.defn(name="ErrandWorkflow")  # The name that stored histories have.
class BackgroundWorkflow:
    @workflow.run
    async def run(self, errand: BackgroundJob) -> None:
        """Retries add no history, so a wait of a month is as small as one of a second."""
        await workflow.execute_activity(
            errand.kind,
            errand.goal_id,
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=scaled(HEARTBEAT_TIMEOUT_SECONDS),
            retry_policy=RetryPolicy(initial_interval=scaled(1), backoff_coefficient=1.5, maximum_interval=scaled(60)),
        )
