"""Whether the namespace has Turnkeeper's search attributes, and flagging a Turn as stuck if it does."""

import math
import time
from contextlib import suppress
from datetime import timedelta
from weakref import WeakKeyDictionary

from temporalio.client import Client
from temporalio.service import RPCError

from turnkeeper.workflows.labels import GOAL, STEP, STUCK

_TIMEOUT = timedelta(seconds=2)
_TRUST_SECONDS = {True: 300, False: 10}
_known: WeakKeyDictionary[Client, tuple[bool, float]] = WeakKeyDictionary()


async def is_searchable(client: Client) -> bool:
    """It asks by a query, because Temporal Cloud does not let a worker list the attributes."""
    found, until = _known.get(client, (False, -math.inf))
    if time.monotonic() > until:
        found, query = False, f"{GOAL.name} = '-' AND {STEP.name} = '-' AND {STUCK.name} = true"
        with suppress(RPCError):
            await client.count_workflows(query, rpc_timeout=_TIMEOUT)
            found = True
        _known[client] = found, time.monotonic() + _TRUST_SECONDS[found]
    return found


async def flag(client: Client, workflow_id: str, *, stuck: bool) -> None:
    if await is_searchable(client):
        with suppress(RPCError):  # It has ended meanwhile.
            await client.get_workflow_handle(workflow_id).signal("stuck", stuck, rpc_timeout=_TIMEOUT)
