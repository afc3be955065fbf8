"""The SDK's handle on one Turn.

In a managed Turn, Turnkeeper launches the agent, and the program waits with `result`. In a self-driven Turn, the
program does the work itself, between `should_run` and `submit`.
"""

from collections.abc import Mapping

from turnkeeper.activities.admit import admit_self_driven
from turnkeeper.activities.goal_checks import check_baseline, needs_baseline
from turnkeeper.activities.owner_commands import poll_waits, send_notices
from turnkeeper.activities.preparing import prepare
from turnkeeper.activities.shells import adopt_shell
from turnkeeper.activities.snapshots import snapshot_workspace
from turnkeeper.client.session import Session, refuse_inside_turn
from turnkeeper.core import execution, settlement
from turnkeeper.core.agenda import polled_todos
from turnkeeper.core.errors import BadInput, MalformedResult, OutOfOrder
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult
from turnkeeper.core.values import parse
from turnkeeper.ledger.masking import masked
from turnkeeper.runner.processes import warm_up
from turnkeeper.views.envelope import Decision
lazy from turnkeeper.worker.driving import finish_turn


class TurnHandle:
    """One Turn of a Goal. Get one from `GoalHandle.turn` or `GoalHandle.start_turn`."""

    def __init__(self, session: Session, ref: TurnRef) -> None:
        self.ref, self.started = ref, False
        self._session, self._context, self._ledger = session, session.context, session.ledger

    async def decision(self) -> Decision:
        """Return the Decision that says where the Turn stands. It writes nothing."""
        return await self._ledger.read(self.ref.goal_id, self._context.describe, self.ref.agent_id, self.ref.turn_id)

    async def result(self) -> Decision:
        """Wait for a started Turn to end. The Decision is `settled` or `closed`, or says why the Turn did not run."""
        refuse_inside_turn()
        goal = (
            await self._ledger.goal(self.ref.goal_id)
            if self.started
            else (await self._context.goal_and_turn(self.ref))[0]
        )
        decision = await self.decision()
        if decision.lease_expires_at or goal.spec.chosen_agent is None:
            return decision  # It is self-driven, so only its host can move it on.
        return await self._finish(goal, launch=True)

    async def should_run(self) -> Decision:
        """Admit this as a self-driven Turn if it may run. Asked again, it renews the lease."""
        refuse_inside_turn()
        goal = await self._ledger.goal(self.ref.goal_id)
        if goal.turns == 0 and needs_baseline(goal):
            await check_baseline(self._context, goal)
        await self._session.run_final_check(goal)
        decision = await admit_self_driven(self._context, self.ref)
        polled = await self._ledger.read(goal.goal_id, polled_todos) if decision.action == "wait" else []
        if polled:
            await poll_waits(self._context, goal.goal_id)
            decision = await admit_self_driven(self._context, self.ref)
        if goal.spec.notify and not goal.place.queue:
            await send_notices(self._context, goal.goal_id, only_if_new=True)
        return decision

    async def submit(self, result: TurnResult | Mapping[str, object] | None = None) -> Decision:
        """Store a self-driven Turn's result and settle it. With no result, settle the stored one."""
        refuse_inside_turn()
        if result is not None:
            await self._store(masked(parse(TurnResult, result, "The result is malformed", MalformedResult)))
        goal, turn = await self._context.goal_and_turn(self.ref)
        if turn.result is None and not turn.ending:
            raise OutOfOrder(f"Turn {turn.turn_id} of Goal {goal.goal_id} has no result yet. Give --result.")
        return await self._finish(goal, launch=False)

    async def _store(self, result: TurnResult) -> None:
        """Take a snapshot of the workspace and store it with the result, unless that result is stored already."""
        context, ref = self._context, self.ref
        async with context.exclusively(*await context.goal_and_turn(ref)):
            if not await self._ledger.read(ref.goal_id, execution.is_new_result, ref, result):
                return
            goal, turn, todo = await context.assignment(ref)
            adopt_shell(context.settings, goal)
            async with context.workspace(goal, turn) as space:
                turn = await prepare(context, ref, space, turn, todo)
                taken = await snapshot_workspace(context, space, turn, result)
                if taken.snapshot:
                    await space.branch.remote.share(taken.snapshot.commit, taken.snapshot.base)
                await self._ledger.change(ref.goal_id, execution.submit, ref, result, taken.snapshot, taken.screening)

    async def spend(self, *, todo_id: str | None = None, replan_obligation_id: str | None = None) -> bool:
        """Finish a Turn whose only step left is `quota_spend`. Return True if this call led to the debit."""
        refuse_inside_turn()
        if (todo_id is None) == (replan_obligation_id is None):
            raise BadInput("Give one of --todo-id and --replan-obligation-id.")
        ref = self.ref
        goal, turn = await self._context.goal_and_turn(ref)
        async with self._context.exclusively(goal, turn):
            owed = await self._ledger.read(ref.goal_id, settlement.owes_spend, ref, todo_id, replan_obligation_id)
            decision = await self._finish(goal, launch=False)
        return owed and decision.settlement is not None and not decision.settlement.remaining

    async def _finish(self, goal: Goal, *, launch: bool, as_visitor: bool = False) -> Decision:
        """See the Turn through its workflow, and then do what its end calls for: the final check and notices."""
        if goal.stop_reason or self._session.is_elsewhere(goal):
            return await self.decision()
        if not goal.place.queue:
            warm_up()
        decision = await finish_turn(await self._session.worker(), goal, self.ref, launch=launch, as_visitor=as_visitor)
        await self._session.run_final_check(goal, as_visitor=as_visitor)
        if goal.spec.notify and not goal.place.queue:
            await send_notices(self._context, goal.goal_id, only_if_new=True)
        return decision
