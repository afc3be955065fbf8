"""The two checks that belong to no Turn: the baseline before the first, and the verdict after the last."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from turnkeeper.activities.advance import advance_branch
from turnkeeper.activities.catch_up import catch_up
from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.judging import judge
from turnkeeper.activities.score import score_start, score_total
from turnkeeper.core import steering
from turnkeeper.core.decision import awaits_catch_up, awaits_final_check
from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import FinalCheckResult, Goal
from turnkeeper.core.text import one_line, tail
from turnkeeper.judges.protected_paths import Guard
from turnkeeper.judges.quiet import unless_measuring
from turnkeeper.runner.programs import missing_program
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.folder import Interrupted
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.setup import may_come_with_lock_file
from turnkeeper.workspace.workspace import Workspace

_CANNOT_RUN = (126, 127)


@asynccontextmanager
async def _idle_workspace(context: ActivityContext, goal: Goal) -> AsyncIterator[Workspace]:
    """The workspace that the next Turn will get, so that its set-up is done once. Its Goal is fresh."""
    folder = context.settings.make_goal_folder(goal)
    async with locked(folder / "check.lock"), unless_measuring(context.settings, goal):
        while True:
            goal = await context.ledger.goal(goal.goal_id)
            space = Workspace(context.settings, goal, goal.next_workspace, folder)
            async with space.locked(patience=1) as ours:
                if ours and (await context.ledger.goal(goal.goal_id)).next_workspace == goal.next_workspace:
                    await space.end_leftovers()
                    yield space
                    return


async def _head(context: ActivityContext, goal: Goal) -> str | None:
    return (await Branch(context.settings, goal).tip()).commit if goal.branch else None


def _needs_starting_score(goal: Goal) -> bool:
    return goal.spec.scoring is not None and goal.search.start is None


def needs_baseline(goal: Goal) -> bool:
    is_unchecked = goal.baseline is None if goal.spec.check else goal.turns == 0
    return not goal.stop_reason and (is_unchecked or _needs_starting_score(goal))


async def check_baseline(context: ActivityContext, goal: Goal) -> None:
    async with _idle_workspace(context, goal) as space:
        with suppress(Interrupted):
            async with context.until_stopped(space):
                await check_baseline_in(context, space)


async def check_baseline_in(context: ActivityContext, space: Workspace) -> None:
    """Refuse commands that cannot be run at all, before any launch is paid for."""
    goal, spec = space.goal, space.goal.spec
    if not needs_baseline(goal):
        return
    tree, head = space.checks, await _head(context, goal)
    await tree.reset(head)
    await Guard.load(tree, [], head)  # Before the check, so that what it builds is no part of the baseline.
    run = await tree.check(spec.check) if spec.check else None

    def first_turn_may_bring(command: str | None) -> bool:
        return bool(goal.branch) and may_come_with_lock_file(command, tree.folder)

    if run and run.exit_code in _CANNOT_RUN and not first_turn_may_bring(spec.check):
        cause = one_line(tail(run.output, 200))
        raise CannotRun(f"The check cannot be run: {run.verdict} ({cause}). Mend --check, or add --setup.")
    program = await missing_program(spec.done_when, tree.folder, tree.shell.env)
    if program and not first_turn_may_bring(spec.done_when):
        raise CannotRun(f"--done-when cannot be run: there is no program {program!r}.")
    if run:
        await context.ledger.change(goal.goal_id, steering.record_baseline, run)
    if head and _needs_starting_score(goal):
        await score_start(context, space, head)


async def run_final_check(context: ActivityContext, goal_id: str) -> None:
    """Do what is left once no Turn is: catch up with the base branch and, with `--no-replan`, run `--done-when`.

    That check runs once for each head of the branch. A Goal with a score first has its total gain measured.
    """

    async def is_due(goal: Goal) -> bool:
        if not await context.ledger.read(goal_id, awaits_final_check):
            return False
        verdict = goal.current_verdict
        return not (verdict and verdict.head == await _head(context, goal))

    await score_total(context, goal_id)
    goal = await context.ledger.goal(goal_id)
    if not (await context.ledger.read(goal_id, awaits_catch_up) or await is_due(goal)):
        return
    async with _idle_workspace(context, goal) as space:
        with suppress(Interrupted):
            await catch_up(context, space)
        goal = space.goal
        assert goal.spec.final_check
        if await is_due(goal):
            head = await _head(context, goal)
            if goal.branch:
                await space.check_tree.remove()
            if runs := await judge(context, space, head, head, [goal.spec.final_check]):
                verdict = FinalCheckResult(run=runs[0], head=head, frontier_version=goal.frontier_version)
                await context.ledger.change(goal_id, steering.record_verdict, verdict)
    await advance_branch(context, goal_id)
