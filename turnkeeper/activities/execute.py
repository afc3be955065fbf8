"""`execute`: run the agent, and store its result with a snapshot of its work."""

import asyncio
import socket
import time
from contextlib import suppress
from datetime import timedelta

from turnkeeper import agents
from turnkeeper.activities.drafts import holds_work_of, prepare, snapshot
from turnkeeper.activities.goal_checks import check_baseline_in
from turnkeeper.activities.site import Site, watching
from turnkeeper.agents.launch import Launch, read_result, result_path
from turnkeeper.core import admission, execution, limits, settlement
from turnkeeper.core.books import Books
from turnkeeper.core.choice import AgentChoice
from turnkeeper.core.envelope import Decision
from turnkeeper.core.errors import CannotRun, LedgerFault
from turnkeeper.core.execution import Failure, Reading
from turnkeeper.core.models import Draft, Goal, Turn
from turnkeeper.core.refs import TurnRef
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.workspace.git import GitFailed
from turnkeeper.workspace.output import Log
from turnkeeper.workspace.workspace import Interrupted, Workspace, missing_program
from turnkeeper.workspace.worktree import CannotLand

_STORE_AGAIN_SECONDS = 2


async def execute(site: Site, ref: TurnRef) -> Turn:
    goal, turn, todo = await site.assignment(ref)
    if turn.result or turn.ending:
        return turn
    async with site.workspace(goal, turn) as space:
        draft = None
        if turn.launches:  # The worker died, or was given up on, during that launch.
            await site.ledger.change(ref.goal_id, execution.account_for_crash, ref)
        if turn.launches and holds_work_of(space, turn):
            folder = site.settings.turn_folder(goal, turn.number)
            if isinstance(left := read_result(result_path(folder, turn.launches)), TurnResult):
                return await _finish(site, ref, space, turn, "", left, Reading(Usage(), timedelta(), turn.session))
            draft = (await _snapshot(site, space, turn, Failure("interrupted", "")))[1]
        try:
            async with site.until_stopped(space):
                if goal.place.queue:  # For any other Goal, the command that runs it has seen to both.
                    await _refuse_missing_agent(site, space, turn)
                    if not turn.launches:
                        await check_baseline_in(site, space)
                await prepare(site, ref, space, turn, todo)
        except CannotRun as error:
            return await site.ledger.change(ref.goal_id, execution.give_up, ref, Failure("needs_owner", str(error)))
        except Interrupted:
            stopped = Failure("interrupted", "The Goal was stopped during set-up.")
            return await site.ledger.change(ref.goal_id, execution.give_up, ref, stopped)
        return await _launch(site, ref, space, draft)


async def _refuse_missing_agent(site: Site, space: Workspace, turn: Turn) -> None:
    agent = await site.ledger.read(space.goal.goal_id, limits.agent_for, turn.todo_id)
    if agent is None or agent.kind == "python" or (space.goal.spec.setup and agent.command):
        return  # The set-up may be what provides it.
    if program := await missing_program(agent.command or agent.kind, space.state, space.shell.env):
        raise CannotRun(f"The agent program {program!r} is not on the PATH of the worker {socket.gethostname()}.")


async def _launch(site: Site, ref: TurnRef, space: Workspace, earlier: Draft | None) -> Turn:
    def begin(books: Books) -> tuple[Goal, Turn, AgentChoice | None, Decision]:
        turn, agent = execution.launch(books, ref, earlier)
        return books.goal, turn, agent, site.describe(books, ref.agent_id, ref.turn_id)

    goal, turn, agent, decision = await site.ledger.change(ref.goal_id, begin)
    if agent is None:
        return turn
    folder = site.settings.turn_folder(space.goal, turn.number)
    space.interrupt.clear()
    with Log(folder / "agent.log") as log:
        session = turn.session if turn.session and turn.session.agent == agent.label else None
        result = result_path(folder, turn.launches)
        launch = Launch(agent, goal, decision, space.shell, space.root, folder, result, log, session)
        meter = _Meter(site, ref, turn.launches, launch)
        async with watching(space, meter.must_end):
            report = await agents.run(launch)
    if launch.abandoned:
        await site.ledger.change(ref.goal_id, admission.replace_workspace, ref, turn.slot)
    if isinstance(report, Failure) and report.kind == "interrupted":
        report = Failure("interrupted", meter.interruption or report.reason)
    return await _finish(site, ref, space, turn, agent.label, report, meter.reading())


async def _snapshot(
    site: Site, space: Workspace, turn: Turn, report: TurnResult | Failure
) -> tuple[TurnResult | Failure, Draft | None]:
    result = report if isinstance(report, TurnResult) else None
    try:
        return report, await snapshot(site, space, turn, turn.base, result)
    except CannotLand as error:
        return Failure("failed", str(error)) if result else report, None


async def _finish(
    site: Site, ref: TurnRef, space: Workspace, turn: Turn, agent: str, report: TurnResult | Failure, used: Reading
) -> Turn:
    if report.usage and not used.usage.tokens:
        used = Reading(report.usage, used.time, used.session)
    while True:  # Temporal's own retry could go to another host, which would have to pay for the work again.
        try:
            outcome, draft = await _snapshot(site, space, turn, report)
            return await site.ledger.change(
                ref.goal_id, execution.finish_launch, ref, turn.launches, agent, outcome, used, draft
            )
        except (LedgerFault, GitFailed) as fault:
            if isinstance(fault, GitFailed) and space.goal.place.remote is None:
                raise
            with suppress(LedgerFault):
                await site.ledger.change(ref.goal_id, settlement.note_delay, ref, str(fault))
            await asyncio.sleep(_STORE_AGAIN_SECONDS)


class _Meter:
    """Copies a running agent's usage to the ledger, so that a crash loses little and Limits hold meanwhile."""

    def __init__(self, site: Site, ref: TurnRef, number: int, launch: Launch) -> None:
        self._ledger, self._ref, self._number, self._launch = site.ledger, ref, number, launch
        self._usage, self._session, self._at = Usage(), launch.session, time.monotonic()
        self.interruption: str | None = None

    def reading(self) -> Reading:
        elapsed = timedelta(seconds=time.monotonic() - self._at)
        return Reading(self._launch.usage - self._usage, elapsed, self._launch.session)

    async def must_end(self) -> bool:
        ledger, ref, launch = self._ledger, self._ref, self._launch
        launch.refresh()
        usage, session, reading = launch.usage, launch.session, self.reading()
        if (usage, session) != (self._usage, self._session) or reading.time >= execution.METER_INTERVAL:
            await ledger.change(ref.goal_id, execution.meter, ref, reading)
            self._usage, self._session, self._at = usage, session, self._at + reading.time.total_seconds()
        reason = await ledger.read(ref.goal_id, execution.interruption, ref, self._number, self.reading())
        self.interruption = self.interruption or reason
        return reason is not None
