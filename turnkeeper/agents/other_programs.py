"""The files of agent programs that have no adapter of their own, and run through `acp:CMD` or `--agent-command`."""

from turnkeeper.agents.adapter import Footprint


def _xdg(name: str) -> tuple[str, ...]:
    return tuple(f"$XDG_{kind}_HOME/{name}" for kind in ("CONFIG", "DATA", "STATE"))


OTHER_PROGRAMS = {
    "opencode": Footprint(state=_xdg("opencode"), credentials=("$XDG_DATA_HOME/opencode/auth.json",)),
    "qwen": Footprint(state=("~/.qwen",)),
    "copilot": Footprint(state=("~/.copilot",), instructions=("**/.github/copilot-instructions.md",)),
    "cursor-agent": Footprint(state=("~/.cursor",), instructions=(".cursorrules", "**/.cursor/rules/")),
    "aider": Footprint(state=("~/.aider",)),
    "goose": Footprint(state=_xdg("goose")),
}
