"""What the Temporal UI shows of a workflow. It is ids and fixed words, never a user's or an agent's text."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from turnkeeper.core.payloads import TurnRef

GOAL = SearchAttributeKey.for_keyword("TurnkeeperGoal")
STEP = SearchAttributeKey.for_keyword("TurnkeeperStep")
STUCK = SearchAttributeKey.for_bool("TurnkeeperStuck")

STEP_SUMMARIES = {
    "execute": "The agent works",
    "validate": "The checks judge the work",
    "writeback": "The work lands on the branch",
    "quota_spend": "The Turn is charged",
}


def turn_summary(turn: TurnRef) -> str:
    return f"Turn `{turn.turn_id}` of Goal `{turn.goal_id}`"


def of_goal(goal_id: str, searchable: bool) -> TypedSearchAttributes:
    """Setting an attribute that the namespace lacks would block the workflow."""
    return TypedSearchAttributes([SearchAttributePair(GOAL, goal_id)] if searchable else [])


class Labels:
    """A Turn's search attributes and details.

    Each write costs the server a few percent of a Turn. So the step is kept up only once the reconciler has
    flagged the Turn, which it does, as stuck or not, for any whose step lasts half a minute.
    """

    def __init__(self, turn: TurnRef) -> None:
        self._turn, self._step, self._is_flagged = turn, "admit", False

    def enter(self, step: str, effect_id: str | None) -> None:
        self._step, goal_id = step, self._turn.goal_id
        workflow.set_current_details(
            f"`{effect_id}` is at **{step}**.\n\n"
            f"- Its output: `turnkeeper logs {goal_id} --turn {effect_id}`\n"
            f"- If it does not move: `turnkeeper stuck {goal_id}`"
        )
        if self._is_flagged:
            self.flag(stuck=False)

    def flag(self, *, stuck: bool) -> None:
        self._is_flagged = True
        workflow.upsert_search_attributes(
            [GOAL.value_set(self._turn.goal_id), STEP.value_set(self._step), STUCK.value_set(stuck)]
        )
