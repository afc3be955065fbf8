"""Applies a plan to a Goal: adds, updates, closes and skips Todos so that they follow the file."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePath

from turnkeeper.core import events as ev
from turnkeeper.core import frontier
from turnkeeper.core.decision import getting_nowhere
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Todo
from turnkeeper.core.spec import NewTodo
from turnkeeper.core.steering import lift_stall
from turnkeeper.core.text import one_line
from turnkeeper.plans.carrying import former_steps, with_finished_work
from turnkeeper.plans.matching import REMOVED, match, origin_of
from turnkeeper.plans.plan import Plan, origins

_LISTED = 10


def take_plan(state: GoalState, plan: Plan, vanished: Collection[str] = ()) -> list[str]:
    """Import a plan, and return lines that say what changed and what was left out.

    `vanished` are earlier plans whose files are gone. If most tasks of one are in this plan, its file was moved.
    """
    goal, changes = state.goal, []
    if goal.plans.get(plan.source) != plan.digest:
        was_stalled, todos = getting_nowhere(state), goal.todos
        changes = _Import(state, plan, _known(state, plan, vanished)).apply()
        state.record(ev.PlanImported(source=plan.source, digest=plan.digest))
        for item in plan.items:  # The files of a folder count as plans, so that each is guarded and ticked.
            if item.file and not item.done and item.file not in goal.plans:
                state.record(ev.PlanImported(source=item.file, digest=""))
        if was_stalled and goal.todos > todos:
            lift_stall(state)
    said = _first_few(changes, "changes.") + _first_few(
        [f"Left out: {remark}" for remark in plan.left_out], "are left out. See them with --dry-run."
    )
    if plan.check:
        used = "is the Goal's check" if plan.check == goal.spec.check else "is not used; give it as --check"
        said.append(f"The plan's validation, `{one_line(plan.check)}`, {used}.")
    return said


def _first_few(lines: list[str], rest: str) -> list[str]:
    return [*lines[:_LISTED], f"{len(lines) - _LISTED} more {rest}"] if len(lines) > _LISTED else lines


def _known(state: GoalState, plan: Plan, vanished: Collection[str]) -> list[Todo]:
    """Return the Todos that were imported from this plan, also if its file has since been moved."""
    imported, titles = [todo for todo in state.todos() if todo.origin], {item.title for item in plan.items}
    for source in (plan.source, *vanished):
        todos = [todo for todo in imported if _is_within(origin_of(todo).source, source)]
        shared = sum(origin_of(todo).titles[-1] in titles for todo in todos)
        if todos and (source == plan.source or 2 * shared > len(todos)):
            return sorted(todos, key=lambda todo: origin_of(todo).position)
    return []


def _is_within(source: str, plan: str) -> bool:
    """Whether a Todo's source is that plan, a list in that file, or a task file of that folder."""
    if source == plan or source.startswith((f"{plan}#", f"{plan}/")):
        return True
    return plan.endswith("/tasks") and source.startswith(plan.removesuffix("tasks") + "completed/")


def _positions(count: int, matched: dict[int, Todo], last: int) -> list[float]:
    """Give each item a position among the Goal's Todos, in the plan's order, keeping existing ones where possible."""
    positions: list[float] = []
    for index in range(count):
        floor = positions[-1] if positions else 0
        if index in matched and (ceiling := origin_of(matched[index]).position) > floor:
            gap = index - len(positions) + 1
            positions += [floor + (ceiling - floor) * step / gap for step in range(1, gap)] + [ceiling]
    start = max([last, *positions[-1:]])
    return positions + [start + step for step in range(1, count - len(positions) + 1)]


