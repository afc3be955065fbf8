"""Parses JSON, and tracks where each value is, so that an error can name its line and a tick can change it alone."""

import json
import re
from bisect import bisect_right
from functools import cached_property
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from turnkeeper.core.result import Lenient
from turnkeeper.core.values import parse
from turnkeeper.plans.builder import BadPlan

# The keys and indexes that lead from the top of a document to one of its values.
Path = tuple[str | int, ...]
Span = tuple[int, int]


def _id_as_text(value: object) -> object:
    return str(value).removesuffix(".0") if type(value) in (int, float) else value


# Files give an id as a number or as text, and mean the same.
Id = Annotated[str, BeforeValidator(_id_as_text), AfterValidator(str.strip)]
# For one of a fixed set of words, however it is cased.
any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Word = Annotated[str, any_case]
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def load(text: str, name: str, first_line: int = 1) -> object:
    """Parse JSON text that begins at `first_line` of its file, or raise `BadPlan`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        ends_early = error.pos >= len(text.rstrip()) or "Unterminated" in error.msg
        cut = " The file may be cut short." if ends_early else ""
        raise BadPlan(f"{name}, line {first_line + error.lineno - 1}: this is not JSON ({error.msg}).{cut}") from None
    except (RecursionError, ValueError) as error:
        raise BadPlan(f"{name}, line {first_line}: this JSON cannot be read ({error}).") from None


def record[M: Lenient](model: type[M], value: object, name: str, line: int) -> M:
    """Validate one task as `model`, or raise `BadPlan`."""
    if not isinstance(value, dict):
        raise BadPlan(f"{name}, line {line}: a task must be a JSON object.")
    return parse(model, value, f"{name}, line {line}", BadPlan)


class Document:
    """A file's text and its parsed value."""

    format: str

    def __init__(self, text: str, name: str, value: object) -> None:
        self.text, self.name, self.value = text, name, value

    def span(self, path: Path) -> Span:
        """Return the offsets in the text at which a value starts and ends."""
        raise NotImplementedError

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer(r"\r\n?|\n", self.text))]

    def line(self, path: Path) -> int:
        return bisect_right(self._line_starts, self.span(path)[0])


class JsonDocument(Document):
    """A JSON file. The spans of a collection's members are worked out when the first of them is asked for."""

    format = "json"

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name, load(text, name))
        self._spans: dict[Path, Span] = {(): (self._skip(0), len(text))}

    def _skip(self, offset: int) -> int:
        gap = _GAP.match(self.text, offset)
        assert gap
        return gap.end()

    def span(self, path: Path) -> Span:
        if path not in self._spans:
            self._find_members(path[:-1])
        return self._spans[path]

    def _find_members(self, path: Path) -> None:
        """Record the span of each member of an object or array. Of repeated keys the last counts, as in `json`."""
        offset, index = self.span(path)[0], 0
        is_object, offset = self.text[offset] == "{", self._skip(offset + 1)
        while self.text[offset] not in "}]":
            key, offset = _DECODER.raw_decode(self.text, offset) if is_object else (index, offset)
            start = self._skip(offset)
            _, end = _DECODER.raw_decode(self.text, start)
            self._spans[(*path, key)] = start, end
            offset, index = self._skip(end), index + 1
