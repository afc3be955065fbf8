"""Routines: stored options from which a Goal is made at each due time, or for each labelled issue.

Theory of operation
-------------------

The ledger keeps a routine as it keeps a Goal, under the id `NAME.routine`. That Goal is only a template: it has the
settings and the place, is never run, and is left out of every list. So a routine is locked, exported and replayed by
the code that does so for Goals.

A Temporal Schedule asks the routine to fire, and so does a worker that finds it overdue. Neither decides anything. The
ledger says whether a time is due: it is if it lies between `since` and now. Firing moves `since` up to now, which makes
one run of all the times that were missed, and makes being asked twice harmless.
"""

from datetime import datetime

from turnkeeper.core import configuring, frontier, pull_requests, steering
from turnkeeper.core import routine_events as ev
from turnkeeper.core.cron import next_due
from turnkeeper.core.decision import decide, is_at_rest
from turnkeeper.core.errors import BadInput
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.routine_models import Routine, RoutineSpec, RoutineState, Run
from turnkeeper.core.spec import GoalSpec, NewTodo, Options
from turnkeeper.core.text import head, one_line

_MAX_ISSUE_TEXT = 70_000


class UnknownRoutine(BadInput):
    code = "unknown_routine"

    def __init__(self, name: str) -> None:
        super().__init__(f"There is no routine {name!r}. List them with: turnkeeper routine list")


def of(template: Goal) -> Routine:
    assert template.routine
    return template.routine


def define(state: GoalState, name: str, spec: RoutineSpec, place: Place) -> None:
    """Add the routine, or change it. Repeating it changes nothing."""
    known = state.goal.routine
    if known is None or known.state == "removed" or (known.spec, state.goal.place) != (spec, place):
        state.record(ev.RoutineDefined(name=name, routine=spec, place=place))


def switch(state: GoalState, wanted: RoutineState) -> None:
    """Pause, resume or remove the routine. Times that fall due while it is paused are not made up for."""
    routine = of(state.goal)
    if routine.state == "removed":
        raise UnknownRoutine(routine.name)
    if routine.state != wanted:
        state.record(ev.RoutineSwitched(state=wanted))


def next_time(routine: Routine) -> datetime | None:
    """Return the first due time that has not been dealt with. It is in the past if the routine is overdue."""
    return next_due(routine.spec.every, routine.since) if routine.spec.every and routine.state == "active" else None


def holds_up_next_run(state: GoalState, routine: Routine) -> bool:
    """Say whether this Goal, the routine's latest, keeps the next from starting.

    One issue's question does not hold up the other issues. A timed run's does, since the next would ask it again.
    """
    waits_for_answer = bool(state.open_gates()) and not state.unfinished() and decide(state).action == "wait"
    return not is_at_rest(state) and not (routine.spec.label and waits_for_answer)


def record_run(state: GoalState, seen: Routine, run: Run) -> bool:
    """Record a run, and say so, unless the routine has fired or been changed since it was `seen`."""
    now = of(state.goal)
    if (now.runs, now.spec, now.since, now.state) != (seen.runs, seen.spec, seen.since, "active"):
        return False
    state.record(ev.RoutineFired(run=run))
    return True


def pass_over(state: GoalState, number: int, labelling: int, reason: str) -> None:
    seen = of(state.goal).issues.get(number)
    if seen is None or seen.labelling != labelling:
        state.record(ev.IssuePassedOver(number=number, labelling=labelling, reason=reason))


def record_trouble(state: GoalState, reason: str | None) -> None:
    if of(state.goal).trouble != (reason := reason and one_line(reason, 600)):
        state.record(ev.RoutineTroubled(reason=reason))


def settings_of(template: Goal, run: Run) -> GoalSpec:
    """Return the settings of a run's Goal. An issue gives the objective's words, and nothing else."""
    spec, own = template.spec, of(template).spec
    changes: dict[str, object] = {}
    if run.issue:
        changes["objective"] = "\n\n".join(filter(None, [run.issue.title, own.objective]))
    if own.cap_cost:  # A Limit also ends an agent that is running, which a cap does not.
        changes["max_cost"] = min(spec.max_cost or own.cap_cost.allowed, own.cap_cost.allowed)
    return spec.model_copy(update=changes)


def begin(state: GoalState, routine: Routine, run: Run, import_plan: configuring.PlanImport | None) -> None:
    """Give a run's new Goal its Todos and its pull request, and start it. Repeating it changes nothing."""
    if state.last_seq > 1:
        return
    state.record(ev.MadeByRoutine(name=routine.name))
    if target := routine.spec.target:
        pull_requests.want(state, target.model_copy(update={"issue": run.issue.number if run.issue else None}))
    if issue := run.issue:
        source = f"This is {issue.url}, which {issue.labelled_by} has picked for you. It says:"
        detail = f"{source}\n\n{head(issue.text, _MAX_ISSUE_TEXT)}" if issue.text else f"This is {issue.url}."
        frontier.add_todo(state, NewTodo(title=issue.title, detail=detail))
    configuring.configure(state, Options(), None, routine.spec.todos, import_plan)
    steering.start(state)
