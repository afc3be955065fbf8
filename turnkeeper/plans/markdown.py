"""Parses Markdown checklists: plain ones, `fix_plan.md` and spec-kit's `tasks.md`. Each box is one Todo."""

import re
import textwrap
from collections.abc import Iterator

from turnkeeper.core.spec import DEFAULT_PRIORITY
from turnkeeper.core.text import one_line
from turnkeeper.core.values import MAX_TEXT
from turnkeeper.plans import ralphex
from turnkeeper.plans.builder import PRIORITIES, PlanBuilder
from turnkeeper.plans.markdown_outline import Box, Outline
from turnkeeper.plans.plan import Item

_OPTIONAL = re.compile(
    r"\W*(optional|future( work| enhancements| ideas)?|nice[ -]to[ -]haves?)\W*(\(.*\))?", re.IGNORECASE
)
_PRIORITY = re.compile(rf"\b({'|'.join(PRIORITIES)})[ -]priority\b", re.IGNORECASE)
_IDS = r"T(\d{2,6})([a-z]|\.\d+)?(?:\s?(?:[-–]|\.\.|through|to)\s?T(\d{2,6}))?"  # noqa: RUF001
_SPEC_KIT = re.compile(rf"\**({_IDS})\b\**:?\s+(?:\[(?:P|US\d+)\]\s*)*(?=\S)")
_DEPENDS = re.compile(r"\bdepends\s+on:?\s((?:[^()\n;]|\([^()\n]{0,200}\))*+)", re.IGNORECASE)


def _ids(text: str) -> Iterator[str]:
    """Yield the spec-kit ids in the text, with a range such as `T012-T015` expanded."""
    for first, part, last in re.findall(rf"\b{_IDS}", text):
        yield f"T{first}{part}"
        yield from (f"T{n:0{len(first)}}" for n in range(int(first) + 1, min(int(last or 0), int(first) + 999) + 1))


def _detail(outline: Outline, number: int, box: Box) -> str:
    """Return the lines that belong to a box: those indented under it, and those that continue its own line."""
    lines, runs_on = [], True
    for following in range(number + 1, len(outline.lines)):
        line = outline.lines[following][:MAX_TEXT].expandtabs(4)
        is_under = len(line) - len(line.lstrip()) > box.indent
        runs_on = runs_on and following not in outline.fenced and bool(re.match(r"\s*[^\W\d]", line))
        if following in outline.boxes or following in outline.headings or not (is_under or runs_on or not line.strip()):
            break
        if following not in outline.hidden:
            lines.append(line.rstrip())
    return textwrap.dedent("\n".join(lines)).strip()


def _add(builder: PlanBuilder, outline: Outline, number: int, headings: list[str], parents: list[str]) -> None:
    box = outline.boxes[number]
    title, key = " ".join(re.sub(r"(?<!`)<!--.*?(-->|$)", "", box.text).split()), ""
    if found := _SPEC_KIT.match(title):
        title, key = title[found.end() :], found[1]
    if not title:
        builder.leave_out(number + 1, "an empty box", "it has no text")
    elif box.mark and not box.ticked:
        builder.leave_out(number + 1, title, f"[{box.mark}] could mean anything; use [ ] or [x]", key, still_owed=True)
    elif optional := next(
        (heading for heading in headings if heading != builder.title and _OPTIONAL.fullmatch(heading)), None
    ):
        builder.leave_out(number + 1, title, f"it is under {optional}", key, still_owed=not box.ticked)
    else:
        ranks = [PRIORITIES[rank[1].lower()] for heading in headings if (rank := _PRIORITY.search(heading))]
        section = " > ".join(one_line(name, 100) for name in (*headings, *parents))
        detail = _detail(outline, number, box)
        item = Item(title, number + 1, key, detail, section, ranks[-1] if ranks else DEFAULT_PRIORITY, box.ticked)
        needs = (need for clause in _DEPENDS.findall(f"{title}\n{detail}") for need in _ids(clause) if need != key)
        builder.add(item, needs, aliases=set(_ids(key)) - {key})


def read(text: str, name: str) -> PlanBuilder:
    """Parse a checklist, or pass it to `ralphex` if it has that shape."""
    builder = PlanBuilder(name, "markdown")
    outline = Outline(text, builder)
    builder.title = next((title for level, title in outline.headings.values() if level == 1), "")
    if ralphex.recognises(outline):
        return ralphex.read(outline, builder)
    builder.tick = lambda item: outline.ticked([item.line - 1])
    headings: list[tuple[int, str]] = []
    parents: list[Box] = []
    for number in sorted(outline.boxes.keys() | outline.headings.keys()):
        if heading := outline.headings.get(number):
            headings, parents = [*(above for above in headings if above[0] < heading[0]), heading], []
        elif (box := outline.boxes[number]).quoted:
            builder.leave_out(number + 1, box.text, "it is in a quotation")
        else:
            parents = [above for above in parents if above.indent + 1 < box.indent][-10:]
            _add(builder, outline, number, [title for _, title in headings], [above.text[:200] for above in parents])
            parents.append(box)
    return builder
