"""A command's log: its secrets are masked, its size on disk is bounded, and only its end is kept in memory."""

import os
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

from turnkeeper.core.text import printable, tail
from turnkeeper.masking import MASK, spellings

LOG_NAMES = ("setup", "agent", "check", "score", "review")
LEFT_OUT = "[output left out]\n"
MAX_LOG_BYTES = 8 << 20
_KEPT_HEAD = 1 << 20
_KEPT_TAIL = 2 << 20
_FEEDBACK_CHARACTERS = 4000


def log_files(folder: Path) -> list[Path]:
    """Return the logs that a Turn's folder has, in the order in which their commands run."""
    return [file for name in LOG_NAMES if (file := folder / f"{name}.log").exists()]


@dataclass(frozen=True)
class Tail:
    """The end of a log, and the size of the whole."""

    data: bytes
    size: int

    @property
    def text(self) -> str:
        """The data as text. If it is not the whole log, it starts with a notice and then a whole line."""
        if len(self.data) == self.size:
            return self.data.decode(errors="replace")
        return LEFT_OUT + self.data[self.data.find(b"\n", 0, -1) + 1 :].decode(errors="replace")  # From a whole line.

    def since(self, offset: int, *, whole_lines: bool) -> tuple[str, int]:
        """Return the text after `offset`, and the offset to ask for next. A log that has shrunk is read again.

        With `whole_lines`, an unfinished last line is left for the next call.
        """
        wanted = self.size if offset > self.size else self.size - offset
        new = self.data[max(0, len(self.data) - wanted) :]
        unended = len(new) - new.rfind(b"\n") - 1 if whole_lines else 0
        return Tail(new[: len(new) - unended], wanted - unended).text if len(new) > unended else "", self.size - unended


def read_tail(path: Path, last_bytes: int) -> Tail:
    """Read the last bytes of a log file."""
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - last_bytes))
        return Tail(file.read(min(last_bytes, 2 * MAX_LOG_BYTES)), file.tell())


class Log:
    """Appends a command's output to a file. When that would pass `MAX_LOG_BYTES`, the middle of the file is cut out."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = os.fstat(self._file).st_size
        self._tail = b""
        self._mask = StreamMask()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._append(self._mask.flush())
        finally:
            os.close(self._file)

    def heading(self, text: str) -> None:
        """Write the line that introduces a command, and start a new `tail`."""
        self.write(f"$ {text}\n".encode())
        self._tail = b""

    def write(self, chunk: bytes) -> None:
        self._append(self._mask.feed(chunk))

    def _append(self, chunk: bytes) -> None:
        if not chunk:  # As when `tail` is read after the file is closed.
            return
        self._tail = (self._tail + chunk)[-4 * _FEEDBACK_CHARACTERS :]
        if self._size + len(chunk) > MAX_LOG_BYTES:
            self._append_cutting_middle(chunk)
        else:
            self._write_all(chunk)

    def _append_cutting_middle(self, chunk: bytes) -> None:
        """Keep only the start and the end of the file and the chunk together. Either part may lie in the chunk."""
        self._write_all(chunk[: max(0, _KEPT_HEAD - self._size)])
        from_file = max(0, _KEPT_TAIL - len(chunk))
        end = os.pread(self._file, from_file, self._size - from_file) + chunk[-_KEPT_TAIL:]
        os.ftruncate(self._file, _KEPT_HEAD)
        self._size = _KEPT_HEAD
        self._write_all(f"\n{LEFT_OUT}".encode() + end)

    def _write_all(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:  # The system may take only a part at a time.
            written = os.write(self._file, rest)
            self._size += written
            rest = rest[written:]

    @property
    def tail(self) -> str:
        """The end of the output, as feedback. Read it only once the command has ended, since it flushes the mask."""
        self._append(self._mask.flush())
        return tail(printable(self._tail.decode(errors="replace")).strip(), _FEEDBACK_CHARACTERS)


class StreamMask:
    """Masks a stream of bytes. It holds back only an ending that the next chunk could make into a secret."""

    def __init__(self) -> None:
        self._secrets = [os.fsencode(secret) for secret in spellings()]
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes that are now safe to pass on."""
        data = self._held + chunk
        cut = min((_start_of_unfinished(secret, data) for secret in self._secrets), default=len(data))
        # A whole secret may end with the beginning of another, and must not be cut in two.
        while starts := [start for secret in self._secrets if (start := _start_across(secret, data, cut)) >= 0]:
            cut = min(starts)
        self._held = data[cut:]
        return self._masked(data[:cut])

    def flush(self) -> bytes:
        """Return what was held back, since no more is to come."""
        held, self._held = self._held, b""
        return self._masked(held)

    def _masked(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        return data


def _start_of_unfinished(secret: bytes, data: bytes) -> int:
    """Return where the longest ending that begins the secret starts, or the length of the data if none does."""
    start = max(0, len(data) - len(secret) + 1)
    while (start := data.find(secret[:1], start)) >= 0:
        if secret.startswith(data[start:]):
            return start
        start += 1
    return len(data)


def _start_across(secret: bytes, data: bytes, cut: int) -> int:
    """Return where the secret starts if it lies on both sides of the cut, or -1."""
    return data.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)
