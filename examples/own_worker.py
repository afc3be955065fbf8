"""Turnkeeper inside a Temporal worker of your own, with a Python function as the agent.

Run it in a git repository, with TEMPORAL_ADDRESS and TURNKEEPER_TASK_QUEUE set.
"""

import asyncio
import os

from temporalio import workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import turnkeeper


@workflow.defn
class Greet:
    @workflow.run
    async def run(self, name: str) -> str:
        return f"Hello, {name}"


def agent(turn: turnkeeper.Decision) -> None:
    if turn.todo:
        (turn.workspace / "greeting").write_text("hello")


async def main() -> None:
    client = await Client.connect(**ClientConfig.load_client_connect_config())
    queue = os.environ["TURNKEEPER_TASK_QUEUE"]
    async with (
        Worker(client, task_queue=queue, workflows=[Greet], plugins=[turnkeeper.TurnkeeperPlugin()]),
        turnkeeper.connect(temporal=client) as keeper,
    ):
        print(await client.execute_workflow(Greet.run, "worker", id=f"greet-{queue}", task_queue=queue))
        goal = await keeper.create_goal("Add a greeting", goal_id="greeting", agent=agent, check="test -s greeting")
        print((await goal.run()).action)


if __name__ == "__main__":
    asyncio.run(main())
