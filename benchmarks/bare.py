"""The yardstick: Temporal alone, in the shape of a Turn.

A parent starts one child for each Turn. The child runs one local activity and four regular ones, of
which two start `true`. There is no ledger and one task queue.
"""

import asyncio
import time
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

TIMEOUT = timedelta(seconds=30)
settled_at: list[float] = []


@activity.defn
async def step(name: str) -> str:
    if name in ("execute", "validate"):
        await (await asyncio.create_subprocess_exec("true")).wait()
    if name == "quota_spend":
        settled_at.append(time.time())
    return name


@workflow.defn
class BareTurn:
    @workflow.run
    async def run(self) -> None:
        await workflow.execute_local_activity(step, "admit", start_to_close_timeout=TIMEOUT)
        for name in ("execute", "validate", "writeback", "quota_spend"):
            await workflow.execute_activity(step, name, start_to_close_timeout=TIMEOUT)


@workflow.defn
class BareGoal:
    @workflow.run
    async def run(self, turns: int) -> None:
        for _ in range(turns):
            await workflow.execute_child_workflow(BareTurn.run)


async def debit_times(client, turns: int, goals: int = 1) -> list[float]:
    queue = uuid.uuid4().hex
    runner = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules(__name__))
    settled_at.clear()
    async with Worker(
        client, task_queue=queue, workflows=[BareGoal, BareTurn], activities=[step], workflow_runner=runner
    ):
        runs = (client.execute_workflow(BareGoal.run, turns, id=f"{queue}-{n}", task_queue=queue) for n in range(goals))
        await asyncio.gather(*runs)
    assert len(settled_at) == turns * goals
    return list(settled_at)
