"""Reads what a Markdown plan says in words about a section: that it is done, put off or cancelled."""

import re
from dataclasses import dataclass, field
from functools import cache

from turnkeeper.plans import vocabulary as words
from turnkeeper.plans.labels import canonical, label_of
from turnkeeper.plans.markdown_sections import Section, Tree

_STATUS = "(?:status|state|статус|estado|状态|상태)"
_STATUS_LINE = re.compile(rf"(?:^[\W_]*|[|·]\s*\**){_STATUS}[*_\s]*[:：|][*_\s]*(.+)", re.IGNORECASE)  # noqa: RUF001
# A note on a heading, such as "(done)" or "- COMPLETE".
_HEADING_NOTE = re.compile(r"[(\[]([^()\[\]]+)[)\]]|\s[-–—]\s([^-–—]+)$|\b([A-Z]{4,})\W*$")  # noqa: RUF001
# The words beside "Completed" in a heading such as "Recently completed tasks".
_FILLER = re.compile(r"\b(?:tasks|work|phases|items|features|already|recently)\b", re.IGNORECASE)
_STRUCK_OUT = re.compile(r"\W*?~~.*~~")


def is_struck_out(text: str) -> bool:
    return bool(_STRUCK_OUT.match(text))


def _status(text: str) -> words.State | None:
    """Return what a status means. One that begins with a tick is done, whatever words follow."""
    text = text.strip(" *_")
    is_ticked = text.startswith((*words.DONE_SIGNS, "[x]", "[X]"))
    return words.state_of(text) or ("done" if is_ticked else None)


def _state_in_heading(section: Section) -> words.State | None:
    heading = words.without_code(section.heading)
    has_sign = section.label and any(sign in heading for sign in words.DONE_SIGNS)
    notes = ["".join(note) for note in _HEADING_NOTE.findall(heading)]
    if not section.label:
        notes.append(_FILLER.sub("", heading))
    if has_sign or "[x]" in heading.lower() or any(words.state_of(note) == "done" for note in notes):
        return "done"
    return "cancelled" if is_struck_out(heading) else None


@dataclass
class Table:
    """A table that has a column for status."""

    line: int
    header: list[str]
    # The state of each row, by the canonical name of the row's label.
    states: dict[str, words.State] = field(default_factory=dict)
    has_open_rows: bool = False

    def add_row(self, first: str, status: str) -> None:
        state, label = _status(status), label_of(first)
        self.has_open_rows |= state == "open" and bool(status.strip(" :-"))
        if state and label:
            # In "| 2 | Done |" the word is in the header. Only a number such as 2.1 can do without one.
            is_whole = label.word or "." in label.number
            for word in [label.word] if is_whole else self.header:
                self.states[canonical(word + label.number)] = state


def _status_tables(tree: Tree) -> list[Table]:
    outline, tables = tree.outline, list[Table]()
    column, previous = None, -2
    for number, line in enumerate(outline.lines):
        if not line.startswith("|") or number in outline.fenced or number in outline.hidden:
            continue
        cells = [cell.strip() for cell in line[:1000].strip().strip("|").split("|")]
        if number != previous + 1:
            header = [words.plain(cell) for cell in cells]
            column = next((index for index, name in enumerate(header) if re.fullmatch(_STATUS, name)), None)
            if column is not None:
                tables.append(Table(number, list(filter(None, header))))
        elif column is not None and column < len(cells):
            tables[-1].add_row(cells[0], cells[column])
        previous = number
    return tables


def _name_of(section: Section) -> str:
    return canonical(section.label.word + section.label.number) if section.label else ""


class States:
    """The stated states of one file's sections."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._tables = tree, _status_tables(tree)
        self._in_tables = {name: state for table in self._tables for name, state in table.states.items()}
        self.of = cache(self._find)

    def unread_tables(self) -> list[Table]:
        """Return the tables that may list open tasks, since their rows stand for no section."""
        names = set(map(_name_of, self._tree.root.walk())) if self._tables else set()
        return [table for table in self._tables if table.has_open_rows and names.isdisjoint(table.states)]

    def _find(self, section: Section) -> words.State | None:
        """Return the state that a section's heading, its "Status:" line or a table of progress gives it."""
        if state := _state_in_heading(section):
            return state
        for line in self._tree.prose(section, with_code=False)[:200]:
            if found := _STATUS_LINE.search(line[:200]):
                return _status(found[1])
        return self._in_tables.get(_name_of(section))

    def around(self, section: Section) -> words.State | None:
        """Return the state of the nearest section above this one that has any.

        The "Status:" line of a whole file is usually that of the document, so only a note in its title counts.
        """
        above = reversed(section.lineage[:-1])
        states = (_state_in_heading(each) if each.is_file_title else self.of(each) for each in above)
        return next(filter(None, states), None)
