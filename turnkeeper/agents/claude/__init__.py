"""`--agent claude`: Claude Code."""

from turnkeeper.agents.adapter import Adapter, Footprint, LoggedEvent, Login

# In the order in which Claude Code prefers them.
KEY_VARIABLES = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_PLACEHOLDERS = (
    *(".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile", ".ripgreprc"),
    *(".vscode", ".zprofile", ".zshrc"),
    *(
        f".claude/{name}"
        for name in ("agents", "commands", "hooks", "output-styles", "routines", "skills", "workflows")
    ),
    *(f".claude/{name}.json" for name in ("launch", "scheduled_tasks", "settings", "settings.local")),
    *(".claude/loop.md", ".claude/.cc-writes", ".claude"),
)


def _narrate(event: LoggedEvent) -> list[object] | None:
    kind = event.get("type", "")
    if kind == "assistant":
        return [_narrate_block(block) for block in event["message"]["content"]]
    if kind == "result" and "subtype" in event:
        return [event.get("result") or event["subtype"]] if event.get("is_error") else []
    return [] if kind in ("stream_event", "system", "user", "rate_limit_event") else None


def _narrate_block(block: LoggedEvent) -> object:
    if block["type"] != "tool_use":
        return block.get("text", "")
    given = block["input"]
    if "command" in given:
        return f"$ {given['command']}"
    return f"{block['name']} {given.get('file_path') or given.get('pattern') or given.get('summary') or ''}"


ADAPTER = Adapter(
    name="claude",
    launcher=f"{__name__}.launcher",
    own_sandbox=f"{__name__}.sandbox",
    oldest_version=(2, 1, 259),
    reports="cost_at_end",
    usual_price="4/20/0.2",
    reports_windows=True,
    login=Login(("auth", "status"), "claude auth login", tuple(sorted(KEY_VARIABLES))),
    footprint=Footprint(
        state=("$CLAUDE_CONFIG_DIR", "~/.claude.json", "$XDG_STATE_HOME/claude"),
        credentials=("$CLAUDE_CONFIG_DIR/.credentials.json",),
        variable_defaults={"CLAUDE_CONFIG_DIR": "~/.claude"},
        new_files={".claude.json": "{}"},
        tmpdir_variables=("CLAUDE_CODE_TMPDIR",),
        instructions=("CLAUDE.md", "CLAUDE.local.md", "**/.claude/rules/"),
        placeholders=_PLACEHOLDERS,
    ),
    narrate=_narrate,
    mcp_command="claude mcp add turnkeeper -- turnkeeper mcp",
)
