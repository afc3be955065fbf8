"""Parses YAML into lists, dicts and text, and tracks where each value is.

It builds the value from the parser's events, for three reasons: a scalar stays as it is written, so the id `1.10` is
not the number 1.1; nesting and aliases are bounded; and the spans come with the events.
"""

from collections.abc import Iterator

import yaml

from turnkeeper.plans.builder import BadPlan
from turnkeeper.plans.documents import Document, Path, Span

_MAX_DEPTH = 50
# The most characters that aliases may repeat.
_MAX_REPEATED = 20_000_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


class YamlDocument(Document):
    """A YAML file. Every scalar is text, or None."""

    format = "yaml"

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name, None)
        self._spans: dict[Path, Span] = {(): (0, 0)}
        # Each anchor's value, and its size with aliases expanded.
        self._anchors: dict[str | None, tuple[object, int]] = {}
        self._repeated = 0
        try:
            self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._read_document()
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise BadPlan(f"{name}, line {line}: this is not YAML ({error.problem}).") from None
        except yaml.YAMLError as error:
            raise BadPlan(f"{name}: this is not YAML ({str(error).splitlines()[0]}).") from None

    def span(self, path: Path) -> Span:
        """A value inside an alias has no text of its own, so it gets an empty span at the alias."""
        return self._spans.get(path) or (self.span(path[:-1])[0],) * 2

    def _error(self, event: yaml.Event, problem: str) -> BadPlan:
        return BadPlan(f"{self.name}, line {event.start_mark.line + 1 if event.start_mark else 1}: {problem}")

    def _read_document(self) -> None:
        event = next(self._events)
        if isinstance(event, yaml.ScalarEvent) and not event.value:
            return
        if self.value is not None:
            raise self._error(event, "a second YAML document begins here. Put the tasks in one list.")
        self.value = self._read(event, ())

    def _read(self, event: yaml.Event, path: Path) -> object:
        """Return the value that begins with this event."""
        assert isinstance(event, yaml.NodeEvent) and event.start_mark and event.end_mark
        start, end, repeated = event.start_mark.index, event.end_mark.index, self._repeated
        self._spans[path] = start, end
        if isinstance(event, yaml.AliasEvent):
            return self._follow(event)
        if len(path) > _MAX_DEPTH:
            raise self._error(event, f"this is nested more than {_MAX_DEPTH} deep.")
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in ("", "~", "null") else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._read(first, (*path, index)) for index, first in enumerate(self._members())]
        else:
            value = self._read_mapping(path)
        if event.anchor:
            last = end if isinstance(event, yaml.ScalarEvent) else self._collection_end
            self._anchors[event.anchor] = value, last - start + self._repeated - repeated
        return value

    def _members(self) -> Iterator[yaml.Event]:
        """Yield the first event of each member of the collection that has just begun."""
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event
        self._collection_end: int = event.end_mark.index if event.end_mark else 0

    def _read_mapping(self, path: Path) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for key in self._members():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key must be text.")
            name = key.value
            if name in mapping and name in (next(iter(mapping)), "id", "title", "status"):
                raise self._error(key, f"the key {name[:80]!r} is given twice. Is a dash missing before a task?")
            value = self._read(next(self._events), (*path, name))
            if name in mapping:  # Another parser would drop the first, which may be a criterion or a dependency.
                value = [*_as_list(mapping[name]), *_as_list(value)]
            mapping[name] = value
        for other in _as_list(mapping.pop("<<", [])):
            mapping = other | mapping if isinstance(other, dict) else mapping
        return mapping

    def _follow(self, alias: yaml.AliasEvent) -> object:
        if alias.anchor not in self._anchors:
            raise self._error(alias, f"there is no anchor {alias.anchor!r}. Put text that starts with * in quotes.")
        value, size = self._anchors[alias.anchor]
        self._repeated += size
        if self._repeated > _MAX_REPEATED:
            raise self._error(alias, f"its aliases repeat more than {_MAX_REPEATED:,} characters.")
        return value
