"""Choosing the issue for a routine's next Goal.

Anyone may write an issue. It becomes an order only when someone with write access labels it, and then only as they saw
it: an edit since undoes that, and hidden text is no part of it.
"""

from contextlib import suppress

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import routines
from turnkeeper.core.errors import UnknownGoal
from turnkeeper.core.models import Goal
from turnkeeper.core.routine_models import SeenIssue, TakenIssue
from turnkeeper.core.text import one_line
from turnkeeper.forges.text import visible, without_invisible
from turnkeeper.masking import mask


async def next_issue(context: ActivityContext, template: Goal) -> TakenIssue | None:
    """Return the oldest issue whose labelling is new and can be trusted. Each that cannot is recorded, with why."""
    routine = routines.of(template)
    repository, label = routine.spec.repository, routine.spec.label
    assert repository and label
    forge = context.forges.of(repository)
    for issue in await forge.labelled_issues(label):
        seen = routine.issues.get(issue.number)
        labelling = await forge.new_labelling(issue, label, seen.labelling if seen else None)
        if labelling is None:
            continue
        who = one_line(labelling.by.login, 100)
        if not await forge.can_write(labelling.by):
            reason = f"{who}, who labelled it, is not a person with write access."
        elif labelling.is_edited:
            reason = "It has changed since it was labelled. Read it, and label it again."
        elif seen and await _is_in_hand(context, seen):
            reason = f"Goal {seen.goal_id} is still at it. Comment on its pull request."
        else:
            return TakenIssue(
                number=issue.number,
                labelling=labelling.event,
                labelled_by=who,
                title=one_line(mask(without_invisible(issue.title)), 300) or f"Issue {issue.number}",
                text=visible(issue.body),
                url=issue.html_url,
            )
        await context.ledger.change(template.goal_id, routines.pass_over, issue.number, labelling.event, reason)
    return None


async def _is_in_hand(context: ActivityContext, seen: SeenIssue) -> bool:
    """Say whether an earlier Goal for the issue has a pull request that is open."""
    with suppress(UnknownGoal):
        pull = (await context.ledger.goal(seen.goal_id)).watched_pull_request if seen.goal_id else None
        return bool(pull and pull.number)
    return False
