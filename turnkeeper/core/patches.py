"""Splitting a patch by file, and shortening it so that nothing is hidden without saying so.

What a change takes away says the most about it, above all when it is to tests. So deleted files come first, then files
that lose lines, and a file that must be cut keeps its removed lines before any others.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

from turnkeeper.core.text import printable

_MAX_FILES_LISTED, _MAX_LINE_CHARACTERS = 1000, 300
# A file gets at least this many lines, or none.
_LEAST_LINES = 12
_CONTEXT_LINES = 3
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


@dataclass(frozen=True)
class Line:
    """One line of a diff. `number` is its place in the old file if it is removed, and otherwise in the new one."""

    # A `hunk` is the heading of one, and a `notice` says what is left out.
    kind: Literal["added", "removed", "context", "hunk", "notice"]
    text: str
    number: int | None = None

    def __str__(self) -> str:
        return {"added": "+", "removed": "-", "context": " ", "hunk": "", "notice": "… "}[self.kind] + self.text


@dataclass(frozen=True)
class FilePatch:
    """How one file changed."""

    path: str
    # As in `deleted`, `new, binary` or `renamed from a.py`. It is empty for a plain edit.
    remark: str
    added: int
    removed: int
    lines: tuple[Line, ...] = ()
    # How many lines of its diff are not in `lines`.
    left_out: int = 0

    @property
    def heading(self) -> str:
        return f"{self.path} ({', '.join(filter(None, [self.remark, f'+{self.added:,} -{self.removed:,}']))})"


@dataclass(frozen=True)
class Patch:
    """A patch that has been shortened for a person to read."""

    files: tuple[FilePatch, ...]
    # How many files there are beyond those in `files`.
    unlisted: int

    @property
    def is_cut(self) -> bool:
        return bool(self.unlisted) or any(line.kind == "notice" for file in self.files for line in file.lines)

    def as_text(self, how_to_see_all: str) -> str:
        """List the files, and then give the lines of each."""
        parts = [file.heading for file in self.files]
        parts += [f"And {self.unlisted:,} more files."] if self.unlisted else []
        parts += [f"Some of this is left out below. {how_to_see_all}"] if self.is_cut else []
        for file in self.files:
            parts += ["", f"=== {file.path}", *map(str, file.lines)] if file.lines else []
        return "\n".join(parts)


def shorten(patch: str, max_lines: int, first: Collection[str] = ()) -> Patch:
    """Split a patch in git's format by file, and keep about `max_lines` of it. The paths in `first` lead."""
    sections = sorted(
        map(_parse_file, f"\n{patch}".split("\ndiff --git ")[1:]), key=lambda section: _rank(section[0], first)
    )
    listed = sections[:_MAX_FILES_LISTED]
    shares = _shares([file.left_out for file, _ in listed], max_lines)
    files = (_with_lines(file, hunks, share) for (file, hunks), share in zip(listed, shares, strict=True))
    return Patch(tuple(files), len(sections) - len(listed))


def _rank(file: FilePatch, first: Collection[str]) -> tuple[bool, ...]:
    return file.path not in first, not file.remark.startswith("deleted"), not file.removed


def _parse_file(section: str) -> tuple[FilePatch, str]:
    """Return a file's facts, with all its lines left out, and the text of its hunks."""
    header, found, rest = section.partition("\n@@ ")
    hunks = f"@@ {rest.rstrip('\n')}" if found else ""
    names, *facts = header.split("\n")
    path, remarks = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/"), list[str]()
    for fact in facts:
        match fact.split(" ", 2):
            case ["new" | "deleted" as kind, "file", _]:
                remarks.append(kind)
            case ["rename", "from", name]:
                remarks.append(f"renamed from {_unquoted(name)}")
            case ["rename", "to", name]:
                path = _unquoted(name)
            case ["new", "mode", mode]:
                remarks.append(f"mode is now {mode}")
            case ["Binary", "files", _]:
                remarks.append("binary")
    size = hunks.count("\n") + 1 if hunks else 0
    return FilePatch(path, ", ".join(remarks), hunks.count("\n+"), hunks.count("\n-"), left_out=size), hunks


def _unquoted(name: str) -> str:
    """Undo the quoting that git gives to a path with unusual characters, and make it one printable line."""
    if name.startswith('"'):
        name = name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    return printable(name).replace("\n", "\\n")


def _shares(sizes: list[int], room: int) -> list[int]:
    """Share the room among the first files. Each gets an equal part, and what a small one leaves goes to the rest."""
    shares = [0] * len(sizes)
    waiting = sorted(range(min(len(sizes), room // _LEAST_LINES)), key=sizes.__getitem__)
    for served, index in enumerate(waiting):
        shares[index] = min(sizes[index], room // (len(waiting) - served))
        room -= shares[index]
    return shares


def _with_lines(file: FilePatch, hunks: str, share: int) -> FilePatch:
    """Give the file its share of lines, with a notice in the place of each run of lines that is left out."""
    if not share:
        return replace(file, lines=(_gap(file.left_out, file.removed),) if file.left_out else ())
    rows = hunks.split("\n")
    kept, lines = _worth_keeping(rows, share), list[Line]()
    old = new = skipped = skipped_removals = 0
    for index, row in enumerate(rows):
        sign = row[:1]
        if sign == "@" and (hunk := _HUNK.match(row)):
            old, new = int(hunk[1]) - 1, int(hunk[2]) - 1
        old, new = old + (sign in "- "), new + (sign in "+ ")
        if index not in kept:
            skipped, skipped_removals = skipped + 1, skipped_removals + (sign == "-")
            continue
        lines += [_gap(skipped, skipped_removals)] if skipped else []
        lines += _shown(row, old if sign == "-" else new)
        skipped = skipped_removals = 0
    lines += [_gap(skipped, skipped_removals)] if skipped else []
    return replace(file, lines=tuple(lines), left_out=len(rows) - len(kept))


def _worth_keeping(rows: list[str], share: int) -> set[int]:
    """Choose rows by their index: the removed lines, then the lines around those, and then the file's start."""
    removed = list(islice((index for index, row in enumerate(rows) if row.startswith("-")), share))
    around = (near for index in removed for near in range(index - _CONTEXT_LINES, index + _CONTEXT_LINES + 1))
    chosen = dict.fromkeys(index for index in chain([0], removed, around, range(share)) if 0 <= index < len(rows))
    return set(islice(chosen, share))


def _gap(lines: int, removals: int) -> Line:
    among = f", {removals:,} of them removed" if removals else ""
    return Line("notice", f"{lines:,} {'line' if lines == 1 else 'lines'} not shown{among}")


def _shown(row: str, number: int) -> list[Line]:
    """Return the row as a line, followed by a notice if it is too long to show whole."""
    text = printable(row.removesuffix("\r")[: _MAX_LINE_CHARACTERS + 1])
    match row[:1]:
        case "+":
            line = Line("added", text[1:], number)
        case "-":
            line = Line("removed", text[1:], number)
        case " " | "":
            line = Line("context", text[1:], number)
        case _:
            line = Line("hunk", text)
    rest = len(row.removesuffix("\r")) - _MAX_LINE_CHARACTERS - 1
    return [line, Line("notice", f"{rest:,} more characters of that line not shown")] if rest > 0 else [line]
