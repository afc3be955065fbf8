"""Decides what the unit of work is in a Markdown plan: which headings are Todos, and which boxes are.

A plan's work is usually a series of numbered headings. First the series that hold the work are chosen from among those
that only number a document's chapters, options or examples. Then each of their sections is judged:

- It is one Todo if what is under it are steps, criteria or prose. Signs of that are prose beside its boxes, boxes that
  recur in its sibling sections, and siblings that have no boxes at all.
- It is a group if it holds numbered tasks, boxes that have ids, or nothing but boxes.

"Task 1" and "Phase 1" over bare boxes have the same structure, so there the word decides. If the word is unknown too,
or two parts of the file could each be the plan, `Undecided` is raised and the owner picks a reading.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from turnkeeper.plans import vocabulary as words
from turnkeeper.plans.builder import BadPlan
from turnkeeper.plans.labels import canonical
from turnkeeper.plans.markdown_outline import BOLD_LEVEL
from turnkeeper.plans.markdown_sections import Entry, Section, Series, Tree
from turnkeeper.plans.plan import BOXES, BULLETS, HEADINGS, Undecided

# A group such as "Phase 1" is one Todo if it has at least this much to say before its first box.
_LONG_DESCRIPTION = 12
# Of two series with no boxes, one is the plan if it is this many times as long as the other.
_CLEARLY_LONGER = 1.5


def criteria_heading(entry: Entry, within: Section | None = None) -> str | None:
    """Return the heading or lead-in that makes a box a criterion. Only those below `within` count."""
    below = entry.section.lineage[len(within.lineage) if within else 0 :]
    if entry.lead_in and words.CRITERIA.search(words.plain(entry.lead_in)):
        return entry.lead_in.rstrip(": ")
    return next((section.heading for section in below if section.topic and words.CRITERIA.search(section.topic)), None)


def put_off_heading(section: Section) -> str | None:
    """Return the heading, at or above a section, that marks it as optional or deferred."""
    for above in section.lineage:
        if not above.is_file_title and (words.is_put_off_heading(above.title) or words.is_put_off(above.heading)):
            return above.heading
    return None


def _is_under_work_heading(entry: Entry, within: Section | None = None) -> bool:
    below = entry.section.lineage[len(within.lineage) if within else 0 :]
    return any(words.WORK.search(topic) for topic in (words.plain(entry.lead_in), *(each.topic for each in below)))


def _names_no_work(section: Section) -> bool:
    """Whether a numbered heading is a chapter such as "Overview", or a rank such as "Must have"."""
    name = words.plain(section.title.partition("(")[0])
    is_tier = section.label and section.label.kind == "group" and words.TIER.fullmatch(name)
    return bool(is_tier or words.CHAPTER.search(section.topic))


def _most(flags: list[bool]) -> bool:
    return 2 * sum(flags) >= len(flags) > 0


class Units:
    """The headings of a file that are Todos, and the boxes that are left out. Every other box is a Todo."""

    def __init__(self, tree: Tree, reading: str | None) -> None:
        self._tree, self._reading = tree, reading
        self._is_series_of_units = cache(self._judge_series)
        self._has_id_boxes = cache(self._count_id_boxes)
        self._is_work = cache(self._may_be_work)
        self.sections: list[Section] = []
        self.groups: list[Section] = []
        # The boxes of a progress list, such as "[x] Phase 1", by the section that each stands for.
        self.trackers: dict[Section, Entry] = {}
        self.left_out: dict[Entry, str] = {}
        # The numbered series that look like work and are not read as the plan.
        self.passed_over: list[Series] = []
        if reading == BOXES:
            return
        found = list(self._outermost(tree.root))
        series = list(dict.fromkeys(section.series for section in found if section.series))
        chosen = self._choose(series, found)
        self.passed_over = [each for each in series if each not in chosen]
        for section in found:
            if section.series in chosen:
                self._divide(section)
        if reading == HEADINGS and not self.sections:
            self.sections = self._plain_headings()
        self._sort_boxes()

    # Which series hold the work.

    def _outermost(self, section: Section) -> Iterator[Section]:
        """Yield the outermost numbered sections inside one that may be work."""
        for child in section.children:
            if child.series and self._is_work(child.series):
                yield child
            elif not words.CRITERIA.search(child.topic):
                yield from self._outermost(child)

    def _may_be_work(self, series: Series) -> bool:
        kind, members = series.label.kind, series.members
        first = members[0]
        if series.label.word in words.CHAPTER_WORDS and any(words.DESIGN.search(member.title) for member in members):
            kind = "number"
        inner = [each.label.kind for member in members for each in member.walk() if each.label]
        if first.is_file_title:
            has_tasks = any(entry.label and entry.label.kind == "id" for entry in first.entries)
            return kind in ("task", "id") and not has_tasks and not {"task", "group", "id"} & set(inner)
        if kind in ("task", "group", "id"):
            return any(member.entries or self._tree.body(member) for member in members)
        if len(members) > 1 and first.parent and first.parent.label and first.parent.label.kind == "group":
            return True
        if {"task", "group", "id"} & set(inner):
            return False
        if _most([bool(member.entries) for member in members]):
            return kind == "other" or len(members) > 1 or len(self._tree.root.entries) == len(first.entries)
        if len(members) < 2 or any(words.CHAPTER.search(member.topic) for member in members):
            return False
        parent = first.parent
        assert parent
        title = words.plain(parent.heading) if parent.is_file_title else parent.topic
        is_listed_as_work = words.WORK.search(title) or (parent.is_file_title and "plan" in title.split())
        # An unknown word counts where its series is most of the file, as "Задача" would if it were unknown.
        is_most_of_file = kind == "other" and 2 * series.line_count > self._tree.root.end
        return bool(is_listed_as_work) or is_most_of_file

    def _choose(self, series: list[Series], found: list[Section]) -> list[Series]:
        """Return the series that are the plan."""
        if self._reading not in (None, HEADINGS):
            if picked := [each for each in series if _reading_of(each) == self._reading]:
                return picked
            names = dict.fromkeys([HEADINGS, BOXES, BULLETS, *map(_reading_of, series)])
            raise BadPlan(f"This plan has no reading #{self._reading}. It has #{', #'.join(names)}.")
        current = [each for each in series if not all(map(put_off_heading, each.members))]
        put_off = [each for each in series if each not in current]
        if with_boxes := [each for each in current if any(member.entries for member in each.members)]:
            if self._reading is None and (rival := _rival_of_chapters(with_boxes, current)):
                raise Undecided(_reading_of(rival), BOXES)
            return [*with_boxes, *put_off, *(each for each in current if _continues(each, with_boxes))]
        if not current:
            return put_off
        named = [each for each in current if each.label.kind in ("task", "group") or each.label.word == "us"]
        named = [each for each in named if each.members[0].level < BOLD_LEVEL] or named
        best, *others = sorted(named or current, key=lambda each: -each.line_count)
        if self._reading is None:
            if self._do_boxes_outrank(best, found):
                return put_off
            if self._may_only_describe(best):
                first, option = best.members[0], _reading_of(best)
                raise BadPlan(
                    f"Line {first.line + 1} of the plan, {first.heading}, may describe how something works, and be no "
                    f"task. If it and those like it are the tasks, add #{option} to the file's name."
                )
            rivals = [each for each in others if _reading_of(each) != _reading_of(best)]
            if rivals and rivals[0].line_count * _CLEARLY_LONGER > best.line_count:
                raise Undecided(_reading_of(best), _reading_of(rivals[0]))
        return [best, *put_off, *(each for each in current if _continues(each, [best]))]

    def _may_only_describe(self, series: Series) -> bool:
        """Whether a series with no boxes is a small part of a design document: its decisions, layers or journeys."""
        parent, label = series.members[0].parent, series.label
        assert parent
        if words.WORK.search(parent.topic) or 2 * series.line_count >= self._tree.root.end:
            return False
        if any(words.DESIGN.search(above.topic) for above in parent.lineage):
            return True
        return label.word in words.STEP_WORDS and 2 * len(series.members) < len(parent.children)

    def _do_boxes_outrank(self, series: Series, found: list[Section]) -> bool:
        """Whether the plan is the file's boxes, and not a series of headings that has none."""
        names = {canonical(section.label.name) for section in found if section.label}
        boxes = [
            entry
            for entry in self._tree.root.entries
            if not (criteria_heading(entry) or put_off_heading(entry.section) or _checklist_heading(entry))
            and not (entry.label and canonical(entry.label.name) in names)
        ]
        if not boxes:
            return False
        are_tasks = _most([entry.has_id or bool(self._tree.detail(entry)) for entry in boxes])
        if are_tasks or series.label.kind in ("number", "id") or len(series.members) == 1:
            return True
        is_closing = boxes[0].line > series.members[-1].line and len({entry.section for entry in boxes}) == 1
        if is_closing and not _is_under_work_heading(boxes[0]):
            return False
        raise Undecided(HEADINGS, BOXES)

    def _plain_headings(self) -> list[Section]:
        """Return the file's main headings, for an owner who says that those are the tasks."""
        sections = self._tree.root.children
        while len(sections) == 1 and sections[0].children:
            sections = sections[0].children
        return [section for section in sections if not section.is_file_title or len(sections) == 1]

    # Which of their sections are Todos.

    def _divide(self, section: Section) -> None:
        """Take a numbered section as one Todo, or as a group of whatever is in it."""
        assert section.series
        if parts := self._parts(section):
            self.groups.append(section)
            for part in parts:
                self._divide(part)
        elif not section.entries:
            if _names_no_work(section) or self._has_id_boxes(section.series):
                self.passed_over.append(Series(section.series.label, [section]))
            else:
                self.sections.append(section)
        elif self._is_unit(section):
            self.sections.append(section)
        else:
            self.groups.append(section)
            # Its boxes are the tasks. A numbered heading in it that has none may be work that no box stands for.
            if unboxed := [inner for inner in self._outermost(section) if not inner.entries]:
                self.passed_over.append(Series(section.series.label, unboxed))

    def _parts(self, section: Section) -> list[Section]:
        """Return the numbered sections inside this one that are work of their own, and not its steps."""
        assert section.label
        kind, parts = section.label.kind, []
        for inner in self._outermost(section):
            assert inner.label and inner.parent
            is_named = inner.label.kind in ("task", "id")
            if kind in ("task", "id"):
                is_part = is_named and inner.label.word not in words.STEP_WORDS and inner.level < BOLD_LEVEL
            else:
                is_listed = inner.parent is section or words.WORK.search(inner.parent.topic)
                is_part = is_named or bool(is_listed)
            if is_part and not (words.CRITERIA.search(inner.topic) or words.LIST_OF_CHECKS.search(inner.topic)):
                parts.append(inner)
        # Where most boxes are elsewhere in the section, numbered headings that have none only describe the work.
        in_parts = {entry for part in parts for entry in part.entries}
        elsewhere = [entry for entry in section.entries if entry not in in_parts]
        if not elsewhere or not _most([not part.entries for part in parts]):
            return parts
        are_tasks = all(part.label and part.label.kind in ("task", "id") for part in parts)
        return parts if are_tasks and (in_parts or all(criteria_heading(e, section) for e in elsewhere)) else []

    @staticmethod
    def _count_id_boxes(series: Series) -> bool:
        """Whether the boxes of a series are tasks with ids, as in spec-kit. Numbers that start again are no ids."""
        entries = [entry for member in series.members for entry in member.entries if not entry.parent]
        kinds = ("id",) if series.label.kind in ("task", "id") else ("id", "number", "task")
        names = {
            entry.label.name
            for entry in entries
            if entry.label and entry.has_id and entry.label.kind in kinds and not entry.label.word.startswith("ac")
        }
        return 2 * len(names) > len(entries)

    def _is_unit(self, section: Section) -> bool:
        """Whether the boxes in a numbered section are its steps and criteria."""
        assert section.series
        if self._reading == HEADINGS or all(criteria_heading(entry, section) for entry in section.entries):
            return True
        return self._is_series_of_units(section.series)

    def _judge_series(self, series: Series) -> bool:
        if self._has_id_boxes(series):
            return False
        if series.label.kind in ("task", "id"):
            return True
        tree, boxed = self._tree, [member for member in series.members if member.entries]
        if series.label.kind == "group":
            return _most([self._is_described_first(member) for member in boxed])
        if _most([self._has_prose(member) for member in boxed]):
            return True
        titles = Counter(title for member in boxed for title in {entry.title for entry in member.entries})
        recurs = titles.most_common(1)[0][1]
        has_steps = [any(e.label and e.label.word in words.STEP_WORDS for e in member.entries) for member in boxed]
        if (recurs > 1 and 2 * recurs > len(boxed)) or _most(has_steps):
            return True
        if series.label.kind == "number":
            return False
        if any(not member.entries and tree.body(member) for member in series.members):
            return True
        if self._reading is None:
            raise Undecided(HEADINGS, BOXES)
        return True

    def _has_prose(self, section: Section) -> bool:
        """Whether a section has text beside its boxes, other than the lines that introduce a list of them."""
        lead_ins = {words.plain(entry.lead_in) for entry in section.entries}
        return any(words.plain(line) not in lead_ins for line in self._tree.prose(section, section.end))

    def _is_described_first(self, section: Section) -> bool:
        """Whether a section describes its work at length, so that the boxes after that only check it."""
        if any(_is_under_work_heading(entry, section) for entry in section.entries):
            return False
        lines = len(self._tree.prose(section, section.entries[0].line))
        is_checklist = all(_checklist_heading(entry, section) for entry in section.entries)
        return lines >= (2 if is_checklist else max(_LONG_DESCRIPTION, 2 * len(section.entries)))

    # Which of the other boxes are left out.

    def _sort_boxes(self) -> None:
        inside = {entry for section in self.sections for entry in section.entries}
        grouped = {entry for section in self.groups for entry in section.entries} - inside
        by_name = {canonical(each.label.name): each for each in (*self.groups, *self.sections) if each.label}
        has_numbered_plan = not all(map(put_off_heading, by_name.values()))
        has_tasks = any(not criteria_heading(entry) for entry in grouped)
        rest = [entry for entry in self._tree.root.entries if entry not in inside]
        for entry in rest:
            top = (entry.ancestors() or [entry])[0]
            tracked = by_name.get(canonical(entry.label.name)) if entry.label else None
            if tracked and entry not in grouped and entry.label and entry.label.word:
                self.trackers.setdefault(tracked, entry)
            elif top in self.left_out or (top.label and self._is_tracker(top, by_name) and top not in grouped):
                self.left_out[entry] = self.left_out.get(top, "it only repeats the plan")
            elif top.has_id and top.label and top.label.kind == "id" and entry in grouped:
                continue
            elif top.has_id and not has_numbered_plan and self._tree.detail(top):
                continue  # A criterion has no number and description of its own.
            elif heading := criteria_heading(entry):
                self.left_out[entry] = f"it is a criterion under {heading}, and not a task"
            elif entry in grouped or not has_numbered_plan or (has_tasks and self._tree.detail(top)):
                continue
            elif heading := _checklist_heading(entry):
                self.left_out[entry] = f"it is under {heading}, which is no part of the numbered plan"
            elif not has_tasks and not _is_under_work_heading(entry):
                self.left_out[entry] = "it is outside the sections that are the tasks"

    @staticmethod
    def _is_tracker(entry: Entry, by_name: dict[str, Section]) -> bool:
        return bool(entry.label and entry.label.word and canonical(entry.label.name) in by_name)


