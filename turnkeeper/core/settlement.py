"""Settling a Turn: `validate`, `writeback` and `quota_spend`, each once and in that order.

Each step's rule asks `is_due` first, so repeating a step after a crash changes nothing. Checks and git run outside the
transaction; the rules here are given what they found.

The ledger and git cannot commit together, so a writeback that moves the branch has three parts. `record_landing` stores
the commit that is about to land, the caller moves the branch by compare-and-swap, and `write_back` stores the Receipt.
A retry that finds a recorded landing looks for that commit on the branch before it does anything else.
"""

from dataclasses import dataclass

from turnkeeper.core import events as ev
from turnkeeper.core import frontier, review, scoring
from turnkeeper.core.closing import (
    ask_about_landed_work,
    ask_for_approval,
    ask_if_stalled,
    close,
    fail,
    objection_to,
    open_gate,
    postpone,
)
from turnkeeper.core.errors import Inconsistent, OutOfOrder, Paused, Superseded, WrongBinding
from turnkeeper.core.execution import withdrawn
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.merge_queue import place_of
from turnkeeper.core.models import CheckRun, HeldWork, Objection, Snapshot, Step, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import REPLAN_CLAIMS, WORK_CLAIMS
from turnkeeper.core.text import one_line


@dataclass(frozen=True)
class Findings:
    """What the judges found of work that none of them has failed."""

    checked_by: list[str]
    objection: Objection | None = None
    flakes: int = 0

    @classmethod
    def of(cls, runs: list[CheckRun], dispute: str | None) -> Findings:
        """Gather what the commands found, and the review's `dispute`. After a rebase, pass `Turn.dispute`."""
        objection = next((objection_to(run) for run in runs if run.may_land and not run.passed), None)
        if dispute and objection:
            objection.question, objection.dispute = f"{objection.question} Also: {dispute}", dispute
        elif dispute:
            objection = Objection(question=dispute, dispute=dispute)
        return cls([run.command for run in runs if not run.is_extra], objection, sum(run.flakes for run in runs))


def failure_among(runs: list[CheckRun], *, has_commit: bool) -> CheckRun | None:
    """Return the run that keeps the work from landing. Only a commit can wait on the unapproved branch."""
    failures = [run for run in runs if not run.may_land] or [run for run in runs if not (run.passed or has_commit)]
    return next(iter(failures), None)


def is_due(state: GoalState, turn: Turn, step: Step) -> bool:
    """Say whether to do this step now.

    It is not due if it is over or the Goal is stopped; out of order, it is refused.
    """
    if step not in turn.remaining:
        return False
    if turn.phase != step:
        first = "a result" if turn.phase == "execute" else turn.phase
        raise OutOfOrder(f"Turn {turn.turn_id} of Goal {state.goal.goal_id} needs {first} before {step}.")
    # Once a landing is recorded the branch may have moved, so even a stopped Goal must be able to record that.
    return not state.goal.stop_reason or (step == "writeback" and turn.landing is not None)


def _flaw_in_claim(state: GoalState, turn: Turn) -> str | None:
    """Return what is wrong with the agent's claim itself, whatever the checks would say, or None."""
    assert turn.result
    claim, allowed = turn.result.outcome, WORK_CLAIMS if turn.todo_id else REPLAN_CLAIMS
    if claim not in allowed:
        return f"The outcome of this Turn must be one of {', '.join(allowed)}, not {claim}."
    if turn.result.lands_files and turn.screening.flaw:
        return turn.screening.flaw
    if turn.todo_id and claim == "skipped" and (reason := frontier.why_unskippable(state, state.todo(turn.todo_id))):
        return f"This Todo {reason}, so it cannot be skipped."
    if turn.todo_id and turn.result.lands_files and frontier.has_changed_nothing(state, turn):
        if claim == "done" and state.todo(turn.todo_id).check:
            return None  # The Todo's own check will tell.
        if not turn.result.has_finding or turn.screening.withheld_work or state.todo(turn.todo_id).restores:
            return f"The agent claimed {claim}, but changed no file."
    if claim == "replanned" and not frontier.would_change(state, turn.result):
        return "The replan neither added a new Todo nor skipped an open one."
    if claim == "no_followup" and (state.goal.open_todos or turn.result.todos):
        return "The replan claimed no_followup while a Todo is open or proposed."
    return None


def checks_for(state: GoalState, turn: Turn) -> list[str]:
    """Return the commands that must pass for this Turn's claim."""
    assert turn.result
    spec = state.goal.spec
    commands = []
    if turn.result.outcome == "no_followup":
        commands = [spec.final_check]
    elif turn.todo_id and turn.result.lands_files:
        own_check = state.todo(turn.todo_id).check if turn.result.outcome == "done" else None
        if own_check or turn.snapshot or not state.goal.branch:  # A bare finding lands nothing that could fail.
            commands = [spec.check, own_check]
    return list(dict.fromkeys(command for command in commands if command))


