"""A task file as Turnkeeper understood it, and what importing it does to a Goal."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from turnkeeper.core import events as ev
from turnkeeper.core import frontier
from turnkeeper.core.books import Books
from turnkeeper.core.models import Todo
from turnkeeper.core.spec import DEFAULT_PRIORITY, NewTodo, Origin
from turnkeeper.core.text import one_line

REMOVED = "It is no longer in the plan."
_LISTED_CHANGES = 20


@dataclass
class Item:
    title: str
    line: int
    # The file's own id for it, if it has one.
    key: str = ""
    detail: str = ""
    section: str = ""
    priority: int = DEFAULT_PRIORITY
    done: bool = False
    not_before: datetime | None = None
    # The positions, in the plan, of the items that it depends on.
    needs: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.key or self.title


@dataclass
class Plan:
    source: str
    format: str
    digest: str
    title: str
    items: list[Item]
    left_out: list[str]
    # The validation commands of a ralphex plan.
    check: str | None = None
    # False for an export that may show only some of its tasks.
    is_complete: bool = True


def origins(plan: Plan) -> list[Origin]:
    seen: dict[str, int] = defaultdict(int)
    found = []
    for item in plan.items:
        found.append(Origin(source=plan.source, name=item.name, section=item.section, occurrence=seen[item.name]))
        seen[item.name] += 1
    return found


def _match(items: list[Item], known: list[Todo]) -> dict[int, Todo]:
    """Which Todo each item already is: by its id or text, and failing that by its place."""
    wanted: dict[object, list[int]] = defaultdict(list)
    matched: dict[int, Todo] = {}
    left = known
    for with_section in (True, False):
        wanted.clear()
        have: dict[object, list[Todo]] = defaultdict(list)
        for index, item in enumerate(items):
            if index not in matched:
                wanted[item.name, item.section * with_section].append(index)
        for todo in left:
            assert todo.origin
            have[todo.origin.name, todo.origin.section * with_section].append(todo)
        for group, todos in have.items():
            if len(todos) > len(wanted[group]):  # One twin has gone. Better to redo one than to lose one.
                todos.sort(key=lambda todo: todo.status != "open")
            matched |= dict(zip(wanted[group], todos, strict=False))
        taken = {todo.todo_id for todo in matched.values()}
        left = [todo for todo in known if todo.todo_id not in taken]
    return matched | _reworded(items, known, matched)


def _reworded(items: list[Item], known: list[Todo], matched: dict[int, Todo]) -> dict[int, Todo]:
    """New text where an item with no id has gone from, after the same neighbour, is that item edited."""
    taken, gone, anchor = {todo.todo_id for todo in matched.values()}, defaultdict(list), ""
    for todo in known:
        if todo.todo_id in taken:
            anchor = todo.todo_id
        elif todo.origin and todo.origin.name == todo.title and todo.summary != REMOVED:
            gone[anchor].append(todo)
    found, anchor = {}, ""
    for index, item in enumerate(items):
        if index in matched:
            anchor = matched[index].todo_id
        elif not item.key and gone[anchor] and ((todo := gone[anchor].pop(0)).status == "open" or item.done):
            found[index] = todo
    return found


def _positions(count: int, matched: dict[int, Todo], last: int) -> list[float]:
    """Places in the Goal's order that follow the plan's, moving as few Todos as is easy."""
    positions: list[float] = []
    for index in range(count):
        floor = positions[-1] if positions else 0
        if index in matched and (ceiling := matched[index].position) > floor:
            gap = index - len(positions) + 1
            positions += [floor + (ceiling - floor) * step / gap for step in range(1, gap)] + [ceiling]
    start = max([last, *positions[-1:]])
    return positions + [start + step for step in range(1, count - len(positions) + 1)]


def import_plan(books: Books, plan: Plan, *, trust_ticks: bool = True) -> list[str]:
    """Add and update the plan's Todos, and say what changed. Without `trust_ticks`, none is closed."""
    goal = books.goal
    if goal.plans.get(plan.source) == plan.digest:
        return []
    known = [todo for todo in books.todos() if todo.origin and todo.origin.source == plan.source]
    matched = _match(plan.items, known)
    new = [index for index in range(len(plan.items)) if index not in matched]
    frontier.make_room(books, len(new))
    ids = {index: todo.todo_id for index, todo in matched.items()}
    ids |= {index: f"todo-{number}" for number, index in enumerate(new, goal.todos + 1)}
    positions, places = _positions(len(plan.items), matched, goal.todos), origins(plan)

    def wanted(index: int, after: list[str]) -> dict[str, object]:
        item = plan.items[index]
        facts = {"title": item.title, "detail": item.detail, "priority": item.priority, "after": after}
        return facts | {"origin": places[index], "position": positions[index]}

    later = dict(matched)
    for index in new:
        item = plan.items[index]
        after = [ids[need] for need in item.needs if need in matched or need < index]
        todo = NewTodo.model_validate({**wanted(index, after), "not_before": item.not_before})
        books.record(ev.TodoAdded(todo_id=ids[index], todo=todo, author="owner", done=item.done))
        if len(after) < len(item.needs):  # It depends on one that comes later.
            later[index] = books.todo(ids[index])
    changes = [f"Added {len(new)} of the {len(plan.items)} Todos in {plan.source}"] * bool(new)
    planned = set(ids.values())
    for index, old in later.items():
        item = plan.items[index]
        after = [ids[need] for need in item.needs] + [other for other in old.after if other not in planned]
        before = (old.title, old.detail, old.priority)
        frontier.change_todo(books, old, {**wanted(index, after), "not_before": item.not_before or old.not_before})
        if (old.title, old.detail, old.priority) != before:
            changes.append(f"Updated {old.todo_id}: {one_line(old.title)}")
        changes += _follow_tick(books, old, item.done, trust_ticks)
    for old in known if plan.is_complete else []:
        if old.todo_id not in planned and old.status == "open":
            frontier.skip_todo(books, old.todo_id, REMOVED)
            changes.append(f"Skipped {old.todo_id}, which is no longer in the plan: {one_line(old.title)}")
    frontier.refuse_cycle(books, [todo.todo_id for todo in matched.values()])
    books.record(ev.PlanImported(source=plan.source, digest=plan.digest))
    hidden = len(changes) - _LISTED_CHANGES
    return changes[:_LISTED_CHANGES] + [f"And {hidden} more changes"] * (hidden > 0)


def _follow_tick(books: Books, todo: Todo, ticked: bool, trusted: bool) -> list[str]:
    """An empty box reopens nothing that is done: the owner's copy of the plan lags behind the branch."""
    if todo.status == "open" and ticked and not trusted:
        return [f"{todo.todo_id} is ticked, but stays open, since the agent can edit this plan."]
    if todo.status == "open" and ticked:
        frontier.close_todo(books, todo, "done", "It is ticked in the plan.", "owner")
        return [f"Closed {todo.todo_id}, which is ticked in the plan"]
    if todo.summary == REMOVED and not ticked:
        books.record(ev.TodoReopened(todo_id=todo.todo_id))
        return [f"Reopened {todo.todo_id}, which is back in the plan"]
    return []
