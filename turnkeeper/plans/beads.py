"""Parses the `issues.jsonl` of the beads issue tracker."""

import re
from collections import defaultdict

from pydantic import Field

from turnkeeper.core.result import Lenient
from turnkeeper.core.spec import DEFAULT_PRIORITY
from turnkeeper.core.values import Moment, Priority
from turnkeeper.plans.builder import PlanBuilder
from turnkeeper.plans.documents import Id, Word, load, record
from turnkeeper.plans.plan import Item

_BLOCKING = ("blocks", "blocked-by", "conditional-blocks", "waits-for")
# The other kinds of edge that are known. They say nothing about what must be done first.
_NOT_BLOCKING = ("related", "relates-to", "discovered-from", "replies-to", "duplicates", "supersedes", "tracks")
_NOT_WORK = ("agent", "message", "event", "molecule", "gate", "rig", "role", "merge-request", "convoy")
_TO_IMPORT = ("open", "in_progress", "blocked", "hooked", "closed")


class _Edge(Lenient):
    depends_on_id: Id
    type: Word = "blocks"


class _Issue(Lenient):
    id: Id
    title: str = ""
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    notes: str = ""
    status: Word = "open"
    priority: Priority = DEFAULT_PRIORITY
    issue_type: Word = "task"
    defer_until: Moment | None = None
    ephemeral: bool = False
    pinned: bool = False
    is_template: bool = False
    dependencies: list[_Edge] = Field(default_factory=list)

    def edges(self, *kinds: str) -> list[str]:
        return [edge.depends_on_id for edge in self.dependencies if edge.type in kinds]

    @property
    def detail(self) -> str:
        fields = {"Design": self.design, "Acceptance criteria": self.acceptance_criteria, "Notes": self.notes}
        parts = [f"{name}:\n{text.strip()}" for name, text in fields.items() if text.strip()]
        return "\n\n".join(filter(None, [self.description.strip(), *parts]))

    @property
    def is_put_off(self) -> bool:
        is_timed = self.status == "deferred" and self.defer_until
        return not (self.status in _TO_IMPORT or is_timed or self.why_not_work())

    def why_not_work(self) -> str | None:
        if self.issue_type in _NOT_WORK:
            return f"its type is {self.issue_type}"
        if self.status in ("tombstone", "pinned"):
            return f"its status is {self.status}"
        return next(
            (f"it is marked {flag}" for flag in ("ephemeral", "pinned", "is_template") if getattr(self, flag)), None
        )


def _lineage(issue: _Issue, by_id: dict[str, _Issue]) -> list[_Issue]:
    """Return the issue followed by its ancestors, nearest first."""
    lineage = [issue]
    while len(lineage) < 10 and (parents := [key for key in lineage[-1].edges("parent-child") if key in by_id]):
        lineage.append(by_id[parents[0]])
    return lineage


def recognises(text: str) -> bool:
    """Whether the first line is a whole issue, as in a JSONL file."""
    first = text.lstrip().partition("\n")[0].rstrip()
    is_issue = re.match(r'\{\s*"(id|_type)"', first) and first.endswith("}")
    return bool(is_issue) and '"userStories"' not in first and '"tasks"' not in first


def read(text: str, name: str) -> PlanBuilder:
    builder, issues = PlanBuilder(name, "beads"), []
    rows = [(line, row) for line, row in enumerate(re.split(r"\r\n?|\n", text), 1) if row.strip()]
    builder.refuse_too_many(len(rows))
    for line, row in rows:
        value = load(row, name, line)
        if isinstance(value, dict) and value.get("_type", "issue") != "issue":
            builder.leave_out(line, str(value["_type"]), "it is not an issue")
        else:
            issues.append((line, record(_Issue, value, name, line)))
    by_id, children = {issue.id: issue for _, issue in issues}, defaultdict(list)
    for _, issue in issues:
        # A parent is a heading: it comes after its children, unless they say otherwise.
        for parent in set(issue.edges("parent-child")) - set(issue.edges(*_BLOCKING)):
            children[parent].append(issue.id)
    for line, issue in issues:
        lineage = _lineage(issue, by_id)
        put_off = next((each for each in lineage if each.is_put_off), None)
        if why := issue.why_not_work():
            is_open_gate = issue.issue_type == "gate" and issue.status not in ("closed", "tombstone")
            builder.leave_out(line, issue.title or issue.id, why, issue.id, still_owed=is_open_gate)
        elif put_off and issue.status != "closed":
            builder.leave_out(
                line, issue.title, f"the status of {put_off.id} is {put_off.status}", issue.id, still_owed=True
            )
        else:
            # It waits for whatever blocks a parent too, unless that is one of the parent's own parts.
            outside = [
                key
                for parent in lineage[1:]
                for key in parent.edges(*_BLOCKING)
                if key not in by_id or all(above is not parent for above in _lineage(by_id[key], by_id))
            ]
            needs = [*issue.edges(*_BLOCKING), *children[issue.id], *outside]
            item = Item(
                issue.title, line, issue.id, issue.detail, priority=issue.priority, not_before=issue.defer_until
            )
            item.done = issue.status == "closed"
            builder.add_once(item, needs)
            for edge in [] if item.done else issue.dependencies:
                if edge.type not in (*_BLOCKING, *_NOT_BLOCKING, "parent-child"):
                    why = f"its type, {edge.type}, is not known to block"
                    builder.leave_out(line, f"the dependency on {edge.depends_on_id}", why)
    return builder
