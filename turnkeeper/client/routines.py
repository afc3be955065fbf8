"""Adding, listing, pausing and removing routines. These only write to the ledger, and a worker does the rest."""

import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

lazy import tzlocal

from turnkeeper import agents
from turnkeeper.client.options import project_folder, read_config
from turnkeeper.client.plan_files import load_plan, split_reading
from turnkeeper.client.session import Session
from turnkeeper.core import configuring, cron, routines
from turnkeeper.core.decision import found_nothing
from turnkeeper.core.errors import BadInput, Conflict, UnknownGoal
from turnkeeper.core.events import GoalCreated
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.routine_models import RoutineSpec, RoutineState, is_routine_id, routine_id
from turnkeeper.core.routines import UnknownRoutine
from turnkeeper.core.spec import GoalSpec, Options
from turnkeeper.core.text import head
from turnkeeper.core.values import parse
from turnkeeper.views.routine import RoutineStatus
from turnkeeper.views.status import status
from turnkeeper.worker.liveness import missing_standing_worker
lazy from turnkeeper.activities.fire_routine import why_held
lazy from turnkeeper.client.creation import checked_settings
lazy from turnkeeper.client.pull_request_target import repository_of, target_for

# The options of `run` that make no sense for a routine.
NOT_FOR_ROUTINES = ("goal", "detach", "no_wait")


def _id_of(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", name, re.ASCII):
        raise BadInput(f"{head(name, 80)!r} cannot be a routine's name: use up to 60 letters, digits, '-' and '_'.")
    return routine_id(name)


async def _template(session: Session, name: str) -> Goal | None:
    with suppress(UnknownGoal):
        return await session.ledger.goal(_id_of(name))
    return None


async def add(session: Session, name: str, own: Mapping[str, object], given: Options, folder: Path) -> RoutineStatus:
    """Add a routine, or change the given options of one that exists. `own` has the fields of `RoutineSpec` to set."""
    if unfit := given.model_fields_set & set(NOT_FOR_ROUTINES):
        raise BadInput(f"A routine cannot have --{min(unfit).replace('_', '-')}.")
    if not folder.is_dir():
        raise BadInput(f"There is no folder {folder}.")
    goal_id, stored, here = _id_of(name), await _template(session, name), project_folder(folder.resolve())
    known = stored if stored and routines.of(stored).state != "removed" else None
    if known and known.place.folder != here and (given.model_fields_set or own.keys() & {"every", "label"}):
        raise Conflict(f"The routine {name} already exists, in {known.place.folder}. Give the command there.")
    routine = _routine_spec(routines.of(known).spec if known else None, own, given)
    from_file = read_config(known.place.folder if known else here).without("objective", "todo", "plan", "goal")
    if routine.label and not known and "pr" not in given.model_fields_set | from_file.model_fields_set:
        given.pr = True
    if given.plan:
        plan = load_plan(given.plan, folder)
        given.check = given.check or from_file.check or (known.spec.check if known else None) or plan.check
        if not (known or routine.objective):
            given.objective = f"Finish the tasks in {Path(plan.source).name}"
    spec, place, _ = await checked_settings(session, goal_id, known, here, given, from_file, to_run=True)
    routine = await _placed(session, routine, spec, place, known)
    if given.plan:
        routine.plan = _plan_in_repository(given.plan, folder, place)

    def define(state: GoalState) -> None:
        configuring.replace_settings(state, spec, from_file)
        configuring.join_pool(state, known.spec if known else GoalSpec(), given)
        routines.define(state, name, routine, place)

    filed = configuring.fingerprint(from_file)
    created = GoalCreated(goal_id=goal_id, nonce=secrets.token_hex(3), spec=spec, place=place, filed=filed)
    await session.ledger.create(created, define)
    return await describe(session, goal_id)


def _routine_spec(known: RoutineSpec | None, own: Mapping[str, object], given: Options) -> RoutineSpec:
    """Merge what is given into what the routine has. One kind of trigger replaces the other."""
    changes = dict(own)
    if changes.keys() & {"every", "label"}:
        changes = {"every": None, "label": None} | changes
    if isinstance(every := changes.get("every"), str) and every.strip() and not cron.has_zone(every):
        changes["every"] = f"{every} {_local_zone()}"
    if "objective" in given.model_fields_set:
        changes["objective"] = given.objective
    if given.todo or given.plan:
        changes |= {"todos": given.todo, "plan": given.plan}
    routine = parse(RoutineSpec, (dict(known) if known else {}) | changes, "Bad routine")
    if routine.every and not (routine.objective or routine.todos or routine.plan):
        raise BadInput("Say what the routine is to do: give an objective, --todo TEXT or --plan FILE.")
    if routine.label and routine.plan:
        raise BadInput("A routine with --label takes its work from issues, so it cannot have --plan.")
    return routine


def _local_zone() -> str:
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except LookupError, ValueError:
        raise BadInput("This machine's time zone has no name. End --every with one, such as Europe/Berlin.") from None


async def _placed(
    session: Session, routine: RoutineSpec, spec: GoalSpec, place: Place, known: Goal | None
) -> RoutineSpec:
    """Return the routine with its forge, having refused what could never run."""
    if routine.cap_cost:
        capped = Options(**{**dict(spec), "max_cost": routine.cap_cost.allowed})
        try:
            configuring.settings_for(None, capped, Options(), agents.ADAPTERS)
        except BadInput as refusal:
            raise BadInput(str(refusal).replace("--max-cost", "--cap-cost")) from None
    if place.checkout and not (spec.base or place.base_branch or spec.pr):
        raise BadInput("Each run starts from a branch, and none is checked out. Give --base BRANCH.")
    if known and not place.folder.is_dir():  # A cluster's routine is being changed from another machine.
        return routine
    target = await target_for(session, spec, place, None, is_asked=True) if spec.pr else None
    repository = await repository_of(spec, place) if routine.label else None
    return routine.model_copy(update={"target": target, "repository": repository})


def _plan_in_repository(plan: str, folder: Path, place: Place) -> str:
    """Return the plan's path from the top of the repository, with its reading if it has one."""
    name, reading = split_reading(plan, folder)
    file = (folder / Path(name).expanduser()).resolve()
    if not (place.checkout and file.is_file() and file.is_relative_to(place.checkout)):
        raise BadInput("Each run reads its plan from the base branch, so --plan must be one file of the repository.")
    return f"{file.relative_to(place.checkout)}{f'#{reading}' if reading else ''}"


async def switch(session: Session, name: str, state: RoutineState) -> RoutineStatus:
    if await _template(session, name) is None:
        raise UnknownRoutine(name)
    await session.ledger.change(routine_id(name), routines.switch, state)
    return await describe(session, routine_id(name))


async def listed(session: Session) -> list[RoutineStatus]:
    found = [await describe(session, each) for each in await session.ledger.positions() if is_routine_id(each)]
    return [routine for routine in found if routine.state != "removed"]


async def describe(session: Session, goal_id: str) -> RoutineStatus:
    def latest_state(state: GoalState) -> str:
        return "found nothing to do" if found_nothing(state) else status(state, session.settings.workspace, 0).state

    found, template = await session.ledger.read(goal_id, lambda state: (RoutineStatus.of(state), state.goal))
    if found.latest_goal:
        with suppress(UnknownGoal):  # It is just being made.
            found.latest_state = await session.ledger.read(found.latest_goal, latest_state)
    if found.state == "active":
        found.held = await why_held(session.context, template)
        found.no_worker = await missing_standing_worker(session.context, template)
    return found
