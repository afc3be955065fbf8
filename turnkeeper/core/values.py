"""The base models, and the validated types for what people type: ids, durations and amounts."""

import difflib
import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
)

from turnkeeper.core.errors import BadInput
from turnkeeper.core.text import head


class Model(BaseModel):
    """The base of Turnkeeper's pydantic models."""

    # Most commands use a few models only, and building all of them would be a third of their start-up time.
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)


class StoredModel(Model):
    """A model that the ledger stores as JSON. Its keys never change, so a renamed field needs `stored_as`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


def stored_as(key: str) -> object:
    """Mark a field that ledgers store under another name than the code uses."""
    return Field(validation_alias=key, serialization_alias=key)


_ID = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._-]{0,99}(?<!\.)(?<!\.lock)")


def checked_id(kind: str, value: str) -> str:
    """Return the id if it is safe as a folder name, a git ref and a word of a shell command, or refuse it."""
    if not _ID.fullmatch(value):
        raise BadInput(
            f"{head(value, 120)!r} cannot be the {kind} id: use up to 100 letters, digits, '-', '_' and "
            "single inner dots, starting with a letter or digit and not ending in .lock."
        )
    return value


_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*([dhms])\s*"


def parse_duration(value: object) -> timedelta:
    """Parse a duration such as `90s` or `1h30m`."""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif re.fullmatch(f"(?:{_PART})+", text := str(value).strip().lower()):
        seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    else:
        raise ValueError(f"{head(str(value), 60)!r} is not a duration such as 90s, 30m, 1h30m or 2d")
    if not 0.001 <= seconds <= 3650 * 86400:
        raise ValueError(f"the duration {head(str(value), 60)!r} must be above zero and within ten years")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """Write a duration exactly, in the form that `parse_duration` reads."""
    minutes, seconds = divmod(round(duration.total_seconds(), 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    parts = [f"{hours}h" if hours else "", f"{minutes}m" if minutes else "", f"{seconds:g}s" if seconds else ""]
    return "".join(parts) or "0s"


def _stripped_nonempty(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    if "\0" in text:
        raise ValueError("it contains a NUL character")
    return text.strip()


def _checked_year(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise ValueError(f"the year {moment.year} is out of range")
    return moment


MAX_TEXT = 100_000
MAX_COUNT, MAX_MONEY = 10**15, Decimal(10**9)

Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
Moment = Annotated[AwareDatetime, AfterValidator(_checked_year)]
Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_stripped_nonempty)]
Money = Annotated[Decimal, Field(ge=0, le=MAX_MONEY), PlainSerializer(float, when_used="json")]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Priority = Annotated[int, Field(ge=-(10**6), le=10**6)]


def parse[M: BaseModel](model: type[M], raw: object, source: str, refusal: type[BadInput] = BadInput) -> M:
    """Validate outside input, or refuse it in one line that names the field."""
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            near = difflib.get_close_matches(field, model.model_fields, n=1)
            problem = "there is no such setting" + (f"; did you mean {near[0]}?" if near else "")
        elif first["type"] not in ("value_error", "missing"):
            problem += f", but it is {head(repr(first['input']), 60)}"
        raise refusal(f"{source}: {field + ': ' if field else ''}{problem}") from None
