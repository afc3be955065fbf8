"""A Goal's events as lines for a person."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from turnkeeper.client.goal import GoalHandle
from turnkeeper.core import events as ev
from turnkeeper.core.decision import how_to_answer
from turnkeeper.core.text import one_line


async def _line(goal: GoalHandle, event: ev.Event) -> str | None:
    match event:
        case ev.TurnAdmitted(todo_id=str(todo_id)):
            return f"works on {todo_id}: {(await goal.todo(todo_id)).title}"
        case ev.TurnAdmitted():
            return f"replans ({event.obligation_id})"
        case ev.AgentLaunched(launch=launch) if launch > 1:
            return "launches its agent again, after an interruption"
        case ev.ResultStored(result=result):
            return f"claims {result.outcome}" + f": {result.summary}" * bool(result.summary)
        case ev.Validated(passed=True, checked_by=[_, *_]):
            return "passed its checks"
        case ev.WrittenBack(commit=commit):
            return f"landed as {commit[:10]}" if commit else "wrote back"
        case ev.QuotaSpent():
            return "is charged, and settled"
        case ev.TurnClosed():
            return f"closed uncharged: {event.reason}"
        case ev.TurnDelayed():
            return f"is delayed: {event.reason}"
        case ev.NoticeTried(delivered=False):
            return "A notification could not be sent. It is kept, and tried again."
        case ev.TodoAdded(todo=todo) if todo.origin is None:
            return f"Added {event.todo_id}: {event.todo.title}"
        case ev.GateOpened():
            return f"Needs you: {event.question} {how_to_answer(goal.goal_id, event.gate_id, event.weakening)}"
        case ev.AgentParked():
            return f"{event.agent} waits for its provider until {event.until.astimezone():%Y-%m-%d %H:%M %Z}"
    return None


@asynccontextmanager
async def telling(goal: GoalHandle, tell: Callable[[str], None]) -> AsyncIterator[None]:
    """Tell of every event from now until the block ends."""
    over, start = asyncio.Event(), await goal.position()

    async def follow() -> None:
        async for entry in goal.events(after=start, until=over):
            if line := await _line(goal, entry.event):
                turn = entry.event.effect_id.rpartition(":")[2] + " " if isinstance(entry.event, ev.TurnEvent) else ""
                tell(f"{entry.at.astimezone():%H:%M:%S}  {turn}{one_line(line, 600)}")

    follower = asyncio.create_task(follow())
    try:
        yield
    finally:
        over.set()
        await follower
