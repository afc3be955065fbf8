"""The independent review of a Turn: when one is due, who does it, and what follows from its verdict.

Theory of operation
-------------------

A review is the last part of `validate`, and runs only once the commands have passed. A worker calls `launch`, meters
the reviewer as it does any agent, and calls `finish_launch`, which stores the verdict on the Turn. A retry after a
crash finds it there. `settlement.validate` then asks `judgement` what to do:

    no error                                 the Turn passes
    an error                                 the Turn fails, and the next attempt gets the findings
    two rejections of this Todo already      it is not reviewed again, and the owner decides
    two launches, and still no verdict       the owner decides

If no reviewer may be launched just now, as at a usage limit or a Limit, the Turn is released and its work is held. The
Goal then waits or halts as it would for any launch. The next Turn starts with that work, and so launches no author.
"""

from dataclasses import dataclass

from turnkeeper.core import events as ev
from turnkeeper.core import execution, limits, subscription
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.closing import close, open_gate
from turnkeeper.core.errors import Superseded
from turnkeeper.core.execution import Failure, UsageReading
from turnkeeper.core.findings import Review, ReviewResult
from turnkeeper.core.goal_state import GoalState, attempts_of, turn_of
from turnkeeper.core.models import Goal, HeldWork, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.text import head, one_line

MAX_REJECTIONS = 2
MAX_LAUNCHES_WITH_NO_VERDICT = 2
_MAX_SIDE_CHARACTERS = 6000

_HOW_TO_ANSWER = (
    "Mend each of these. If you are sure that one is mistaken, say why in your `summary`: after two rejections the "
    "owner reads both sides."
)


@dataclass(frozen=True)
class Judgement:
    """What the review means for a Turn. With no field set, it may land."""

    # Why the Turn fails, and the feedback for the next attempt.
    rejection: str | None = None
    feedback: str = ""
    # The question that the owner must answer before the work may reach the Goal's branch.
    dispute: str | None = None


def is_wanted(state: GoalState, turn: Turn) -> bool:
    """Say whether the Turn's claim is one that gets a review: it changes files, or closes a Todo without any."""
    is_claim = bool(turn.todo_id and turn.result and turn.result.outcome in ("done", "progress", "skipped"))
    return is_claim and state.goal.spec.is_reviewed and not turn.is_review_waived


def is_due(state: GoalState, turn: Turn) -> bool:
    """Say whether a reviewer has yet to be launched for this Turn, if its commands pass."""
    return is_wanted(state, turn) and turn.review is None and _dispute(state, turn) is None


def needs_agents_worker(goal: Goal, turn: Turn) -> bool:
    """Say whether the Turn must be validated by a cluster's worker for agents. Its others have no agent or key."""
    return bool(goal.place.queue and goal.spec.is_reviewed and turn.todo_id and "validate" in turn.remaining)


def _listed(review: Review) -> str:
    return "\n".join(f"- {finding}" for finding in review.errors)


def _dispute(state: GoalState, turn: Turn) -> str | None:
    """Return the question for the owner, with both sides, if no reviewer is to be asked about this Turn any more."""
    assert turn.result
    rejections = attempts_of(state, turn.todo_id).rejections
    if len(rejections) >= MAX_REJECTIONS:
        question = f"The reviewer rejected {turn.todo_id} twice, and has not seen this third try. Do you approve?"
        sides = {"The reviewer, first": _listed(rejections[0]), "The reviewer, then": _listed(rejections[-1])}
    elif len(turn.review_failures) >= MAX_LAUNCHES_WITH_NO_VERDICT:
        question = f"The reviewer gave no verdict on {turn.todo_id}, though it was asked twice. Do you approve?"
        sides = {"What went wrong": turn.review_failures[-1]}
    else:
        return None
    sides[f"The author, who claims {turn.result.outcome}"] = turn.result.summary or "(no summary)"
    return "\n\n".join([question, *(f"{who}:\n{head(text, _MAX_SIDE_CHARACTERS)}" for who, text in sides.items())])


