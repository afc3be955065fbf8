"""A command's output: bounded on disk, and only its tail in memory."""

import os
from pathlib import Path
from types import TracebackType
from typing import Self

from turnkeeper.core.text import printable, tail

LOG_NAMES = ("setup", "agent", "check")
LEFT_OUT = b"[output left out]\n"
MAX_LOG_BYTES = 8 << 20
_KEPT_HEAD = 1 << 20
_KEPT_TAIL = 2 << 20
_FEEDBACK_CHARACTERS = 4000


def log_files(folder: Path) -> list[Path]:
    return [file for name in LOG_NAMES if (file := folder / f"{name}.log").exists()]


def read_log(path: Path, last_bytes: int = MAX_LOG_BYTES * 2) -> str:
    with path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - last_bytes))
        return (LEFT_OUT * bool(start) + file.read(last_bytes)).decode(errors="replace").replace("\0", "\\x00")


class Log:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = os.fstat(self._file).st_size
        self._tail = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        os.close(self._file)

    def heading(self, text: str) -> None:
        self.write(f"$ {text}\n".encode())
        self._tail = b""

    def write(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk)[-4 * _FEEDBACK_CHARACTERS :]
        if self._size + len(chunk) > MAX_LOG_BYTES:
            latest = os.pread(self._file, _KEPT_TAIL, self._size - _KEPT_TAIL)
            os.ftruncate(self._file, _KEPT_HEAD)
            self._size, chunk = _KEPT_HEAD, b"\n" + LEFT_OUT + latest + chunk
        self._size += os.write(self._file, chunk)

    @property
    def tail(self) -> str:
        return tail(printable(self._tail.decode(errors="replace")).strip(), _FEEDBACK_CHARACTERS)
