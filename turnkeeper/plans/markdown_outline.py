"""Classifies the lines of a Markdown file as headings, checkboxes, code or comments.

It is looser than a renderer, because people type `-[ ]` and indent at will. It stores nothing about a line of prose.
"""

import re
from dataclasses import dataclass

from turnkeeper.core.text import head
from turnkeeper.plans.builder import BadPlan, PlanBuilder, without_colours
from turnkeeper.plans.labels import label_of
from turnkeeper.plans.vocabulary import DONE_SIGNS

MAX_LINES = 1_000_000
_MAX_INNER_FENCES = 3
_BULLET = r"(?:[-*+•–]|\d{1,9}[.)])"  # noqa: RUF001
_BOX = re.compile(rf"([\s>]*+)({_BULLET}\s*+)?\[(\s*+(?:[^\s\]]|[a-zA-Z]{{2,4}})?\ufe0f?\s*+)\](.*)")
_TICKS = ("x", "X", "✓", "✔", "✅", "×", "х", "Х")  # noqa: RUF001
_STARRED_NUMBER = re.compile(r"\s*[\d.]{1,12}\\?\*\s")
_STRAY = re.compile(r"(?<![`\w])\[[ xX]\](?![`(\[:])|^[\s|*+-]*[☐⬜🔲]")
_BOLD_LINE = re.compile(r"\*\*([^*]{1,200})\*\*([^*]{0,60})")
# A numbered line in bold serves as a heading: of this level if it is a group's, and of the next if it is a task's.
BOLD_LEVEL = 7
_FENCE = re.compile(rf"([\s>]*+(?:{_BULLET}\s+)?)(`{{3,}}+(?![^`]*`)|~{{3,}}+)(.*)")
_HEADING = re.compile(r" {0,3}(#{1,6})\s(.*)")
_LIST_ITEM = re.compile(rf"\s*+{_BULLET}\s")


@dataclass(frozen=True)
class Box:
    """A checkbox at the start of a line, and the text after it."""

    indent: int
    quoted: bool
    mark: str
    # Kiro marks an optional task with a star: `[ ]*`, or `[ ] 2.1*`.
    starred: bool
    text: str

    @property
    def ticked(self) -> bool:
        return self.mark in _TICKS


def _box(line: str) -> Box | None:
    if "[" not in line or not (found := _BOX.match(line)):
        return None
    mark = found[3].strip().removesuffix("\ufe0f")
    is_link = found[4][:1] in ("(", "[", ":") and (mark or not found[2])
    if is_link or (
        not found[2] and (not found[3] or mark not in ("", *_TICKS))
    ):  # With no bullet, `[1]` is a footnote.
        return None
    star = re.match(r"\\?\*(?=\s)", found[4])
    text = found[4][star.end() :] if star else found[4].removeprefix(":")
    is_starred = bool(star or _STARRED_NUMBER.match(text))
    return Box(len(found[1].expandtabs(4)), ">" in found[1], mark, is_starred, text)


def front_matter_length(lines: list[str]) -> int:
    """Return how many lines of front matter a file has."""
    lines = [line.strip() for line in lines[:200]]
    end = lines.index(lines[0], 1) if lines[0] in ("---", "+++") and lines[0] in lines[1:] else 0
    first = next((line for line in lines[1:end] if line and line[0] != "#"), "")
    return end + 1 if re.match(r"[\w-]+\s*[:=]", first) else 0