def _why_outdated(state: GoalState, turn: Turn) -> str | None:
    """Return why a change to the Goal since admission has made this Turn's result useless, or None."""
    assert turn.result
    if turn.result.outcome == "no_followup" and turn.frontier_version != state.goal.frontier_version:
        return "The Todos changed during the replan, so its no_followup no longer holds."
    if turn.result.outcome == "no_followup" and state.goal.notes:
        return "The owner left a note that the replan has not read, so its no_followup does not end the Goal."
    return withdrawn(state, turn)


def is_lost_anyway(state: GoalState, turn: Turn) -> bool:
    """Say whether the Turn will close whatever its checks say, so that running them would be a waste."""
    return bool(_why_outdated(state, turn) or _flaw_in_claim(state, turn) or scoring.gives_up_early(state, turn))


def has_passed_commands(state: GoalState, turn: Turn, runs: list[CheckRun]) -> bool:
    """Say whether the claim is sound and no command has failed it, so that the costlier judges get their turn."""
    assert turn.result
    failed = failure_among(runs, has_commit=bool(turn.todo_id and turn.snapshot))
    return not (is_lost_anyway(state, turn) or failed or turn.result.outcome in ("blocked", "wait"))


def validate(state: GoalState, ref: TurnRef, runs: list[CheckRun]) -> Turn:
    """Store the Receipt of `validate` from the checks' `runs` and the stored score and review, or close the Turn."""
    turn = turn_of(state, ref)
    if not is_due(state, turn, "validate"):
        return turn
    result = turn.result
    assert result
    outdated, wrong = _why_outdated(state, turn), _flaw_in_claim(state, turn)
    failed = failure_among(runs, has_commit=bool(turn.todo_id and turn.snapshot))
    passed = has_passed_commands(state, turn, runs)
    shortfall = scoring.shortfall(state, turn) if passed else None
    reviewed = review.judgement(state, turn) if passed and not shortfall else review.Judgement()
    found = Findings.of(runs, reviewed.dispute)
    if passed and found.checked_by != checks_for(state, turn):
        raise Superseded("The Goal's checks changed while they ran.")
    # Only a commit can wait on the unapproved branch.
    held_dispute = None if turn.snapshot and result.lands_files else reviewed.dispute
    passed = passed and not (shortfall or reviewed.rejection or held_dispute)
    receipt = ev.Validated(
        effect_id=turn.effect_id,
        passed=passed,
        checked_by=found.checked_by,
        objection=found.objection if passed else None,
        flakes=found.flakes,
    )
    state.record(receipt)
    if outdated:
        close(state, turn, "released", outdated)
    elif wrong:
        fail(state, turn, wrong, turn.screening.output)
    elif scoring.gives_up_early(state, turn):
        scoring.ask_again(state, turn)
    elif failed and failed.protected_change:
        close(state, turn, "released", f"The check {failed.verdict}.")
        ask_for_approval(state, turn.todo_id, failed, HeldWork.of(turn))
    elif failed:
        fail(state, turn, f"The check {failed.verdict}.", failed.output)
    elif shortfall and shortfall.comparison:
        scoring.close_idea(state, turn)
    elif shortfall:
        fail(state, turn, shortfall.reason, shortfall.output)
    elif reviewed.rejection:
        fail(state, turn, reviewed.rejection, reviewed.feedback)
    elif held_dispute:
        close(state, turn, "released", held_dispute.partition("\n")[0])
        open_gate(state, turn.todo_id, held_dispute, held=HeldWork.of(turn, is_review_waived=True))
    elif result.outcome == "wait":
        postpone(state, turn, result.retry_at)
    elif result.outcome == "blocked":
        question = result.question or result.summary or "The agent is blocked, and did not say by what."
        close(state, turn, "released", f"The agent asks: {question}")
        open_gate(state, turn.todo_id, question)
    return turn


def _may_land(state: GoalState, turn: Turn, seen: Snapshot | None) -> bool:
    """Say whether this attempt may go on with the writeback.

    `seen` is the recorded landing, if any, that the caller looked for and did not find on the branch. If the ledger has
    another by now, a second attempt is at work, and this one must start again.
    """
    if not is_due(state, turn, "writeback") or state.goal.stop_reason:
        return False
    if turn.landing != seen:
        raise Superseded(f"Another attempt is landing Turn {turn.turn_id}.")
    return True


