"""Following the files in which an agent records its conversations.

An agent's event stream leaves out its subagents, and often has usage only at the end of a run that succeeds. Its
transcripts have both after every model call. Their formats are no public interface, so what cannot be read is ignored.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from turnkeeper.agents import stream
from turnkeeper.runner.processes import Sink


class Transcripts[R: BaseModel]:
    """Calls `handle` with each record that is appended, from now on, to one of the files that `find` gives."""

    def __init__(self, find: Callable[[], Iterable[Path]], record: type[R], handle: Callable[[Path, R], None]) -> None:
        self._find, self._record, self._handle = find, record, handle
        self._offsets: dict[Path, int] = {}
        self._sinks: dict[Path, Sink] = {}
        with suppress(OSError):
            for path in find():
                self._offsets[path] = path.stat().st_size

    def read_on(self) -> None:
        """Handle whatever has been appended since the last call."""
        for path in self._find():
            if path not in self._sinks:
                self._sinks[path] = stream.events(self._record, partial(self._handle, path))
            with suppress(OSError), path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                while chunk := file.read(1 << 20):
                    self._sinks[path](chunk)
                self._offsets[path] = file.tell()
