"""`PlanBuilder`: collects the tasks that a parser finds, resolves their dependencies and makes the `Plan`."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from turnkeeper.core.errors import BadInput
from turnkeeper.core.spec import MAX_TODOS
from turnkeeper.core.text import head, one_line, storable
from turnkeeper.core.values import MAX_TEXT
from turnkeeper.plans.plan import Item, Plan

MAX_DEPENDENCIES = 500_000
# The most characters of the text around a task that its Todo keeps.
MAX_CONTEXT = 1500


class BadPlan(BadInput):
    """A task file cannot be imported. The message names the line, where there is one."""

    code = "bad_plan"


def without_colours(text: str) -> str:
    """Remove the colour codes of text that was saved from a terminal."""
    return re.sub(r"\x1b\[[\d;]*[mK]", "", text) if "\x1b" in text else text


class PlanBuilder:
    """A plan while it is being parsed. A parser calls `add` or `leave_out` for each task, and then comes `finish`."""

    def __init__(self, name: str, format: str) -> None:
        self.name, self.format, self.source = name, format, name
        self.title = ""
        self.check: str | None = None
        self.is_complete = name != "stdin"
        # Gives the file's text with an item marked done, for the formats that are written back.
        self.tick: Callable[[Item], str] | None = None
        self.remarks: list[str] = []
        # Advice to add to the refusal, if no task is found.
        self.hint = ""
        self._groups: dict[str, list[str]] = defaultdict(list)
        self._items: list[tuple[Item, list[str]]] = []
        self._by_key: dict[str, list[int]] = defaultdict(list)
        self._edges = 0
        self._dropped: set[str] = set()
        self._deferred: set[str] = set()

    def error(self, line: int, problem: str) -> BadPlan:
        return BadPlan(f"{self.name}, line {line}: {problem}")

    def refuse_too_many(self, count: int) -> None:
        if count > MAX_TODOS:
            raise BadPlan(f"{self.name} has more than {MAX_TODOS:,} tasks, which is the most that a Goal can have.")

    def add(self, item: Item, needs: Iterable[str] = (), aliases: Iterable[str] = ()) -> None:
        """Add a task. `needs` are the ids that it depends on, and `aliases` are further ids that refer to it."""
        item.title = head(" ".join(without_colours(storable(item.title)).split()), MAX_TEXT)
        item.detail = head(storable(item.detail), MAX_TEXT)
        item.key, item.section, item.context = storable(item.key), storable(item.section), storable(item.context)
        if not item.title:
            raise self.error(item.line, "this task has no title.")
        for key in (keys := [key for key in (item.key, *aliases) if key]):
            self._by_key[key].append(len(self._items))
        self._items.append((item, [] if item.done else list(dict.fromkeys(islice(needs, MAX_DEPENDENCIES + 1)))))
        self._count_edges(item, len(self._items[-1][1]) + len(keys))
        self.refuse_too_many(len(self._items))

    def _count_edges(self, item: Item, count: int) -> None:
        self._edges += count
        if self._edges > MAX_DEPENDENCIES:
            raise self.error(item.line, f"a plan can have at most {MAX_DEPENDENCIES:,} ids and dependencies.")

    def add_group(self, keys: Iterable[str], members: list[str]) -> None:
        """Say that whatever depends on one of `keys` depends on each of `members`."""
        for key in keys:
            self._groups[key] += members

    def add_once(self, item: Item, needs: Iterable[str] = (), aliases: Iterable[str] = ()) -> None:
        """Add a task, and refuse it if an earlier one has the same id."""
        if earlier := self._by_key.get(item.key):
            raise self.error(item.line, f"the id {item.key} is also that of line {self._items[earlier[0]][0].line}.")
        self.add(item, needs, aliases)

    def leave_out(self, line: int, title: str, why: str, *keys: str, still_owed: bool = False) -> None:
        """Record why something in the file is not imported.

        `still_owed` means that the task is deferred and not cancelled, so tasks that depend on it are left out too.
        """
        self.remarks.append(f"{f'line {line}: ' if line else ''}{one_line(title, 80)}: {one_line(why, 300)}")
        (self._deferred if still_owed else self._dropped).update(keys)

    def _expand_groups(self) -> None:
        """Replace each dependency on a group with dependencies on its members."""
        for item, needs in self._items:
            for key in [key for key in needs if key in self._groups and key not in self._by_key]:
                self._count_edges(item, len(self._groups[key]))
                needs.remove(key)
                needs += self._groups[key]

    def _leave_out_dependants(self) -> set[int]:
        """Leave out every task that depends on a deferred one, directly or not. Return their positions."""
        needed_by = defaultdict(list)
        for index, (_, needs) in enumerate(self._items):
            for key in needs:
                needed_by[key].append(index)
        keys_of = defaultdict(list)
        for key, indexes in self._by_key.items():
            keys_of[indexes[0]].append(key)
        waiting = sorted(key for key in self._deferred if key not in self._by_key)
        out: set[int] = set()
        for key in waiting:
            for index in sorted(set(needed_by[key]) - out):
                item = self._items[index][0]
                self.leave_out(item.line, item.title, f"it depends on {key}, which is left out", item.key)
                out.add(index)
                waiting += keys_of[index]
        return out

    def finish(self, content: bytes, reading: str = "") -> Plan:
        """Resolve the dependencies and return the `Plan`. Refuse a cycle, an ambiguous id or an empty plan."""
        self._expand_groups()
        out = self._leave_out_dependants()
        kept = {old: new for new, old in enumerate(i for i in range(len(self._items)) if i not in out)}
        items = []
        for item, needs in (self._items[index] for index in kept):
            found = (need for key in needs for need in self._by_key.get(key, [])[:1])
            item.needs = list(dict.fromkeys(kept[need] for need in found if need in kept))
            for key in needs:
                if len(self._by_key.get(key, [])) > 1:
                    raise self.error(item.line, f"it depends on {key}, and more than one task has that id.")
                if key not in self._by_key and key not in self._dropped:
                    self.leave_out(item.line, f"the dependency on {key}", "there is no such task")
            items.append(item)
        if not items:
            cause = f"Left out, for example: {self.remarks[0]}" if self.remarks else ""
            raise BadPlan(" ".join(filter(None, [f"{self.name} has no tasks to import.", self.hint, cause])))
        try:
            TopologicalSorter({index: item.needs for index, item in enumerate(items)}).prepare()
        except CycleError as cycle:
            ring = [items[index] for index in reversed(cycle.args[1])]
            names = " -> ".join(f"{item.key} ({one_line(item.title, 40)})".lstrip() for item in ring[:12])
            raise self.error(ring[0].line, f"these tasks depend on each other in a cycle: {names}") from None
        title = one_line(storable(self.title))
        # The tasks count too, so that a file which is read in a new way is imported again though it has not changed.
        digest = hashlib.sha256(content + repr([(item.line, item.title) for item in items]).encode()).hexdigest()
        return Plan(
            self.source,
            self.format,
            digest,
            title,
            items,
            self.remarks,
            self._dropped - {""},
            self.check,
            self.is_complete,
            reading,
        )
