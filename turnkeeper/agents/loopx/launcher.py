"""Runs a LoopX host adapter: one JSON request on its stdin, and one JSON answer on its stdout."""

import hashlib
import json
from typing import Literal

from turnkeeper.agents.launch import Launch
from turnkeeper.core.errors import MalformedResult
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import MAX_RESULT_BYTES, Claim, Prose, TurnResult
from turnkeeper.core.values import Model, parse
from turnkeeper.masking import mask

_RESULT_SCHEMA = "loopx_turn_result_v0"


class _Answer(Model):
    turn_key: str
    result_kind: Literal[
        "validated_completion",
        "validated_progress",
        "repair_required",
        "replan_required",
        "user_action_required",
        "wait",
        "iteration_failed",
    ]
    summary: Prose | None = None
    next_action: Prose | None = None
    delivery_outcome: str | None = None


def _digest(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _envelope(launch: Launch) -> dict[str, object]:
    """Describe the Turn in LoopX's own envelope format."""
    decision, todo = launch.decision, launch.decision.todo
    selected = todo and {"todo_id": todo.todo_id, "text": todo.title, "status": "open", "claimed_by": decision.agent_id}
    action = {
        "recommended_action": todo.title if todo else f"Check whether the objective is met: {decision.objective}",
        "primary_action": mask(decision.prompt or ""),
        "must_attempt": True,
        "delivery_allowed": True,
        "quiet_noop_allowed": False,
        "selected_todo": selected,
    }
    # Adapters built on LoopX's own library refuse an envelope unless a hash of exactly these fields matches.
    signed: dict[str, object] = {
        "agent_id": decision.agent_id,
        "decision": "run",
        "should_run": True,
        "effective_action": decision.action,
        "state": "eligible",
        "action": action,
        "required_reads": [],
        "boundary": {"write_scope": ["**"], "guards": []},
        "replan_action_packet": None,
        "task_orchestration_contract": None,
        **{name: {} for name in ("user", "execution_policy", "writeback", "scheduler", "contract_capsule")},
    }
    form = {"schema_version": "loopx_action_signature_v0", "coverage": "turn_envelope_action_dimensions_v0"}
    digest = _digest(form | signed)
    signature = {**form, "source_hash": digest, "envelope_hash": digest, "matches": True}
    facts = {"ok": True, "goal_id": decision.goal_id, "reason": decision.reason, "action_signature": signature}
    return {"schema_version": "loopx_turn_envelope_v0", **facts, **signed}


def _claim(answer: _Answer, is_replan: bool) -> Claim:
    """Translate a LoopX result kind into the outcome that a Turn claims."""
    if answer.result_kind == "user_action_required":
        return "blocked"
    if answer.result_kind == "wait":
        return "wait"
    if is_replan:  # The protocol cannot add a Todo, so `--done-when` is left to decide.
        return "no_followup"
    finished = answer.result_kind == "validated_completion" or answer.delivery_outcome == "primary_goal_outcome"
    return "done" if finished else "progress"


async def run(launch: Launch) -> TurnResult | Failure:
    """Send the Turn to the adapter, and translate its answer into a result."""
    decision = launch.decision
    assert decision.settlement
    turn_key = _digest(decision.settlement.effect_id)
    request = {
        "schema_version": "loopx_turn_host_request_v0",
        "turn_key": turn_key,
        "turn_instance_id": decision.turn_instance_id,
        "route": "ready_for_host" if decision.todo else "replan_required",
        "session": {
            "schema_version": "loopx_turn_session_binding_v0",
            "action": "start_new",
            "context_policy": {"mode": "fresh", "scope": "iteration"},
        },
        "turn_envelope": _envelope(launch),
        "result_contract": {
            "schema_version": _RESULT_SCHEMA,
            "completed_phases": ["host_execute", "typed_result"],
            "stdout": "one JSON object",
        },
    }
    printed = bytearray()

    def collect(chunk: bytes) -> None:
        launch.log.write(chunk)
        printed.extend(chunk[: MAX_RESULT_BYTES - len(printed)])

    with launch.save("request.json", json.dumps(request)).open("rb") as stdin:
        ending = await launch.shell.run(launch.command_line(), launch.log.write, stdin=stdin.fileno(), stdout=collect)
    try:
        answer = parse(_Answer, json.loads(printed), "The adapter's result is malformed", MalformedResult)
    except ValueError, RecursionError:
        return launch.failure(ending)
    except MalformedResult as error:
        return Failure("failed", str(error))
    if answer.turn_key != turn_key:
        return Failure("failed", "The adapter's result is for another Turn.")
    if answer.result_kind == "iteration_failed":
        return Failure("failed", f"The adapter failed: {answer.summary or 'it gave no reason'}")
    summary = answer.summary or answer.next_action or ""
    result = TurnResult(outcome=_claim(answer, decision.todo is None), summary=summary)
    launch.keep(result.model_dump_json())
    return result
