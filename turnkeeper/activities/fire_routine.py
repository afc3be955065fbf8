"""Firing a routine, if the ledger says that it is due: making one Goal, from the base branch as it is today.

`core/routines.py` has the theory. The run is recorded before its Goal is made, and each firing begins by making the
latest run's Goal if that is missing. So a crash at any point neither loses a run nor repeats one.
"""

import os
import secrets
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import routine_caps, routines, steering
from turnkeeper.core.configuring import PlanImport
from turnkeeper.core.decision import found_nothing
from turnkeeper.core.errors import BadInput, Delay, LedgerFault, Refusal, UnknownGoal
from turnkeeper.core.events import GoalCreated
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.core.routine_models import Routine, Run
from turnkeeper.logs import log
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.git import Git, GitFailed
from turnkeeper.workspace.owners_repository import find_branch
from turnkeeper.workspace.shared_remote import address_of, fetch_objects, remote_tip
lazy from turnkeeper.activities.forge_branch import logged_in
lazy from turnkeeper.activities.labelled_issues import next_issue
lazy from turnkeeper.plans.formats import read_plan
lazy from turnkeeper.plans.importing import take_plan


async def fire_routine(context: ActivityContext, routine_id: str) -> None:
    """Make the routine's next Goal, if one is due and nothing is in its way. A failure is recorded for `status`."""
    template = await context.ledger.goal(routine_id)
    trouble = None
    try:
        await _fire(context, template)
    except LedgerFault:
        raise
    except (Delay, Refusal, OSError) as failure:
        trouble = str(failure)
    except Exception as bug:  # For a Goal that means a stop, which a routine's template would not show.
        log.exception("cannot fire this routine", routine=routine_id)
        trouble = f"Turnkeeper met a fault of its own: {bug!r}."
    if trouble or routines.of(template).trouble:
        await context.ledger.change(routine_id, routines.record_trouble, trouble)


async def _fire(context: ActivityContext, template: Goal) -> None:
    routine, ledger = routines.of(template), context.ledger
    if routine.latest and await is_unmade(context, routine):
        await _make_goal(context, template, routine.latest, await _plan_of(context, template, routine.latest))
    due = routines.next_time(routine)
    if routine.state != "active" or (due and due > ledger.clock()) or await why_held(context, template):
        return
    issue = None if due else await next_issue(context, template)
    if not (due or issue):
        return
    goal_id = await _unused_id(context, f"{routine.name}.{f'issue-{issue.number}' if issue else routine.runs + 1}")
    run = Run(goal_id=goal_id, start=await _todays_base(context, template), due=due, issue=issue)
    import_plan = await _plan_of(context, template, run)
    if await ledger.change(template.goal_id, routines.record_run, routine, run):
        await _make_goal(context, template, run, import_plan)


async def _exists(context: ActivityContext, goal_id: str) -> bool:
    with suppress(UnknownGoal):
        return bool(await context.ledger.position(goal_id))
    return False


async def is_unmade(context: ActivityContext, routine: Routine) -> bool:
    """Say whether a crash has left the latest run without its Goal."""
    return routine.latest is not None and not await _exists(context, routine.latest.goal_id)


async def why_held(context: ActivityContext, template: Goal) -> str | None:
    """Return why the routine may not make a Goal just now, whatever is due, or None."""
    routine = routines.of(template)
    if routine.latest and not await is_unmade(context, routine):
        is_busy = await context.ledger.read(routine.latest.goal_id, routines.holds_up_next_run, routine)
        if is_busy:
            return f"The next run waits for Goal {routine.latest.goal_id}."
    reached = await context.ledger.read(template.goal_id, routine_caps.reached, routine)
    return reached[0] if reached else None


async def _unused_id(context: ActivityContext, wanted: str) -> str:
    ids = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    while await _exists(context, goal_id := next(ids)):
        pass
    return goal_id


async def _todays_base(context: ActivityContext, template: Goal) -> str | None:
    """Return the commit that the base branch is at now, having brought it to where the Goal will look for it."""
    place, target = template.place, routines.of(template).spec.target
    if place.git_dir is None:
        return None
    base = (target.base if target else template.spec.base or place.base_branch or "").removeprefix("origin/")
    if place.remote:
        commit = await remote_tip(Git(Path("/")), place.remote, f"refs/heads/{base}")
    elif target:
        git = await logged_in(context, Git(place.folder), target.repository)
        commit = await _fetched(git, target.repository.git_url, base)
    else:
        commit = await _newest_copy(Git(place.folder), base)
    if commit is None:
        raise BadInput(f"There is no branch {base} to start from any more. Add the routine again, with --base BRANCH.")
    return commit


async def _fetched(git: Git, url: str, branch: str) -> str | None:
    if commit := await remote_tip(git, url, f"refs/heads/{branch}"):
        await fetch_objects(git, url, f"refs/heads/{branch}")
        await git("cat-file", "-e", commit)  # It may have been rewritten between the two.
    return commit


async def _newest_copy(git: Git, branch: str) -> str | None:
    """Return the owner's own branch, or its copy on `origin` if that is simply ahead, as where nobody pulls."""
    local = await find_branch(git, branch)
    with suppress(GitFailed):  # With no pull request to open, being offline is no reason not to work.
        theirs = await _fetched(git, url, branch) if (url := await address_of(git, "origin")) else None
        if theirs and (local is None or await git.maybe("merge-base", "--is-ancestor", local, theirs) is not None):
            return theirs
    return local


async def _plan_of(context: ActivityContext, template: Goal, run: Run) -> PlanImport | None:
    """Read the routine's plan as the run's first commit has it."""
    place, plan = template.place, routines.of(template).spec.plan
    if plan is None:
        return None
    assert place.checkout and run.start
    path, _, reading = plan.partition("#")
    git = Git(place.folder)
    if place.remote:
        await (branch := Branch(context.settings, template)).fetch(run.start)
        git = branch.store.git
    if (text := await git.maybe("cat-file", "blob", f"{run.start}:{path}")) is None:
        raise BadInput(f"The plan {path} is not in the base branch.")
    return partial(take_plan, plan=read_plan(os.fsencode(f"{text}\n"), str(place.checkout / path), reading or None))


async def _make_goal(context: ActivityContext, template: Goal, run: Run, import_plan: PlanImport | None) -> None:
    created = GoalCreated(
        goal_id=run.goal_id,
        nonce=secrets.token_hex(3),
        spec=routines.settings_of(template, run),
        place=template.place.model_copy(update={"start": run.start}),
        filed=template.file_fingerprint,
    )

    def begin(state: GoalState) -> Goal:
        routines.begin(state, routines.of(template), run, import_plan)
        return state.goal

    context.settings.make_goal_folder(await context.ledger.create(created, begin))


async def clear_quiet_run(context: ActivityContext, goal_id: str) -> None:
    """Leave nothing behind of a run that found nothing to do, but its record in the ledger."""

    def clear(state: GoalState) -> None:
        if found_nothing(state):
            steering.clear(state)

    goal, is_quiet = await context.ledger.read(goal_id, lambda state: (state.goal, found_nothing(state)))
    if is_quiet and goal.branch and goal.head:
        branch = Branch(context.settings, goal)
        await branch.make_store()
        tip = await branch.remote.tip()
        if tip and tip.commit == goal.head and not tip.in_use:  # Otherwise a person has a use for it.
            with suppress(GitFailed):  # The remote may forbid deleting.
                await branch.remote.delete(tip.commit)
    await context.ledger.change(goal_id, clear)
