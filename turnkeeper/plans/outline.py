"""The lines of a Markdown file: which are headings, which are boxes, and which are only examples."""

import re
from dataclasses import dataclass
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block

from turnkeeper.plans.reading import BadPlan, Reading

MAX_LINES = 1_000_000
# Looser than any renderer, because people type `-[ ]` and `- []`. A link such as `[x](url)` is no box.
_BOX = re.compile(r"([\s>]*)((?:[-*+•–]|\d{1,9}[.)])\s*)?\[(\s?[^\s\]]?\ufe0f?\s?)\](?![(\[:])(.*)")  # noqa: RUF001
_TICKS = "xX✓✔✅×хХ"  # noqa: RUF001
_STRAY = re.compile(r"(?<![`\w])\[[ xX]\](?![`(\[:])")
_FRONT_MATTER = re.compile(r"[\w-]+\s*[:=]")


@dataclass(frozen=True)
class Box:
    indent: int
    quoted: bool
    mark: str
    # Where the mark is, or would be, in its line.
    span: tuple[int, int]
    text: str

    @property
    def ticked(self) -> bool:
        return bool(self.mark) and self.mark[0] in _TICKS


def _comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Comments hide a box, but other HTML such as `<details>` does not."""
    is_comment = state.src.startswith("<!--", state.bMarks[start] + state.tShift[start])
    return is_comment and html_block(state, start, end, silent)


def _parser() -> MarkdownIt:
    # With no indented code, a fence is a fence however far it is indented.
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).disable(["code", "inline", "reference"])
    parser.block.ruler.at("html_block", _comment, {"alt": ["paragraph", "blockquote"]})
    return parser


def _box(line: str) -> Box | None:
    if "[" not in line or not (found := _BOX.match(line)):
        return None
    mark = found[3].strip()
    if not found[2] and (not found[3] or mark not in _TICKS):
        return None  # With no bullet, `[1]` is a footnote.
    return Box(len(found[1].expandtabs(4)), ">" in found[1], mark, found.span(3), found[4])


class Outline:
    def __init__(self, text: str, reading: Reading) -> None:
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise BadPlan(f"{reading.name} has more than {MAX_LINES:,} lines, which is the most that a plan can have.")
        self._pieces = re.split(r"(\r\n|\r|\n)", text)
        self.lines = self._pieces[::2]
        self.boxes = {number: box for number, line in enumerate(self.lines) if (box := _box(line))}
        reading.refuse_too_many(len(self.boxes))
        self.headings: dict[int, tuple[int, str]] = {}
        self.fenced: set[int] = set()
        self.hidden = set(range(self._front_matter()))
        tokens = _parser().parse("\n" * len(self.hidden) + "\n".join(self.lines[len(self.hidden) :]))
        for token, following in zip_longest(tokens, tokens[1:]):
            start, end = token.map or (0, 0)
            if token.type == "heading_open" and following and self.boxes.keys().isdisjoint(range(start, end)):
                self.headings[start] = int(token.tag[1]), following.content.strip("*_ ")
            elif token.type in ("fence", "html_block"):
                closer, kind = (token.markup, "code fence") if token.type == "fence" else ("-->", "comment")
                is_closed = closer in self.lines[end - 1] and (end - 1 > start or kind == "comment")
                if not is_closed and not self.boxes.keys().isdisjoint(range(start, end)):
                    raise reading.error(start + 1, f"this {kind} is never closed, and hides the tasks below it.")
                (self.fenced if token.type == "fence" else self.hidden).update(range(start, end))
        for number in sorted(self.boxes.keys() & (self.fenced | self.hidden)):
            where = "a code fence" if number in self.fenced else "a comment or the front matter"
            reading.leave_out(number + 1, self.boxes.pop(number).text, f"it is in {where}")
        for number, line in enumerate(self.lines):
            is_placed = number in self.boxes or number in self.fenced or number in self.hidden
            if not is_placed and _STRAY.search(line):
                reading.leave_out(number + 1, line, "it has a box, but not at the start of a list item")

    def _front_matter(self) -> int:
        lines = [line.strip() for line in self.lines[:200]]
        if lines[0] in ("---", "+++") and lines[0] in lines[1:] and _FRONT_MATTER.match(lines[1]):
            return lines.index(lines[0], 1) + 1
        return 0

    def ticked(self, numbers: list[int]) -> str:
        """The whole text, with the boxes on those lines ticked."""
        pieces = list(self._pieces)
        for number in numbers:
            if not (box := self.boxes[number]).mark:
                pieces[2 * number] = f"{pieces[2 * number][: box.span[0]]}x{pieces[2 * number][box.span[1] :]}"
        return "".join(pieces)
