"""Parses the output of `gh issue list --json`. Strangers can write issues, so no command is ever taken from one."""

import re
from typing import Annotated, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from turnkeeper.core.result import Lenient
from turnkeeper.core.spec import DEFAULT_PRIORITY
from turnkeeper.plans.builder import PlanBuilder
from turnkeeper.plans.documents import Document, Word, any_case, record
from turnkeeper.plans.plan import Item
from turnkeeper.plans.vocabulary import PRIORITIES

_DEFAULT_LIMIT = 30


class _Label(Lenient):
    name: str


class _Link(Lenient):
    number: int


def _nodes(value: object) -> object:
    return value.get("nodes", []) if isinstance(value, dict) else value


class _Issue(Lenient):
    number: int
    title: str
    body: str = ""
    state: Annotated[Literal["open", "closed", "merged"], any_case] = "open"
    state_reason: Word = Field("", validation_alias=AliasChoices("stateReason", "state_reason"))
    labels: list[_Label] = Field(default_factory=list)
    blocked_by: Annotated[list[_Link], BeforeValidator(_nodes)] = Field(default_factory=list, alias="blockedBy")
    url: str = ""
    pull_request: object = None

    @property
    def priority(self) -> int:
        for name in (label.name.lower() for label in self.labels):
            if found := re.fullmatch(r"(?:priority\W*)?p(\d)|priority\W*(\w+)|(\w+)\W*priority", name):
                return int(found[1]) if found[1] else PRIORITIES.get(found[2] or found[3], DEFAULT_PRIORITY)
        return DEFAULT_PRIORITY


def recognises(document: Document) -> bool:
    """Whether the file is a list of things that have a `number`, and none of the fields of a task list."""
    first = document.value[0] if isinstance(document.value, list) and document.value else None
    return isinstance(first, dict) and "number" in first and first.keys().isdisjoint({"passes", "status", "steps"})


def read(document: Document) -> PlanBuilder:
    builder = PlanBuilder(document.name, "github")
    # An issue that one export lacks may only be past its limit. Exports under any name are the same list.
    builder.source, builder.is_complete = "GitHub", False
    issues = document.value
    assert isinstance(issues, list)
    builder.refuse_too_many(len(issues))
    for index, value in enumerate(issues):
        issue = record(_Issue, value, document.name, line := document.line((index,)))
        key, closed = f"#{issue.number}", issue.state != "open"
        if issue.pull_request is not None:
            builder.leave_out(line, issue.title, "it is a pull request", key)
        elif closed and issue.state_reason in ("not_planned", "duplicate"):
            builder.leave_out(line, issue.title, f"it was closed as {issue.state_reason}", key)
        else:
            item = Item(issue.title, line, key, issue.body.replace("\r\n", "\n"), issue.url, issue.priority, closed)
            builder.add_once(item, (f"#{link.number}" for link in issue.blocked_by))
    if len(issues) == _DEFAULT_LIMIT:
        builder.remarks.append("perhaps more issues: gh lists only 30 unless it is given --limit")
    return builder
