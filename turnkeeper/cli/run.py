"""`run`, `goal create` and `watch`: the commands that start a Goal and follow it."""

from collections.abc import Callable
lazy import asyncio

import typer

from turnkeeper.cli.goal_argument import GoalId
from turnkeeper.cli.goal_options import given_options
from turnkeeper.cli.output import Json, call, report, say
from turnkeeper.cli.signals import until_signalled
from turnkeeper.cli.status import describe
from turnkeeper.cli.todos import DryRun, show_plan
from turnkeeper.core.errors import BadInput
from turnkeeper.core.text import first_few, last_lines, one_line
lazy from turnkeeper.cli.live_view import following, is_live
lazy from turnkeeper.client.goal import GoalHandle, Preflight
lazy from turnkeeper.client.keeper import Keeper
lazy from turnkeeper.logs import log

_LEAVING = "No longer watching. The workers carry on, until: turnkeeper stop GOAL"


def run(context: typer.Context, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Create a Goal unless it exists, and drive it until it ends."""
    options = given_options(context)
    if dry_run:
        if "plan" not in options:
            raise BadInput("--dry-run shows how a plan is read, so it needs --plan FILE.")
        show_plan(options["plan"], as_json)
        return
    goal_id, todos = options.pop("goal", None), options.pop("todo", ())
    detach, no_wait = options.pop("detach", None), options.pop("no_wait", None)
    only_create = context.info_name == "create"

    async def work(keeper: Keeper) -> int:
        handle = await keeper.create_goal(goal_id=goal_id, todos=todos, require_agent=not only_create, **options)
        tell = progress_printer(as_json, handle.goal_id)
        for change in handle.changes:
            tell(change)
        if only_create:
            status = await handle.status(todo_limit=None if as_json else 10)
            report(as_json, status, describe(status))
            return 0
        assert handle.from_file
        wait = not (handle.from_file.no_wait if no_wait is None else no_wait)
        return await _run(keeper, handle, as_json, wait, handle.from_file.detach if detach is None else detach)

    raise typer.Exit(call(work, logs=not only_create or as_json))


def progress_printer(as_json: bool, goal_id: str) -> Callable[[str], None]:
    """Return the function that prints progress. With `--json` it logs instead, to keep stdout for the JSON value."""
    if not as_json:
        return say
    return lambda line: log.info(line, goal=goal_id)


def _some_of(paths: list[str]) -> str:
    return ", ".join(first_few(paths, 10))


def _warnings(found: Preflight) -> list[str]:
    """Describe what the preflight found that the owner should know before work begins."""
    lines = []
    if found.default_setup:
        lines.append(f"Set-up, from the lock file: {found.default_setup}")
    if found.reviewer:
        lines.append(
            f"Each Turn is reviewed by {one_line(found.reviewer)}, which takes one more launch. "
            "Choose another with --reviewer NAME, or none with --no-review."
        )
    if found.uncommitted:
        lines.append(f"The Goal will not see these uncommitted files: {_some_of(found.uncommitted)}")
    if found.ignored:
        lines.append(f"It will not see these ignored files, unless you give --copy GLOB: {_some_of(found.ignored)}")
    if found.cannot_sign:
        lines.append(f"Nothing will land until this is mended: {found.cannot_sign}")
    if found.failing_check:
        lines.append(
            f"Before any work, the check {found.failing_check.verdict}. Nothing lands until it passes. If that "
            "will take several Turns, give it as --done-when; if the workspace lacks something, add --setup."
        )
        lines += [f"  {line}" for line in last_lines(found.failing_check.output, 12)]
    return lines


async def _run(keeper: Keeper, goal: GoalHandle, as_json: bool, wait: bool, detach: bool) -> int:
    """Say where the Goal works, and then run it: in this process, in the background, or on a cluster's workers."""
    tell = progress_printer(as_json, goal.goal_id)
    starting = asyncio.ensure_future(keeper.temporal_ui())  # The server starts while the check runs.
    try:
        found = await goal.preflight()
    finally:
        await asyncio.wait([starting])
        starting.exception()
    ui = starting.result()
    where = f"on the branch {found.branch}" if found.branch else f"in {found.folder}"
    where += f" of {found.remote}" if found.remote else ""
    where += f", by the workers of {found.task_queue}" if found.task_queue else ""
    tell(f"Goal {goal.goal_id} works {where}")
    for line in ([f"Temporal UI: {ui}"] if ui else []) + _warnings(found):
        tell(line)
    if found.task_queue:
        await goal.start()
        status = await goal.status(todo_limit=None if as_json and detach else 0)
        if status.no_worker:
            tell(status.no_worker)
        if detach:
            report(
                as_json,
                {**status.model_dump(mode="json"), "temporal_ui": ui},
                f"Follow it with: turnkeeper watch {goal.goal_id}",
            )
            return 0
    if detach:
        pid, log = await goal.detach(wait=wait)
        facts = {**(await goal.status()).model_dump(mode="json"), "pid": pid, "log": log, "temporal_ui": ui}
        report(as_json, facts, f"Running as process {pid}. Follow it with: turnkeeper watch {goal.goal_id}")
        return 0
    async with following(goal, tell, as_json):
        farewell = _LEAVING if found.task_queue else "Finishing the running Turn. Press Ctrl-C again to end it at once."
        await until_signalled(lambda drain: goal.run(wait=wait, drain=drain), lambda: tell(farewell))
    return await _print_summary(goal, as_json, temporal_ui=ui)


async def _print_summary(goal: GoalHandle, as_json: bool, **more: object) -> int:
    """Print the Goal's status, and return the exit code: 0 if the Goal has ended, and otherwise 3."""
    status = await goal.status(todo_limit=None if as_json else 0)
    report(as_json, {**status.model_dump(mode="json"), **more}, f"\n{describe(status)}")
    return 0 if status.action == "terminal_no_followup" else 3


def watch(goal: GoalId, as_json: Json = False) -> None:
    """Follow a Goal that another process runs, until it comes to rest. Ctrl-C leaves it running."""

    async def work(keeper: Keeper) -> int:
        handle, tell = keeper.goal(goal), progress_printer(as_json, goal)
        now = await handle.status(todo_limit=0)
        async with following(handle, tell, as_json):
            needs_headline = now.state == "ready" or not is_live(as_json)
            tell(f"Watching Goal {goal}. {now.headline}" if needs_headline else f"Watching Goal {goal}")
            await until_signalled(handle.wait, lambda: None)
        return await _print_summary(handle, as_json)

    raise typer.Exit(call(work, logs=True))
