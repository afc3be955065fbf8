"""Start one Turn a night, say from cron. Run it as: nightly_turn.py GOAL

The Turn's id is the date, so running this again on the same day launches and charges nothing.
"""

import asyncio
import sys
from datetime import UTC, datetime

import turnkeeper


async def main(goal_id: str) -> None:
    async with turnkeeper.connect() as keeper:
        turn = await keeper.goal(goal_id).start_turn(f"nightly-{datetime.now(UTC):%Y-%m-%d}")
        decision = await turn.result()
        print(decision.action, decision.outcome.commit if decision.outcome else decision.reason)


asyncio.run(main(sys.argv[1]))
