"""What the ledger stores about a routine. `routines` says how it is kept."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_serializer, model_validator

from turnkeeper.core.cron import checked_cron
from turnkeeper.core.errors import BadInput
from turnkeeper.core.forge_models import Repository, Target
from turnkeeper.core.spec import Quota
from turnkeeper.core.text import head
from turnkeeper.core.values import (
    Duration,
    Model,
    Money,
    StoredModel,
    Text,
    checked_id,
    format_duration,
    parse_duration,
)

RoutineState = Literal["active", "paused", "removed"]
_ID_ENDING = ".routine"


def routine_id(name: str) -> str:
    """Return the id under which the ledger keeps a routine's events. Its Goals' ids begin with `NAME.` too."""
    return name + _ID_ENDING


def is_routine_id(goal_id: str) -> bool:
    return goal_id.endswith(_ID_ENDING)


def checked_goal_id(goal_id: str) -> str:
    """Return the id if a Goal can have it, or refuse it."""
    if is_routine_id(checked_id("Goal", goal_id)):
        raise BadInput(f"A Goal's id cannot end with {_ID_ENDING}. List routines with: turnkeeper routine list")
    return goal_id


class Budget(Model):
    """US dollars in a rolling window, written `50/30d`."""

    allowed: Annotated[Money, Field(gt=0)]
    window: Duration

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if isinstance(value, dict | Budget):
            return value
        if not (found := re.fullmatch(r"\s*\$?(\d*\.?\d+)\s*/(.*)", str(value))):
            raise ValueError(f"{head(str(value), 60)!r} is not dollars in a window, such as 50/30d")
        return {"allowed": Decimal(found[1]), "window": parse_duration(found[2])}

    @model_serializer
    def __str__(self) -> str:
        return f"{self.allowed:f}/{format_duration(self.window)}"


def _checked_label(label: str) -> str:
    if "," in label or len(label) > 100 or not label.isprintable():
        raise ValueError(f"{head(label, 60)!r} is not one label. A forge cannot search for a label with a comma")
    return label


class RoutineSpec(StoredModel):
    """What a routine has besides the settings that its Goals get."""

    # A cron expression with its time zone, or else the label of the issues to take.
    every: Annotated[Text, AfterValidator(checked_cron)] | None = None
    label: Annotated[Text, AfterValidator(_checked_label)] | None = None
    cap_launches: Quota = Field(default="500/7d", validate_default=True)
    cap_cost: Budget | None = None
    # What each Goal is to do: the owner's objective, Todos, and a plan by its path from the top of the repository.
    objective: str | None = None
    todos: list[str] = Field(default_factory=list)
    plan: str | None = None
    # The forge, for a label or for pull requests; and where those go.
    repository: Repository | None = None
    target: Target | None = None

    @model_validator(mode="after")
    def _one_trigger(self) -> Self:
        if bool(self.every) == bool(self.label):
            raise ValueError("give either --every CRON or --label LABEL")
        return self


class TakenIssue(StoredModel):
    """An issue as it was when it was taken, without its hidden text."""

    number: int
    # The id of the forge's event that labelled it, and who did that.
    labelling: int
    labelled_by: str
    title: str
    text: str
    url: str


class Run(StoredModel):
    """One firing of a routine, with all that is needed to make its Goal."""

    goal_id: str
    # The base branch's commit at that time.
    start: str | None
    # The time that was due, or the first of several that were missed; or else the issue.
    due: datetime | None = None
    issue: TakenIssue | None = None


class SeenIssue(StoredModel):
    """What became of an issue's latest labelling: a Goal, or a reason for passing it over."""

    labelling: int
    goal_id: str | None = None
    passed_over: str | None = None


class Routine(StoredModel):
    """A routine's present state."""

    name: str
    spec: RoutineSpec
    state: RoutineState = "active"
    # Due times up to here are dealt with. Only pausing and resuming can move it back.
    since: datetime
    runs: int = 0
    latest: Run | None = None
    issues: dict[int, SeenIssue] = Field(default_factory=dict)
    # Why it could not fire when it last tried.
    trouble: str | None = None
