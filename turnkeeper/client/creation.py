"""Creates a Goal, or changes the options of one that exists. Every check is made before anything is written."""

import os
import re
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from turnkeeper import agents
from turnkeeper.activities.owner_commands import apprise_target
from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.options import default_goal_id, project_folder, read_config
from turnkeeper.client.placement import known_place, new_place, publish_branch
from turnkeeper.client.plan_files import load_plan, vanished_plans
from turnkeeper.client.session import Session
from turnkeeper.core import configuring, pull_requests, steering
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.errors import BadInput, CannotRun, Conflict, UnknownGoal
from turnkeeper.core.events import GoalCreated
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.routine_models import checked_goal_id
from turnkeeper.core.spec import GoalSpec, Options
from turnkeeper.plans.importing import take_plan
from turnkeeper.plans.plan import Plan
from turnkeeper.runner.programs import can_run, missing_program, program_of
from turnkeeper.runner.sandbox import require_sandbox
from turnkeeper.workspace import git
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.setup import committed_setup, may_come_with_lock_file
lazy from turnkeeper.client.pull_request_target import target_for


async def create(session: Session, from_caller: Options, folder: Path, *, to_run: bool) -> GoalHandle:
    """Find or create the Goal that the options name, apply them, and return a handle that lists the changes.

    With `to_run`, the Goal is about to run, so this also picks an agent if it has none, and checks that the sandbox and
    the check commands can work on this machine.
    """
    if not folder.is_dir():
        raise BadInput(f"There is no folder {folder}.")
    here = project_folder(folder.resolve())
    if from_caller.plan and from_caller.plan.partition("#")[0] != "-":
        from_caller.plan = str(folder.resolve() / Path(from_caller.plan).expanduser())
    goal_id, known = await _identify(session, from_caller, here)
    from_file = configuring.applicable_part(read_config(known.place.folder if known else here), from_caller, known)
    if not known and not _subject(from_caller, from_file):
        raise UnknownGoal(goal_id)
    source = from_caller.plan or from_file.plan
    plan = load_plan(source, known.place.folder if known else here) if source else None
    import_plan = None
    if plan:
        _take_defaults(plan, known, from_caller, from_file)
        import_plan = partial(take_plan, plan=plan, vanished=vanished_plans(known))
    return await establish(session, goal_id, known, here, from_caller, from_file, import_plan, to_run=to_run)


async def establish(
    session: Session,
    goal_id: str,
    known: Goal | None,
    here: Path,
    from_caller: Options,
    from_file: Options,
    import_plan: Callable[[GoalState], list[str]] | None,
    *,
    to_run: bool,
) -> GoalHandle:
    """Check a Goal's options and record them. `known` is the Goal if it exists, and `import_plan` adds its Todos."""
    spec, place, remarks = await checked_settings(session, goal_id, known, here, from_caller, from_file, to_run=to_run)
    target = await target_for(session, spec, place, known, is_asked=from_caller.pr) if spec.pr else None
    await publish_branch(session, goal_id, place, known)

    def configure(state: GoalState) -> list[str]:
        if known and place != known.place:
            steering.move(state, place)
        if target:
            pull_requests.want(state, target)
        reachable_file = from_file if place.folder.is_dir() else None
        titles = from_caller.todo or from_file.todo
        return configuring.configure(state, from_caller, reachable_file, titles, import_plan)

    file_fingerprint = configuring.fingerprint(from_file)
    created = GoalCreated(goal_id=goal_id, nonce=secrets.token_hex(3), spec=spec, place=place, filed=file_fingerprint)
    changes = await session.ledger.create(created, configure)
    if not known:
        session.settings.make_goal_folder(await session.ledger.goal(goal_id))  # See `Settings.baseline_folder`.
    if known and place != known.place:
        remarks.append(f"The Goal's branch now lives on {place.remote}.")
    elif place.checkout and not place.remote and not known:
        await Branch(session.settings, await session.ledger.goal(goal_id)).tip()
    return GoalHandle(session, goal_id, remarks + changes, from_file)


async def checked_settings(
    session: Session,
    goal_id: str,
    known: Goal | None,
    here: Path,
    from_caller: Options,
    from_file: Options,
    *,
    to_run: bool,
) -> tuple[GoalSpec, Place, list[str]]:
    """Return a Goal's settings and its place, with remarks on them, or refuse what cannot work. Nothing is written."""
    spec = configuring.settings_for(known, from_caller, from_file, agents.ADAPTERS)
    if spec.notify and not (known and known.spec.notify == spec.notify):
        apprise_target(spec.notify)
    if to_run and spec.chosen_agent is None:
        from_caller.agent = spec.agent = _installed_agent()
    if known:
        place, remarks = await known_place(session, known, from_caller.remote), list[str]()
    else:
        place, remarks = await new_place(session, goal_id, spec, here, from_caller.remote or from_file.remote)
    if (
        known
        and known.spec.objective != spec.objective
        and from_caller.objective == spec.objective
        and place.folder != here
    ):
        raise Conflict(f"Goal {goal_id} already exists, in {place.folder}. Choose another --goal ID.")
    if to_run and not place.queue:
        require_sandbox(spec, place)
    head = known.head if known else place.start
    for agent in spec.all_agents(agents.ADAPTERS):
        # This machine cannot see a cluster worker's programs, or the commits of a branch that lives on a remote.
        if not (place.queue or (known and place.remote)) and (
            to_run or not known or agent not in known.spec.all_agents(agents.ADAPTERS)
        ):
            await _refuse_missing_agent(agent, spec, place, head)
    if place.folder.is_dir():
        await _refuse_unsound_checks(spec, place, place.start if place.remote else head, to_run and not place.queue)
    return spec, place, remarks


