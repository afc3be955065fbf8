"""The last part of `validate`: launch the reviewer in a copy of the Turn's files, and store its verdict."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from turnkeeper.activities.context import ActivityContext, watching
from turnkeeper.activities.metering import Meter, persist
from turnkeeper.agents import ADAPTERS
from turnkeeper.agents.launch import Launch, read_result, result_path
from turnkeeper.core import execution, review
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.errors import WrongShell
from turnkeeper.core.execution import Failure, UsageReading
from turnkeeper.core.findings import ReviewResult
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.judges.review import prepare_copy, protect_reviewer
from turnkeeper.runner.output import Log
from turnkeeper.views.envelope import Decision
from turnkeeper.views.review_prompt import Evidence, review_prompt
from turnkeeper.workspace.check_tree import CheckTree
from turnkeeper.workspace.folder import Interrupted
from turnkeeper.workspace.workspace import Workspace


def _is_due(state: GoalState, ref: TurnRef) -> bool:
    turn = turn_of(state, ref)
    is_wanted = turn.phase == "validate" and not (state.goal.stop_reason or execution.withdrawn(state, turn))
    return is_wanted and review.is_due(state, turn)


async def review_work(context: ActivityContext, ref: TurnRef, space: Workspace) -> None:
    """Launch reviewers until the Turn has a verdict, or the rules allow no more launches for it."""
    if not await context.ledger.read(ref.goal_id, _is_due, ref):
        return
    goal, turn = await context.goal_and_turn(ref)
    if turn.review_launches > len(turn.review_failures):  # The last one was cut short, perhaps by a crash.
        await _recover(context, ref, goal, turn)
    while await context.ledger.read(ref.goal_id, _is_due, ref):
        if context.is_visitor and turn.managed:  # It may lack the agent or its key, and has promised to launch none.
            raise WrongShell(f"Its review is still to come. Carry on with: turnkeeper run --goal {goal.goal_id}")
        with suppress(Interrupted):
            await _review_once(context, ref, space, turn)


async def _recover(context: ActivityContext, ref: TurnRef, goal: Goal, turn: Turn) -> None:
    """Account for a launch whose worker has died, and store its verdict if it had written one."""
    await context.ledger.change(ref.goal_id, execution.account_for_crash, ref)
    path = result_path(context.settings.review_folder(goal, turn.number), turn.review_launches)
    if isinstance(left := read_result(path, ReviewResult), ReviewResult):
        await _finish(context, ref, turn, left, UsageReading(Usage(), timedelta(), turn.session))


async def _review_once(context: ActivityContext, ref: TurnRef, space: Workspace, turn: Turn) -> None:
    assert space.tree and space.tree.git.lock is not None and turn.base
    settings, folder = context.settings, context.settings.review_folder(space.goal, turn.number)
    folder.mkdir(parents=True, exist_ok=True)
    copy = CheckTree(settings, space.goal, settings.review_copy(space.goal, turn.workspace_number), folder)
    copy.open(space.tree.git.lock)
    copy.interrupt = space.interrupt
    space.interrupt.clear()
    if copy.is_in_use:
        await copy.shell.clear()
    commit = turn.snapshot.commit if turn.snapshot and turn.has_changes else turn.base
    commands = [agent.command for agent in space.goal.spec.reviewers(ADAPTERS) if agent.command]
    async with context.until_stopped(space, turn):
        evidence = await prepare_copy(copy, commit, (turn.has_changes and turn.start) or turn.base)
        await protect_reviewer(copy, commit, turn.base, commands)
    goal, turn, agent, decision = await context.ledger.change(ref.goal_id, _begin, context, ref, evidence)
    if agent is None:
        return
    decision.workspace = copy.folder
    with Log(space.logs / "review.log") as log:
        path = result_path(folder, turn.review_launches)
        launch = Launch(agent, goal, decision, copy.shell, copy.root, folder, path, log, form=ReviewResult)
        meter = Meter(context, ref, turn.launches, launch)
        async with watching(space, meter.must_end):
            report = await launch.run()
    await _finish(context, ref, turn, report, meter.reading())
    settings.crash_if_at("after:review")


def _begin(
    state: GoalState, context: ActivityContext, ref: TurnRef, evidence: Evidence
) -> tuple[Goal, Turn, AgentChoice | None, Decision]:
    """Record the launch, and describe the Turn for its reviewer."""
    turn, agent = review.launch(state, ref)
    decision = context.describe(state, ref.agent_id, ref.turn_id)
    decision.prompt, decision.next_commands = review_prompt(state, turn, evidence), []
    return state.goal, turn, agent, decision


async def _finish(
    context: ActivityContext, ref: TurnRef, turn: Turn, report: TurnResult | Failure, used: UsageReading
) -> None:
    if report.usage and not used.usage.tokens:
        used = replace(used, usage=report.usage)
    # An agent that ends well with no result is taken to claim `done`. For a reviewer, silence is no verdict.
    verdict = report if isinstance(report, ReviewResult | Failure) else Failure("failed", "It wrote no result.")
    facts = ref, turn.review_launches, verdict, used
    await persist(context, ref, lambda: context.ledger.change(ref.goal_id, review.finish_launch, *facts))
