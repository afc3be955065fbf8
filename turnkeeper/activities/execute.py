"""`execute`: run the agent, and store its result with a snapshot of its work."""

import asyncio
import os
import socket
from dataclasses import replace
from datetime import timedelta
from functools import partial

from turnkeeper.activities.agent_check import offering_checks
from turnkeeper.activities.checkout_changes import noticing_writes
from turnkeeper.activities.context import ActivityContext, watching
from turnkeeper.activities.goal_checks import check_baseline_in
from turnkeeper.activities.metering import Meter, persist
from turnkeeper.activities.preparing import holds_work_of, prepare
from turnkeeper.activities.reverting import store_revert
from turnkeeper.activities.shells import adopt_shell
from turnkeeper.activities.snapshots import snapshot_workspace
from turnkeeper.agents import ADAPTERS, IN_PROCESS
from turnkeeper.agents.accounts import accounts_of
from turnkeeper.agents.launch import Launch, read_result, result_path
from turnkeeper.core import admission, execution, limits
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.errors import CannotLand, CannotRun, Superseded
from turnkeeper.core.execution import Failure, UsageReading
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Snapshot, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.screening import ScreenedSnapshot
from turnkeeper.ledger.workers import served_roles
from turnkeeper.runner.output import Log
from turnkeeper.runner.programs import missing_program
from turnkeeper.runner.wakefulness import staying_awake
from turnkeeper.views.envelope import Decision
from turnkeeper.workspace.folder import Interrupted
from turnkeeper.workspace.remote import RemoteFailed
from turnkeeper.workspace.workspace import Workspace


async def execute(context: ActivityContext, ref: TurnRef) -> Turn:
    """Launch the agent, unless an earlier launch has left a result. After a crash it starts on its earlier edits."""
    goal, turn, todo = await context.assignment(ref)
    if turn.result or turn.ending:
        return turn
    if turn.launches:
        await _leave_to_live_worker(context, turn)
    async with context.workspace(goal, turn) as space:
        snapshot = None
        if turn.launches:  # The worker died, or was given up on, during that launch.
            await context.ledger.change(ref.goal_id, execution.account_for_crash, ref)
        if turn.launches and holds_work_of(space, turn):
            folder = context.settings.turn_folder(goal, turn.number)
            if isinstance(left := read_result(result_path(folder, turn.launches)), TurnResult):
                return await _finish(
                    context, ref, space, turn, "", left, UsageReading(Usage(), timedelta(), turn.session)
                )
            snapshot = (await _snapshot(context, ref, space, turn, Failure("interrupted", "")))[1].snapshot
        try:
            async with context.until_stopped(space):
                if goal.place.queue:  # For any other Goal, the command that runs it has seen to both.
                    await _refuse_missing_agent(context, space, turn)
                    if not turn.launches:
                        await check_baseline_in(context, space)
                turn = await prepare(context, ref, space, turn, todo)
        except CannotRun as error:
            return await context.ledger.change(
                ref.goal_id, execution.give_up, ref, turn.launches, Failure("needs_owner", str(error))
            )
        except Interrupted:
            stopped = Failure("interrupted", "The Goal was stopped during set-up.")
            return await context.ledger.change(ref.goal_id, execution.give_up, ref, turn.launches, stopped)
        if turn.is_clean_revert and (stored := await store_revert(context, ref, space, turn)):
            return stored
        return await _launch(context, ref, space, snapshot)


async def _leave_to_live_worker(context: ActivityContext, turn: Turn) -> None:
    """Fail this attempt if another worker is still running the Turn's agent, so that it is not launched again."""
    if await served_roles(context.ledger, context.settings, turn.effect_id, besides=context.worker_id):
        raise Superseded(turn.delay or "The agent is still running on another worker.")


