"""Parses the options of a Goal and of a Todo, and finds and reads `turnkeeper.toml`."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TypedDict
lazy import tomllib

from turnkeeper import agents
from turnkeeper.core.agent_choice import misspelt_kind, parse_agent
from turnkeeper.core.errors import BadInput
from turnkeeper.core.spec import Options
from turnkeeper.core.values import parse, parse_duration
from turnkeeper.views.envelope import Decision
from turnkeeper.workspace.git import repository_top

CONFIG_NAME = "turnkeeper.toml"
MAX_CONFIG_BYTES = 4 << 20

# The value of a keyword of `Keeper.create_goal`. None means not given. Each keyword is a field of `core.spec.Options`,
# which checks its name and its value when the call is made.
OptionValue = (
    str | float | Decimal | timedelta | Sequence[str] | Callable[[Decision], object] | Callable[[Path], object] | None
)


class TodoOptions(TypedDict, total=False):
    """The keywords of `add_todo` and `edit_todo`.

    None means not given. An empty `check`, `wait_for` or `after` removes what the Todo had.
    """

    detail: str | None
    priority: int | None
    check: str | None
    after: Sequence[str] | None
    not_before: datetime | timedelta | str | None
    wait_for: str | None
    asleep: bool | None


def todo_fields(title: str | None, options: TodoOptions) -> dict[str, object]:
    """Convert the keywords that were given into fields of `NewTodo`."""
    fields = {name: value for name, value in {"title": title, **options}.items() if value is not None}
    if unknown := fields.keys() - {"title", *TodoOptions.__annotations__}:
        raise BadInput(f"A Todo has no {', '.join(sorted(unknown))}.")
    if (after := options.get("after")) is not None:
        listed = [after] if isinstance(after, str) else after
        fields["after"] = [name for names in listed for name in names.replace(",", " ").split()]
    if (when := options.get("not_before")) is not None:
        fields["not_before"] = _moment(when)
    return fields | {name: None for name in ("check", "wait_for") if fields.get(name) == ""}


def _moment(when: datetime | timedelta | str) -> datetime:
    """Parse a duration from now, or a time. A time with no offset is local."""
    with suppress(ValueError):
        return datetime.now(UTC) + parse_duration(when)
    try:
        return datetime.fromisoformat(str(when).strip()).astimezone(UTC)
    except ValueError, OverflowError:
        raise BadInput(f"{when!r} is neither a duration such as 2h nor a time such as 2030-01-31T09:00.") from None


def project_folder(start: Path) -> Path:
    """Return the nearest folder at or above `start`, in its repository, that has a `turnkeeper.toml`; else `start`."""
    top = repository_top(start)
    inside = (folder for folder in (start, *start.parents) if top and folder.is_relative_to(top))
    return next((folder for folder in inside if (folder / CONFIG_NAME).is_file()), start)


def read_config(folder: Path) -> Options:
    """Read the folder's `turnkeeper.toml`. With no such file, no option counts as given."""
    path = folder / CONFIG_NAME
    if not path.is_file():
        return Options()
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise BadInput(f"{path} is larger than {MAX_CONFIG_BYTES >> 20} MiB.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
    settings = {name.replace("-", "_"): value for name, value in table.items()}
    if len(settings) < len(table):
        raise BadInput(f"{path} gives a setting twice, once with '-' and once with '_'.")
    if "unset" in settings:
        raise BadInput(f"{path}: unset is for the command line alone.")
    return parse_options(settings, str(path))


def parse_options(values: Mapping[str, object], source: str) -> Options:
    """Validate options from any source. The agent's name is checked here, because the core knows no agents."""
    options = parse(Options, values, source)
    if options.agent and not parse_agent(options.agent).is_one_of(agents.ADAPTERS):
        advice = f"give {agents.choices()}, or --agent-command"
        raise BadInput(f"{source}: agent: {options.agent!r} is not an agent; {advice}")
    others = {"fallback": options.fallback, "escalate": options.escalate, "reviewer": options.reviewer}
    for option, name in others.items():
        is_model = name and not parse_agent(name).is_one_of(agents.ADAPTERS)
        if name and is_model and misspelt_kind(name, {*agents.ADAPTERS, *agents.FOOTPRINTS}):
            advice = f"give {agents.choices()}. If it is a model, write AGENT/{name}"
            raise BadInput(f"{source}: {option}: {name!r} is not an agent; {advice}")
    return options


def default_goal_id(folder: Path, subject: str) -> str:
    """Derive a Goal's id from its folder and its objective, so that repeating a command finds the same Goal."""
    letters = unicodedata.normalize("NFKD", subject.lower()).encode("ascii", "ignore").decode()
    words = "-".join(re.findall(r"[a-z0-9]+", letters)[:5])[:32].strip("-")
    digest = hashlib.sha256(os.fsencode(folder) + b"\0" + subject.encode()).hexdigest()
    return f"{words or 'goal'}-{digest[:6]}"
