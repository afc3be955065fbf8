"""What every step needs: the ledger, this host's folders, and a workspace to itself."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from turnkeeper.activities.log_tails import sharing_tails
from turnkeeper.core import admission, steering
from turnkeeper.core.decision import decide
from turnkeeper.core.errors import LedgerFault, Superseded
from turnkeeper.core.execution import withdrawn
from turnkeeper.core.goal_state import GoalState, ref_of, turn_of
from turnkeeper.core.models import Goal, Todo, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.forges.connections import Forges
from turnkeeper.judges.quiet import unless_measuring
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.settings import Settings
from turnkeeper.views.envelope import Decision, describe
from turnkeeper.workspace.folder import Folder
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.moving import new_place_of
from turnkeeper.workspace.workspace import Workspace

WATCH_SECONDS = 0.25
# Long enough for a timed-out attempt in a live worker to hear of it and let go.
_PATIENCE_SECONDS = 3


@dataclass(frozen=True)
class ActivityContext:
    settings: Settings
    ledger: Ledger
    # The id of the worker that runs the step, if a worker does.
    worker_id: str | None = None
    # Whether this process only passes by, as `resume` does, and has not taken the Goal over.
    is_visitor: bool = False
    forges: Forges = field(default_factory=Forges)

    async def goal_and_turn(self, ref: TurnRef) -> tuple[Goal, Turn]:
        return await self.ledger.read(ref.goal_id, lambda state: (state.goal, turn_of(state, ref)))

    async def assignment(self, ref: TurnRef) -> tuple[Goal, Turn, Todo | None]:
        def look(state: GoalState) -> tuple[Goal, Turn, Todo | None]:
            turn = turn_of(state, ref)
            return state.goal, turn, state.todo(turn.todo_id) if turn.todo_id else None

        return await self.ledger.read(ref.goal_id, look)

    def describe(self, state: GoalState, agent_id: str | None = None, turn_id: str | None = None) -> Decision:
        return describe(state, decide(state, agent_id, turn_id), self.settings.workspace)

    async def follow_repository(self, goal: Goal, folder: Path | None = None) -> Goal:
        """If the Goal's repository is gone from its place, and `folder` is in it, record that it has moved.

        By default that is this process's working folder, which moves along when a folder above it is renamed.
        """
        if self.settings.made_here(goal) and (place := await new_place_of(goal, folder)):
            return await self.ledger.change(goal.goal_id, steering.follow_repository, place)
        return goal

    def exclusively(self, goal: Goal, turn: Turn) -> AbstractAsyncContextManager[object]:
        """Let a host's commands for one Turn run one after another."""
        self.settings.make_goal_folder(goal)
        return locked(self.settings.turn_folder(goal, turn.number) / "lock")

    @asynccontextmanager
    async def workspace(self, goal: Goal, turn: Turn) -> AsyncIterator[Workspace]:
        """The Turn's workspace. If a frozen attempt still has it, the Turn moves to another for good."""
        goal = await self.follow_repository(goal)
        ref, logs = ref_of(goal, turn), self.settings.turn_folder(goal, turn.number)
        while True:
            space = Workspace(self.settings, goal, turn.workspace_number, logs)
            space.approvals = turn.approvals
            has_hosts_work = not turn.managed and turn.result is None
            patience = math.inf if has_hosts_work else _PATIENCE_SECONDS
            async with unless_measuring(self.settings, goal), space.locked(patience, turn.base) as ours:
                # Had this attempt been frozen before it got here, the folder could be another Turn's by now.
                if space.is_in_use or goal.branch:
                    if _position((await self.goal_and_turn(ref))[1]) != _position(turn):
                        raise Superseded(f"Turn {turn.turn_id} has moved on.")
                    await space.end_leftovers()
                if ours:
                    shared = sharing_tails(self.ledger, goal.goal_id, turn.number, logs)
                    async with shared if goal.place.queue or self.settings.has_postgres else nullcontext():
                        yield space
                    return
            await self.ledger.change(goal.goal_id, admission.replace_workspace, ref, turn.workspace_number)
            turn.workspace_number = (await self.goal_and_turn(ref))[1].workspace_number

    @asynccontextmanager
    async def until_stopped(self, space: Folder, turn: Turn | None = None) -> AsyncIterator[None]:
        """End the workspace's commands if the Goal is stopped, or that Turn's Todo is skipped."""

        def unwanted(state: GoalState) -> bool:
            return bool(state.goal.stop_reason or (turn and withdrawn(state, turn)))

        async with watching(space, lambda: self.ledger.read(space.goal.goal_id, unwanted)):
            yield


def _position(turn: Turn) -> object:
    return turn.workspace_number, turn.launches, turn.result is None, turn.remaining


@asynccontextmanager
async def watching(space: Folder, must_end: Callable[[], Awaitable[bool]]) -> AsyncIterator[None]:
    """Interrupt what runs in the workspace as soon as the ledger calls for it."""
    over = asyncio.Event()

    async def watch() -> None:
        while not over.is_set():
            try:
                await asyncio.wait_for(over.wait(), WATCH_SECONDS)
            except TimeoutError:
                with suppress(LedgerFault):  # A busy ledger is no reason to throw away paid work.
                    if await must_end():
                        space.interrupt.set()

    watcher = asyncio.create_task(watch())
    try:
        yield
    finally:
        over.set()
        await watcher
