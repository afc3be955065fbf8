"""The Decision as callers see it, and the TurnEnvelope, its short form. `describe` builds it from a `Ruling`."""

import json
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from turnkeeper.core.decision import Action, Ruling
from turnkeeper.core.goal_state import GoalState, attempts_of, ref_of
from turnkeeper.core.limits import QuotaBalance, quota_balance
from turnkeeper.core.models import Closure, Goal, Receipt, Step, Todo, Turn
from turnkeeper.core.result import Claim
from turnkeeper.core.settlement import binding_option
from turnkeeper.core.text import ends, head
from turnkeeper.core.values import Model
from turnkeeper.views.prompt import feedback_for, owners_words, prompt_for

MAX_ENVELOPE_BYTES = 8192
# Room for a capture's digest, and for a newline.
_SPARE_BYTES = 128

Locate = Callable[[Goal, int], Path]


class Settlement(Model):
    """Which of a Turn's settlement steps are done, and which remain."""

    effect_id: str
    completed: list[Step]
    remaining: list[Step]


class TodoBrief(Model):
    """The part of a Todo that an agent needs in order to do it."""

    todo_id: str
    title: str
    detail: str
    check: str | None

    @classmethod
    def of(cls, todo: Todo) -> TodoBrief:
        return cls(todo_id=todo.todo_id, title=todo.title, detail=todo.detail, check=todo.check)


class Outcome(Model):
    """How a Turn ended."""

    status: Literal["settled"] | Closure
    claim: Claim | None
    charged: bool
    commit: str | None
    rejected_commit: str | None
    receipts: list[Receipt]

    @classmethod
    def of(cls, turn: Turn) -> Outcome:
        return cls(
            status=turn.ending.closure if turn.ending else "settled",
            claim=turn.result.outcome if turn.result else None,
            charged=turn.charged_at is not None,
            commit=turn.commit,
            rejected_commit=turn.snapshot.commit if turn.ending and turn.snapshot else None,
            receipts=turn.receipts,
        )


class TurnEnvelope(Model):
    """The short form of a Decision, within 8 KiB as JSON. `shortened` is set if any text was cut to fit."""

    action: Action
    should_run: bool
    reason: str
    retry_at: datetime | None
    goal_id: str
    agent_id: str | None = None
    turn_instance_id: str | None = None
    objective: str
    todo: TodoBrief | None
    replan_obligation_id: str | None
    workspace: Path | None = None
    check: str | None
    done_when: str | None
    feedback: str = ""
    notes: list[str] = Field(default_factory=list)
    lease_expires_at: datetime | None = None
    settlement: Settlement | None = None
    next_commands: list[str] = Field(default_factory=list)
    shortened: bool = False


class Decision(TurnEnvelope):
    """The full answer to "should this Turn run?", with the prompt if it should, and the outcome if it has ended."""

    branch: str | None
    quota: QuotaBalance
    outcome: Outcome | None = None
    prompt: str | None = None

    def checks(self) -> list[str]:
        """Return the commands that would judge this Turn's work: the Goal's and the Todo's, or the final check."""
        wanted = [self.check, self.todo.check] if self.todo else [self.done_when]
        return list(dict.fromkeys(filter(None, wanted)))

    def envelope(self) -> TurnEnvelope:
        """Return the short form. Only free text is cut, never the ids, the steps or `next_commands`."""
        short = TurnEnvelope(**{name: getattr(self, name) for name in TurnEnvelope.model_fields})
        limit = MAX_ENVELOPE_BYTES // 2
        while len(json.dumps(short.model_dump(mode="json"))) > MAX_ENVELOPE_BYTES - _SPARE_BYTES and limit > 4:
            short = _shortened(short, limit)
            limit //= 2
        return short


def _shortened(envelope: TurnEnvelope, limit: int) -> TurnEnvelope:
    def cut(model: Model, *names: str) -> dict[str, str]:
        return {name: head(text, limit) for name in names if (text := getattr(model, name))}

    todo = envelope.todo
    return envelope.model_copy(
        update={
            **cut(envelope, "reason", "objective", "check", "done_when"),
            "todo": todo and todo.model_copy(update=cut(todo, "title", "detail", "check")),
            "feedback": ends(envelope.feedback, limit),
            "notes": [ends(note, limit) for note in envelope.notes],
            "shortened": True,
        }
    )


def describe(state: GoalState, ruling: Ruling, locate: Locate) -> Decision:
    """Build the Decision for a Ruling. `locate` gives the path of a Goal's workspace from its number."""
    goal, turn = state.goal, ruling.turn
    decision = Decision(
        action=ruling.action,
        should_run=ruling.action in ("run", "replan", "settle"),
        reason=ruling.reason,
        retry_at=ruling.retry_at,
        goal_id=goal.goal_id,
        objective=goal.spec.objective,
        todo=TodoBrief.of(ruling.todo) if ruling.todo else None,
        replan_obligation_id=ruling.obligation_id,
        check=goal.spec.check,
        done_when=goal.spec.final_check,
        branch=goal.branch,
        quota=quota_balance(state),
    )
    if turn is None:
        return decision
    decision.agent_id, decision.turn_instance_id = turn.agent_id, turn.turn_id
    decision.workspace = locate(goal, turn.workspace_number)
    decision.lease_expires_at = turn.lease_expires_at
    decision.settlement = Settlement(effect_id=turn.effect_id, completed=turn.completed, remaining=turn.remaining)
    decision.next_commands = _next_commands(state, ruling.action, turn)
    decision.outcome = Outcome.of(turn) if turn.has_ended else None
    if ruling.action in ("run", "replan"):
        decision.feedback = feedback_for(state, turn)
        decision.notes = owners_words(state, turn)
        decision.prompt = prompt_for(state, turn, decision.notes)
    elif turn.ending and turn.ending.closure == "failed":
        decision.feedback = attempts_of(state, turn.todo_id).feedback
    return decision


def _next_commands(state: GoalState, action: Action, turn: Turn) -> list[str]:
    """Return the command with which a self-driven host takes the Turn further, if there is one."""
    identity = ref_of(state.goal, turn).options
    if action == "settle" and turn.phase == "quota_spend":
        return [f"turnkeeper quota spend-slot {identity} {binding_option(turn)}"]
    if action == "settle":
        return [f"turnkeeper turn submit {identity}"]
    if action in ("run", "replan") and not turn.managed:
        return [f"turnkeeper turn submit {identity} --result -"]
    return []
