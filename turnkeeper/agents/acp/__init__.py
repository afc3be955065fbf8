"""`--agent acp:CMD`: any agent that speaks the Agent Client Protocol."""

from turnkeeper.agents.adapter import Adapter, LoggedEvent


def _narrate(event: LoggedEvent) -> list[object] | None:
    if "jsonrpc" not in event:
        return None
    update = event.get("params", {}).get("update", {})
    return [update["title"]] if update.get("title") else []


ADAPTER = Adapter(name="acp", takes_command=True, launcher=f"{__name__}.launcher", narrate=_narrate)
