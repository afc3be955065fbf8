"""Recognises which tasks of an edited plan are Todos that were imported before.

Tasks are paired with Todos in several passes, from the surest evidence to the weakest, and each pass sees only what is
still unpaired. A doubtful task is treated as new, because doing a task twice is better than losing one.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from difflib import SequenceMatcher

from turnkeeper.core.models import Todo
from turnkeeper.core.spec import Origin
from turnkeeper.plans.plan import Item, Plan

REMOVED = "It is no longer in the plan."


def origin_of(todo: Todo) -> Origin:
    """Return the origin of a Todo that is known to come from a plan."""
    assert todo.origin
    return todo.origin


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one[:300].lower(), other[:300].lower()).ratio()


def _is_typo_mended(old: str, new: str) -> bool:
    """Whether two titles differ only by the spelling of at most two words."""
    pairs = list(zip(old.split(), new.split(), strict=False))
    differing = [(a, b) for a, b in pairs if a != b]
    is_slip = len(differing) <= 2 and all((a + b).isalpha() and _likeness(a, b) >= 0.75 for a, b in differing)
    return is_slip and len(old.split()) == len(new.split())


def _may_become(todo: Todo, item: Item, held: Collection[str]) -> bool:
    """Whether the item can be that Todo reworded, and not another task in its place."""
    title = origin_of(todo).titles[-1]
    if todo.status != "open":
        return (item.done or _is_typo_mended(title, item.title)) and todo.summary != REMOVED
    is_untouched = not (todo.todo_id in held or todo.attempts.turns or todo.gate_id or todo.check)
    return is_untouched or _likeness(title, item.title) >= 0.7


def match(plan: Plan, known: list[Todo], held: Collection[str]) -> dict[int, Todo]:
    """Return the Todo that each item already is, by the item's position. `held` are those with running Turns."""
    matched: dict[int, Todo] = {}

    def pair(by: Callable[[str, str, str], object], fits: Callable[[Todo, Item], bool] = lambda *_: True) -> None:
        """Pair unmatched items and Todos for which `by(key, title, section)` is equal, if `fits` agrees."""
        taken = {todo.todo_id for todo in matched.values()}
        indexes, todos = defaultdict(list), defaultdict(list)
        for index, item in enumerate(plan.items):
            if index not in matched:
                indexes[by(item.key, item.title, item.section)].append(index)
        for todo in known:
            if todo.todo_id not in taken:
                origin = origin_of(todo)
                todos[by(origin.key, origin.titles[-1], origin.section)].append(todo)
        for group in todos.keys() - {""}:
            if len(todos[group]) > len(indexes[group]):  # A duplicate was removed. Keep the open ones.
                todos[group].sort(key=lambda todo: todo.status != "open")
            pairs = zip(indexes[group], todos[group], strict=False)
            matched.update({index: todo for index, todo in pairs if fits(todo, plan.items[index])})

    pair(lambda key, title, section: (key, title, section))
    if plan.has_lasting_ids:  # An issue's section is its address, where the export has one.
        pair(lambda key, _, section: (key, section))
        pair(lambda key, *_: key, lambda todo, item: not (item.section and origin_of(todo).section))
        return matched
    pair(lambda _, title, section: (title, section))
    pair(lambda _, title, __: title)
    if plan.is_complete:
        pair(lambda key, *_: key, lambda todo, item: _may_become(todo, item, held))
        matched |= _by_place(plan.items, known, matched, held)
    return matched


def _by_place(items: list[Item], known: list[Todo], matched: dict[int, Todo], held: Collection[str]) -> dict[int, Todo]:
    """Pair a new item with a vanished Todo that followed the same neighbour, if neither has an id."""
    taken, gone, anchor = {todo.todo_id for todo in matched.values()}, defaultdict(list), ""
    for todo in known:
        if todo.todo_id in taken:
            anchor = todo.todo_id
        elif not origin_of(todo).key and todo.summary != REMOVED:
            gone[anchor].append(todo)
    waiting = {name: iter(todos) for name, todos in gone.items()}
    found, anchor = {}, ""
    for index, item in enumerate(items):
        if index in matched:
            anchor = matched[index].todo_id
        elif not item.key and (old := next(waiting.get(anchor, iter([])), None)) and _may_become(old, item, held):
            found[index] = old
    return found
