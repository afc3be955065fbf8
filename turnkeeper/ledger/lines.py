"""Events as JSON Lines: the form of an export, and of a `file://` ledger.

A line with `"more": true` counts only together with the lines after it, up to one without. That makes a
transaction whole or absent, and shows that an export was cut short.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import sqlalchemy as sa
from pydantic import ValidationError

from turnkeeper.core.errors import BadInput
from turnkeeper.core.events import KINDS, Entry
from turnkeeper.core.result import Lenient
from turnkeeper.core.text import one_line
from turnkeeper.core.values import Moment
from turnkeeper.ledger.database import refuse_newer
from turnkeeper.ledger.goal_state import moment
from turnkeeper.ledger.tables import REVISION, events

MAX_LINE_BYTES = 64 << 20
HEADER = f'{{"turnkeeper_format":"{REVISION}"'
# JSON allows these as they are, but a terminal would obey them or a reader would end the line there.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_RANGE = (
    sa.select(events.c.seq, events.c.at, events.c.kind, events.c.body)
    .where(events.c.goal_id == sa.bindparam("goal"), events.c.seq.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(events.c.seq)
)


class Line(Lenient):
    """One parsed line: the header, which has `turnkeeper_format`, or an event."""

    turnkeeper_format: str | None = None
    goal_id: str = ""
    seq: int = 0
    at: Moment | None = None
    kind: str = ""
    event: dict[str, object] | None = None
    more: bool = False


@dataclass(frozen=True)
class Record:
    """An event that was read from a file, with the Goal that it belongs to."""

    # The file and the line, for messages.
    where: str
    goal_id: str
    entry: Entry


def open_lines(connection: sa.Connection, goal_id: str, first: int, last: int = 2**62) -> Iterator[str]:
    """Yield a range of a Goal's events as JSON objects that lack their closing brace, which `ended` adds."""
    for seq, at, kind, body in connection.execute(_RANGE, {"goal": goal_id, "first": first, "last": last}):
        line = f'{{"goal_id":"{goal_id}","seq":{seq},"at":"{moment(at).isoformat()}","kind":"{kind}","event":{body}'
        yield _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def ended(line: str, *, more: bool) -> bytes:
    """Finish a line from `open_lines`. `more` says that its transaction goes on in the next line."""
    return (line + (',"more":true}\n' if more else "}\n")).encode()


def together(lines: Iterable[str]) -> Iterator[bytes]:
    """Finish lines from `open_lines` as one transaction."""
    held = None
    for line in lines:
        if held:
            yield ended(held, more=True)
        held = line
    if held:
        yield ended(held, more=False)


def _parsed(file: BinaryIO, name: str, first: int) -> Iterator[tuple[str, Line | None]]:
    """Yield each line with its place in the file, for messages. A last line that breaks off is yielded as None."""
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), first):
        where = f"Line {number} of {name}"
        if len(raw) == MAX_LINE_BYTES:
            raise BadInput(f"{where} is longer than {MAX_LINE_BYTES >> 20} MiB.")
        try:
            if text := raw.decode("utf-8-sig").strip():
                yield where, Line.model_validate_json(text)
        except (UnicodeDecodeError, ValidationError) as error:
            if not raw.endswith(b"\n"):
                yield where, None
                return
            cause = "UTF-8 text. Save the file as UTF-8" if isinstance(error, UnicodeError) else "a line of a ledger"
            raise BadInput(f"{where} is not {cause}.") from None


def end_of_whole(file: BinaryIO, name: str, first: int) -> int:
    """Read on from the line numbered `first`, and return the offset at which the last whole transaction ends."""
    end = file.tell()
    for _, line in _parsed(file, name, first):
        if line and not line.more:
            end = file.tell()
    return end


def records(file: BinaryIO, name: str, first: int = 1, end: int | None = None) -> Iterator[Record]:
    """Yield the events up to the offset `end`. With no `end`, read the whole file, and refuse one that is cut short."""
    line, has_header = None, first > 1
    for where, line in _parsed(file, name, first):
        if end is not None and file.tell() > end and (line is None or line.more):
            return
        if line is None:
            break
        if line.turnkeeper_format:
            refuse_newer(line.turnkeeper_format, name)
            has_header = True
        elif has_header:
            yield _record(where, line)
        else:
            raise BadInput(f"{name} is not from Turnkeeper: its first line does not give turnkeeper_format.")
    if end is None and (line is None or line.more):
        raise BadInput(f"{name} is cut short, or is not an export from Turnkeeper.")


def _record(where: str, line: Line) -> Record:
    if line.kind not in KINDS or line.at is None:
        raise BadInput(f"{where} is no event that this Turnkeeper knows: {one_line(line.kind, 60)!r}.")
    try:
        event = KINDS[line.kind].model_validate_json(json.dumps(line.event))
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{where} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    return Record(where, line.goal_id, Entry(line.seq, line.at, event))
