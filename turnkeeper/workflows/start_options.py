"""The options with which a Turn's workflow starts. They are the same whether its Goal starts it or a client does."""

from datetime import timedelta
from typing import Any, TypedDict

from temporalio import workflow
from temporalio.common import SearchAttributePair, TypedSearchAttributes

from turnkeeper.core.payloads import TurnInput
from turnkeeper.workflows.timeouts import workflow_task_timeout

with workflow.unsafe.imports_passed_through():
    from turnkeeper.activities.search_attributes import GOAL, STEP, STUCK


class StartOptions(TypedDict):
    id: str
    task_queue: str
    task_timeout: timedelta
    static_summary: str
    search_attributes: TypedSearchAttributes


def turn_options(input: TurnInput, *, searchable: bool, is_terminal_stop: bool = False) -> StartOptions:
    """`searchable` says whether the namespace has Turnkeeper's search attributes."""
    turn = input.turn
    attributes: list[SearchAttributePair[Any]] = [
        SearchAttributePair(GOAL, turn.goal_id),
        SearchAttributePair(STEP, "terminal_stop" if is_terminal_stop else "execute"),
        SearchAttributePair(STUCK, False),
    ]
    name = "Terminal stop" if is_terminal_stop else f"Turn `{turn.turn_id}`"
    return StartOptions(
        id=input.workflow_id,
        task_queue=input.goal.queue("settlement"),
        task_timeout=workflow_task_timeout(),
        static_summary=f"{name} of Goal `{turn.goal_id}`",
        search_attributes=TypedSearchAttributes(attributes if searchable else []),
    )
