"""What the owner can ask for: a Goal's settings, a new Todo and a remark.

Every Goal option is declared here, once. The command line, the SDK and `turnkeeper.toml` derive from these fields.
"""

import re
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_serializer,
    model_validator,
)

from turnkeeper.core.agent_choice import AgentChoice, AgentKinds, parse_agent
from turnkeeper.core.hours import checked_hours
from turnkeeper.core.scores import Scoring
from turnkeeper.core.text import head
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
# For the Todos that Turnkeeper itself adds.
FIRST_PRIORITY = -(10**6)
MAX_TODOS = 50_000
MAX_PARALLEL = 64

# The option `--copy` has the name of a deprecated method of pydantic's, which nothing here calls.
warnings.filterwarnings("ignore", 'Field name "copy" in "(GoalSpec|Options)"')


class Quota(Model):
    """How many Turns may be charged in a rolling window, written `50/24h`."""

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
    """US dollars for a million input, output and cached input tokens, written `1.25/10` or `1.25/10/0.125`."""

    input: Money
    output: Money
    # By default, a tenth of `input`.
    cached: Money | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if isinstance(value, dict | Price):
            return value
        amount = r"\s*\$?(\d*\.?\d+)\s*"
        if not (found := re.fullmatch(f"{amount}(?:/{amount})?(?:/{amount})?", str(value))):
            raise ValueError(f"{value!r} is not a price such as 1.25/10, in dollars for a million tokens in and out")
        return {"input": found[1], "output": found[2] or found[1], "cached": found[3]}

    @model_serializer
    def __str__(self) -> str:
        return "/".join(f"{amount:f}" for amount in (self.input, self.output, self.cached) if amount is not None)


def _percentage(value: object) -> float:
    """Parse a share such as `20%`. A bare fraction is refused, because 0.2 could mean 20% or 0.2%."""
    found = re.fullmatch(r"\s*(?:(\d\d?(?:\.\d+)?)\s*%|(0(?:\.0)?|[1-9]\d?(?:\.\d+)?))\s*", str(value))
    if found is None:
        raise ValueError(f"{head(str(value), 60)!r} is not a share such as 20%, from 0% to below 100%")
    return float(found[1] or found[2])


def _checked_host(host: str) -> str:
    if not re.fullmatch(r"\*|(\*\.)?[\w-]+(\.[\w-]+)*", host, re.ASCII) or len(host) > 253:
        raise ValueError(f"{head(host, 60)!r} is not a host such as example.com or *.example.com, with no port or path")
    return host.lower()


def _checked_forge(forge: str) -> str:
    if not re.fullmatch(r"(github|gitea)(:https?://[\w.:\[\]-]+(/[\w./-]*)?)?", forge, re.ASCII):
        raise ValueError("give github or gitea, perhaps with the site's address, as in gitea:https://git.example.com")
    return forge


def _checked_pool(pool: str) -> str:
    name, sized, quota = (part.strip() for part in pool.partition("="))
    if not re.fullmatch(r"[\w.-]{1,100}", name):
        raise ValueError(f"{pool!r} is not a pool such as team, or team=50/24h")
    try:
        return f"{name}={Quota.model_validate(quota)}" if sized else name
    except ValueError:
        raise ValueError(f"{quota!r} is not a Quota such as 50/24h") from None


_Pool = Annotated[Text, AfterValidator(_checked_pool)]
_Forge = Annotated[Text, AfterValidator(_checked_forge)]
_Hours = Annotated[Text, AfterValidator(checked_hours)]
_Host = Annotated[Text, AfterValidator(_checked_host)]
_Percentage = Annotated[float, BeforeValidator(_percentage), PlainSerializer(lambda share: f"{share:g}%")]
_PositiveCount = Annotated[Count, Field(gt=0)]
_PositiveMoney = Annotated[Money, Field(gt=0)]


@dataclass(frozen=True)
class Option:
    """How a field of `GoalSpec` or `Options` appears on the command line, and which rules apply to it."""

    # The placeholder for its value in `--help`. A flag has none.
    metavar: str
    # `--help` adds the default, if the field has one. `{agents}` stands for the list of agents.
    help: str
    _: KW_ONLY
    # The flag that turns this flag off again.
    opposite: str | None = None
    # The option that this one follows in `--help`. By default, options are listed as they are declared.
    listed_after: str | None = None
    # Changing it gives a stalled Goal another try, because it may remove the cause of the stall.
    lifts_stall: bool = False
    # Its values are `.gitignore` patterns, and one that can match nothing is refused.
    is_glob: bool = False
    # It can hold a token, so a change is reported without the values.
    is_secret: bool = False
    # It only makes sense for one agent, so choosing another agent puts it back to its default.
    resets_with_agent: bool = False


