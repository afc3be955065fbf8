"""Parses Taskmaster's `tasks.json`. A task is one Todo, and its subtasks go into the Todo's detail."""

from pydantic import Field

from turnkeeper.core.result import Lenient
from turnkeeper.plans.builder import PRIORITIES, PlanBuilder, paragraphs
from turnkeeper.plans.json_document import Document, Id, Word
from turnkeeper.plans.plan import Item

_DONE, _OPEN = ("done", "completed"), ("pending", "in-progress", "review", "blocked")


class _Subtask(Lenient):
    title: str
    description: str = ""
    details: str = ""
    status: str = "pending"
    dependencies: list[Id] = Field(default_factory=list)


class _Task(_Subtask):
    id: Id
    status: Word
    test_strategy: str = Field("", alias="testStrategy")
    priority: Word = "medium"
    subtasks: list[_Subtask] = Field(default_factory=list)


def _tags(top: object) -> list[str]:
    return (
        [tag for tag, part in top.items() if isinstance(part, dict) and "tasks" in part]
        if isinstance(top, dict)
        else []
    )


def recognises(document: Document) -> bool:
    """Whether the file has a list of tasks at its top or under a tag."""
    top = document.value
    if not isinstance(top, dict) or "userStories" in top:
        return False
    lists = [part["tasks"] for part in (top, *(top[tag] for tag in _tags(top))) if "tasks" in part]
    # A list whose tasks say `passes` is a prd.json of the wrong shape.
    firsts = [tasks[0] for tasks in lists if isinstance(tasks, list) and tasks and isinstance(tasks[0], dict)]
    return bool(lists) and not any("passes" in first for first in firsts)


def read(document: Document, tag: str | None) -> PlanBuilder:
    builder, tags = PlanBuilder(document.name, "taskmaster"), _tags(document.value)
    if tags or tag:
        tag = tag or (tags[0] if len(tags) == 1 else "master")
        if tag not in tags:
            raise builder.error(1, f"choose one of its tags ({', '.join(tags)}), as in {document.name}#TAG.")
        builder.source += f"#{tag}"
        for other in [name for name in tags if name != tag][:20]:
            builder.remarks.append(f"the tag {other}: import it as {document.name}#{other}")
    earlier = set()
    for task, line, _ in document.records(builder, _Task, *filter(None, [tag]), "tasks"):
        if (status := task.status) not in (*_DONE, *_OPEN):
            builder.leave_out(line, task.title, f"its status is {status}", task.id, still_owed=status != "cancelled")
            continue
        steps = [f"({sub.status}) {sub.title}. {sub.description} {sub.details}".strip() for sub in task.subtasks]
        detail = paragraphs(
            text=task.description, details=task.details, test_strategy=task.test_strategy, subtasks=steps
        )
        if (priority := PRIORITIES.get(task.priority)) is None:
            raise builder.error(line, f"the priority {task.priority!r} is none of {', '.join(PRIORITIES)}.")
        needs = [key for need in task.dependencies if (key := need.partition(".")[0]) != task.id or key == need]
        for other in {need.partition(".")[0] for sub in task.subtasks for need in sub.dependencies if "." in need}:
            if other in earlier:
                needs.append(other)
            elif other not in (task.id, *needs):  # As whole tasks, the two might wait for each other.
                builder.leave_out(line, f"a subtask's dependency on task {other}", "that task comes later")
        earlier.add(task.id)
        builder.add_once(Item(task.title, line, task.id, detail, priority=priority, done=status in _DONE), needs)
    return builder
