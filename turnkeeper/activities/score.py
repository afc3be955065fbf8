"""Measuring a Goal's score: before any work, for each Turn as part of `validate`, and for all the work together."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from statistics import mean

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.shells import is_another_shell
from turnkeeper.core import scoring
from turnkeeper.core.decision import awaits_total
from turnkeeper.core.errors import CannotRun, WrongShell
from turnkeeper.core.goal_state import ref_of
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.scores import Comparison, Measurement, Scoring
from turnkeeper.core.text import one_line, tail
from turnkeeper.judges import gains
from turnkeeper.judges.quiet import in_quiet
from turnkeeper.judges.score import NoScore, Scorer, ScoreTree, score_tree
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.folder import Folder, Interrupted

_RUNS_TO_MEET_THE_TARGET = 5

type _Method = Callable[[Scoring, gains.Measure], Awaitable[Comparison]]


class _BaseFailed(CannotRun):
    """The command gave no score without the work, so the work is not to blame."""


def _sentence(failure: NoScore) -> str:
    return f"{failure} {one_line(tail(failure.output, 200), 200)}".strip()


@asynccontextmanager
async def _two_trees(
    context: ActivityContext, goal: Goal, logs: Path, turn: Turn | None
) -> AsyncIterator[tuple[ScoreTree, ScoreTree]]:
    """Yield both trees once the machine is quiet. Their commands are ended if the work is no longer wanted."""
    waiter = Folder(context.settings, goal, context.settings.score_tree(goal, 1), logs)
    async with (
        context.until_stopped(waiter, turn),
        in_quiet(waiter),
        score_tree(context.settings, goal, 1, logs) as first,
        score_tree(context.settings, goal, 2, logs) as second,
    ):
        first.interrupt = second.interrupt = waiter.interrupt
        first.approvals = turn.approvals if turn else []
        yield first, second


async def _measure(
    context: ActivityContext, goal: Goal, commit: str, base: str, method: _Method, turn: Turn | None = None
) -> Measurement:
    """Measure a commit against its base. A Turn's commit is held to the base's protected paths."""
    how, settings = goal.spec.scoring, context.settings
    assert how
    await asyncio.to_thread(import_module, "scipy.special")  # It is slow, and the worker's heartbeats must go on.
    logs = settings.turn_folder(goal, turn.number) if turn else settings.goal_folder(goal)
    async with _two_trees(context, goal, logs, turn) as (first, second):
        await first.branch.fetch(base)
        of_commit = Scorer(first, how.command, commit, base if turn else commit)
        of_base = Scorer(second, how.command, base, base)

        async def run(side: gains.Side) -> float:
            if side == "commit":
                return await of_commit.run()
            try:
                return await of_base.run()
            except NoScore as failure:
                raise _BaseFailed(f"At {base[:10]}, which the work is compared with: {_sentence(failure)}") from None

        try:
            return Measurement(scoring=how, commit=commit, base=base, comparison=await method(how, run))
        except NoScore as failure:
            if is_another_shell(settings, goal):
                await run("base")  # If that fails too, this shell lacks something, and the work is not at fault.
            return Measurement(scoring=how, commit=commit, base=base, reason=str(failure), output=failure.output)


async def score_work(context: ActivityContext, goal: Goal, turn: Turn) -> None:
    """Measure a Turn's commit against its base, and store the result, unless that is ended early."""
    assert turn.snapshot
    with suppress(Interrupted):
        measurement = await _measure(context, goal, turn.snapshot.commit, turn.snapshot.base, gains.compare, turn)
        await context.ledger.change(goal.goal_id, scoring.record, ref_of(goal, turn), measurement)
        context.settings.crash_if_at("after:score")


async def score_start(context: ActivityContext, space: Folder, head: str) -> None:
    """Take the score before any work. Raise `CannotRun` if there is none, so that no launch is paid for in vain."""
    goal, how, target = space.goal, space.goal.spec.scoring, space.goal.spec.target
    assert how
    async with score_tree(context.settings, goal, 2, space.logs) as tree:
        tree.interrupt = space.interrupt
        scorer = Scorer(tree, how.command, head, head)
        try:
            scores = [await scorer.run()]
            if target is not None and how.gain(scores[0], target) >= 0:  # One lucky run must not end the Goal.
                scores += [await scorer.run() for _ in range(_RUNS_TO_MEET_THE_TARGET - 1)]
        except NoScore as failure:
            option = "--maximize" if how.is_maximized else "--minimize"
            raise CannotRun(f"{option} gives no score before any work. {_sentence(failure)}") from None
    await context.ledger.change(goal.goal_id, scoring.record_start, how, mean(scores))


async def score_total(context: ActivityContext, goal_id: str) -> None:
    """Once the Goal comes to rest, measure its branch afresh against the commit that it builds on."""
    goal, is_due = await context.ledger.read(goal_id, lambda state: (state.goal, awaits_total(state)))
    if not is_due:
        return
    assert goal.spec.scoring
    branch = Branch(context.settings, goal)
    head = (await branch.tip()).commit
    await branch.fetch(head)
    base = goal.merged_base or branch.start
    try:
        measurement = await _measure(context, goal, head, base, gains.estimate)
    except Interrupted:
        return
    except _BaseFailed as failure:
        if context.is_visitor:
            raise WrongShell(str(failure)) from None
        measurement = Measurement(scoring=goal.spec.scoring, commit=head, base=base, reason=str(failure))
    await context.ledger.change(goal_id, scoring.record_total, measurement, goal.search.gains)
