"""Reading Codex's session files: usage, the subscription's windows, the model, and what commands printed.

A conversation has one file, `sessions/YYYY/MM/DD/rollout-TIME-THREAD.jsonl`, and so has each of its subagents.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import AwareDatetime, JsonValue

from turnkeeper.agents.launch import Launch
from turnkeeper.agents.transcripts import Transcripts
from turnkeeper.core.models import Denial, Window
from turnkeeper.core.result import Usage
from turnkeeper.core.text import one_line
from turnkeeper.core.values import Model

_WINDOW_NAMES = {300: "five-hour", 1440: "daily", 10080: "weekly"}
_HEAD_BYTES = 1024
_REFUSED_COMMAND = re.compile(r"exec_command failed: [^`]*Rejected[^`]*`(.*)` rejected: ", re.DOTALL)


class _Window(Model):
    used_percent: float
    window_minutes: int | None = None
    resets_at: AwareDatetime | None = None


class _RateLimits(Model):
    # Some models have windows of their own, under another id.
    limit_id: str | None = None
    primary: _Window | None = None
    secondary: _Window | None = None

    def windows(self) -> Iterator[Window]:
        for rank, window in {"primary": self.primary, "secondary": self.secondary}.items():
            if window and window.resets_at and self.limit_id in (None, "codex"):
                name = _WINDOW_NAMES.get(window.window_minutes or 0, rank)
                yield Window(name=name, used_percent=window.used_percent, resets_at=window.resets_at)


class _Payload(Model):
    thread_id: str = ""
    model: str | None = None
    usage: Usage | None = None
    rate_limits: _RateLimits | None = None
    output: JsonValue = None


class _Record(Model):
    type: str
    payload: _Payload


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME", ""), ".codex"))


class Sessions:
    """Follows the files of a launch's conversation and of its subagents, and reports what they say to the launch."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._folder = launch, codex_home(launch.shell.env) / "sessions"
        # For each conversation: its own file, and whether each file that has been looked at belongs to it.
        self._roots: dict[str, Path] = {}
        self._belongs: dict[tuple[str, Path], bool] = {}
        self.used = Usage()
        self.read_on = Transcripts(self._files, _Record, self._handle).read_on

    def _files(self) -> list[Path]:
        thread = self._launch.session.session_id if self._launch.session else ""
        if thread not in self._roots and re.fullmatch(r"[\w-]+", thread):
            for path in self._folder.glob(f"*/*/*/rollout-*-{thread}.jsonl"):
                self._roots[thread] = path
        if (root := self._roots.get(thread)) is None:
            return []
        days = (day for day in self._folder.glob("*/*/*") if day >= root.parent)
        others = (path for day in days for path in day.glob("*.jsonl") if path != root)
        return [root, *(path for path in others if self._is_subagent(thread, path))]

    def _is_subagent(self, thread: str, path: Path) -> bool:
        """Whether the file's first record names the conversation as its session. That holds at any depth."""
        if (thread, path) not in self._belongs:
            with suppress(OSError), path.open("rb") as file:
                if len(head := file.read(_HEAD_BYTES)) == _HEAD_BYTES:
                    self._belongs[thread, path] = f'"session_id":"{thread}"'.encode() in head
        return self._belongs.get((thread, path), False)

    def _handle(self, path: Path, record: _Record) -> None:
        launch, payload = self._launch, record.payload
        # A subagent's file can begin with a copy of its parent's records.
        if record.type == "token_usage_record" and payload.usage and path.stem.endswith(payload.thread_id):
            self.used += payload.usage
            launch.count(self.used)
        elif record.type == "turn_context" and path in self._roots.values():
            launch.model = payload.model
        elif payload.rate_limits:
            launch.read_windows(payload.rate_limits.windows())
        elif isinstance(payload.output, str):
            launch.read_output(payload.output)
            if refused := _REFUSED_COMMAND.match(payload.output):
                launch.deny([Denial(action=one_line(f"running {refused[1]}"), option="a rule in Codex's settings")])
