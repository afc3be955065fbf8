"""Parses Markdown plans. `markdown_units` says which headings and boxes are Todos, and this module makes them."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import PurePath

from turnkeeper.core.spec import DEFAULT_PRIORITY
from turnkeeper.core.text import head, one_line
from turnkeeper.plans import vocabulary as words
from turnkeeper.plans.builder import MAX_CONTEXT, PlanBuilder
from turnkeeper.plans.labels import Directory, Label, dependency_clauses, ids_in_range, label_of
from turnkeeper.plans.markdown_outline import BOLD_LEVEL, Outline
from turnkeeper.plans.markdown_sections import Entry, Section, Tree
from turnkeeper.plans.markdown_states import States, is_struck_out
from turnkeeper.plans.markdown_units import Units, put_off_heading
from turnkeeper.plans.plan import BOXES, BULLETS, HEADINGS, Item, Step
from turnkeeper.plans.validation_commands import validation_commands

_MAX_TABLES_NAMED = 50
_PRIORITY = re.compile(rf"\b({'|'.join(words.PRIORITIES)})[ -]priority\b", re.IGNORECASE)
_IDS = r"T\d{2,6}(?:[a-z]|\.\d+)?(?:\s?(?:[-–]|\.\.|through|to)\s?T\d{2,6})?"  # noqa: RUF001
_SPEC_KIT = re.compile(rf"\**({_IDS})\b\**:?\s+(?:\[(?:P|US\d+)\]\s*)*(?=\S)")


def read(text: str, name: str, reading: str | None = None) -> PlanBuilder:
    """Parse a plan. `reading` is the owner's choice of what its tasks are; without one, the structure decides."""
    builder = PlanBuilder(name, "markdown")
    outline = Outline(text, builder)
    tree = Tree(outline)
    units = Units(tree, None if reading == BULLETS else reading)
    if reading == BULLETS or not (reading or outline.boxes or units.sections):
        _take_bullets(tree, [tree.root] if reading else _plain_task_lists(tree, name))
        tree = Tree(outline)
        units = Units(tree, BOXES if reading else None)
    _Reader(tree, units, builder, reading).read()
    return builder


def _take_bullets(tree: Tree, lists: list[Section]) -> None:
    """Give a box to each item in these sections. Under a heading such as "Completed", it is ticked."""
    states = States(tree)
    for section in dict.fromkeys(each for outer in lists for each in (outer, *outer.walk())):
        state = None if section.is_file_title else states.of(section) or states.around(section)
        end = section.children[0].line if section.children else section.end
        tree.outline.take_bullets_as_boxes(range(section.line + 1, end), are_done=state == "done")


def _plain_task_lists(tree: Tree, name: str) -> list[Section]:
    """Return the parts of a file that are called a list of things to do, so that their items need no boxes."""
    titles = [PurePath(name).stem, *(section.heading for section in tree.root.children if section.is_file_title)]
    if any(words.TODO_LIST.fullmatch(words.plain(title)) for title in titles):
        return [tree.root]
    return [section for section in tree.root.walk() if words.TODO_LIST.fullmatch(section.topic)]