def _subject(from_caller: Options, from_file: Options) -> str:
    """Return the text that the default Goal id is derived from: the objective, else the plan, else the Todos."""
    stated = (options.objective for options in (from_caller, from_file) if "objective" in options.model_fields_set)
    plan = from_caller.plan or from_file.plan
    return next(stated, _plan_subject(plan) if plan else "\n".join(from_caller.todo or from_file.todo))


def _plan_subject(plan: str) -> str:
    """Return a plan's path. A reading of a Markdown file is left off, so that picking one finds the same Goal."""
    return os.path.normpath(re.sub(r"(?i)(\.md|\.markdown)#[^/.]*$", r"\1", plan))


def _take_defaults(plan: Plan, known: Goal | None, from_caller: Options, from_file: Options) -> None:
    """Take the objective and the check from the plan, unless the owner has given them."""
    if not known and "objective" not in from_caller.model_fields_set | from_file.model_fields_set:
        title = f": {plan.title}" if plan.title else ""
        from_caller.objective = f"Finish the tasks in {Path(plan.source).name}{title}"
    if plan.check and not (from_caller.check or from_file.check or (known and known.spec.check)):
        from_caller.check = plan.check


async def _identify(session: Session, from_caller: Options, here: Path) -> tuple[str, Goal | None]:
    """Return the id of the Goal that is meant, and the Goal itself if it already exists."""
    goal_id = from_caller.goal
    if goal_id is None:
        from_file = configuring.applicable_part(read_config(here), from_caller, None)
        if not (subject := _subject(from_caller, from_file)) and from_file.goal is None:
            try:
                goal_id = await session.goal_in(here)
            except BadInput:
                advice = "give an objective or --plan FILE, or --goal ID to carry on with a Goal"
                raise BadInput(f"Say what to do: {advice}.") from None
            return goal_id, await session.ledger.goal(goal_id)
        in_place = from_caller.in_place or from_file.in_place
        root = here if in_place else git.repository_top(here) or here
        if from_file.plan and subject == _plan_subject(from_file.plan):
            subject = os.path.normpath(here / subject)
        subject = subject.removeprefix(f"{root}/")
        goal_id = from_file.goal or await _moved_goal_id(session, root, subject) or default_goal_id(root, subject)
    with suppress(UnknownGoal):
        goal = await session.ledger.goal(checked_goal_id(goal_id))
        return goal_id, await session.context.follow_repository(goal, here)
    return goal_id, None


async def _moved_goal_id(session: Session, root: Path, subject: str) -> str | None:
    """Find the Goal that this subject made before the repository was moved, since a default id depends on the path."""
    for goal in await session.ledger.goals():
        first = goal.place.first_checkout or goal.place.checkout
        is_named = first and first != root and goal.goal_id == default_goal_id(first, subject)
        if is_named and (await session.context.follow_repository(goal, root)).place.checkout == root:
            return goal.goal_id
    return None


def _installed_agent() -> str:
    """Return the one agent program that is on PATH, or refuse if there are none or several."""
    found = [name for name in agents.PROGRAMS if shutil.which(name)]
    if len(found) == 1:
        return found[0]
    if found:
        installed = ("Both " if len(found) == 2 else "") + " and ".join(found)
        options = agents.choices([f"--agent {name}" for name in found])
        raise BadInput(f"{installed} are installed. Choose one with {options}.")
    raise BadInput(
        f"Neither {' nor '.join(agents.PROGRAMS)} is installed. "
        f"Install one, or give --agent {agents.GENERAL_PROTOCOL}:CMD or --agent-command."
    )


async def _is_committed(folder: Path, head: str, path: str) -> bool:
    return await git.Git(folder).maybe("cat-file", "-e", f"{head}:./{path}") is not None


async def _refuse_missing_agent(agent: AgentChoice, spec: GoalSpec, place: Place, head: str | None) -> None:
    """Raise `CannotRun` if a Turn would not find the agent's program."""
    program = program_of(agent.command) if agent.command else agent.kind
    if not program or agent.kind in agents.IN_PROCESS or (spec.setup and agent.command and not program.startswith("/")):
        return  # There is no program, or the set-up may install it.
    if not await can_run(program, place.folder):
        raise CannotRun(f"The agent program {program!r} was not found, or is not executable.")
    if head and "/" in program and not program.startswith("/") and not await _is_committed(place.folder, head, program):
        raise CannotRun(
            f"The agent program {program!r} is not committed, so a Turn's workspace would not have it. "
            "Give its full path."
        )


async def _refuse_unsound_checks(spec: GoalSpec, place: Place, head: str | None, to_run: bool) -> None:
    """Refuse a check whose program is missing, or that names a file of the owner's checkout by its full path."""
    has_setup = spec.setup or await committed_setup(place, head)
    for option, command in {"--check": spec.check, "--done-when": spec.done_when}.items():
        program = await missing_program(command, place.folder) if to_run and not has_setup else None
        if program and not (place.checkout and may_come_with_lock_file(command, place.folder)):
            raise CannotRun(f"{option} cannot be run: there is no program {program!r}. Mend it, or add --setup.")
        if not (command and place.checkout and head):
            continue
        for path in re.findall(re.escape(str(place.checkout)) + r"""(?:/([^\s'";&|<>:)]*)|(?![\w.-]))""", command):
            if await _is_committed(place.checkout, head, path):
                raise BadInput(
                    f"{option} names {place.checkout / path}, so it would judge your checkout and not the "
                    f"Turn's work. Give the path relative to {place.folder}."
                )