def judgement(state: GoalState, turn: Turn) -> Judgement:
    """Return what the review means for a Turn that has passed everything else. Refuse if it has not taken place."""
    if not is_wanted(state, turn):
        return Judgement()
    if is_due(state, turn):
        raise Superseded(f"Turn {turn.turn_id} has yet to be reviewed.")
    if turn.review is None:
        return Judgement(dispute=_dispute(state, turn))
    if errors := turn.review.errors:
        more = f" (and {len(errors) - 1} more)" if errors[1:] else ""
        reason = f"The reviewer rejected it: {one_line(str(errors[0]), 300)}{more}"
        return Judgement(reason, f"The reviewer's findings:\n{_listed(turn.review)}\n\n{_HOW_TO_ANSWER}")
    return Judgement()


def _free_reviewer(state: GoalState) -> AgentChoice | None:
    reviewers = state.goal.spec.reviewers(state.agent_kinds)
    return next((agent for agent in reviewers if limits.free_at(state, agent) <= state.now), None)


def hold(state: GoalState) -> limits.Hold | None:
    """Hold the Goal while every reviewer waits for its provider, since no work could land."""
    reviewers = state.goal.spec.reviewers(state.agent_kinds)
    if not reviewers or _free_reviewer(state):
        return None
    first, until = reviewers[0], min(limits.free_at(state, agent) for agent in reviewers)
    if window := subscription.blocking_window(state, first.kind):
        return limits.Hold(subscription.explain(state.goal.spec, first.kind, window), until)
    return limits.Hold(f"The provider of the reviewer, {first.label}, is at its limit, overloaded or failing.", until)


def _hold_work(state: GoalState, turn: Turn, reason: str) -> None:
    close(state, turn, "released", f"Its work is kept for review. {reason}", held=HeldWork.of(turn))


def launch(state: GoalState, ref: TurnRef) -> tuple[Turn, AgentChoice | None]:
    """Record a launch of the reviewer, and return the agent to start. It is None if none is needed or allowed."""
    turn = turn_of(state, ref)
    if turn.phase != "validate" or state.goal.stop_reason or execution.withdrawn(state, turn):
        return turn, None
    if not is_due(state, turn):
        return turn, None
    waiting, agent = limits.hours_hold(state) or hold(state), _free_reviewer(state)
    if reason := limits.why_no_more_launches(state.goal) or (waiting and waiting.reason):
        _hold_work(state, turn, reason)
        return turn, None
    assert agent
    state.record(ev.ReviewLaunched(effect_id=turn.effect_id, agent=agent.label, launch=turn.review_launches + 1))
    return turn, agent


def finish_launch(
    state: GoalState, ref: TurnRef, launch: int, report: ReviewResult | Failure, reading: UsageReading
) -> Turn:
    """Store a reviewer's verdict, or deal with its failure. A launch that was replaced is refused."""
    turn = turn_of(state, ref)
    if turn.review_launches != launch or turn.phase != "validate" or turn.review:
        raise Superseded(f"Review {launch} of Turn {ref.turn_id} was replaced, so its verdict is refused.")
    assert turn.reviewer
    execution.meter(state, ref, reading)
    if isinstance(report, ReviewResult):
        review = Review(reviewer=turn.reviewer, findings=report.findings)
        state.record(ev.ReviewStored(effect_id=turn.effect_id, review=review))
        return turn
    execution.estimate_cost(state, ref)
    if report.kind in ("failed", "timed_out"):
        reason = f"{one_line(report.reason, 600)}\n{report.output}".strip()
        state.record(ev.ReviewFailed(effect_id=turn.effect_id, reason=reason))
    elif report.kind == "needs_owner":
        _hold_work(state, turn, report.reason)
        if all(gate.todo_id for gate in state.open_gates()):
            advice = "Mend that, or give --reviewer or --no-review, then answer to carry on."
            open_gate(state, None, f"The reviewer cannot run. {report.reason} {advice}")
    elif report.kind != "interrupted":
        execution.park_agent_or_ask_owner(state, turn.reviewer, report)
        if not _free_reviewer(state) or not all(gate.todo_id for gate in state.open_gates()):
            _hold_work(state, turn, report.reason)
    return turn
