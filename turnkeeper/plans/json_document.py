"""Helpers for JSON task files. They track where each value is, so that an error can name its line."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator

from turnkeeper.core.result import Lenient
from turnkeeper.core.values import parse
from turnkeeper.plans.builder import BadPlan, PlanBuilder

M = TypeVar("M", bound=Lenient)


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


def record(model: type[M], value: object, name: str, line: int) -> M:
    """Validate one task as `model`, or raise `BadPlan`."""
    if not isinstance(value, dict):
        raise BadPlan(f"{name}, line {line}: a task must be a JSON object.")
    return parse(model, value, f"{name}, line {line}", BadPlan)


class Document:
    """A JSON file's text and its parsed value, with the means to find a value's offset in the text."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name, self.value = text, name, load(text, name)

    def _skip(self, offset: int) -> int:
        gap = _GAP.match(self.text, offset)
        assert gap
        return gap.end()

    def members(self, offset: int) -> Iterator[tuple[str | None, object, int]]:
        """Yield the key, value and offset of each member of the object or array that starts at `offset`."""
        is_object, offset = self.text[offset] == "{", self._skip(offset + 1)
        while self.text[offset] not in "}]":
            key = None
            if is_object:
                key, offset = _DECODER.raw_decode(self.text, offset)
            value, end = _DECODER.raw_decode(self.text, offset := self._skip(offset))
            yield key, value, offset
            offset = self._skip(end)

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def find(self, *keys: str) -> int:
        """Return the offset of the value at that path of keys. Of repeated keys the last counts, as in `json`."""
        offset = self._skip(0)
        for wanted in keys:
            offset = [start for key, _, start in self.members(offset) if key == wanted][-1]
        return offset

    def records(self, builder: PlanBuilder, model: type[M], *keys: str) -> Iterator[tuple[M, int, int]]:
        """Yield each task in the array at that path of keys, with its line and its offset."""
        seen = self.find(*keys)
        line = self.line_at(seen)
        if self.text[seen] != "[":
            raise builder.error(line, f"{keys[-1]} must be a list of tasks.")
        members = list(self.members(seen))
        builder.refuse_too_many(len(members))
        for _, value, offset in members:
            line, seen = line + self.text.count("\n", seen, offset), offset
            yield record(model, value, self.name, line), line, offset