async def _refuse_missing_agent(context: ActivityContext, space: Workspace, turn: Turn) -> None:
    agent = await context.ledger.read(space.goal.goal_id, limits.agent_for, turn.todo_id)
    if agent is None or agent.kind in IN_PROCESS or (space.goal.spec.setup and agent.command):
        return  # The set-up may be what provides it.
    if program := await missing_program(agent.command or agent.kind, space.state, space.shell.env):
        raise CannotRun(f"The agent program {program!r} is not on the PATH of the worker {socket.gethostname()}.")


async def _launch(context: ActivityContext, ref: TurnRef, space: Workspace, earlier: Snapshot | None) -> Turn:
    accounts = await asyncio.to_thread(accounts_of, space.goal.spec.all_agents(ADAPTERS), os.environ)

    def begin(state: GoalState) -> tuple[Goal, Turn, AgentChoice | None, Decision]:
        turn, agent = execution.launch(state, ref, earlier, accounts)
        return state.goal, turn, agent, context.describe(state, ref.agent_id, ref.turn_id)

    goal, turn, agent, decision = await context.ledger.change(ref.goal_id, begin)
    if agent is None:
        return turn
    folder = context.settings.turn_folder(space.goal, turn.number)
    space.interrupt.clear()
    adopt_shell(context.settings, goal)
    with Log(folder / "agent.log") as log, staying_awake():
        session = turn.session if turn.session and turn.session.agent == agent.label else None
        result = result_path(folder, turn.launches)
        async with noticing_writes(context, ref, goal), offering_checks(context, space, turn, decision) as programs:
            shell = space.shell
            shell = replace(shell, env=shell.env | {"PATH": f"{programs}:{shell.env.get('PATH', os.defpath)}"})
            launch = Launch(agent, goal, decision, shell, space.root, folder, result, log, session)
            meter = Meter(context, ref, turn.launches, launch)
            async with watching(space, meter.must_end):
                report = await launch.run()
    if launch.abandoned:
        await context.ledger.change(ref.goal_id, admission.replace_workspace, ref, turn.workspace_number)
    if isinstance(report, Failure) and report.kind == "interrupted":
        report = Failure("interrupted", meter.interruption or report.reason)
    return await _finish(context, ref, space, turn, agent.label, report, meter.reading())


async def _snapshot(
    context: ActivityContext, ref: TurnRef, space: Workspace, turn: Turn, report: TurnResult | Failure
) -> tuple[TurnResult | Failure, ScreenedSnapshot]:
    result = report if isinstance(report, TurnResult) else None

    async def keep(snapshot: Snapshot) -> str | None:
        """Push the snapshot to the remote. If that fails and the work is no longer wanted, return why."""
        try:
            await space.branch.remote.share(snapshot.commit, snapshot.base)
        except RemoteFailed:
            if not (reason := await context.ledger.read(ref.goal_id, execution.why_unwanted, ref, turn.launches)):
                raise
            return f"{reason} Its work could not be pushed, and is commit {snapshot.commit} on {socket.gethostname()}."
        return None

    try:
        taken = await persist(context, ref, partial(snapshot_workspace, context, space, turn, result))
        if taken.snapshot and (reason := await persist(context, ref, partial(keep, taken.snapshot))):
            return Failure("interrupted", reason), ScreenedSnapshot()
        return report, taken
    except CannotLand as error:
        return Failure("failed", str(error)) if result else report, ScreenedSnapshot()


async def _finish(
    context: ActivityContext,
    ref: TurnRef,
    space: Workspace,
    turn: Turn,
    agent: str,
    report: TurnResult | Failure,
    used: UsageReading,
) -> Turn:
    if report.usage and not used.usage.tokens:
        used = replace(used, usage=report.usage)
    if used.model:  # The snapshot's commit names it, and is made before the ledger has this reading.
        turn = turn.model_copy(update={"model": used.model})
    report, taken = await _snapshot(context, ref, space, turn, report)
    facts = turn.launches, agent, report, used, taken.snapshot, taken.screening
    return await persist(context, ref, lambda: context.ledger.change(ref.goal_id, execution.finish_launch, ref, *facts))
