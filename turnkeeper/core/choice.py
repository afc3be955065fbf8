"""Naming an agent: `codex`, `claude/opus`, `acp:CMD`, `loopx:CMD`, `command:CMD` or `python:MODULE:FUNCTION`."""

from dataclasses import dataclass, replace

BUILT_IN = ("codex", "claude")
_WITH_COMMAND = ("acp", "loopx", "command", "python")


@dataclass(frozen=True)
class AgentChoice:
    """One agent program, with the model that it is to use."""

    kind: str
    command: str = ""
    model: str | None = None
    arguments: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.kind + f":{self.command}" * bool(self.command) + f"/{self.model}" * bool(self.model)

    def alternative(self, name: str | None) -> "AgentChoice | None":
        """Another agent, or this one with another model."""
        if name is None:
            return None
        other = parse_agent(name) or replace(self, model=name)
        same_program = (other.kind, other.command) == (self.kind, self.command)
        return replace(other, arguments=self.arguments) if same_program else other


def parse_agent(name: str) -> AgentChoice | None:
    kind, _, command = name.partition(":")
    if kind in _WITH_COMMAND and command.strip():
        return AgentChoice(kind, command.strip())
    kind, _, model = name.partition("/")
    return AgentChoice(kind, model=model or None) if kind in BUILT_IN else None


def known_agent(name: str) -> str:
    if parse_agent(name) is None:
        raise ValueError(f"{name!r} is not an agent; give codex, claude, acp:CMD or loopx:CMD, or --agent-command")
    return name