def _default(text: str) -> Any:
    """Give a default as a user would type it, which is also how `--help` shows it."""
    return Field(default=text, validate_default=True)


def _empty_list() -> Any:
    return Field(default_factory=list)


class GoalSpec(Model):
    """The settings that the ledger stores for a Goal.

    A field here is the only declaration of its setting. `max_cost` is the option `--max-cost` of `run`, a keyword of
    `Keeper.create_goal`, a key of `turnkeeper.toml` and a stored key. So never rename a field, and give a new one a
    default, which Goals that are already stored will take.
    """

    model_config = ConfigDict(extra="forbid")

    objective: Annotated[Text, Option("OBJECTIVE", "What the Goal is to achieve.", lifts_stall=True)] = (
        "Finish the Todos."
    )

    # The agents. A change to which agents these fields name lifts a stall too: see `all_agents`.
    agent: Annotated[Text | None, Option("NAME", "{agents}. [default: the one installed]")] = None
    agent_command: Annotated[Text | None, Option("CMD", "Any command line as the agent.")] = None
    model: Annotated[Text | None, Option("NAME", "The model that the agent is to use.", resets_with_agent=True)] = None
    agent_arg: Annotated[
        list[Text], Option("ARG", "One more argument for the agent. Repeatable.", resets_with_agent=True)
    ] = _empty_list()
    fallback: Annotated[Text | None, Option("NAME", "An agent or model for when the first is at its limit.")] = None
    escalate: Annotated[Text | None, Option("NAME", "An agent or model for a Todo that has failed twice.")] = None
    price: Annotated[
        Price | None, Option("IN/OUT", "Dollars for a million tokens, such as 1.25/10.", listed_after="max_cost")
    ] = None

    # How work is judged.
    check: Annotated[Text | None, Option("CMD", "Must pass after every Turn.", lifts_stall=True)] = None
    done_when: Annotated[
        Text | None, Option("CMD", "Must pass for the Goal to end. [default: --check]", lifts_stall=True)
    ] = None
    setup: Annotated[
        Text | None, Option("CMD", "Installs what a commit needs. [default: by its lock file]", lifts_stall=True)
    ] = None
    protect: Annotated[list[Text], Option("GLOB", "Guard these paths as tests are. Repeatable.", is_glob=True)] = (
        _empty_list()
    )
    unprotect: Annotated[list[Text], Option("GLOB", "Let the agent change these freely. Repeatable.", is_glob=True)] = (
        _empty_list()
    )
    copy: Annotated[
        list[Text], Option("GLOB", "Bring these ignored files along. Repeatable.", is_glob=True, lifts_stall=True)
    ] = _empty_list()  # type: ignore[assignment]
    allow_file: Annotated[
        list[Text], Option("GLOB", "Let these files land unscreened. Repeatable.", is_glob=True, lifts_stall=True)
    ] = _empty_list()
    no_hooks: Annotated[
        bool, Option("", "Skip the repository's commit hooks.", opposite="--hooks", lifts_stall=True)
    ] = False

    reviewer: Annotated[
        Text | None, Option("NAME", "The agent or model that reviews each Turn. [default: a built-in --agent]")
    ] = None
    # A new Goal stores False. So None marks a Goal from before there were reviews, which gets none unless it asks.
    no_review: Annotated[bool | None, Option("", "Have no Turn reviewed.", opposite="--review", lifts_stall=True)] = (
        None
    )

    # The score.
    minimize: Annotated[
        Text | None, Option("CMD", "Land only what lowers the last number that this prints.", lifts_stall=True)
    ] = None
    maximize: Annotated[Text | None, Option("CMD", "Land only what raises it.", lifts_stall=True)] = None
    target: Annotated[float | None, Option("N", "End once the score is this good.")] = None
    max_misses: Annotated[_PositiveCount, Option("N", "End after this many tries in a row with no gain.")] = 10

    # Where commands run.
    allow_write: Annotated[list[Text], Option("PATH", "Let commands write here too. Repeatable.", lifts_stall=True)] = (
        _empty_list()
    )
    allow_read: Annotated[
        list[Text], Option("PATH", "Let commands read this hidden path. Repeatable.", lifts_stall=True)
    ] = _empty_list()
    hide: Annotated[
        list[Text], Option("PATH", "Keep commands from reading this too. Repeatable.", lifts_stall=True)
    ] = _empty_list()
    allow_host: Annotated[
        list[_Host], Option("HOST", "Let the agent's commands reach this host. Repeatable.", lifts_stall=True)
    ] = _empty_list()
    no_sandbox: Annotated[bool, Option("", "Run commands unconfined.", lifts_stall=True)] = False
    in_place: Annotated[bool, Option("", "Work in this folder, with no git.")] = False

    # The branch.
    base: Annotated[Text | None, Option("BRANCH", "Keep up with this branch. [default: the one it started from]")] = (
        None
    )
    no_follow: Annotated[bool, Option("", "Never merge the base branch in.", opposite="--follow")] = False
    pr: Annotated[bool, Option("", "Open a pull request, and look after it.", opposite="--no-pr")] = False
    forge: Annotated[_Forge | None, Option("KIND[:URL]", "github or gitea. [default: by the remote]")] = None
    max_repairs: Annotated[Count, Option("N", "Repairs of a pull request's CI in a row.")] = 3

    # What runs, and when.
    no_replan: Annotated[bool, Option("", "Do only the given Todos.", opposite="--replan")] = False
    quota: Annotated[Quota, Option("N/TIME", "Settled Turns in a rolling window.")] = _default("200/24h")
    pool: Annotated[_Pool | None, Option("NAME[=N/TIME]", "Also share a Quota with other Goals.")] = None
    parallel: Annotated[int, Field(ge=1, le=MAX_PARALLEL), Option("N", "Turns at once.")] = 1
    hours: Annotated[_Hours | None, Option("WINDOW", "Launch only within, say, '22:00-06:00 Europe/Berlin'.")] = None
    leave: Annotated[_Percentage | None, Option("N%", "Keep this share of a subscription's windows for you.")] = None
    notify: Annotated[Text | None, Option("CMD|URL", "Told of a Gate, a halt and the end.", is_secret=True)] = None

    # The Limits.
    max_launches: Annotated[
        _PositiveCount | None, Option("N", "[default: 100, or 3 for each of your Todos; twice that with review]")
    ] = None
    max_tokens: Annotated[_PositiveCount | None, Option("N", "Tokens, over all launches.")] = None
    max_cost: Annotated[_PositiveMoney | None, Option("USD", "Cost, over all launches.")] = None
    max_time: Annotated[Duration, Option("TIME", "Agent time, over all launches.")] = _default("12h")
    turn_timeout: Annotated[Duration, Option("TIME", "For each agent, check and set-up.")] = _default("60m")

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Return each field's `Option`, by the field's name."""
        fields = cls.model_fields.items()
        return {name: each for name, field in fields for each in field.metadata if isinstance(each, Option)}

    @model_validator(mode="after")
    def _one_agent(self) -> Self:
        if self.agent and self.agent_command:
            raise ValueError("give --agent or --agent-command, not both")
        return self

    @model_validator(mode="after")
    def _one_score(self) -> Self:
        if self.minimize and self.maximize:
            raise ValueError("give --minimize or --maximize, not both")
        return self

    @property
    def scoring(self) -> Scoring | None:
        """How work is scored, if it is."""
        command = self.minimize or self.maximize
        return Scoring(command=command, is_maximized=bool(self.maximize)) if command else None

    @property
    def final_check(self) -> str | None:
        """The command that must pass for the Goal to end."""
        return self.done_when or self.check

    @property
    def pool_name(self) -> str | None:
        return self.pool and self.pool.partition("=")[0]

    @property
    def chosen_agent(self) -> AgentChoice | None:
        """The Goal's usual agent. A self-driven Goal has none."""
        if self.agent_command:
            agent = AgentChoice("command", self.agent_command)
        elif self.agent:
            agent = parse_agent(self.agent)
        else:
            return None
        return replace(agent, model=agent.model or self.model, arguments=tuple(self.agent_arg))

    def all_agents(self, kinds: AgentKinds) -> list[AgentChoice]:
        """Return the usual agent, the fallback, the one to escalate to and the reviewer, if the Goal has them."""
        first = self.chosen_agent
        others = [first.alternative(name, kinds) for name in (self.fallback, self.escalate)] if first else []
        authors = [agent for agent in (first, *others) if agent]
        return [*authors, *(agent for agent in self.reviewers(kinds) if agent not in authors)]

    @property
    def is_reviewed(self) -> bool:
        """Whether Turns are reviewed. By default a built-in agent's are, unless it works in place and has no diff."""
        if self.no_review or self.in_place:
            return False
        usual = self.chosen_agent
        return bool(self.reviewer or (self.no_review is False and usual and not usual.command))

    def reviewers(self, kinds: AgentKinds) -> list[AgentChoice]:
        """Return the agents that may review, best first: the named one, or the usual one and a built-in fallback."""
        usual = self.chosen_agent
        if not self.is_reviewed:
            return []
        if self.reviewer:
            return [(usual and usual.alternative(self.reviewer, kinds)) or parse_agent(self.reviewer)]
        assert usual
        return [agent for agent in (usual, usual.alternative(self.fallback, kinds)) if agent and not agent.command]

    def updated(self, given: GoalSpec) -> Self:
        """Return a copy in which each field that was explicitly set in `given` has that value."""
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        if given.scoring:
            changes |= {"minimize": given.minimize, "maximize": given.maximize}
        if given.reviewer:
            changes.setdefault("no_review", False)
        if given.agent or given.agent_command:
            changes |= {"agent": given.agent, "agent_command": given.agent_command}
            if self.chosen_agent and given.chosen_agent and self.chosen_agent.kind != given.chosen_agent.kind:
                names = [name for name, option in self.declared().items() if option.resets_with_agent]
                changes = {name: getattr(GoalSpec(), name) for name in names} | changes
        return self.model_copy(update={k: v for k, v in changes.items() if k in type(self).model_fields})


