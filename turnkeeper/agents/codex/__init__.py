"""`--agent codex`: the Codex CLI."""

from turnkeeper.agents.adapter import Adapter, Footprint, LoggedEvent, Login


def _narrate(event: LoggedEvent) -> list[object] | None:
    kind = event.get("type", "")
    if not kind.startswith("item."):
        return [] if kind in ("thread.started", "turn.started", "turn.completed") else None
    item = event["item"]
    if item["type"] == "command_execution":
        return [f"$ {item['command']}"] if kind == "item.started" else []
    if kind != "item.completed":
        return []
    edits: list[object] = [f"Edit {change['path']}" for change in item.get("changes", [])]
    return edits or [item.get("text") or item.get("message", "")]


ADAPTER = Adapter(
    name="codex",
    launcher=f"{__name__}.launcher",
    own_sandbox=f"{__name__}.sandbox",
    oldest_version=(0, 177),
    reports="tokens",
    reports_windows=True,
    login=Login(("login", "status"), "codex login", ("CODEX_API_KEY",), ignored_variables=("OPENAI_API_KEY",)),
    footprint=Footprint(
        state=("$CODEX_HOME",),
        credentials=("$CODEX_HOME/auth.json",),
        variable_defaults={"CODEX_HOME": "~/.codex"},
        instructions=("AGENTS.md", "AGENTS.override.md"),
        placeholders=(".agents", ".aws", ".codex"),
    ),
    narrate=_narrate,
    mcp_command="codex mcp add turnkeeper -- turnkeeper mcp",
)
