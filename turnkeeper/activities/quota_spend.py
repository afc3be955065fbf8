"""`quota_spend`: post the Turn's reservation."""

from turnkeeper.activities.site import Site
from turnkeeper.core import settlement
from turnkeeper.core.models import Turn
from turnkeeper.core.refs import TurnRef


async def quota_spend(site: Site, ref: TurnRef) -> Turn:
    return await site.ledger.change(ref.goal_id, settlement.spend, ref)
