"""Writes the tasks that an agent proposes as a task file that the readers give back unchanged.

JSON and YAML hold any text. In Markdown, an agent's words could pass for a heading, a status or a dependency, and so
add, close or drop a task. Each text is therefore written as it is and read back, and only one that is misread is set
off as code.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

lazy import yaml

from turnkeeper.core.result import ProposedTodo
from turnkeeper.core.text import one_line, printable
from turnkeeper.plans.builder import BadPlan
from turnkeeper.plans.formats import read_plan, syntax_of

_MAX_TITLE = 200
# The line with which an agent is asked to give a task's dependencies, as in "Depends on: 1, 3".
_DEPENDS_ON = re.compile(
    r"^[ *_-]*depends on[*_]*:[ *_]*(?P<numbers>none|nothing|(?:\d{1,4}\b|tasks?|and|[ ,#])+)[ .]*$",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class _Task:
    number: int
    title: str
    detail: str
    needs: list[int]


def _task(number: int, todo: ProposedTodo, count: int) -> _Task:
    """Take a proposal's dependencies out of its detail. A line that names no other task stays there as text."""
    needs: set[int] = set()

    def take(line: re.Match[str]) -> str:
        named = {int(each) for each in re.findall(r"\d+", line["numbers"])}
        others = {each for each in named if 1 <= each <= count and each != number}
        needs.update(others)
        return "" if others == named else line[0]

    detail = _DEPENDS_ON.sub(take, printable(todo.detail))
    title = one_line(todo.title, _MAX_TITLE)
    if title.endswith("…"):
        detail = f"{printable(todo.title)}\n\n{detail}"
    return _Task(number, title, _trimmed(detail), sorted(needs))


def _trimmed(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.split("\n")).strip()


def _without_cycles(tasks: list[_Task]) -> list[_Task]:
    """If the tasks wait for each other, let the agent's order decide: none depends on a later one."""
    try:
        TopologicalSorter({task.number: task.needs for task in tasks}).prepare()
    except CycleError:
        return [replace(task, needs=[need for need in task.needs if need < task.number]) for task in tasks]
    return tasks


def task_file(name: str, objective: str, overview: str, todos: Sequence[ProposedTodo]) -> str:
    """Return the text of a task file. The suffix of `name` picks Markdown, JSON or YAML."""
    tasks = _without_cycles([_task(number, todo, len(todos)) for number, todo in enumerate(todos, 1)])
    syntax, overview = syntax_of(name), _trimmed(printable(overview))
    if syntax == "markdown":
        return _markdown(objective, overview, tasks)
    listed = [
        {"id": task.number, "title": task.title, "description": task.detail, "dependsOn": task.needs, "passes": False}
        for task in tasks
    ]
    document = {"title": printable(objective), "overview": overview, "tasks": listed}
    if syntax == "json":
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120)


def _fenced(text: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}text\n{text}\n{fence}"


def _body(task: _Task) -> str:
    needs = ", ".join(f"Task {number}" for number in task.needs)
    return "\n\n".join(filter(None, [f"Depends on: {needs}" if needs else "", task.detail]))


def _document(opening: str, tasks: list[_Task]) -> str:
    sections = [f"## [ ] Task {task.number}: {task.title}\n\n{_body(task)}".rstrip() for task in tasks]
    return "\n\n".join([opening.rstrip(), *sections]) + "\n"


def _is_read_back(opening: str, tasks: list[_Task]) -> bool:
    """Whether the reader finds just these tasks, all open, and has nothing to remark on."""
    try:
        plan = read_plan(_document(opening, tasks).encode(), "plan.md")
    except BadPlan:
        return False
    found = [(item.title, item.detail, item.done, [need + 1 for need in item.needs]) for item in plan.items]
    is_same = found == [(task.title, _body(task), False, task.needs) for task in tasks]
    return is_same and not plan.left_out and not plan.check


def _first[T](forms: list[T], is_sound: Callable[[T], bool]) -> T:
    """Return the first form that is sound. The last is taken to be."""
    return next(filter(is_sound, forms[:-1]), forms[-1])


def _as_code(line: str) -> str:
    return "`" + line.replace("`", "'") + "`"


def _markdown(objective: str, overview: str, tasks: list[_Task]) -> str:
    # Each text is tried among stand-ins for the others. One more comes last, so that a text which hides it is caught.
    stand_ins = [_Task(number, "Title", "Text.", []) for number in range(1, len(tasks) + 2)]

    def safe(task: _Task) -> _Task:
        details = [task.detail, _fenced(task.detail)] if task.detail else [""]
        titles = [task.title, _as_code(task.title)]
        forms = [replace(task, title=title, detail=detail) for title in titles for detail in details]
        before, after = stand_ins[: task.number - 1], stand_ins[task.number :]
        return _first(forms, lambda form: _is_read_back("# Plan", [*before, form, *after]))

    title = one_line(objective, _MAX_TITLE)
    whole = _trimmed(printable(objective))
    introduction = "\n\n".join(filter(None, [whole if whole != title else "", overview]))
    openings = [
        f"# Plan: {title}\n\n{introduction}",
        f"# Plan: {_as_code(title)}\n\n{_fenced(introduction) if introduction else ''}",
    ]
    return _document(_first(openings, lambda form: _is_read_back(form, stand_ins)), [safe(task) for task in tasks])
