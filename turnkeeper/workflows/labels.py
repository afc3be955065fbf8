"""What the Temporal UI shows of a Turn. It is ids and fixed words, never a user's or an agent's text."""

from datetime import timedelta

from temporalio import workflow

from turnkeeper.core.payloads import Admission, TurnRef

with workflow.unsafe.imports_passed_through():
    from turnkeeper.activities.search_attributes import GOAL, STEP, STUCK

_SUMMARIES = {
    "execute": "The agent works on {}",
    "validate": "The checks judge the work on {}",
    "writeback": "The work on {} lands",
    "quota_spend": "The Turn is charged",
}
_NOT_ADMITTED = {
    "terminal_no_followup": "**Terminal stop.** The Goal has ended, so this run launched nothing and cost nothing.",
    "paused": "**Held.** The Goal is stopped, and goes on after `turnkeeper resume`.",
}
# Writing a search attribute costs the server a few percent of an instant Turn, and nobody can look at one so soon.
_WORTH_LABELLING = timedelta(seconds=2)


class TurnLabels:
    """Keeps a Turn's details and search attributes up to date. Create it inside the Turn's workflow."""

    def __init__(self, turn: TurnRef) -> None:
        self._turn = turn
        # Setting an attribute that the namespace lacks would block the workflow. So they are set only if it was
        # started with them, or once a worker that has found them there has sent `stuck`.
        self._shown_step = workflow.info().typed_search_attributes.get(STEP)
        self._step, self._was_flagged = "admit", False
        self._began = workflow.now()

    def begin_step(self, step: str, admission: Admission) -> str:
        """Show that the Turn is at this step, and return a summary for the step's activity."""
        goal_id, is_first = self._turn.goal_id, self._step == "admit"
        self._step = step
        workflow.set_current_details(
            f"The Turn for `{admission.binding}` is at **{step}**.\n\n"
            f"- Its output: `turnkeeper logs {goal_id} --turn {admission.effect_id}`\n"
            f"- If it does not move: `turnkeeper stuck {goal_id}`"
        )
        is_outdated = self._shown_step not in (None, step)
        if self._was_flagged or (is_outdated and (is_first or workflow.now() - self._began > _WORTH_LABELLING)):
            self._write_attributes(stuck=False)
        return _SUMMARIES[step].format(admission.binding)

    def finish(self, admission: Admission, outcome: str) -> None:
        """Show how this run ended."""
        if outcome in _NOT_ADMITTED or not admission.effect_id:
            details = _NOT_ADMITTED.get(outcome, f"This Turn was not admitted. The Decision was **{outcome}**.")
        else:
            details = (
                f"The Turn for `{admission.binding}` is **{outcome}**.\n\n"
                f"- Its output: `turnkeeper logs {self._turn.goal_id} --turn {admission.effect_id}`"
            )
        workflow.set_current_details(details)

    def set_stuck(self, stuck: bool) -> None:
        self._was_flagged = True
        self._write_attributes(stuck=stuck)

    def _write_attributes(self, *, stuck: bool) -> None:
        self._shown_step = self._step
        workflow.upsert_search_attributes(
            [GOAL.value_set(self._turn.goal_id), STEP.value_set(self._step), STUCK.value_set(stuck)]
        )
