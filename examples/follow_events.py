"""Print each commit that a Goal lands, until it comes to rest. Run it as: follow_events.py GOAL"""

import asyncio
import sys

import turnkeeper


async def main(goal_id: str) -> None:
    async with turnkeeper.connect() as keeper:
        goal, over = keeper.goal(goal_id), asyncio.Event()
        running = asyncio.create_task(goal.run())
        running.add_done_callback(lambda _: over.set())
        async for entry in goal.events(until=over):
            if entry.kind == "WrittenBack" and entry.event.commit:
                print(entry.seq, entry.event.effect_id, entry.event.commit)
        print((await running).action)


asyncio.run(main(sys.argv[1]))
