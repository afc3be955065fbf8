"""The parts of Claude Code's events, and of its transcripts, that Turnkeeper reads. The Agent SDK's types name them."""

from collections.abc import Iterator

from pydantic import AliasChoices, AwareDatetime, Field, JsonValue

from turnkeeper.core.models import Window
from turnkeeper.core.result import Usage
from turnkeeper.core.values import Count, Model, Money

_WINDOW_NAMES = {"five_hour": "five-hour", "seven_day": "weekly"}


class CallUsage(Model):
    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = None

    def usage(self) -> Usage:
        cached = self.cache_read_input_tokens or 0
        fresh = Usage(input_tokens=self.input_tokens or 0, output_tokens=self.output_tokens or 0)
        written = Usage(input_tokens=self.cache_creation_input_tokens or 0)
        return fresh + written + Usage(input_tokens=cached, cached_input_tokens=cached)


class ModelUsage(CallUsage):
    input_tokens: Count | None = Field(None, alias="inputTokens")
    cache_read_input_tokens: Count | None = Field(None, alias="cacheReadInputTokens")
    cache_creation_input_tokens: Count | None = Field(None, alias="cacheCreationInputTokens")
    output_tokens: Count | None = Field(None, alias="outputTokens")


class Block(Model):
    type: str = ""
    # What a tool gave back.
    content: JsonValue = None


class Message(Model):
    id: str = ""
    usage: CallUsage | None = None
    content: list[Block] | str = ""


class Partial(Model):
    message: Message | None = None
    usage: CallUsage | None = None


class Utilization(Model):
    # From 0 to 1.
    utilization: float | None = None
    resets_at: AwareDatetime | None = Field(None, alias="resetsAt")


class RateLimit(Utilization):
    """The state of a subscription. Its own fields are about the window that is nearest to its limit."""

    status: str
    window: str = Field("", alias="rateLimitType")
    is_using_overage: bool = Field(False, alias="isUsingOverage")
    all_windows: dict[str, Utilization | None] = Field(default_factory=dict, alias="unifiedWindows")

    def windows(self) -> Iterator[Window]:
        """Yield the windows that all models share. One model's own window counts only once overage is being paid."""
        for key, each in [*self.all_windows.items(), (self.window, self)]:
            if key in _WINDOW_NAMES and each and each.resets_at and each.utilization is not None:
                percent = round(100 * each.utilization, 4)
                yield Window(name=_WINDOW_NAMES[key], used_percent=percent, resets_at=each.resets_at)
        if self.is_using_overage and self.resets_at:
            yield Window(name=_WINDOW_NAMES.get(self.window, "included"), used_percent=100, resets_at=self.resets_at)


class PermissionDenial(Model):
    tool_name: str = ""
    tool_input: dict[str, JsonValue] = Field(default_factory=dict)


class Event(Model):
    """One line of the stream or of a transcript."""

    type: str
    subtype: str = ""
    session_id: str | None = None
    model: str | None = None
    message: Message | str | None = None
    event: Partial | None = None
    rate_limit_info: RateLimit | None = None
    error: str | None = None
    api_error: str | None = None
    api_error_status: int | None = None
    is_error: bool = False
    result: str | None = None
    errors: list[str] = Field(default_factory=list)
    terminal_reason: str | None = None
    startup_failure_reason: str | None = None
    structured_output: JsonValue = None
    permission_denials: list[PermissionDenial] = Field(default_factory=list)
    total_cost_usd: Money | None = Field(None, validation_alias=AliasChoices("total_cost_usd", "totalCostUSD"))
    by_model: dict[str, ModelUsage] = Field(default_factory=dict, alias="modelUsage")

    def total(self) -> Usage:
        """Return the usage of the whole conversation, subagents included, from a result or a `cost-state` record."""
        return sum((model.usage() for model in self.by_model.values()), Usage(cost_usd=self.total_cost_usd))
