"""The result that an agent reports for its Turn, and its usage. A result is only a claim until the checks pass."""

import json
from decimal import Decimal
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from turnkeeper.core.errors import MalformedResult
from turnkeeper.core.spec import DEFAULT_PRIORITY
from turnkeeper.core.text import head, one_line
from turnkeeper.core.values import MAX_COUNT, MAX_MONEY, Count, Model, Moment, Money, Priority, Text, parse

MAX_RESULT_BYTES = 4 << 20
MAX_PROPOSED_TODOS = 100
MAX_LESSON_CHARACTERS = 300
_MAX_LESSONS_OF_A_TURN = 5

Claim = Literal["done", "progress", "skipped", "replanned", "no_followup", "blocked", "wait"]
WORK_CLAIMS: tuple[Claim, ...] = ("done", "progress", "skipped", "blocked", "wait")
REPLAN_CLAIMS: tuple[Claim, ...] = ("replanned", "no_followup", "blocked", "wait")

# Long text is cut short, so that it does not fail the Turn. The length bound makes pydantic
# read the string, so that a lone surrogate is refused here and not when it is stored.
Prose = Annotated[str, Field(max_length=MAX_RESULT_BYTES), AfterValidator(lambda text: head(text, 8000))]


def _short_lessons(texts: list[str]) -> list[str]:
    return [one_line(text, MAX_LESSON_CHARACTERS) for text in texts if text.strip()][:_MAX_LESSONS_OF_A_TURN]


# An agent often gives one string in place of a list. Neither that nor too many lessons should fail its Turn.
_Lessons = Annotated[
    list[Prose], BeforeValidator(lambda raw: [raw] if isinstance(raw, str) else raw), AfterValidator(_short_lessons)
]


class Lenient(Model):
    """A model for input from other programs: unknown fields are ignored, and null means absent."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, raw: object) -> object:
        return {k: v for k, v in raw.items() if v is not None} if isinstance(raw, dict) else raw


def add_costs(*costs: Decimal | None) -> Decimal | None:
    """Add the costs that are known. Return None if none is, because an unknown cost is not a cost of zero."""
    known = [cost for cost in costs if cost is not None]
    return min(sum(known, Decimal(0)), MAX_MONEY) if known else None


class Usage(Lenient):
    """Tokens used, and their cost in US dollars if it is known."""

    input_tokens: Count = 0
    # The part of `input_tokens` that was read from the provider's cache, which costs far less.
    cached_input_tokens: Count = 0
    output_tokens: Count = 0
    cost_usd: Money | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            input_tokens=min(self.input_tokens + other.input_tokens, MAX_COUNT),
            cached_input_tokens=min(self.cached_input_tokens + other.cached_input_tokens, MAX_COUNT),
            output_tokens=min(self.output_tokens + other.output_tokens, MAX_COUNT),
            cost_usd=add_costs(self.cost_usd, other.cost_usd),
        )

    def __or__(self, other: Usage) -> Usage:
        """Combine two reports of the same usage, by taking the greater figure for each field."""
        return self + (other - self)

    def __sub__(self, earlier: Usage) -> Usage:
        """Return what was used since `earlier`. No field goes below zero."""
        cost = None if self.cost_usd is None else max(Decimal(0), self.cost_usd - (earlier.cost_usd or 0))
        return Usage(
            input_tokens=max(0, self.input_tokens - earlier.input_tokens),
            cached_input_tokens=max(0, self.cached_input_tokens - earlier.cached_input_tokens),
            output_tokens=max(0, self.output_tokens - earlier.output_tokens),
            cost_usd=cost,
        )


class ProposedTodo(Lenient):
    """A Todo that an agent proposes. It has no check, because only the owner's commands are run."""

    title: Text
    detail: Prose = ""
    priority: Priority = DEFAULT_PRIORITY

    @model_validator(mode="before")
    @classmethod
    def _from_title(cls, raw: object) -> object:
        return {"title": raw} if isinstance(raw, str) else raw


class TurnResult(Lenient):
    """What an agent reports at the end of its Turn."""

    example: ClassVar[str] = '{"outcome": "done"}'

    outcome: Claim
    summary: Prose = ""
    todos: Annotated[list[ProposedTodo], Field(max_length=MAX_PROPOSED_TODOS)] = Field(default_factory=list)
    skip: Annotated[list[Text], Field(max_length=MAX_PROPOSED_TODOS)] = Field(default_factory=list)
    question: Prose | None = None
    retry_at: Moment | None = None
    usage: Usage | None = None
    commit_message: Prose = ""
    learned: _Lessons = Field(default_factory=list)

    @property
    def lands_files(self) -> bool:
        """Whether this outcome asks for the Turn's changes to files to be kept."""
        return self.outcome in ("done", "progress")

    @property
    def has_finding(self) -> bool:
        """Whether this could finish a Todo with no changed file. An agent that only exits with 0 has no summary."""
        return self.outcome == "done" and bool(self.summary.strip())


def parse_result(raw: bytes | str, form: type[TurnResult] = TurnResult) -> TurnResult:
    """Parse an agent's JSON result, or refuse it with `MalformedResult`. A reviewer's has another `form`."""
    if len(raw) > MAX_RESULT_BYTES:
        raise MalformedResult(f"The result is larger than {MAX_RESULT_BYTES >> 20} MiB.")
    try:
        value = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise MalformedResult(f"The result is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise MalformedResult(f"The result must be a JSON object, such as {form.example}.")
    return parse(form, value, "The result is malformed", MalformedResult)
