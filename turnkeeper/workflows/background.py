"""The workflow of a job that belongs to no Turn: a Todo's wait, a Goal's notifications, or its final check.

Its workflow id ensures that one of many workers does the job.
"""

from temporalio import workflow

from turnkeeper.core.payloads import BackgroundJob
from turnkeeper.workflows import timeouts


@workflow.defn(name="ErrandWorkflow")  # The name that stored histories have.
class BackgroundWorkflow:
    @workflow.run
    async def run(self, job: BackgroundJob) -> None:
        """Retry the job's activity until it succeeds. Retries add no history, so a wait can last for months."""
        await workflow.execute_activity(
            job.kind,
            args=[job.goal_id, job.todo_id] if job.todo_id else [job.goal_id],
            start_to_close_timeout=timeouts.NO_DEADLINE,
            heartbeat_timeout=timeouts.heartbeat_timeout(),
            retry_policy=timeouts.background_retries(),
        )
