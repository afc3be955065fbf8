"""Turns a Goal's events into lines for a person to read."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from turnkeeper.client.goal import GoalHandle
from turnkeeper.core import events as ev
from turnkeeper.core import forge_events as forge
from turnkeeper.core.decision import how_to_answer
from turnkeeper.core.errors import LedgerFault
from turnkeeper.core.text import one_line
from turnkeeper.views.amounts import plural


async def _line(goal: GoalHandle, event: ev.Event) -> str | None:
    """Describe an event, or return None if it is not worth a line."""
    match event:
        case ev.TurnAdmitted(todo_id=str(todo_id)):
            return f"works on {todo_id}: {(await goal.todo(todo_id)).title}"
        case ev.TurnAdmitted():
            return f"replans ({event.obligation_id})"
        case ev.AgentLaunched(launch=launch) if launch > 1:
            return "launches its agent again, after an interruption"
        case ev.ResultStored(result=result):
            return f"claims {result.outcome}" + (f": {result.summary}" if result.summary else "")
        case ev.ScoreMeasured(measurement=measurement) if measurement.comparison:
            return f"scores {measurement.comparison}, in {measurement.comparison.runs} runs"
        case ev.TotalMeasured(measurement=measurement) if measurement.comparison:
            return f"Measured afresh, the branch scores {measurement.comparison}."
        case ev.ReviewLaunched():
            return f"is being reviewed by {event.agent}"
        case ev.ReviewFailed():
            return f"got no verdict from its reviewer: {event.reason}"
        case ev.ReviewStored(review=review):
            return f"was reviewed: {plural(len(review.errors), 'error')}, {plural(len(review.notes), 'note')}"
        case ev.Validated(passed=True, checked_by=[_, *_]):
            return "passed its checks"
        case ev.WrittenBack(commit=commit):
            return f"landed as {commit[:10]}" if commit else "wrote back"
        case ev.QuotaSpent():
            return "is charged, and settled"
        case ev.TurnClosed():
            return f"closed uncharged: {event.reason}"
        case ev.TurnDelayed():
            return f"is delayed: {event.reason}" if event.reason else "is no longer delayed"
        case ev.NoticeTried(delivered=False):
            return "A notification could not be sent. It is kept, and tried again."
        case ev.TodoAdded(todo=todo) if todo.origin is None:
            return f"Added {event.todo_id}: {event.todo.title}"
        case ev.GateOpened():
            reply = how_to_answer(goal.goal_id, event.gate_id, bool(event.weakening or event.held or event.landed))
            return f"Needs you: {one_line(event.question, 400)} {reply}"
        case ev.BranchAdvanced():
            return f"The Goal's branch has moved up to {event.commit[:10]}."
        case ev.BaseMerged():
            return f"Caught up by the merge {event.commit[:10]}, which passes the checks."
        case forge.PullRequestOpened():
            return f"Opened the pull request {event.url}"
        case forge.PullRequestEnded():
            return f"The pull request was {event.state}."
        case forge.CiFailed(todo_id=None):
            return "Needs you: CI fails, and has had all its repairs."
        case forge.TroubleChanged():
            return event.trouble.reason if event.trouble else "The forge can be used again."
        case ev.AgentParked():
            return f"{event.agent} waits for its provider until {event.until.astimezone():%Y-%m-%d %H:%M %Z}"
    return None


async def _in_full(goal: GoalHandle, event: ev.Event) -> str | None:
    """Describe an event, and name its Turn if it has one."""
    line = await _line(goal, event)
    return f"{event.effect_id.rpartition(':')[2]} {line}" if line and isinstance(event, ev.TurnEvent) else line


async def _in_brief(goal: GoalHandle, event: ev.Event) -> str | None:
    """Describe a Turn only when it ends, because the live view already shows running Turns and open Gates."""
    if not isinstance(event, ev.QuotaSpent | ev.TurnClosed):
        return None if isinstance(event, ev.TurnEvent | ev.GateOpened) else await _line(goal, event)
    turn = await goal.record(event.effect_id)
    assert turn.outcome
    subject = f"Turn {turn.number}  {one_line(turn.title, 60)}"
    if turn.reason:
        return f"{'✗' if turn.outcome.status == 'failed' else '•'} {subject} — {turn.reason}"
    commit = f" as {turn.outcome.commit[:8]}" if turn.outcome.commit else ""
    return f"✓ {subject} — {turn.outcome.claim}{commit}"


@asynccontextmanager
async def printing_events(
    goal: GoalHandle, tell: Callable[[str], None], *, briefly: bool = False
) -> AsyncIterator[None]:
    """Call `tell` with a line for each new event, until the block ends."""
    over, start = asyncio.Event(), await goal.position()

    async def follow() -> None:
        async for entry in goal.events(after=start, until=over):
            with suppress(LedgerFault):
                if line := await (_in_brief if briefly else _in_full)(goal, entry.event):
                    tell(f"{entry.at.astimezone():%H:%M:%S}  {one_line(line, 600)}")

    follower = asyncio.create_task(follow())
    try:
        yield
    finally:
        over.set()
        await follower
