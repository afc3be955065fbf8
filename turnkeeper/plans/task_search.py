"""Finds the lists of tasks in a JSON or YAML document.

A list holds tasks if it has a name such as `userStories`, or if its members say whether they are done. A member that
holds such a list itself, as a phase or an epic does, is a group. Where a file has several lists, the best attested are
the plan, and the others are named as left out.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

from turnkeeper.plans import vocabulary as words
from turnkeeper.plans.documents import Path
from turnkeeper.plans.plan import Undecided
from turnkeeper.plans.task_fields import Fields, in_words, spelling

# The endings of the names of task lists. Lists of two of these kinds are two views of the same work.
_KINDS = ("tasks", "stories", "features", "requirements")
_LIST_NAME = re.compile(rf"({'|'.join(_KINDS)}|items|todos?|issues|tickets|bugs|backlog|featurelist|tasklist)$")
_GROUP_NAME = re.compile(r"(phases|epics|milestones|sprints|stages|steps|tests|testcases|plan)$")
_STEPS = ("subtasks", "microtasks")
_MAX_DEPTH = 6


class Evidence(IntEnum):
    """Why a list is taken for the tasks, from the weakest reason to the strongest."""

    NONE = 0
    # Requirements that have no state describe a product. They are tasks only in a file with no other list.
    REQUIREMENTS = auto()
    TEXTS = auto()
    GROUP_NAME = auto()
    NAME = auto()
    STATES = auto()
    NAME_AND_STATES = auto()


@dataclass
class Task:
    """One member of a list, with the groups that it is in."""

    path: Path
    # None if the member is neither an object nor text.
    fields: Fields | None
    groups: list[Fields]


@dataclass
class TaskList:
    """A list of tasks, with the lists of its groups flattened into it."""

    path: Path
    tasks: list[Task]
    # Whether an object around it has a status that means done.
    is_in_finished: bool = False

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def _names(self) -> list[str]:
        """The keys on the way to its first task, nearest first."""
        return [spelling(key) for key in reversed(self.tasks[0].path) if isinstance(key, str)]

    @property
    def kind(self) -> str | None:
        return next((kind for name in self._names for kind in _KINDS if name.endswith(kind)), None)

    @cached_property
    def state(self) -> words.State | None:
        """What its name, such as `completedTasks` or `futureFeatures`, says of tasks that have no state."""
        for title in (in_words(key) for key in self.path if isinstance(key, str)):
            if words.is_put_off_heading(title.replace("stories", "")):
                return "deferred"
            if words.state_of(title.partition(" ")[0]) == "done":
                return "done"
        return "done" if self.is_in_finished else None

    @cached_property
    def evidence(self) -> Evidence:
        fields = [task.fields for task in self.tasks if task.fields]
        with_state = sum(bool(each.has_state and each.state) for each in fields)
        is_objects = any(len(each.values) > 1 for each in fields)
        if not self.path or any(map(_LIST_NAME.search, self._names)):
            is_plain = self.kind == "tasks" or not self.path
            if with_state:
                return Evidence.NAME_AND_STATES
            if self.kind == "requirements":
                return Evidence.REQUIREMENTS if is_objects or len(self.path) == 1 else Evidence.NONE
            return Evidence.NAME if is_objects else Evidence.TEXTS if is_plain else Evidence.NONE
        if 2 * with_state > len(fields):
            return Evidence.STATES
        return Evidence.GROUP_NAME if is_objects and _GROUP_NAME.search(self._names[0]) else Evidence.NONE


def _members(value: object) -> list[tuple[str | int, object]]:
    """Return the members of a list, or of an object that keeps tasks under their ids. Otherwise return none."""
    if isinstance(value, list):
        return list(enumerate(value))
    if isinstance(value, dict) and all(isinstance(each, dict) for each in value.values()):
        fields = [Fields(each) for each in value.values()]
        return list(value.items()) if all(each.title or each.has_state for each in fields) else []
    return []


def _parts(fields: Fields) -> list[str]:
    """Return the keys under which a group has its tasks. A task's subtasks and steps are only its detail."""
    keys = []
    for key, value in fields.values.items():
        if isinstance(value, list | dict) and _LIST_NAME.search(name := spelling(key)) and name not in _STEPS:
            inner = [Fields(each) for _, each in _members(value) if isinstance(each, dict)]
            has_state = any(each.has_state for each in inner)
            if any(each.title for each in inner) and (has_state or not (fields.flag_key or name == "requirements")):
                keys.append(key)
    return keys


def _tasks(value: object, path: Path, groups: list[Fields]) -> Iterator[Task]:
    for key, member in _members(value):
        if isinstance(member, str):
            member = {"title": member}
        fields = Fields(member, key if isinstance(key, str) else "") if isinstance(member, dict) else None
        if fields and len(groups) < _MAX_DEPTH and (parts := _parts(fields)):
            for part in parts:
                yield from _tasks(fields.values[part], (*path, key, part), [*groups, fields])
        else:
            yield Task((*path, key), fields, groups)


def _lists(value: object, path: Path, is_in_finished: bool = False) -> Iterator[TaskList]:
    """Yield every list at or below a value."""
    is_wrapper = isinstance(value, dict) and not path and len(value) == 1
    if not is_wrapper and (tasks := list(_tasks(value, path, []))):
        yield TaskList(path, tasks, is_in_finished)
    elif isinstance(value, dict) and len(path) < _MAX_DEPTH:
        is_finished = is_in_finished or Fields(value).state == "done"
        for key, member in value.items():
            yield from _lists(member, (*path, key), is_finished)


def find_lists(value: object, path: Path, reading: str | None) -> tuple[list[TaskList], list[TaskList]]:
    """Return the lists at or below `path` that are the plan, and the others that look like tasks."""
    lists = [each for each in _lists(value, path) if each.evidence]
    if reading:
        chosen = [each for each in lists if reading in (each.name, each.kind)]
    elif any(each.path == ("userStories",) for each in lists):  # As ralph itself does.
        chosen = [each for each in lists if each.kind == "stories" and each.state != "deferred"]
    else:
        current = [each for each in lists if each.state != "deferred"]
        current = [each for each in current if each.evidence > Evidence.REQUIREMENTS or len(lists) == 1]
        best = max((each.evidence for each in current), default=Evidence.NONE)
        chosen = [each for each in current if each.evidence == best]
        if len(kinds := list(dict.fromkeys(each.kind for each in chosen if each.kind))) > 1:
            raise Undecided(*kinds[:2])
    names = {each.name for each in chosen}
    return chosen, [each for each in lists if each.name not in names]
