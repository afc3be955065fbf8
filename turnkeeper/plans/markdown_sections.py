"""Arranges a Markdown file's headings and boxes as a tree of sections, and sorts numbered sections into series."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from turnkeeper.core.values import MAX_TEXT
from turnkeeper.plans import vocabulary as words
from turnkeeper.plans.labels import Label, label_of
from turnkeeper.plans.markdown_outline import Box, Outline

_LEAD_IN = re.compile(r"\s*(?:[-*+]\s+|\d+\.\s+)?(?:\*\*(?P<bold>[^*]{1,80})\*\*.{0,40}|(?P<plain>[^:]{1,80}):\s*)")
_COMMENT = re.compile(r"(?<!`)<!--.*?(-->|$)")
_MAX_NESTING = 10


@dataclass(eq=False)
class Entry:
    """A box, in its place among the sections and the other boxes."""

    line: int
    box: Box
    section: Section
    parent: Entry | None
    # The line that introduces its list, such as "Acceptance criteria".
    lead_in: str
    children: list[Entry] = field(default_factory=list)

    @cached_property
    def title(self) -> str:
        return " ".join(_COMMENT.sub("", self.box.text).split())

    @cached_property
    def label(self) -> Label | None:
        return label_of(self.title)

    @cached_property
    def has_id(self) -> bool:
        """Whether it has an id or number of its own. "Step 1" is neither, since every task has one."""
        label = self.label
        return label is not None and label.kind != "other" and label.word not in words.STEP_WORDS

    def ancestors(self) -> list[Entry]:
        """Return the boxes that it is nested in, outermost first."""
        return [*self.parent.ancestors(), self.parent] if self.parent else []

    def descendants(self) -> list[Entry]:
        return [each for child in self.children for each in (child, *child.descendants())]


@dataclass(eq=False)
class Section:
    """A heading and everything under it. The whole file is a section of level 0."""

    line: int
    level: int
    heading: str
    parent: Section | None
    end: int
    children: list[Section] = field(default_factory=list)
    # The boxes before its first subsection, and those anywhere in it.
    own_entries: list[Entry] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    # The sections that are numbered along with it, itself included.
    series: Series | None = None

    @cached_property
    def label(self) -> Label | None:
        return label_of(self.heading)

    @property
    def title(self) -> str:
        return (self.label and self.label.title) or self.heading

    @cached_property
    def topic(self) -> str:
        """Its title as plain words, if that may name a kind of section. The title of "Phase 3: Testing" does not."""
        is_named = self.label and self.label.kind in ("task", "group", "id")
        is_part = self.label and self.parent and self.parent.label and self.parent.label.kind == "group"
        is_checks = "criteria" in self.heading.lower() or words.LIST_OF_CHECKS.search(self.heading)
        is_numbered_work = is_named or (is_part and not is_checks)
        return "" if is_numbered_work or self.is_file_title else words.plain(re.sub(r"\(.*", "", self.heading_words))

    @property
    def heading_words(self) -> str:
        return self.title if self.label and self.label.kind == "number" else self.heading

    @cached_property
    def is_file_title(self) -> bool:
        if self.level != 1 or self.parent is None or self.parent.children[0] is not self:
            return False
        return not (self.series and len(self.series.members) > 1)

    @cached_property
    def lineage(self) -> list[Section]:
        """The headings that it is under, outermost first, and then itself."""
        return [*self.parent.lineage, self] if self.parent else []

    def walk(self) -> Iterator[Section]:
        """Yield every section inside it, in the file's order."""
        for child in self.children:
            yield child
            yield from child.walk()


@dataclass(eq=False)
class Series:
    """Sections that are numbered together, such as Phase 1 to Phase 4."""

    label: Label
    members: list[Section] = field(default_factory=list)
    numbers: set[str] = field(default_factory=set)

    @property
    def line_count(self) -> int:
        return sum(member.end - member.line for member in self.members)


def _lead_in(line: str) -> str:
    """Return the words of a line that introduces a list: one in bold, one with a colon, or a short name of criteria."""
    if found := _LEAD_IN.fullmatch(line):
        return found["bold"] or found["plain"]
    return line if len(line) < 40 and line[0].isalnum() and words.CRITERIA.search(words.plain(line)) else ""


def _is_numbered_under(outer: Label | None, text: str) -> bool:
    """Whether the text's number, such as 2.1, makes it a part of what has the label 2."""
    if not outer or f"{outer.number}." not in text[:40] or not (inner := label_of(text.strip())):
        return False
    return inner.word == outer.word and inner.number.startswith(f"{outer.number}.")


def _holds(entry: Entry, box: Box) -> bool:
    """Whether a box is nested in an earlier one, by its indent or by its number."""
    is_numbered = entry.box.indent <= box.indent and _is_numbered_under(entry.label, box.text)
    return is_numbered or entry.box.indent + 1 < box.indent


