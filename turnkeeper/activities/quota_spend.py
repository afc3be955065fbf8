"""`quota_spend`: post the Turn's reservation."""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import settlement
from turnkeeper.core.models import Turn
from turnkeeper.core.payloads import TurnRef


async def quota_spend(context: ActivityContext, ref: TurnRef) -> Turn:
    return await context.ledger.change(ref.goal_id, settlement.spend, ref)