def _setting_name(name: str) -> str:
    if (field := name.lstrip("-").replace("-", "_")) not in GoalSpec.model_fields:
        raise ValueError(f"there is no setting {name!r}")
    return field


class Options(GoalSpec):
    """What one call of `run` or one `turnkeeper.toml` gives: settings, and options that are not stored as settings.

    Only the fields in `model_fields_set` were given. The others must not override anything.
    """

    goal: Annotated[
        str | None, Option("ID", "By default it comes from the repository and the objective.", listed_after="objective")
    ] = None
    todo: Annotated[
        list[Text], Field(max_length=MAX_TODOS), Option("TEXT", "A Todo. Repeat it for more.", listed_after="goal")
    ] = _empty_list()
    plan: Annotated[
        Text | None, Option("FILE", "Take the Todos from a checklist or task file.", listed_after="todo")
    ] = None
    remote: Annotated[
        Text | None,
        Option(
            "NAME|URL",
            "Keep the branch on this git remote. [default: origin on a cluster, else none]",
            listed_after="in_place",
        ),
    ] = None
    unset: Annotated[
        list[Annotated[str, AfterValidator(_setting_name)]], Option("NAME", "Put a stored option back to its default.")
    ] = _empty_list()
    detach: Annotated[bool, Option("", "Run in the background.", opposite="--no-detach")] = False
    no_wait: Annotated[bool, Option("", "Return once nothing can run.", opposite="--wait")] = False

    def without(self, *names: str) -> Options:
        """Return a copy in which those options count as not given."""
        return Options.model_validate({name: getattr(self, name) for name in self.model_fields_set - set(names)})


