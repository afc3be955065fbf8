"""Where the agents that we know keep their conversations and logins. The sandbox lets any agent write there."""


def _xdg(name: str) -> tuple[str, ...]:
    return tuple(f"$XDG_{kind}_HOME/{name}" for kind in ("CONFIG", "DATA", "STATE"))


# By the name of the program, and written as in `runner.locations`.
STATE = {
    "claude": ("$CLAUDE_CONFIG_DIR", "~/.claude.json", "$XDG_STATE_HOME/claude"),
    "codex": ("$CODEX_HOME",),
    "opencode": _xdg("opencode"),
    "gemini": ("~/.gemini",),
    "qwen": ("~/.qwen",),
    "copilot": ("~/.copilot",),
    "cursor-agent": ("~/.cursor",),
    "aider": ("~/.aider",),
    "goose": _xdg("goose"),
    "loopx": ("~/.loopx",),
}