class _Reader:
    """Fills a `PlanBuilder` from one file."""

    def __init__(self, tree: Tree, units: Units, builder: PlanBuilder, reading: str | None) -> None:
        self._tree, self._units, self._builder, self._reading = tree, units, builder, reading
        self._put_off_heading, self._surroundings = cache(put_off_heading), cache(self._describe)
        self._states = States(tree)
        self._inherited = cache(self._needs_of_group)
        taken = {entry for section in units.sections for entry in section.entries} | set(units.trackers.values())
        self._entries = [entry for entry in tree.root.entries if entry not in taken]
        labels = [section.label for section in (*units.sections, *units.groups) if section.label]
        labels += [label for entry in self._entries for label in _labels_of(entry)]
        self._directory = Directory(labels)
        self._groups = set(units.groups)
        # The boxes to tick for the item on each line.
        self._boxes: dict[int, list[Entry]] = {}

    def read(self) -> None:
        tree, builder, units = self._tree, self._builder, self._units
        builder.title = next((section.heading for section in tree.root.children if section.level == 1), "")
        builder.check = validation_commands(tree, builder) if units.sections else None
        builder.tick = self._tick
        builder.hint = self._hint()
        tops = [entry for entry in self._entries if not entry.parent or entry.parent in units.trackers.values()]
        nodes: list[Section | Entry] = [*units.sections, *tops]
        for node in sorted(nodes, key=lambda each: each.line):
            if isinstance(node, Section):
                self._add_section(node)
            else:
                self._add_box(node)
        self._name_the_rest()

    def _hint(self) -> str:
        """Return advice for the case that no task is found."""
        name = PurePath(self._builder.name).name
        if self._tree.root.entries:
            return f"If every box is a task, give it as {name}#{BOXES}." if self._units.left_out else ""
        return (
            f"It has no boxes or numbered tasks. If its main headings are tasks, give it as {name}#{HEADINGS}; "
            f"if its list items are, as {name}#{BULLETS}. Or have a plan written with: turnkeeper plan"
        )

    def _name_the_rest(self) -> None:
        """Name the numbered headings, the tables and the sections on dependencies that have not been used."""
        builder, units = self._builder, self._units
        for series in units.passed_over:
            first, others = series.members[0], len(series.members) - 1
            title = first.heading + (f", and {others} more like it" if others else "")
            builder.leave_out(first.line + 1, title, "the plan's tasks are elsewhere in the file")
        in_todos = [range(section.line, section.end) for section in units.sections]
        for table in self._states.unread_tables()[:_MAX_TABLES_NAMED]:
            if not any(table.line in lines for lines in in_todos):
                builder.leave_out(table.line + 1, "a table with open rows", "tasks in tables are not read")
        used = set(units.sections)
        for section in self._tree.root.walk():
            is_about_order = words.ORDER.search(section.topic)
            if not is_about_order or section.entries or not used.isdisjoint(section.lineage):
                continue
            if any(self._directory.references(self._tree.body(section)[:2000].replace("(", " "))):
                why = "dependencies in prose are not read, so the file's order is kept"
                builder.leave_out(section.line + 1, section.heading, why)
                used.add(section)

    # Headings.

    def _is_ticked_in_tracker(self, section: Section) -> bool:
        return section in self._units.trackers and self._units.trackers[section].box.ticked

    def _add_section(self, section: Section) -> None:
        tree, builder, label, line = self._tree, self._builder, section.label, section.line + 1
        required = [entry for entry in section.entries if not self._why_not_required(entry, section)]
        tracker = self._units.trackers.get(section)
        state = "done" if self._is_ticked_in_tracker(section) else self._states.of(section)
        if state is None and not required:  # Then it is done if the section around it is.
            is_tracked = any(self._is_ticked_in_tracker(above) for above in section.lineage)
            state = "done" if is_tracked else self._states.around(section)
        done = state == "done" or (bool(required) and all(entry.box.ticked for entry in required))
        names = [label.name] if label else []
        heading = self._put_off_heading(section)
        if heading or (state in ("deferred", "cancelled") and not done):
            why = f"it is under {heading}" if heading not in (None, section.heading) else "it is optional or put off"
            builder.leave_out(line, section.heading, why, *names, still_owed=not done and state != "cancelled")
            return
        for entry in section.entries:
            if entry.box.mark and not entry.box.ticked and not done:
                builder.leave_out(entry.line + 1, f"the mark [{entry.box.mark}]", "it is taken as not done")
        assert section.parent
        # A number is no key, because inserting a task renumbers the rest.
        item = Item(section.title, line, label.name if label and label.kind == "id" else "", tree.body(section))
        item.done, item.priority, item.heading = done, _priority(section.parent), _real_heading(section)
        item.section, item.context = self._surroundings(section.parent)
        item.steps = [_step(entry) for entry in required]
        self._boxes[line] = [*required, *filter(None, [tracker])]
        own = (
            self._needs(f"{words.without_code(section.heading)}\n{tree.body(section, with_code=False)}", line)
            if not done
            else []
        )
        self._add(item, section.parent, [], own, names)

    def _describe(self, section: Section) -> tuple[str, str]:
        """Return the path of headings down to a section, and what those sections say beside their tasks."""
        path = " > ".join(one_line(above.heading, 100) for above in section.lineage)
        texts = ["\n".join(self._tree.prose(above)[:50]) for above in section.lineage or [section]]
        texts = [text for text in texts if text]
        return path, "\n\n".join(head(text, MAX_CONTEXT // len(texts)) for text in texts)

    # Boxes.

    def _why_not_required(self, entry: Entry, within: Section | None = None) -> str | None:
        """Return why a box is no work that has to be done, or None."""
        title = entry.title
        if entry.box.quoted:
            return "it is in a quotation"
        if words.is_placeholder(title):
            return "it is a placeholder" if title else "it has no text"
        if entry.box.starred or words.is_put_off(title[:500]):
            return "it is optional or put off"
        if is_struck_out(title) and not entry.box.ticked:
            return "it is struck out"
        heading = self._put_off_heading(entry.section)
        if heading and not (within and self._put_off_heading(within)):
            return f"it is under {heading}"
        return f"it is under {entry.lead_in}" if entry.lead_in and words.is_put_off_heading(entry.lead_in) else None

    def _why_left_out(self, entry: Entry) -> str | None:
        if entry.box.mark and not entry.box.ticked and not self._are_parts(entry):
            return f"[{entry.box.mark}] could mean anything; use [ ] or [x]"
        has_only_extras = entry.children and all(child.box.starred for child in entry.children)
        if has_only_extras and not entry.box.ticked and not self._tree.detail(entry):
            return "each of its parts is optional"
        return self._why_not_required(entry) or self._units.left_out.get(entry)

    def _are_parts(self, entry: Entry) -> bool:
        """Whether the boxes under a box are tasks. Under one that has an id, those that have none are its steps."""
        is_task = entry.has_id and entry.label and entry.label.kind != "group" and self._reading != BOXES
        has_steps = is_task and not any(child.has_id for child in entry.children)
        return bool(entry.children) and not has_steps

    def _add_box(self, entry: Entry) -> list[str]:
        """Add a box after the tasks that are nested in it, and return the names of all that were added."""
        tree, builder, line = self._tree, self._builder, entry.line + 1
        title, key = entry.title, ""
        if found := _SPEC_KIT.match(title):
            title, key = title[found.end() :], found[1]
        names = [label.name for label in _labels_of(entry)]
        if why := self._why_left_out(entry):
            is_owed = not (entry.box.ticked or entry in self._units.left_out or why == "it is struck out")
            builder.leave_out(line, title or "an empty box", why, *names, still_owed=is_owed)
            for below in entry.descendants():
                below_names = (label.name for label in _labels_of(below))
                builder.leave_out(below.line + 1, below.title, f"it is part of line {line}", *below_names)
            return []
        has_parts = self._are_parts(entry)
        parts = [name for child in entry.children for name in self._add_box(child)] if has_parts else []
        if self._only_groups(entry):
            builder.add_group(names, parts)
            return parts
        item = Item(title, line, key, tree.detail(entry, with_boxes=not has_parts), done=entry.box.ticked)
        item.priority = _priority(entry.section)
        item.section, item.context = self._surroundings(entry.section)
        self._tell_of_parents(item, entry)
        steps = [] if has_parts else [each for each in entry.descendants() if not self._why_not_required(each)]
        item.steps, item.heading = [_step(each) for each in steps], one_line(entry.box.text[:200], 100)
        self._boxes[line] = [entry, *steps]
        own = self._needs(f"{title}\n{item.detail}", line) if not item.done else []
        self._add(item, entry.section, entry.ancestors(), [*parts, *own], names)
        return [*parts, _place(line)]

    def _required_parts(self, entry: Entry) -> list[Entry]:
        return [child for child in entry.children if not self._why_not_required(child)]

    def _only_groups(self, entry: Entry) -> bool:
        """Whether a box has nothing to do of its own, so that it is ticked with its last part and is no Todo."""
        parts = self._required_parts(entry) if self._are_parts(entry) else []
        # Ticked notes under an open box may be only what has been done so far. Numbered parts are the whole.
        is_left_over = not entry.box.ticked and all(part.box.ticked and not part.has_id for part in parts)
        return bool(parts) and not is_left_over and not self._tree.detail(entry)

    def _tell_of_parents(self, item: Item, entry: Entry) -> None:
        """Add the boxes that a box is nested in to its item's section and context."""
        if not (parents := entry.ancestors()):
            return
        item.section = " > ".join(filter(None, [item.section, *(one_line(p.box.text[:200], 100) for p in parents)]))
        parent = parents[-1]
        lines = [f"It is part of: {one_line(parent.title, 300)}", head(self._tree.detail(parent), MAX_CONTEXT // 2)]
        last = next((child for child in reversed(parent.children) if not self._why_not_required(child)), None)
        if entry is last and not lines[1]:
            lines.append("It is the last part, so see that the whole is complete.")
        item.context = "\n\n".join(filter(None, [item.context, "\n".join(filter(None, lines))]))

    # Both.

    def _needs(self, text: str, line: int) -> list[str]:
        """Return the names of the tasks that the text says it depends on. Name a dependency that is no task."""
        needs = []
        for clause, is_field in dependency_clauses(text):
            found = list(self._directory.references(clause))
            if is_field and not found:
                self._builder.leave_out(line, f"the dependency on {clause}", "it names no task by its id")
            needs += found
        return needs

    def _needs_of_group(self, group: Section | Entry) -> list[str]:
        if isinstance(group, Entry):
            return self._needs(f"{group.title}\n{self._tree.detail(group)}", group.line + 1)
        return self._needs("\n".join([group.heading, *self._tree.prose(group, with_code=False)]), group.line + 1)

    def _add(self, item: Item, section: Section, parents: list[Entry], needs: list[str], names: list[str]) -> None:
        """Add an item, with the dependencies of the groups that it is in."""
        groups = [above for above in section.lineage if above in self._groups]
        holders: list[Section | Entry] = [*groups, *parents]
        own_names = {*names, *(each.label.name for each in holders if each.label)}
        if not item.done:
            needs = [*needs, *(need for holder in holders for need in self._inherited(holder))]
        item.written = self._tree.outline.lines[item.line - 1].strip()
        item.within = [above.title for above in section.lineage] + [parent.title for parent in parents]
        aliases = [_place(item.line), *(name for name in names if name != item.key)]
        self._builder.add(item, (need for need in needs if need not in own_names), aliases)
        for group in groups:
            assert group.label
            self._builder.add_group([group.label.name], aliases[:1])

    def _tick(self, item: Item) -> str:
        """Tick an item's boxes, and each box above it whose last part that was."""
        entries = self._boxes[item.line]
        ticked = set(entries)
        for parent in reversed(entries[0].ancestors() if entries else []):
            is_complete = all(part.box.ticked or part in ticked for part in self._required_parts(parent))
            if is_complete and self._only_groups(parent):
                ticked.add(parent)
        for group, tracker in self._units.trackers.items():
            required = [entry for entry in group.entries if not self._why_left_out(entry)]
            if required and all(entry.box.ticked or entry in ticked for entry in required):
                ticked.add(tracker)
        return self._tree.outline.ticked([item.line - 1, *(entry.line for entry in ticked)])


def _place(line: int) -> str:
    """Return a name for the task on a line, which need not have an id."""
    return f"line {line}"


def _labels_of(entry: Entry) -> Iterable[Label]:
    """Return the labels that refer to a box. A range such as "T002-T004" has several."""
    if (found := _SPEC_KIT.match(entry.title)) and (ids := ids_in_range(found[1])):
        return filter(None, map(label_of, ids))
    return [entry.label] if entry.label and entry.has_id else []


def _step(entry: Entry) -> Step:
    found = _SPEC_KIT.match(entry.title)
    return Step(entry.title[found.end() :] if found else entry.title, entry.box.ticked)


def _real_heading(section: Section) -> str:
    """Return the nearest heading that is written as one, and not as a line in bold."""
    return next((one_line(above.heading, 100) for above in reversed(section.lineage) if above.level < BOLD_LEVEL), "")


def _priority(section: Section) -> int:
    """Return the priority of a heading such as "High Priority". Within numbered phases, the file's order holds."""
    priority = DEFAULT_PRIORITY
    for above in section.lineage:
        if above.label and not above.is_file_title:
            break
        if found := _PRIORITY.search(above.heading):
            priority = words.PRIORITIES[found[1].lower()]
    return priority