class Origin(Model):
    """The task in a plan file that a Todo was imported from."""

    source: str
    key: str
    # Its first title, which the branch's copy of the plan still has, and its latest title if that differs.
    titles: list[str]
    section: str
    # How many earlier items of that section have the same title.
    twins: int
    # Its place and a digest of its fields at the last import. Only a change in these overrides the owner's edits.
    position: float = 0
    digest: str = ""
    # What the plan says around the task, and the reading of the file that the owner picked, as in `FILE#boxes`.
    context: str = ""
    reading: str = ""


class Merging(Model):
    """The branch that a Todo is to merge, and its commit."""

    branch: str
    commit: str


class Restoration(Model):
    """What a Todo is to undo: the commit that the owner refused at a Gate, and the Turn that made it."""

    gate_id: str
    effect_id: str
    commit: str
    # For each protected path to bring back, the commit that has its earlier version.
    originals: dict[str, str]


class Amendment(Model):
    """The landed Turn that a Todo is to change or, with `is_revert`, to undo."""

    effect_id: str
    commit: str | None
    is_revert: bool = False


class NewTodo(Model):
    """The fields of a Todo that its author chooses."""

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
    # Set only on the Todos that Turnkeeper itself adds.
    merges: Merging | None = None
    restores: Restoration | None = None
    # Set by `revise` and `revert`.
    amends: Amendment | None = None


class Remark(Model):
    """An answer, a note or a reason from the owner."""

    text: Text
