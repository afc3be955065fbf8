"""The workflow of one Turn: admit it, run the agent, and then settle its result in three steps.

Each step first reads from the ledger whether it is still to be done. So this workflow may be retried, reset or started
again at any moment, and the Turn resumes at its unfinished step.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from turnkeeper.core.payloads import Admission, StepInput, TurnInput
from turnkeeper.workflows import timeouts
from turnkeeper.workflows.labels import TurnLabels

with workflow.unsafe.imports_passed_through():
    from turnkeeper.activities.definitions import Activities

Step = Callable[[Activities, StepInput], Awaitable[str]]


@workflow.defn
class TurnWorkflow:
    @workflow.init
    def __init__(self, input: TurnInput) -> None:
        self._input, self._labels = input, TurnLabels(input.turn)
        self._must_wake_goal = False

    @workflow.run
    async def run(self, input: TurnInput) -> str:
        admission = await workflow.execute_local_activity_method(
            Activities.admit,
            input.turn,
            start_to_close_timeout=timeouts.LEDGER_TIMEOUT,
            retry_policy=timeouts.step_retries(),
        )
        # A Turn that is not admitted has no steps. So the run that follows a Goal's last Turn, which is called the
        # terminal stop, only reports that the Goal has ended.
        outcome = admission.action
        for step in (Activities.execute, Activities.validate, Activities.writeback, Activities.quota_spend):
            if step.__name__ in admission.steps:
                outcome = await self._run_step(step, admission)
                if outcome != "settle":
                    break  # The Turn has settled or closed, or a stop holds it until a later run.
        self._labels.finish(admission, outcome)
        if self._must_wake_goal:
            with suppress(FailureError):  # The Goal's workflow has ended.
                await workflow.get_external_workflow_handle(input.goal.workflow_id).signal("wake")
        return outcome

    async def _run_step(self, step: Step, admission: Admission) -> str:
        """Run one step as an activity, retrying it without end. It returns `settle` if the Turn is to go on."""
        name = step.__name__
        is_agent = step is Activities.execute or (step is Activities.validate and admission.validates_with_agents)
        return await workflow.execute_activity_method(
            step,
            StepInput(self._input.turn, admission.effect_id),
            activity_id=name,
            summary=self._labels.begin_step(name, admission),
            task_queue=self._input.goal.queue("agents" if is_agent else "settlement"),
            start_to_close_timeout=timeouts.NO_DEADLINE,
            heartbeat_timeout=timeouts.heartbeat_timeout(for_agent=is_agent),
            retry_policy=timeouts.step_retries(),
        )

    @workflow.signal
    def wake_goal_at_end(self) -> None:
        """Sent by a run of the Goal's workflow that is not this Turn's parent, and so would not hear of its end."""
        self._must_wake_goal = True

    @workflow.signal
    def stuck(self, stuck: bool) -> None:
        """Sent by a worker that has seen this Turn get stuck. The next step clears that."""
        self._labels.set_stuck(stuck)

    @workflow.signal
    def moving_again(self) -> None:
        """The opposite of `stuck`. It has a name of its own because the Temporal UI's timeline shows only the name."""
        self._labels.set_stuck(False)
