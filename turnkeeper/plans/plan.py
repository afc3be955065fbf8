"""`Plan`: a parsed task file, in the same form whatever its format."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from turnkeeper.core.spec import DEFAULT_PRIORITY, Origin

# The readings of a Markdown plan that an owner can always ask for, as in `FILE#boxes`.
BOXES, HEADINGS, BULLETS = "boxes", "headings", "bullets"


class Undecided(Exception):
    """A file has two plausible readings. The arguments are their names."""


class Step(NamedTuple):
    """A box inside a task."""

    title: str
    ticked: bool


@dataclass
class Item:
    """One task of a plan. It becomes one Todo."""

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
    # What the plan says around the task, for the prompt.
    context: str = ""
    # Its own file, where the plan is a folder.
    file: str = ""
    # The rest relate it to the Todos of another reading of the file: its boxes and the name that those are under,
    # and the titles of the sections and boxes that it is in, and its own line as they have it.
    steps: list[Step] = field(default_factory=list)
    heading: str = ""
    within: list[str] = field(default_factory=list)
    written: str = ""

    @property
    def name(self) -> str:
        return self.key or self.title


@dataclass
class Plan:
    """The tasks of one file, and remarks on what was left out."""

    source: str
    format: str
    digest: str
    title: str
    items: list[Item]
    left_out: list[str]
    # The ids of the tasks that the file says are not to be done.
    dropped: set[str]
    # The plan's Validation Commands.
    check: str | None
    # False for a list that may show only some of its tasks.
    is_complete: bool
    # The reading that the owner picked, if any.
    reading: str = ""

    @property
    def has_lasting_ids(self) -> bool:
        """Whether an id always means the same task. That holds in a tracker, but people renumber a list freely."""
        return self.format in ("backlog", "beads", "github")


def origins(plan: Plan) -> list[Origin]:
    """Return the `Origin` that each item's Todo gets, in the plan's order."""
    seen: Counter[tuple[str, str]] = Counter()
    found = []
    for item in plan.items:
        twins = seen[item.title, item.section]
        origin = Origin(
            source=item.file or plan.source,
            key=item.key,
            titles=[item.title],
            section=item.section,
            twins=twins,
            context=item.context,
            reading=plan.reading,
        )
        found.append(origin)
        seen[item.title, item.section] += 1
    return found


def item_of(plan: Plan, origin: Origin) -> Item | None:
    """Find the open item that a Todo came from. `plan` may be an older copy than the one that was imported."""
    items = [item for item in plan.items if item.title in origin.titles]
    items = [item for item in items if item.key == origin.key] or items
    items = [item for item in items if item.section == origin.section] or items
    return next((item for item in (*items[origin.twins :], *items) if not item.done), None)
