"""Parses JSON and YAML task lists: `prd.json`, `feature_list.json`, Taskmaster's `tasks.json` and their kin."""

import re
from collections import Counter, defaultdict
from pathlib import PurePath

from turnkeeper.core.spec import DEFAULT_PRIORITY
from turnkeeper.core.text import head, one_line
from turnkeeper.plans import vocabulary as words
from turnkeeper.plans.builder import MAX_CONTEXT, PlanBuilder
from turnkeeper.plans.documents import Document, Path
from turnkeeper.plans.labels import canonical
from turnkeeper.plans.plan import Item
from turnkeeper.plans.task_fields import Fields, as_text
from turnkeeper.plans.task_search import Task, find_lists

_DONE_FLAGS = {"false": "true", "False": "True", "FALSE": "TRUE", "no": "yes"}


def _tags(top: object) -> list[str]:
    """Return the tags of a Taskmaster file, each of which has a task list of its own."""
    if not isinstance(top, dict):
        return []
    tags = [tag for tag, part in top.items() if isinstance(part, dict) and isinstance(part.get("tasks"), list)]
    has_flags = any(isinstance(task, dict) and "passes" in task for tag in tags for task in top[tag]["tasks"][:1])
    return tags if ("master" in tags or len(tags) == len(top)) and not has_flags else []


def read(document: Document, reading: str | None) -> PlanBuilder:
    """Parse a task list. `reading` picks a Taskmaster tag, or one of several lists."""
    builder, top = PlanBuilder(document.name, document.format), document.value
    path: Path = ()
    if isinstance(top, dict) and "master" in _tags(top.get("tags")):
        top, path = top["tags"], ("tags",)
    if tags := _tags(top):
        assert isinstance(top, dict)
        tags = [tag for tag in tags if top[tag]["tasks"]] or tags
        tag = reading or (tags[0] if len(tags) == 1 else "master")
        if tag not in tags:
            raise builder.error(1, f"choose one of its tags ({', '.join(tags)}), as in {document.name}#TAG.")
        builder.format, builder.source = "taskmaster", f"{builder.source}#{tag}"
        builder.remarks += [f"the tag {name}: import it as {document.name}#{name}" for name in tags if name != tag][:20]
        top, path, reading = top[tag]["tasks"], (*path, tag, "tasks"), None
    chosen, others = find_lists(top, path, reading)
    for other in others:
        option = f"{PurePath(document.name).name}#{other.name}"
        why = "it is put off" if other.state == "deferred" else f"if these are the tasks, give it as {option}"
        builder.leave_out(document.line(other.path), f"the list {other.name} ({len(other.tasks)})", why)
    if isinstance(top, dict):
        about = Fields(top)
        builder.title = ": ".join(filter(None, [about.get("project", "name", "title"), about.get("description")]))
        if not chosen:
            keys = one_line(", ".join(list(top)[:8])) or "(none)"
            builder.hint = f"It needs a list such as tasks, userStories or features, but has the keys {keys}."
    tasks = [(task, each.state) for each in chosen for task in each.tasks]
    builder.refuse_too_many(len(tasks))
    _Reader(document, builder, [task for task, _ in tasks]).read([state for _, state in tasks])
    return builder