class Tree:
    """The sections of one file, and the text in them."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.root = section = Section(-1, 0, "", None, len(outline.lines))
        self._series: dict[object, Series] = {}
        above: list[Entry] = []
        lead_in, previous = "", -1
        for number in sorted(outline.boxes.keys() | outline.headings.keys()):
            if number in outline.headings:
                section, above, lead_in = self._open(section, number), [], ""
            else:
                box = outline.boxes[number]
                for line in self.visible(previous + 1, number, with_code=False):
                    indent = len(line) - len(line.lstrip())
                    if line.strip() and not (above and indent > above[0].box.indent):
                        found = _lead_in(line)
                        lead_in = found or (lead_in if indent else "")
                        above = above if line[0].isalpha() and not found else []
                above = [entry for entry in above if _holds(entry, box)][:_MAX_NESTING]
                above.append(self._add(Entry(number, box, section, above[-1] if above else None, lead_in)))
            previous = number

    def _add(self, entry: Entry) -> Entry:
        if entry.parent:
            entry.parent.children.append(entry)
        entry.section.own_entries.append(entry)
        for section in (self.root, *entry.section.lineage):
            section.entries.append(entry)
        return entry

    def _open(self, section: Section, number: int) -> Section:
        """Begin the section whose heading is on that line, after `section`."""
        level, heading = self.outline.headings[number]
        while section.parent and section.level >= level:
            # "Task 2.5" is a task that was put between two others, but a bare "2.5" is a part of chapter 2.
            is_chapter = section.level == level and section.label and section.label.kind == "number"
            if is_chapter and len(section.lineage) < _MAX_NESTING and _is_numbered_under(section.label, heading):
                break
            section.end, section = number, section.parent
        new = Section(number, level, heading, section, len(self.outline.lines))
        section.children.append(new)
        if label := new.label:
            # Plain numbers are a series only under one heading, or under the phases of one series.
            is_in_phase = section.label and section.label.kind != "number"
            scope = (section.series if is_in_phase else section) if label.kind == "number" else None
            key = (label.word, level, scope)
            series = self._series.get(key)
            starts_again = series and label.number in series.numbers and series.members[-1].parent is not section
            if series is None or (starts_again and not any(above.series for above in section.lineage[-1:])):
                series = self._series[key] = Series(label)
            series.members.append(new)
            series.numbers.add(label.number)
            new.series = series
        return new

    def visible(self, start: int, end: int, *, with_code: bool = True) -> Iterator[str]:
        """Yield those lines, without comments."""
        outline = self.outline
        for number in range(start, end):
            if number not in outline.hidden and (with_code or number not in outline.fenced):
                yield outline.lines[number][:MAX_TEXT].rstrip()

    def body(self, section: Section, *, with_code: bool = True) -> str:
        """Return everything under a heading, without the rule that may part it from the next."""
        text = "\n".join(self.visible(section.line + 1, section.end, with_code=with_code)).strip()
        return text.removesuffix("\n---").rstrip() if text != "---" else ""

    def prose(self, section: Section, end: int | None = None, *, with_code: bool = True) -> list[str]:
        """Return a section's lines, up to `end`, that belong to no box. By default it ends at its first subsection."""
        if end is None:
            end = section.children[0].line if section.children else section.end
        outline, lines, box_indent = self.outline, [], None
        for number in range(section.line + 1, end):
            line = outline.lines[number]
            if box := outline.boxes.get(number):
                box_indent = box.indent if box_indent is None else min(box_indent, box.indent)
            elif line.strip(" \t-=*_") and number not in outline.hidden and number not in outline.headings:
                is_under_box = box_indent is not None and len(line) - len(line.lstrip()) > box_indent
                if not is_under_box and (with_code or number not in outline.fenced):
                    box_indent = None
                    lines.append(line.rstrip())
        return lines

    def detail(self, entry: Entry, *, with_boxes: bool = False) -> str:
        """Return the lines that belong to a box: those indented under it, and those that continue its own line."""
        outline, lines, runs_on = self.outline, [], True
        nested = {each.line for each in entry.descendants()} if with_boxes else set()
        for number in range(entry.line + 1, entry.section.end):
            if (number in outline.boxes and number not in nested) or number in outline.headings:
                break
            line = outline.lines[number][:MAX_TEXT].expandtabs(4)
            is_under = len(line) - len(line.lstrip()) > entry.box.indent
            runs_on = runs_on and number not in outline.fenced and bool(re.match(r"\s*[^\W\d]", line))
            if not (is_under or runs_on or not line.strip()):
                break
            if number not in outline.hidden:
                lines.append(line.rstrip())
        return textwrap.dedent("\n".join(lines)).strip() if lines else ""
