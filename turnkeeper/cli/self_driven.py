"""The commands with which a program that runs its own agent asks for Turns and submits them. They always print JSON."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.cli.goal_argument import GoalOption
from turnkeeper.cli.output import Json, call, emit
from turnkeeper.core.errors import BadInput
lazy from turnkeeper.client import captures
lazy from turnkeeper.client.captures import save_capture
lazy from turnkeeper.client.keeper import Keeper
lazy from turnkeeper.core.result import MAX_RESULT_BYTES, parse_result

AgentId = Annotated[str, typer.Option("--agent-id", metavar="A")]
TurnId = Annotated[str, typer.Option("--turn-instance-id", metavar="T")]


def should_run(
    goal_id: GoalOption,
    agent_id: Annotated[str | None, typer.Option(metavar="A")] = None,
    turn_instance_id: Annotated[str | None, typer.Option(metavar="T", help="With none, nothing is written.")] = None,
    turn_envelope: Annotated[bool, typer.Option("--turn-envelope", help="Print the short form.")] = False,
    decision_output_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save the Decision as DIR/decision.json.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the Decision, and admit a new Turn if it may run."""
    if turn_instance_id is not None and agent_id is None:
        raise BadInput("--turn-instance-id needs --agent-id.")
    if decision_output_dir:
        try:
            decision_output_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"--decision-output-dir cannot be made: {error}") from None
    decision = call(lambda keeper: keeper.goal(goal_id).should_run(turn_instance_id, agent_id=agent_id))
    printed = dict(decision.envelope() if turn_envelope else decision)
    if decision_output_dir:
        printed["capture_digest"] = save_capture(decision, decision_output_dir)
    emit(printed)


def read_capture(file: Path, digest: Annotated[str, typer.Option(metavar="D")], as_json: Json = False) -> None:
    """Print a saved Decision if it is intact. It admits nothing."""
    emit(captures.read_capture(file, digest))


def submit(
    goal_id: GoalOption,
    agent_id: AgentId,
    turn_id: TurnId,
    result: Annotated[str | None, typer.Option(metavar="FILE", help="The result; - is stdin.")] = None,
    as_json: Json = False,
) -> None:
    """Store a Turn's result and settle it. With no --result, settle the stored one."""
    claim = None
    if result is not None:
        try:
            with sys.stdin.buffer if result == "-" else Path(result).open("rb") as file:
                claim = parse_result(file.read(MAX_RESULT_BYTES + 1))
        except OSError as error:
            raise BadInput(f"The result {result} cannot be read: {error.strerror}.") from None
    decision = call(lambda keeper: keeper.goal(goal_id).turn(turn_id, agent_id=agent_id).submit(claim), logs=True)
    emit(decision)
    raise typer.Exit(0 if decision.action == "settled" else 3)


def spend_slot(
    goal_id: GoalOption,
    agent_id: AgentId,
    turn_id: TurnId,
    todo_id: Annotated[str | None, typer.Option(metavar="X")] = None,
    replan_obligation_id: Annotated[str | None, typer.Option(metavar="X")] = None,
    as_json: Json = False,
) -> None:
    """Finish a Turn that owes only its spend."""

    async def spend(keeper: Keeper) -> bool:
        turn = keeper.goal(goal_id).turn(turn_id, agent_id=agent_id)
        appended = await turn.spend(todo_id=todo_id, replan_obligation_id=replan_obligation_id)
        decision = await turn.decision()
        emit({"appended": appended, **dict(decision)})
        return bool(decision.settlement and not decision.settlement.remaining)

    raise typer.Exit(0 if call(spend, logs=True) else 3)


def void_slot(goal_id: GoalOption, effect_id: Annotated[str, typer.Option(metavar="E")], as_json: Json = False) -> None:
    """Refund one debit, once."""
    emit({"appended": call(lambda keeper: keeper.goal(goal_id).void(effect_id)), "effect_id": effect_id})
