"""What the owner asks of a Goal."""

import re
import warnings
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, model_serializer, model_validator

from turnkeeper.core.choice import AgentChoice, known_agent, parse_agent
from turnkeeper.core.hours import checked_hours
from turnkeeper.core.values import (
    MAX_TEXT,
    Count,
    Duration,
    Model,
    Moment,
    Money,
    Priority,
    Text,
    format_duration,
    parse_duration,
)

DEFAULT_PRIORITY = 2
MAX_TODOS = 50_000
MAX_PARALLEL = 64

# The option `--copy` has the name of a deprecated method of pydantic's, which nothing here calls.
warnings.filterwarnings("ignore", 'Field name "copy" in "(GoalSpec|Options)"')


class Quota(Model):
    """Slots for each rolling window, written `50/24h`."""

    allowed: Count
    window: Duration

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if isinstance(value, dict | Quota):
            return value
        allowed, slash, window = str(value).partition("/")
        if not slash or not allowed.strip().isdecimal():
            raise ValueError(f"{value!r} is not a Quota such as 50/24h")
        return {"allowed": int(allowed), "window": parse_duration(window)}

    @model_serializer
    def __str__(self) -> str:
        return f"{self.allowed}/{format_duration(self.window)}"


class Price(Model):
    """US dollars for a million input and a million output tokens, written `1.25/10`."""

    input: Money
    output: Money

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if isinstance(value, dict | Price):
            return value
        if not (found := re.fullmatch(r"\s*\$?(\d*\.?\d+)\s*(?:/\s*\$?(\d*\.?\d+)\s*)?", str(value))):
            raise ValueError(f"{value!r} is not a price such as 1.25/10, in dollars for a million tokens in and out")
        return {"input": found[1], "output": found[2] or found[1]}

    @model_serializer
    def __str__(self) -> str:
        return f"{self.input:f}/{self.output:f}"


def _checked_pool(pool: str) -> str:
    name, sized, quota = (part.strip() for part in pool.partition("="))
    if not re.fullmatch(r"[\w.-]{1,100}", name):
        raise ValueError(f"{pool!r} is not a pool such as team, or team=50/24h")
    try:
        return f"{name}={Quota.model_validate(quota)}" if sized else name
    except ValueError:
        raise ValueError(f"{quota!r} is not a Quota such as 50/24h") from None


class GoalSpec(Model):
    """The settings of a Goal. Each is an option of `run` and a key of `turnkeeper.toml`."""

    model_config = ConfigDict(extra="forbid")

    objective: Text = "Finish the Todos."
    agent: Annotated[Text, AfterValidator(known_agent)] | None = None
    agent_command: Text | None = None
    model: Text | None = None
    agent_arg: list[Text] = Field(default_factory=list)
    fallback: Text | None = None
    escalate: Text | None = None
    price: Price | None = None
    check: Text | None = None
    done_when: Text | None = None
    setup: Text | None = None
    protect: list[Text] = Field(default_factory=list)
    unprotect: list[Text] = Field(default_factory=list)
    copy: list[Text] = Field(default_factory=list)  # type: ignore[assignment]
    allow_file: list[Text] = Field(default_factory=list)
    allow_write: list[Text] = Field(default_factory=list)
    allow_read: list[Text] = Field(default_factory=list)
    hide: list[Text] = Field(default_factory=list)
    no_sandbox: bool = False
    in_place: bool = False
    no_replan: bool = False
    quota: Quota = Field(default_factory=lambda: Quota(allowed=200, window=timedelta(hours=24)))
    pool: Annotated[Text, AfterValidator(_checked_pool)] | None = None
    parallel: Annotated[int, Field(ge=1, le=MAX_PARALLEL)] = 1
    hours: Annotated[Text, AfterValidator(checked_hours)] | None = None
    notify: Text | None = None
    max_launches: Annotated[Count, Field(gt=0)] | None = None
    max_tokens: Annotated[Count, Field(gt=0)] | None = None
    max_cost: Annotated[Money, Field(gt=0)] | None = None
    max_time: Duration = timedelta(hours=12)
    turn_timeout: Duration = timedelta(minutes=60)

    @model_validator(mode="after")
    def _one_agent(self) -> Self:
        if self.agent and self.agent_command:
            raise ValueError("give --agent or --agent-command, not both")
        return self

    @property
    def final_check(self) -> str | None:
        return self.done_when or self.check

    @property
    def pool_name(self) -> str | None:
        return self.pool and self.pool.partition("=")[0]

    @property
    def chosen_agent(self) -> AgentChoice | None:
        agent = AgentChoice("command", self.agent_command) if self.agent_command else parse_agent(self.agent or "")
        return agent and replace(agent, model=agent.model or self.model, arguments=tuple(self.agent_arg))

    @property
    def all_agents(self) -> list[AgentChoice]:
        first = self.chosen_agent
        others = [first.alternative(self.fallback), first.alternative(self.escalate)] if first else []
        return [agent for agent in (first, *others) if agent]

    def updated(self, given: "GoalSpec") -> Self:
        """These settings, with those that `given` names put in their place."""
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        if given.agent or given.agent_command:
            changes |= {"agent": given.agent, "agent_command": given.agent_command}
            if self.chosen_agent and given.chosen_agent and self.chosen_agent.kind != given.chosen_agent.kind:
                changes = {"model": None, "agent_arg": [], **changes}  # They were the other agent's.
        return self.model_copy(update={k: v for k, v in changes.items() if k in type(self).model_fields})


def _setting_name(name: str) -> str:
    if (field := name.lstrip("-").replace("-", "_")) not in GoalSpec.model_fields:
        raise ValueError(f"there is no setting {name!r}")
    return field


class Options(GoalSpec):
    """One call of `run`, or one `turnkeeper.toml`. Only the fields that were given count."""

    goal: str | None = None
    todo: Annotated[list[Text], Field(max_length=MAX_TODOS)] = Field(default_factory=list)
    plan: Text | None = None
    remote: Text | None = None
    # Settings to put back to their defaults.
    unset: list[Annotated[str, AfterValidator(_setting_name)]] = Field(default_factory=list)
    detach: bool = False
    no_wait: bool = False

    def without(self, *names: str) -> "Options":
        return Options.model_validate({name: getattr(self, name) for name in self.model_fields_set - set(names)})


class Origin(Model):
    """Which item of which plan a Todo is."""

    source: str
    key: str
    # As first imported, which is how the branch's copy of the plan has it, and as last imported.
    titles: list[str]
    section: str
    # How many earlier items of that section have the same title.
    twins: int
    # What the plan last said, so that only a change there overrides the owner's edits.
    position: float = 0
    digest: str = ""


class NewTodo(Model):
    title: Text
    detail: Annotated[str, Field(max_length=MAX_TEXT)] = ""
    priority: Priority = DEFAULT_PRIORITY
    # Its place among Todos of the same priority. By default, last.
    position: float = 0
    check: Text | None = None
    after: list[str] = Field(default_factory=list)
    not_before: Moment | None = None
    wait_for: Text | None = None
    asleep: bool = False
    origin: Origin | None = None


class Remark(Model):
    """An answer, a note or a reason from the owner."""

    text: Text
