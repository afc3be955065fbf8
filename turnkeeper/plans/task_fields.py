"""Reads one task of a JSON or YAML list, or of a file's front matter, whatever the spelling of its fields."""

import re
from functools import cached_property, lru_cache

from turnkeeper.plans import vocabulary as words

# The spellings of each field, in lower case and without separators. The first that a task has is used.
_ID = ("id", "taskid", "storyid", "featureid", "key", "ref", "number")
_TITLE = tuple(
    """title titulo name nombre task summary description desc descripcion story userstory feature content text subject
    requirement goal objective prompt""".split()  # noqa: SIM905
)
_FLAG = ("passes", "passed", "passing", "pass", "done", "isdone", "completed", "complete", "iscompleted", "implemented")
_STATUS = ("status", "state", "estado", "implementationstatus")
_NEEDS = ("dependson", "dependencies", "depends", "deps", "blockedby", "requires", "needs", "after", "prerequisites")
_BLOCKS = ("blocks",)
_PUT_OFF = ("optional", "deferred", "skip", "skipped", "cancelled")
_DESCRIPTION = ("description", "desc")


@lru_cache(maxsize=1000)
def spelling(key: str) -> str:
    """Return the form in which `dependsOn`, `depends_on` and `depends-on` are equal."""
    return words.plain(key).replace(" ", "")


def in_words(key: str) -> str:
    """Turn a key such as `acceptanceCriteria` into plain words."""
    return words.plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key))


def as_text(value: object) -> str:
    """Return a scalar as text, and anything else as no text."""
    if isinstance(value, str):
        return value.strip()
    return str(value).lower().removesuffix(".0") if isinstance(value, int | float) else ""


def _outline(value: object, depth: int = 0) -> str:
    """Write a value as indented text."""
    if depth > 10:
        return "…"
    if isinstance(value, list):
        parts = [text for each in value if (text := _outline(each, depth + 1))]
        return "\n".join("- " + text.replace("\n", "\n  ") for text in parts)
    if isinstance(value, dict):
        lines = []
        for key, each in value.items():
            if text := _outline(each, depth + 1):
                gap = "\n" if isinstance(each, list | dict) else " "
                lines.append(f"{key}:{gap}{text}".replace("\n", "\n  "))
        return "\n".join(lines)
    return as_text(value)


class Fields:
    """The fields of one task. A field that has no meaning of its own here goes into the Todo's detail."""

    def __init__(self, values: dict[str, object], key: str = "") -> None:
        self.values = values
        self._keys = {spelling(key): key for key, value in values.items() if value is not None}
        self._id, self.title_key = self._first(_ID), self._first(_TITLE)
        self.flag_key, self.status_key = self._first(_FLAG), self._first(_STATUS)
        self.id = self.text(self._id) or key
        self.title = self.text(self.title_key)

    def _first(self, spellings: tuple[str, ...]) -> str | None:
        """Return the key of the first of these fields that has text."""
        for name in spellings:
            if (key := self._keys.get(name)) and as_text(self.values[key]):
                return key
        return None

    def text(self, key: str | None) -> str:
        return as_text(self.values[key]) if key else ""

    def get(self, *spellings: str) -> str:
        return self.text(self._first(spellings))

    @property
    def has_state(self) -> bool:
        return bool(self.flag_key or self.status_key)

    @cached_property
    def status(self) -> str:
        """The text that `state` is taken from."""
        marks = (name for name in _PUT_OFF if name in self._keys)
        put_off = next((name for name in marks if self.get(name).lower() in ("true", "yes")), "")
        flag, status = self.text(self.flag_key), self.text(self.status_key)
        if words.state_of(flag) == "done":
            return flag
        if put_off or words.state_of(status) in ("deferred", "cancelled"):
            return put_off or status
        return flag if flag and words.state_of(flag) else status or flag

    @cached_property
    def state(self) -> words.State | None:
        """Whether it is to be done. A flag such as `passes` outranks a status. It is None if the word is unknown."""
        return words.state_of(self.status)

    @property
    def is_contradictory(self) -> bool:
        return self.state == "open" and words.state_of(self.text(self.status_key)) == "done"

    def _references(self, spellings: tuple[str, ...]) -> list[str]:
        found = []
        for value in (self.values[self._keys[name]] for name in spellings if name in self._keys):
            listed = value if isinstance(value, list) else value.split(",") if isinstance(value, str) else [value]
            for each in listed:
                name = Fields(each).get("dependsonid", *_ID) if isinstance(each, dict) else as_text(each)
                found.append(name or _outline(each))
        return [name for name in found if name.isdecimal() or words.plain(name) not in ("", "none", "n a", "false")]

    @cached_property
    def needs(self) -> list[str]:
        return self._references(_NEEDS)

    @cached_property
    def blocks(self) -> list[str]:
        return self._references(_BLOCKS)

    def detail(self, *skipped: str) -> str:
        """Return the description, followed by every other field that is not empty, each under its name."""
        description = self._first(_DESCRIPTION)
        used = {self._id, self.title_key, self.flag_key, self.status_key, description, *skipped}
        used |= {self._keys.get(name) for name in (*_NEEDS, *_BLOCKS, "priority")}
        parts = [self.text(description)] if description != self.title_key else []
        for key, value in self.values.items():
            if key not in used and (text := _outline(value)):
                gap = "\n" if "\n" in text or isinstance(value, list | dict) else " "
                parts.append(f"{in_words(key).capitalize()}:{gap}{text}")
        return "\n\n".join(filter(None, parts))
