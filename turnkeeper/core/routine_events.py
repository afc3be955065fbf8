"""The events of a routine, and what they do to its state. `events` says why none is ever renamed."""

from datetime import datetime

from turnkeeper.core.events import Event
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.routine_models import Routine, RoutineSpec, RoutineState, Run, SeenIssue


class MadeByRoutine(Event):
    """This Goal is a run of the routine with this name, and counts against its caps."""

    name: str


class RoutineEvent(Event):
    """The base of the events in a routine's own history."""


class RoutineDefined(RoutineEvent):
    """The routine was added, or added again with other options. `place` is where its Goals work."""

    name: str
    routine: RoutineSpec
    place: Place


class RoutineSwitched(RoutineEvent):
    """The routine was paused, resumed or removed."""

    state: RoutineState


class RoutineFired(RoutineEvent):
    """The routine makes a Goal. It is recorded first, so that a retry after a crash makes the same one."""

    run: Run


class IssuePassedOver(RoutineEvent):
    """This labelling of an issue starts nothing."""

    number: int
    labelling: int
    reason: str


class RoutineTroubled(RoutineEvent):
    """The routine cannot fire for this reason or, with None, can again."""

    reason: str | None


def apply(goal: Goal, event: RoutineEvent, now: datetime) -> None:
    """Apply an event to the routine that `goal` is the template of."""
    if isinstance(event, RoutineDefined) and goal.routine is None:
        goal.routine = Routine(name=event.name, spec=event.routine, since=now)
    routine = goal.routine
    assert routine
    match event:
        case RoutineDefined():
            if routine.state == "removed" or routine.spec.every != event.routine.every:
                routine.since = now
            routine.spec, routine.trouble, goal.place = event.routine, None, event.place
            routine.state = "active" if routine.state == "removed" else routine.state
        case RoutineSwitched():
            routine.state, routine.since, routine.trouble = event.state, now, None
        case RoutineFired(run=run):
            routine.runs, routine.latest, routine.since = routine.runs + 1, run, max(routine.since, now)
            if run.issue:
                routine.issues[run.issue.number] = SeenIssue(labelling=run.issue.labelling, goal_id=run.goal_id)
        case IssuePassedOver():
            earlier = routine.issues.get(event.number)
            routine.issues[event.number] = SeenIssue(
                labelling=event.labelling, goal_id=earlier.goal_id if earlier else None, passed_over=event.reason
            )
        case RoutineTroubled():
            routine.trouble = event.reason
