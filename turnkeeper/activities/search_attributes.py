"""Turnkeeper's search attributes: adding them to a namespace, asking if it has them, and flagging a Turn."""

import math
import time
from contextlib import suppress
from datetime import timedelta
from weakref import WeakKeyDictionary

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from turnkeeper.core.errors import Unavailable

GOAL = SearchAttributeKey.for_keyword("TurnkeeperGoal")
STEP = SearchAttributeKey.for_keyword("TurnkeeperStep")
STUCK = SearchAttributeKey.for_bool("TurnkeeperStuck")

_TIMEOUT = timedelta(seconds=2)
_PROBE = f"{GOAL.name} = '-' AND {STEP.name} = '-' AND {STUCK.name} = true"
_TRUST_SECONDS = {True: 300, False: 10}
_known: WeakKeyDictionary[Client, tuple[bool, float]] = WeakKeyDictionary()


async def is_searchable(client: Client) -> bool:
    """Say whether the namespace has the attributes.

    It asks by a query, because Temporal Cloud does not let a worker list the attributes.
    """
    found, until = _known.get(client, (False, -math.inf))
    if time.monotonic() > until:
        _known[client] = found, time.monotonic() + _TRUST_SECONDS[False]  # Meanwhile others take the last answer.
        try:
            await client.count_workflows(_PROBE, rpc_timeout=_TIMEOUT)
            found = True
        except RPCError as error:  # A server that is only slow has not lost them.
            found = found and error.status != RPCStatusCode.INVALID_ARGUMENT
        _known[client] = found, time.monotonic() + _TRUST_SECONDS[found]
    return found


async def flag(client: Client, workflow_id: str, *, stuck: bool) -> None:
    """Have a Turn's workflow set `TurnkeeperStuck`, which only the workflow itself can do."""
    if await is_searchable(client):
        with suppress(RPCError):  # It has ended meanwhile.
            signal, arguments = ("stuck", [True]) if stuck else ("moving_again", [])
            await client.get_workflow_handle(workflow_id).signal(signal, args=arguments, rpc_timeout=_TIMEOUT)


async def register(client: Client) -> list[str]:
    """Add the search attributes that the namespace lacks, and name them."""
    try:
        listed = await client.operator_service.list_search_attributes(
            ListSearchAttributesRequest(namespace=client.namespace)
        )
        keys = [key for key in (GOAL, STEP, STUCK) if key.name not in listed.custom_attributes]
        if missing := {key.name: IndexedValueType.ValueType(key.indexed_value_type) for key in keys}:
            await client.operator_service.add_search_attributes(
                AddSearchAttributesRequest(namespace=client.namespace, search_attributes=missing)
            )
    except RPCError as error:
        raise Unavailable(
            f"Temporal refuses: {error.message.rstrip('.')}. Have an administrator add {GOAL.name} and {STEP.name} "
            f"as Keyword, and {STUCK.name} as Bool."
        ) from None
    return list(missing)
