"""Parses `prd.json`, in the dialects of snarktank's ralph and of ralph-tui."""

from pydantic import Field

from turnkeeper.core.result import Lenient
from turnkeeper.core.spec import DEFAULT_PRIORITY
from turnkeeper.core.values import Priority
from turnkeeper.plans.builder import PlanBuilder, paragraphs
from turnkeeper.plans.json_document import Document, Id
from turnkeeper.plans.plan import Item


class _Story(Lenient):
    id: Id
    title: str
    passes: bool
    description: str = ""
    criteria: list[str] | str = Field("", alias="acceptanceCriteria")
    notes: str = ""
    priority: Priority | None = None
    depends_on: list[Id] = Field(default_factory=list, alias="dependsOn")


def read(document: Document) -> PlanBuilder:
    builder, top = PlanBuilder(document.name, "prd"), document.value
    if not isinstance(top, dict) or "userStories" not in top:
        found = f"has the keys {', '.join(list(top)[:8]) or '(none)'}" if isinstance(top, dict) else "is no object"
        raise builder.error(
            document.line_at(document.find()),
            f"a prd.json has userStories at its top, and a Taskmaster file has tasks, but this {found}.",
        )
    about = [top.get(key) for key in ("project", "name", "description")]
    builder.title = ": ".join(text for text in about if isinstance(text, str) and text)
    stories = list(document.records(builder, _Story, "userStories"))
    last = max((story.priority for story, _, _ in stories if story.priority is not None), default=DEFAULT_PRIORITY)
    for story, line, _ in stories:
        detail = paragraphs(description=story.description, acceptance_criteria=story.criteria, notes=story.notes)
        priority = last if story.priority is None else story.priority
        builder.add_once(
            Item(story.title, line, story.id, detail, priority=priority, done=story.passes), story.depends_on
        )

    def tick(item: Item) -> str:
        start = next(offset for story, _, offset in stories if story.id == item.key)
        at, text = [offset for key, _, offset in document.members(start) if key == "passes"][-1], document.text
        return f"{text[:at]}true{text[at + 5 :]}" if text.startswith("false", at) else text

    builder.tick = tick
    return builder
