"""Bringing the base branch into the Goal's branch, by a merge that is checked like any other commit.

It costs no launch unless it has conflicts or fails a check, and then it becomes a Todo. To a Turn that lands meanwhile,
the merge is like a person's commit, and a crash at any point only means that it is made again.
"""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.judging import judge
from turnkeeper.core import catching_up
from turnkeeper.core.errors import Delay
from turnkeeper.core.models import Goal, Snapshot
from turnkeeper.core.spec import Merging
from turnkeeper.workspace import starting_points
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.folder import Interrupted
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.workspace import Workspace


async def _candidates(branch: Branch, goal: Goal, *, base_only: bool) -> list[tuple[str, str | None]]:
    """Return the branches to keep up with, each with its commit.

    A Goal with a pull request merges only what its forge calls for. The owner's own copy of the base branch may have
    commits that they have not published, and each merge would have CI and reviewers start again.
    """
    pull = goal.watched_pull_request
    names = [goal.branch if goal.is_diverted and not base_only else None, None if pull else goal.followed_branch]
    found = [(name, await branch.remote.find(name)) for name in names if name]
    return found + [(each.branch, each.commit) for each in (pull.to_merge.values() if pull else ())]


async def _missing(context: ActivityContext, goal: Goal, head: str | None, *, base_only: bool) -> list[Merging]:
    """Return the branches that have commits which `head` lacks. By default that is the tip of the Goal's work.

    While the Goal is diverted, a person's commits to its own branch must be brought in too.
    """
    branch, found = Branch(context.settings, goal), []
    for name, commit in await _candidates(branch, goal, base_only=base_only):
        if commit is None or commit in (goal.approved_head, goal.place.start, goal.merged_base):
            continue
        head = head or (await branch.tip()).commit
        await branch.fetch(commit)
        shared = await branch.store.git.maybe("merge-base", commit, head)
        if shared not in (None, commit) and await context.ledger.read(goal.goal_id, catching_up.may_try, commit):
            found.append(Merging(branch=name, commit=commit))
    return found


async def is_behind(context: ActivityContext, goal: Goal, head: str, *, base_only: bool = False) -> bool:
    return bool(await _missing(context, goal, head, base_only=base_only))


async def catch_up(context: ActivityContext, space: Workspace) -> None:
    """Merge what the Goal's branch lacks, using the workspace's check tree."""
    async with locked(space.state.parent / "catch-up.lock"):  # Lanes that start together need only one merge.
        space.update_goal(await context.ledger.goal(space.goal.goal_id))
        while space.tree and not await _merge_missing(context, space):
            pass
        if space.goal.is_behind or space.goal.was_reopened:
            space.update_goal(await context.ledger.change(space.goal.goal_id, catching_up.record_caught_up))


async def _merge_missing(context: ActivityContext, space: Workspace) -> bool:
    """Merge each missing branch. Return False if the Goal has gone over to its other branch, which needs that too."""
    name = space.goal.work_branch
    for merging in await _missing(context, space.goal, None, base_only=False):
        space.update_goal(await _merge(context, space, merging))
        if space.goal.work_branch != name:
            return False
    return True


async def _merge(context: ActivityContext, space: Workspace, merging: Merging) -> Goal:
    goal, branch = space.goal, space.branch
    await branch.fetch_refs()
    tip, commit = await branch.tip(), merging.commit
    if not await branch.store.is_ancestor(tip.commit, merging.commit):
        message = f"Merge branch '{merging.branch}' into {goal.branch}\n"
        tree = await space.check_tree.check_out(tip.commit)
        merge = await starting_points.merge(tree, tip.commit, merging.commit, message)
        if merge.conflicts:
            return await context.ledger.change(goal.goal_id, catching_up.add_merge_todo, merging, merge.conflicts, None)
        commit = merge.commit
    # Once a replan has passed the final check, nothing else would run that on the merge.
    final_check = goal.spec.final_check if goal.covered_version == goal.frontier_version else None
    commands = list(dict.fromkeys(filter(None, [goal.spec.check, final_check])))
    runs = await judge(context, space, commit, commit, commands)  # As its own base, it has no agent's change.
    if runs is None:
        raise Interrupted
    if failed := next((run for run in runs if not run.passed), None):
        return await context.ledger.change(goal.goal_id, catching_up.add_merge_todo, merging, [], failed)
    if in_use := (await branch.tip()).in_use:
        raise Delay(f"{merging.branch} cannot be merged in, because {goal.work_branch} {in_use}")
    landing = Snapshot(commit=commit, base=tip.commit)
    landing = landing if commit == merging.commit else await branch.signed_if_wanted(landing)
    await branch.advance(landing, None)
    flakes = sum(run.flakes for run in runs)
    now = await context.ledger.change(
        goal.goal_id, catching_up.record_merge, merging, branch.name, landing.commit, flakes
    )
    if goal.is_diverted and not now.is_diverted:  # All was approved during the checks.
        await branch.delete(landing.commit)
    return now