def _checklist_heading(entry: Entry, within: Section | None = None) -> str | None:
    """Return the heading or lead-in that would make a box part of a closing checklist, beside a numbered plan."""
    if _is_under_work_heading(entry, within):
        return None
    below = entry.section.lineage[len(within.lineage) if within else 0 :]
    titles = [(section.heading, section.topic) for section in below]
    titles += [(entry.lead_in, words.plain(entry.lead_in))] if within else []
    return next((title for title, topic in titles if words.CHECKLIST.search(topic)), None)


def _rival_of_chapters(with_boxes: list[Series], series: list[Series]) -> Series | None:
    """Return phases or tasks with no boxes that say more than the boxes do, if those are only in numbered chapters."""
    if any(each.label.kind != "number" for each in with_boxes):
        return None
    length = sum(each.line_count for each in with_boxes)
    named = (each for each in series if each.label.kind in ("task", "group"))
    return next((each for each in named if len(each.members) > 2 and each.line_count > length), None)


def _reading_of(series: Series) -> str:
    """Return the name by which the owner picks a series."""
    return series.label.word.replace(" ", "-") or "numbers"


def _continues(series: Series, chosen: list[Series]) -> bool:
    """Whether a series carries on the numbering of a chosen one, at another level of heading."""
    same = [each for each in chosen if each.label.word == series.label.word]
    return bool(series.label.word and same) and all(each.numbers.isdisjoint(series.numbers) for each in same)