class Outline:
    """A Markdown file's headings and checkboxes, by line number from 0. Boxes in code or comments are left out."""

    def __init__(self, text: str, builder: PlanBuilder) -> None:
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise BadPlan(f"{builder.name} has more than {MAX_LINES:,} lines, which is the most that a plan can have.")
        self._builder, self._pieces = builder, re.split(r"(\r\n|\r|\n)", text)
        self.lines = [without_colours(line) for line in self._pieces[::2]]
        self.boxes = {number: box for number, line in enumerate(self.lines) if (box := _box(line))}
        builder.refuse_too_many(len(self.boxes))
        try:
            self._classify(pair_inner_fences=True)
        except BadPlan:  # The fences do not pair off, so they are read as a renderer reads them.
            self._classify(pair_inner_fences=False)
        for number in self._strays:
            builder.leave_out(number + 1, self.lines[number], "it has a box, but not at the start of a list item")
        for number in sorted(self.boxes.keys() & (self.fenced | self.hidden)):
            where = "a code fence" if number in self.fenced else "a comment or the front matter"
            builder.leave_out(number + 1, self.boxes.pop(number).text, f"it is in {where}")
        self._drop_indented_examples()
        if 0 < len(self.boxes) < len(self._strays):
            problem = "most boxes of this plan are like this one, and cannot be read. Begin each line with: - [ ]"
            raise builder.error(self._strays[0] + 1, problem)

    def _classify(self, *, pair_inner_fences: bool) -> None:
        self.headings: dict[int, tuple[int, str]] = {}
        self.fenced: set[int] = set()
        self.hidden = set(range(front_matter_length(self.lines)))
        self._strays: list[int] = []
        number = len(self.hidden)
        while number < len(self.lines):
            number = self._read_from(number, pair_inner_fences)

    def _read_from(self, number: int, pair_inner_fences: bool) -> int:
        """Read one line, or one whole code fence or comment, and return the number of the next line to read."""
        line = self.lines[number]
        if fence := _FENCE.match(line):
            marker = rf"[\s>]{{0,{len(fence[1]) + 3}}}{fence[2]}"
            closer, opener = re.compile(rf"{marker}{fence[2][0]}*\s*$"), re.compile(rf"{marker}[\w+-]+\s*$")
            end = self._closed_with_inner(number, opener, closer) if pair_inner_fences else None
            end = end or self._closed_at(number, closer, "code fence")
            self.fenced.update(range(number, end))
            return end
        if heading := _HEADING.match(line):
            self.headings[number] = len(heading[1]), head(heading[2].strip(" #*_\t"), 300)
        elif (bold := _BOLD_LINE.fullmatch(line)) and (label := label_of(bold[1])) and label.kind != "other":
            if label.kind != "number":
                self.headings[number] = BOLD_LEVEL + (label.kind != "group"), (bold[1] + bold[2]).strip()
        elif number not in self.boxes and _STRAY.search(line) and not line.lstrip().startswith("<!--"):
            self._strays.append(number)
        elif number and re.fullmatch(r"={3,}\s*|-{3,}\s*", line) and self._is_prose(number - 1):
            self.headings[number - 1] = 1 + (line[0] == "-"), head(self.lines[number - 1].strip(" *_"), 300)
        before, comment, after = line.rpartition("<!--")
        if comment and "-->" not in after and before.count("`") % 2 == 0:
            end = self._closed_at(number, re.compile(".*-->"), "comment")
            self.hidden.update(range(number + bool(before.strip()), end))
            return end
        if comment and line.lstrip().startswith("<!--"):
            self.hidden.add(number)
        return number + 1

    def _closed_with_inner(self, start: int, opener: re.Pattern[str], closer: re.Pattern[str]) -> int | None:
        """Return where a fence ends if the fences in it are paired off, or None if they do not pair off.

        People quote Markdown that has code in it without lengthening the outer fence. A renderer then takes the rest
        of the file inside out, and the tasks there for code.
        """
        depth = 1
        for number in range(start + 1, len(self.lines)):
            depth += bool(opener.match(self.lines[number])) - bool(closer.match(self.lines[number]))
            if depth == 0:
                return number + 1
            if depth > _MAX_INNER_FENCES:
                break
        return None

    def _closed_at(self, start: int, closer: re.Pattern[str], kind: str) -> int:
        below = range(start + 1, len(self.lines))
        end = next((number for number in below if closer.match(self.lines[number])), None)
        if end is None and any(number in self.boxes for number in below):
            raise self._builder.error(start + 1, f"this {kind} is never closed, and hides the tasks below it.")
        return len(self.lines) if end is None else end + 1

    def _is_prose(self, number: int) -> bool:
        line = self.lines[number]
        is_placed = any(number in lines for lines in (self.boxes, self.headings, self.fenced, self.hidden))
        return line[:1].isalnum() and not is_placed and not _LIST_ITEM.match(line)

    def _drop_indented_examples(self) -> None:
        """Leave out boxes in indented code blocks, unless every box in the file is indented that far."""
        if all(box.indent >= 4 for box in self.boxes.values()):
            return
        is_example = False
        for number, line in enumerate(self.lines[:-1]):
            if line[:4].expandtabs(4)[:4].strip():
                is_example = not self.lines[number + 1].strip() and self._is_prose(number)
            elif is_example and number in self.boxes:
                self._builder.leave_out(number + 1, self.boxes.pop(number).text, "it is indented as a code example")

    def take_bullets_as_boxes(self, numbers: range, *, are_done: bool) -> None:
        """Give each outermost list item on those lines a box. That of an item with a sign such as ✅ is ticked."""
        for number in numbers:
            line = self.lines[number]
            is_placed = number in self.boxes or number in self.fenced or number in self.hidden
            if not is_placed and not line[:1].isspace() and (bullet := _LIST_ITEM.match(line)):
                mark = "x" if are_done or any(sign in line for sign in DONE_SIGNS) else ""
                self.boxes[number] = Box(indent=0, quoted=False, mark=mark, starred=False, text=line[bullet.end() :])
        self._builder.refuse_too_many(len(self.boxes))

    def ticked(self, numbers: list[int]) -> str:
        """Return the whole text with the boxes on those lines ticked."""
        pieces = list(self._pieces)
        for number in set(numbers):
            box = _box(self.lines[number])
            if (box and not box.mark) or (number in self.headings and "[ ]" in self.lines[number]):
                pieces[2 * number] = re.sub(r"\[\s*\]", "[x]", pieces[2 * number], count=1)
        return "".join(pieces)