class _Import:
    """One import of a plan that is new or has changed."""

    def __init__(self, state: GoalState, plan: Plan, known: list[Todo]) -> None:
        self._former_steps = former_steps(plan.items, known)
        plan = replace(plan, items=with_finished_work(plan.items, known, self._former_steps))
        self._state, self._plan, self._known = state, plan, known
        # A Todo that has become a step is not the task that now has its place.
        steps = {todo.todo_id for former in self._former_steps for todo in former if todo}
        others = [todo for todo in known if todo.todo_id not in steps]
        self._matched = match(plan, others, held={turn.todo_id or "" for turn in state.unfinished()})
        self._new = [index for index in range(len(plan.items)) if index not in self._matched]
        self._ids = {index: todo.todo_id for index, todo in self._matched.items()}
        self._ids |= {index: f"todo-{number}" for number, index in enumerate(self._new, state.goal.todos + 1)}
        self._planned = {*self._ids.values(), *(todo.todo_id for todo in known)}
        self._origins = origins(plan)
        for index, position in enumerate(_positions(len(plan.items), self._matched, state.goal.todos)):
            digest = hashlib.sha256(repr(self._facts(index)).encode()).hexdigest()[:12]
            self._origins[index].position, self._origins[index].digest = position, digest
        self._changes: list[str] = []

    def _facts(self, index: int) -> dict[str, object]:
        item = self._plan.items[index]
        facts = {"title": item.title, "detail": item.detail, "priority": item.priority, "not_before": item.not_before}
        return {**facts, "after": self._needs(index)}

    def _needs(self, index: int) -> list[str]:
        return [self._ids[need] for need in self._plan.items[index].needs]

    def apply(self) -> list[str]:
        state, plan = self._state, self._plan
        frontier.make_room(state, len(self._new))
        self._add()
        was_closed = {todo.todo_id for todo in self._known if todo.status != "open"}
        for index, todo in self._matched.items():
            self._update(index, todo)
            self._follow_tick(todo, plan.items[index].done)
        kept = set(self._ids.values())
        for index, todo in self._matched.items():
            if todo.status == "done" and not plan.items[index].done:  # It was done without the steps that it now has.
                kept |= {step.todo_id for step in self._former_steps[index] if step}
        for todo in self._known:
            is_gone = plan.is_complete or origin_of(todo).key in plan.dropped
            if todo.todo_id not in kept and todo.status == "open" and is_gone:
                frontier.skip_todo(state, todo.todo_id, REMOVED)
                self._changes.append(f"Skipped {todo.todo_id}, which is no longer in the plan: {one_line(todo.title)}")
        if reopened := {name for name in was_closed if state.todo(name).status == "open"}:
            for todo in (state.todo(name) for name in kept):
                if todo.status == "open" and not reopened.isdisjoint(todo.after):  # It depends on a reopened Todo.
                    state.record(ev.TodoChanged(todo_id=todo.todo_id, todo=NewTodo.model_validate(dict(todo))))
        frontier.refuse_cycle(state, [todo.todo_id for todo in self._matched.values()])
        return self._changes

    def _add(self) -> None:
        """Add the new items. A dependency on a later new item is set afterwards, once that Todo exists."""
        state, items, looking_ahead = self._state, self._plan.items, []
        for index in self._new:
            origin = self._origins[index]
            after = [self._ids[need] for need in items[index].needs if need in self._matched or need < index]
            todo = NewTodo.model_validate(
                {**self._facts(index), "after": after, "position": origin.position, "origin": origin}
            )
            state.record(ev.TodoAdded(todo_id=self._ids[index], todo=todo, author="owner", done=items[index].done))
            if len(after) < len(items[index].needs):
                looking_ahead.append(index)
        for index in looking_ahead:
            frontier.change_todo(state, state.todo(self._ids[index]), {"after": self._needs(index)})
        if self._new:
            self._changes.append(f"Added {len(self._new)} of the {len(items)} Todos in {self._plan.source}")

    def _update(self, index: int, todo: Todo) -> None:
        """Update a Todo only if its task has changed in the file, so that `todo edit` is not undone otherwise."""
        old, new = origin_of(todo), self._origins[index]
        new.titles = [*(title for title in old.titles[:1] if title not in new.titles), *new.titles]
        changes: dict[str, object] = {
            "origin": new,
            **({"position": new.position} if new.position != old.position else {}),
        }
        if new.digest != old.digest and not self._plan.items[index].done:
            by_hand = [other for other in todo.after if other not in self._planned]
            changes |= {**self._facts(index), "after": self._needs(index) + by_hand}
            self._changes.append(f"Updated {todo.todo_id}: {one_line(self._plan.items[index].title)}")
        frontier.change_todo(self._state, todo, changes)

    def _follow_tick(self, todo: Todo, ticked: bool) -> None:
        """Close a Todo whose task is ticked, and reopen one whose task has returned to the plan.

        An empty box never reopens a Todo that is done, because the owner's copy of the plan lags behind the branch.
        """
        state, goal = self._state, self._state.goal
        if todo.status == "open" and ticked:
            if goal.turns and goal.branch is None and PurePath(self._plan.source).is_relative_to(goal.place.folder):
                self._changes.append(f"{todo.todo_id} is ticked, but stays open, since the agent can edit this plan.")
            else:
                frontier.close_todo(state, todo, "done", "It is ticked in the plan.", "owner")
                self._changes.append(f"Closed {todo.todo_id}, which is ticked in the plan")
        elif todo.summary == REMOVED and not ticked:
            state.record(ev.TodoReopened(todo_id=todo.todo_id))
            self._changes.append(f"Reopened {todo.todo_id}, which is back in the plan")
