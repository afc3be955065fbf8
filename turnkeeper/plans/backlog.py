"""Parses the tasks of Backlog.md: each is a Markdown file, with its id, title and status in its front matter."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePath

from turnkeeper.core.spec import DEFAULT_PRIORITY
from turnkeeper.core.text import head
from turnkeeper.plans import vocabulary as words
from turnkeeper.plans.builder import MAX_CONTEXT, PlanBuilder
from turnkeeper.plans.labels import canonical
from turnkeeper.plans.markdown_outline import Outline, front_matter_length
from turnkeeper.plans.markdown_sections import Tree
from turnkeeper.plans.plan import Item, Step
from turnkeeper.plans.task_fields import Fields
lazy from turnkeeper.plans.yaml_document import YamlDocument

_STATUS = re.compile(r"""(?<=[\r\n])(status:[ \t]*["']?)[^\r\n"'#]*[^\s"'#]""")


@dataclass
class _Task:
    file: str
    fields: Fields
    tree: Tree

    @property
    def parent(self) -> str:
        return canonical(self.fields.get("parenttaskid", "parent"))

    @property
    def order(self) -> tuple[float, list[int]]:
        """Its place on the board if it has been dragged there, and then the numbers in its id."""
        ordinal = self.fields.get("ordinal")
        place = float(ordinal) if re.fullmatch(r"\d{1,12}(\.\d+)?", ordinal) else float("inf")
        return place, [int(number) for number in re.findall(r"\d{1,12}", self.fields.id)]


def _front_matter(text: str) -> str:
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=200)
    return "\n".join(lines[: max(front_matter_length(lines) - 1, 0)])


def recognises(text: str) -> bool:
    """Whether the file is one task: it has an id, a title and a status, and no numbered tasks of its own."""
    front_matter = _front_matter(text)
    has_fields = all(re.search(rf"^{key}:", front_matter, re.MULTILINE) for key in ("id", "title", "status"))
    return has_fields and not re.search(r"^##+ (?:Task|Phase) \d", text, re.MULTILINE)


def _parse(text: str, file: str) -> _Task | None:
    # Backlog.md writes `assignee: @name`, which is not YAML.
    front_matter = re.sub(
        r"(?m)^(assignee|reporter):.*(\n[ -].*)*", lambda m: "\n" * m[0].count("\n"), _front_matter(text)
    )
    values = YamlDocument(front_matter, file).value
    if not isinstance(values, dict) or not (fields := Fields(values)).title or not fields.id:
        return None
    return _Task(file, fields, Tree(Outline(text, PlanBuilder(file, "backlog"))))


def read(texts: dict[str, str], name: str) -> PlanBuilder:
    """Parse the files of a folder, by their paths, or a single file. A parent comes after its subtasks."""
    builder, tasks = PlanBuilder(name, "backlog"), []
    builder.hint = "A folder must hold Backlog.md tasks: Markdown files with an id and a title in their front matter."
    for file, text in texts.items():
        if task := _parse(text, file):
            tasks.append(task)
        else:
            builder.leave_out(0, PurePath(file).name, "it has no id and title in its front matter")
    by_id = {canonical(task.fields.id): task for task in tasks}
    children = defaultdict(list)
    for task in tasks:
        other = by_id[canonical(task.fields.id)]
        if other is not task and not (task.fields.state == other.fields.state == "done"):
            builder.leave_out(0, f"the id {task.fields.id}", f"{PurePath(task.file).name} shares it with another file")
        if task.parent not in map(canonical, task.fields.needs):
            children[task.parent].append(task.fields.id)

    def resolve(reference: str) -> str:
        found = by_id.get(canonical(reference)) or by_id.get(canonical(f"task-{reference}"))
        return found.fields.id if found else reference

    for task in sorted(tasks, key=lambda each: each.order):
        fields, parent = task.fields, by_id.get(task.parent)
        if fields.state not in ("open", "done"):
            why = f"its status is {fields.status}"
            builder.leave_out(0, f"{fields.id} {fields.title}", why, fields.id, still_owed=fields.state != "cancelled")
            continue
        item = _item(task, parent)
        siblings = children[task.parent]
        inherited = [need for need in map(resolve, parent.fields.needs) if need not in siblings] if parent else []
        builder.add(item, [*map(resolve, fields.needs), *children[canonical(fields.id)], *inherited])
    by_file = {task.file: task for task in tasks}
    builder.tick = lambda item: _ticked(by_file[item.file])
    return builder


def _item(task: _Task, parent: _Task | None) -> Item:
    fields, tree = task.fields, task.tree
    priority = words.priority_of(fields.get("priority"))
    item = Item(fields.title, 1, fields.id, tree.body(tree.root), done=fields.state == "done", file=task.file)
    item.priority = DEFAULT_PRIORITY if priority is None else priority
    item.steps = [Step(entry.title, entry.box.ticked) for entry in tree.root.entries]
    if parent:
        item.context = head(
            f"It is part of: {parent.fields.title}\n\n{parent.tree.body(parent.tree.root)}", MAX_CONTEXT
        )
    return item


def _ticked(task: _Task) -> str:
    """Return a task's file with its boxes ticked and its status Done."""
    outline = task.tree.outline
    return _STATUS.sub(r"\1Done", outline.ticked(list(outline.boxes)), count=1)
