"""Handles an ACP agent's calls to Turnkeeper: updates on its progress, and requests for permission."""

from pathlib import Path

from acp import schema

from turnkeeper.agents.launch import Launch
from turnkeeper.core.result import Usage
from turnkeeper.runner import denials, hosts

_MAX_ANSWER_CHARACTERS = 200_000
_WRITING_KINDS = ("edit", "delete", "move")


def tokens_of(counts: schema.Usage | schema.CumulativeUsage) -> Usage:
    output = counts.output_tokens or 0
    inputs = max(0, counts.total_tokens - output)
    cached = min(counts.cached_read_tokens or 0, inputs)
    return Usage(input_tokens=inputs, cached_input_tokens=cached, output_tokens=output)


class Client:
    """The client's side of one conversation."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._streamed = launch, Usage()
        # What the agent has said since its last tool call.
        self.answer = ""
        # Loading a session replays its history, which is neither an answer nor new usage.
        self.prompted = False
        # Whether the latest request for permission was refused.
        self.has_refused = False

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        launch = self._launch
        match update if self.prompted else None:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self.answer, launch.has_worked = (self.answer + text)[-_MAX_ANSWER_CHARACTERS:], True
            case schema.ToolCallStart():
                self.answer, launch.has_worked = "", True
            case schema.ToolCallProgress(status="completed" | "failed", content=list(blocks)):
                for block in blocks:
                    launch.read_output(getattr(getattr(block, "content", None), "text", ""))
            case schema.SessionUpdateTokenUsage(usage=counts):
                self._streamed += tokens_of(counts)
                launch.count(self._streamed)
            case schema.UsageUpdate(cost=cost, cumulative_usage=counts) if launch.session:
                total = tokens_of(counts) if counts else launch.session.total
                # Agents report 0 for a model whose price they do not know.
                dollars = str(cost.amount) if cost and cost.currency == "USD" and cost.amount > 0 else None
                launch.count_total(Usage.model_validate({**dict(total), "cost_usd": dollars}))

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        """Allow a tool call once, or refuse it. A choice is never saved in the agent's settings."""
        self.has_refused = not self._allows(tool_call)
        wanted = "reject_once" if self.has_refused else "allow_once"
        for option in options:
            if option.kind == wanted:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def _allows(self, call: schema.ToolCallUpdate) -> bool:
        """Whether the call keeps to the allowed hosts and paths. If it does not, the denial is recorded."""
        launch, access = self._launch, self._launch.confinement.access
        if call.kind == "switch_mode":
            return False
        if call.kind == "fetch":
            named = hosts.hosts_in(f"{call.title} {call.raw_input}")
            refused = [host for host in named if not hosts.is_allowed(host, launch.confinement.hosts)]
            launch.deny(map(denials.denied_host, refused))
            return bool(named) and not refused
        paths = [Path(launch.shell.cwd, place.path) for place in call.locations or []]
        if access is None:  # No sandbox stands behind this answer.
            return all(path.resolve().is_relative_to(launch.worktree) for path in paths)
        found = [denials.denied_path(path, access, writing=call.kind in _WRITING_KINDS) for path in paths]
        launch.deny(filter(None, found))
        # A command may only mention a path. If it does use it, the sandbox refuses, and the agent can carry on.
        return not any(found) or call.kind in ("execute", "other")