def record_landing(state: GoalState, ref: TurnRef, seen: Snapshot | None, landing: Snapshot, found: Findings) -> bool:
    """Record the commit that is about to land, and say whether the caller may now move the branch.

    That is the unapproved branch if this Turn has met an objection, or an earlier Turn's still stands.
    """
    turn = turn_of(state, ref)
    if not _may_land(state, turn, seen) or not place_of(state, turn).is_first:
        return False
    if landing == seen:
        return True
    if reason := withdrawn(state, turn):
        close(state, turn, "released", reason)
        return False
    if scoring.hold_if_base_moved(state, turn, landing):
        return False
    recorded = ev.LandingRecorded(
        effect_id=turn.effect_id,
        landing=landing,
        checked_by=found.checked_by,
        unapproved=state.goal.is_diverted or found.objection is not None,
        objection=found.objection,
        flakes=found.flakes,
    )
    state.record(recorded)
    return True


def abandon_landing(state: GoalState, ref: TurnRef, seen: Snapshot | None, reason: str, output: str = "") -> Turn:
    """Release a Turn whose work no longer fits the branch. That does not count as a failure of its Todo."""
    turn = turn_of(state, ref)
    if _may_land(state, turn, seen):
        close(state, turn, "released", reason, feedback=f"{one_line(reason, 600)}\n{output}".strip())
    return turn


def write_back(state: GoalState, ref: TurnRef, landed: Snapshot | None) -> Turn:
    """Store the Receipt of `writeback`, and apply the claim to the Todos.

    `landed` is the recorded landing, which the caller has now seen on the branch, or None if there was nothing to land.
    """
    turn = turn_of(state, ref)
    if not is_due(state, turn, "writeback"):
        return turn
    result = turn.result
    assert result
    if landed != turn.landing:
        raise Inconsistent(f"{turn.effect_id} landed {landed}, but the ledger records {turn.landing}.")
    if landed is None and (reason := _why_outdated(state, turn)):
        close(state, turn, "released", reason)
        return turn
    commit = landed.commit if landed and landed.commit != landed.base else None
    state.record(ev.WrittenBack(effect_id=turn.effect_id, commit=commit))
    if turn.objection:
        ask_about_landed_work(state, turn)
    frontier.apply_claim(state, turn, result)
    scoring.wind_up(state)
    if turn.todo_id:
        ask_if_stalled(state, turn.todo_id)
    return turn


def spend(state: GoalState, ref: TurnRef) -> Turn:
    """Turn the reservation into a debit. The Quota and Limits are not consulted: written back means charged."""
    turn = turn_of(state, ref)
    if is_due(state, turn, "quota_spend"):
        state.record(ev.QuotaSpent(effect_id=turn.effect_id))
    return turn


def owes_spend(state: GoalState, ref: TurnRef, todo_id: str | None, obligation_id: str | None) -> bool:
    """Say whether a host's `spend-slot` has anything to do. Refuse a request that does not fit the Turn."""
    turn = turn_of(state, ref)
    name = f"Turn {ref.turn_id} of Goal {ref.goal_id}"
    if (todo_id, obligation_id) != (turn.todo_id, turn.obligation_id):
        raise WrongBinding(f"{name} is bound to {binding_option(turn)}, not to {todo_id or obligation_id}.")
    if turn.phase == "closed":
        raise OutOfOrder(f"{name} closed without a writeback, so it is never charged.")
    if not turn.has_ended and state.goal.stop_reason:
        raise Paused(f"Goal {ref.goal_id} is stopped. It settles on: turnkeeper resume {ref.goal_id}")
    return is_due(state, turn, "quota_spend")


def binding_option(turn: Turn) -> str:
    """Return the command-line option that names the Turn's Todo or replan obligation."""
    return f"--todo-id {turn.todo_id}" if turn.todo_id else f"--replan-obligation-id {turn.obligation_id}"


def void(state: GoalState, effect_id: str) -> bool:
    """Refund a settled Turn's debit. Return False if it was refunded before."""
    turn = state.turn(effect_id)
    if turn.phase != "settled":
        raise OutOfOrder(f"{effect_id} has no debit to refund.")
    if turn.voided:
        return False
    state.record(ev.QuotaVoided(effect_id=effect_id))
    return True


def record_delay(state: GoalState, ref: TurnRef, reason: str) -> None:
    """Record why the Turn's step is being retried, once for each cause. An empty reason ends the delay."""
    turn, reason = state.find_turn(ref.agent_id, ref.turn_id), one_line(reason, 600)
    if turn and not turn.has_ended and (turn.delay or "") != reason:
        state.record(ev.TurnDelayed(effect_id=turn.effect_id, reason=reason))
