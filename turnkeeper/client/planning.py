"""`plan`: has the agent read the repository, and writes the tasks that it proposes to a file.

The launch is a replan Turn of a Goal that has no Todos. So it is sandboxed, metered, bounded and survives a crash as
any Turn does, and its edits are thrown away. Once the file is written, or cannot be, that Goal is closed and cleared
and its branch is deleted. Until then, the same call finds it again and carries on.
"""

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from turnkeeper.client.creation import establish
from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.options import default_goal_id, project_folder, read_config
from turnkeeper.client.placement import NO_REMOTE
from turnkeeper.client.plan_files import load_plan
from turnkeeper.client.session import Session
from turnkeeper.core import events as ev
from turnkeeper.core import frontier, steering
from turnkeeper.core.decision import decide
from turnkeeper.core.errors import BadInput, Refusal
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Totals
from turnkeeper.core.result import TurnResult
from turnkeeper.core.spec import Options
from turnkeeper.core.text import one_line
from turnkeeper.plans.plan import Plan
from turnkeeper.workspace.git import Git
lazy from turnkeeper.plans.writing import task_file

# The options of `run` that say which agent is launched, what it may reach and what it may use.
PLANNING_OPTIONS = (
    *("objective", "agent", "agent_command", "model", "agent_arg", "fallback", "price", "leave", "pool"),
    *("setup", "copy", "allow_write", "allow_read", "hide", "allow_host", "no_sandbox", "in_place"),
    *("max_launches", "max_tokens", "max_cost", "max_time", "turn_timeout"),
)
_AGENT_ID = "planner"
_NOTHING = "true"

Watcher = Callable[[GoalHandle], AbstractAsyncContextManager[object]]


class NoPlan(Refusal):
    """The agent proposed no tasks. The message says why."""

    code = "no_plan"


@dataclass(frozen=True)
class WrittenPlan:
    """A task file that an agent has written, as it is read back, and what that used."""

    path: Path
    plan: Plan
    # The Goal under which the launches are recorded.
    goal_id: str
    used: Totals


def refuse_unwritable(path: Path) -> None:
    """Refuse a file that could not be written, before anything is spent on it."""
    if os.path.lexists(path):
        raise BadInput(f"{path} already exists. Name another file, or delete it.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise BadInput(f"{path} cannot be written: {path.parent} is not a folder that you can write in.")
    if path.suffix.lower() == ".jsonl":
        raise BadInput("A plan is written as Markdown, JSON or YAML, so name it .md, .json or .yaml.")


async def planning_goal(session: Session, given: Options, folder: Path) -> GoalHandle:
    """Create the Goal that plans this objective, or find one that was interrupted."""
    if "objective" not in given.model_fields_set:
        raise BadInput("Say what to plan: give an objective.")
    if others := sorted(given.model_fields_set - set(PLANNING_OPTIONS)):
        raise BadInput(f"{others[0]} is an option of run, and has no part in writing a plan.")
    if not folder.is_dir():
        raise BadInput(f"There is no folder {folder}.")
    here = project_folder(folder.resolve())
    config = read_config(here)
    from_file = config.without("objective", *(config.model_fields_set - set(PLANNING_OPTIONS)))
    # Reading the code needs no install, and nothing lands that a check could judge.
    fixed = {"setup": given.setup or from_file.setup or _NOTHING, "done_when": _NOTHING, "remote": NO_REMOTE}
    from_caller = given.model_copy(update=fixed)
    goals = {goal.goal_id: goal for goal in await session.ledger.goals()}
    ids = (default_goal_id(here, f"plan {given.objective}" + "\0" * attempt) for attempt in count())
    goal_id = next(name for name in ids if name not in goals or not goals[name].cleared)
    return await establish(
        session, goal_id, goals.get(goal_id), here, from_caller, from_file, lambda state: [], to_run=True
    )


def _proposal(state: GoalState) -> TurnResult | None:
    """Return the result of the Turn that proposed the tasks, once that has settled."""
    settled = (turn.result for turn in state.turns(1) if turn.phase == "settled")
    return next((result for result in settled if result and result.todos), None)


def _next_turn_id(state: GoalState) -> str | None:
    """Return the id of the Turn to finish or to start, or None if there is none."""
    if unfinished := state.unfinished():
        return None if state.goal.stop_reason else unfinished[0].turn_id
    is_due = not state.goal.todos and decide(state).action == "replan"
    return f"turn-{state.goal.turns + 1}" if is_due else None


def _why_no_plan(state: GoalState) -> str:
    turns, ruling = state.turns(1), decide(state)
    result = turns[0].result if turns else None
    if result and result.outcome == "blocked":
        return f"The agent asks: {result.question or result.summary} Answer that in the objective."
    if ruling.action == "terminal_no_followup":
        return f"The agent found nothing to do. {result.summary if result else ''}".strip()
    if turns and turns[0].ending:
        return turns[0].ending.reason
    return ruling.reason


def _end(state: GoalState, path: Path) -> None:
    """Drop the proposed Todos, which are now the file's, and let the Goal end with no further replan."""
    goal = state.goal
    state.record(ev.GoalConfigured(spec=goal.spec.model_copy(update={"no_replan": True}), filed=goal.file_fingerprint))
    for todo in state.todos():
        frontier.skip_todo(state, todo.todo_id, f"It was written to {path}.")


def _give_up(state: GoalState) -> str:
    """Stop the Goal, with no question left open. Return why there is no plan."""
    message = f"No plan was written. {one_line(_why_no_plan(state), 700)}"
    for gate in state.open_gates():
        state.record(ev.GateAnswered(gate_id=gate.gate_id, answer="No plan was written.", moot=True))
    steering.stop(state, message)
    return message


async def _clear(handle: GoalHandle, goal: Goal) -> None:
    """Delete the Goal's branch, on which nothing has landed, and its workspace."""
    if goal.place.checkout and goal.place.start:
        await Git(goal.place.checkout).maybe("update-ref", "-d", f"refs/heads/{goal.branch}", goal.place.start)
    await handle.remove()


async def write_plan(session: Session, handle: GoalHandle, path: Path, watch: Watcher) -> WrittenPlan:
    """Run the Goal's Turns until one has proposed tasks, and write those to `path`. Otherwise raise `NoPlan`."""
    ledger, goal_id = session.ledger, handle.goal_id
    async with watch(handle):
        while turn_id := await ledger.read(goal_id, _next_turn_id):
            await (await handle.start_turn(turn_id, agent_id=_AGENT_ID)).result()
    goal, proposal = await ledger.goal(goal_id), await ledger.read(goal_id, _proposal)
    if proposal is None:
        message = await ledger.change(goal_id, _give_up)
        await _clear(handle, goal)
        raise NoPlan(message)
    text = task_file(path.name, goal.spec.objective, proposal.summary, proposal.todos)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    await ledger.change(goal_id, _end, path)
    await session.run_final_check(await ledger.goal(goal_id))
    await _clear(handle, goal)
    return WrittenPlan(path, load_plan(path), goal_id, goal.used)
