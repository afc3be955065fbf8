"""Carries finished work over when a plan is divided into Todos in another way than at its last import.

That happens when the owner picks another reading, restructures the file, or upgrades Turnkeeper. Boxes that were Todos
become the steps of one task, or the steps of a finished task become Todos. No such task is the same as an earlier
Todo, so `matching` cannot pair them.
"""

from collections import defaultdict, deque
from dataclasses import replace

from turnkeeper.core.models import Todo
from turnkeeper.core.text import head
from turnkeeper.core.values import MAX_TEXT
from turnkeeper.plans.matching import REMOVED, origin_of
from turnkeeper.plans.plan import Item


def former_steps(items: list[Item], known: list[Todo]) -> list[list[Todo | None]]:
    """Return, for each step of each item, the Todo that the step has been, if any."""
    under: dict[tuple[str, str], deque[Todo]] = defaultdict(deque)
    for todo in known if any(item.steps for item in items) else []:
        origin = origin_of(todo)
        for heading in {*origin.section.split(" > "), origin.source}:
            under[origin.titles[-1], heading].append(todo)
    found = []
    for item in items:
        queues = (under.get((step.title, item.file or item.heading)) for step in item.steps)
        found.append([queue.popleft() if queue else None for queue in queues])
    return found


def with_finished_work(items: list[Item], known: list[Todo], steps: list[list[Todo | None]]) -> list[Item]:
    """Return the items, each marked as done or told which of its steps are done, as far as other Todos did that."""
    done_details = defaultdict(list)
    for todo in known:
        if todo.status == "done":
            done_details[origin_of(todo).titles[-1]].append(todo.detail)
    carried = []
    for item, former in zip(items, steps, strict=True):
        finished = [todo.title for todo in former if todo and todo.status == "done"]
        was_step = any(item.written in detail for title in item.within for detail in done_details.get(title, []))
        is_settled = (step.ticked or _is_settled(todo) for step, todo in zip(item.steps, former, strict=True))
        if was_step or (finished and all(is_settled)):
            item = replace(item, done=True)
        elif finished:
            note = "".join(f"\n- {title}" for title in finished)
            detail = f"These steps are done already, so do only the others:{note}\n\n{item.detail}"
            item = replace(item, detail=head(detail, MAX_TEXT))
        carried.append(item)
    return carried


def _is_settled(todo: Todo | None) -> bool:
    """Whether a Todo is done, or was skipped on purpose."""
    return todo is not None and todo.status != "open" and todo.summary != REMOVED