class _Reader:
    """Fills a `PlanBuilder` from the tasks of one document."""

    def __init__(self, document: Document, builder: PlanBuilder, tasks: list[Task]) -> None:
        self._document, self._builder = document, builder
        self._tasks = [(task, self._checked(task)) for task in tasks]
        self._by_item: dict[int, tuple[Path, Fields]] = {}
        self._is_one_list = len({task.path[:-1] for task in tasks}) == 1
        self._ids = {fields.id for _, fields in self._tasks} | {group.id for task in tasks for group in task.groups}
        # Other ways to refer to a task: its id in another spelling, its title or its name.
        self._aliases: dict[str, set[str]] = defaultdict(set)
        self._blockers: dict[str, list[str]] = defaultdict(list)
        if any(fields.needs or fields.blocks for _, fields in self._tasks):
            for _, fields in self._tasks:
                for alias in {fields.id, fields.title[:200], fields.get("name")} - {""}:
                    self._aliases[canonical(alias)].add(fields.id or fields.title)
            for _, fields in self._tasks:
                for blocked in fields.blocks:
                    self._blockers[self._resolve(blocked)].append(fields.id or fields.title)

    def _checked(self, task: Task) -> Fields:
        if task.fields is None:
            raise self._builder.error(self._document.line(task.path), "a task must be an object or text.")
        return task.fields

    def _resolve(self, reference: str) -> str:
        """Return the id that a dependency means. That of a subtask, such as "2.1", means its task."""
        if reference in self._ids:
            return reference
        if len(found := self._aliases.get(canonical(reference), ())) == 1:
            return next(iter(found))
        parent = reference.partition(".")[0]
        return parent if parent in self._ids else reference

    def read(self, list_states: list[words.State | None]) -> None:
        builder, earlier = self._builder, set[str]()
        for (task, fields), priority, list_state in zip(self._tasks, self._priorities(), list_states, strict=True):
            line, name = self._document.line(task.path), fields.id or fields.title
            title = fields.title or (fields.id if isinstance(task.path[-1], str) or fields.detail() else "")
            holder = next((each for each in (fields, *reversed(task.groups)) if each.has_state), fields)
            holder = next((group for group in task.groups if group.state in ("deferred", "cancelled")), holder)
            state = holder.state if holder.status else list_state or "open"
            if state not in ("open", "done") and not (fields.has_state and fields.state == "done"):
                why = f"its status is {holder.status}" + ("" if state else ", which is not known to mean open or done")
                builder.leave_out(line, title, why, name, still_owed=state != "cancelled")
                continue
            if title and not fields.title and isinstance(task.path[-1], int):
                builder.leave_out(line, f"the title of {name}", "it has none, so its id serves as one")
            if fields.is_contradictory:
                builder.leave_out(line, f"the status of {name}", f"{fields.flag_key} says that it is not done")
            item = Item(title, line, fields.id, fields.detail(), priority=priority, done=state != "open")
            item.section = " > ".join(one_line(group.title or group.id, 100) for group in task.groups)
            item.context = head(
                "\n\n".join(filter(None, (g.get("description", "goal") for g in task.groups))), MAX_CONTEXT
            )
            needs = self._needs(task, fields, line, earlier)
            add = builder.add_once if self._is_one_list else builder.add
            add(item, needs, [] if fields.id else [fields.title])
            builder.add_group([group.id for group in task.groups if group.id], [name])
            self._by_item[id(item)] = task.path, fields
            earlier.add(fields.id)
        self._name_unread_states()
        builder.tick = self._tick

    def _priorities(self) -> list[int]:
        """Return each task's priority. Across phases and lists the file's order holds, so priorities count for none."""
        if not self._is_one_list or len({fields.get("phase") for _, fields in self._tasks}) > 1:
            return [DEFAULT_PRIORITY] * len(self._tasks)
        texts = [fields.get("priority") for _, fields in self._tasks]
        known = {text: words.priority_of(text) for text in dict.fromkeys(texts) if text}
        for text in [text for text, priority in known.items() if priority is None][:10]:
            line = self._document.line(self._tasks[texts.index(text)][0].path)
            self._builder.leave_out(line, f"the priority {text}", "it is no number, nor a word such as high or low")
        # Among numbered tasks, one with no number comes last.
        last = max((int(text) for text in known if re.fullmatch(r"-?\d{1,6}", text)), default=DEFAULT_PRIORITY)
        return [last if (priority := known.get(text)) is None else priority for text in texts]

    def _needs(self, task: Task, fields: Fields, line: int, earlier: set[str]) -> list[str]:
        """Return the ids that a task depends on, through its own fields, its groups and its subtasks."""
        own = {fields.id, *(group.id for group in task.groups)}
        references = [*fields.needs, *(need for group in task.groups for need in group.needs)]
        needs = [key for each in references if (key := self._resolve(each)) not in own or each == fields.id]
        needs += self._blockers.get(fields.id or fields.title, [])
        subtasks = fields.values.get("subtasks")
        for subtask in subtasks if isinstance(subtasks, list) else []:
            dotted = [need for need in Fields(subtask).needs if "." in need] if isinstance(subtask, dict) else []
            for other in dict.fromkeys(need.partition(".")[0] for need in dotted):
                if other in earlier:
                    needs.append(other)
                elif other not in (fields.id, *needs):  # As whole tasks, the two might wait for each other.
                    self._builder.leave_out(line, f"a subtask's dependency on task {other}", "that task comes later")
        return needs

    def _name_unread_states(self) -> None:
        """Name a field that may say which tasks are done, if none that is known does."""
        if not self._tasks or any(fields.has_state for _, fields in self._tasks):
            return
        values = ((key, as_text(value)) for _, fields in self._tasks for key, value in fields.values.items())
        for key in dict.fromkeys(key for key, text in values if 0 < len(text) < 20 and words.state_of(text) == "done"):
            why = "every task is taken as open. If this field marks those that are done, rename it to status"
            self._builder.leave_out(self._document.line(self._tasks[0][0].path), f"the field {key}", why)

    def _tick(self, item: Item) -> str:
        """Set a task's flag to true, and its status to the file's own word for done."""
        (path, fields), text = self._by_item[id(item)], self._document.text
        statuses = Counter(each.text(each.status_key) for _, each in self._tasks if each.status_key)
        done = next((word for word, _ in statuses.most_common() if words.state_of(word) == "done"), None)
        edits = []
        for key in filter(None, [fields.flag_key, fields.status_key]):
            (start, end), old = self._document.span((*path, key)), fields.text(key)
            new = _DONE_FLAGS.get(text[start:end].strip("\"'")) or done or _usual_done_word(old)
            if text[start:end].strip("\"'") == old and re.fullmatch(r"[\w -]+", new):
                edits.append((start, end, text[start:end].replace(old, new)))
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return text


def _usual_done_word(status: str) -> str:
    """Return the status that follows this one when the task is done, in the same style."""
    word = {"failing": "passing", "fail": "pass", "open": "closed"}.get(status.lower(), "done")
    return word.upper() if status.isupper() else word.capitalize() if status[:1].isupper() else word
