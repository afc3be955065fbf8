"""What a Goal needs next: which Turns its workflow should start, and what the workers around it should know."""

from dataclasses import dataclass
from itertools import count

from turnkeeper.core import events as ev
from turnkeeper.core import limits, pull_requests, review
from turnkeeper.core.admission import admit
from turnkeeper.core.decision import AT_REST, decide, found_nothing, has_checks_due
from turnkeeper.core.forge_events import PullRequestEvent
from turnkeeper.core.goal_state import GoalState, ref_of
from turnkeeper.core.models import Goal, Todo, Turn
from turnkeeper.core.payloads import MANAGED_AGENT, Agenda, BackgroundJob, Role, TurnRef
from turnkeeper.core.routine_events import RoutineEvent
from turnkeeper.core.unapproved import next_advance

_NEVER_NEWS = (
    ev.TurnEvent,
    ev.NoticeQueued,
    ev.NoticeTried,
    ev.RestAnnounced,
    ev.BaselineChecked,
    PullRequestEvent,
    RoutineEvent,
)
# The kinds of event that can come from outside a Goal's workflow, and change what it should do.
NEWS: list[type[ev.Event]] = [
    ev.QuotaVoided,
    *(kind for kind in ev.KINDS.values() if not issubclass(kind, _NEVER_NEWS)),
]


def is_news(event: ev.Event) -> bool:
    """Say whether an event of a kind in `NEWS` is a reason to wake the workflow. A Turn closing its Todo is none."""
    return not (isinstance(event, ev.TodoClosed) and event.author == "agent")


def awaiting_work(state: GoalState) -> list[Turn]:
    """Return the Turns that need a workflow. A crash, a resume or a wiped Temporal store can leave one without."""
    return [] if state.goal.stop_reason else [turn for turn in state.unfinished() if turn.managed or turn.owes_steps]


def roles_needed(state: GoalState) -> set[Role]:
    """Return the roles that workers must have if the Goal is to go on."""
    goal, turns = state.goal, state.unfinished()
    if goal.stop_reason:
        return set()
    has_launch_due = any((turn.managed and not turn.result) or review.needs_agents_worker(goal, turn) for turn in turns)
    if (goal.started and decide(state).action not in AT_REST) or has_launch_due:
        return {"agents", "settlement"}
    has_duties = next_advance(goal) or pull_requests.is_looked_after(state)
    return {"settlement"} if any(turn.owes_steps for turn in turns) or has_duties else set()


def polled_todos(state: GoalState) -> list[Todo]:
    """Return the Todos whose `--wait-for` commands should be tried."""
    return [] if state.goal.stop_reason else [todo for todo in state.todos("waiting") if todo.wait_for]


def agenda(state: GoalState, running: list[TurnRef]) -> Agenda:
    """Decide what the Goal's workflow does next, given the Turns that it is already waiting for.

    It tries out admissions to see how many lanes have work, so call it inside `Ledger.read`, which discards changes.
    """
    goal = state.goal
    if goal.stop_reason:
        return Agenda("paused", last=True)
    # A workflow that an operator has reset may never report its end to its parent, so the ledger is believed.
    running = [ref for ref in running if not ((turn := state.find_turn(ref.agent_id, ref.turn_id)) and turn.has_ended)]
    start = [ref for turn in awaiting_work(state) if (ref := ref_of(goal, turn)) not in running]
    if not start and not running and has_checks_due(state):
        return Agenda("wait", judge=True)
    lanes = [MANAGED_AGENT, *(f"{MANAGED_AGENT}-{number}" for number in range(2, goal.spec.parallel + 1))]
    busy = [ref.agent_id for ref in (*running, *start)]
    free = [lane for lane in lanes if lane not in busy][: max(0, len(lanes) - len(busy))]
    if not free:
        return Agenda("run", start)
    for ref in running:
        if state.find_turn(ref.agent_id, ref.turn_id) is None:  # Its own `admit` is on the way.
            admit(state, ref, managed=True)
    for lane in free:
        ruling = admit(state, fresh := _fresh(state, lane), managed=True)
        if ruling.turn is None:
            break
        start.append(fresh)
    if not start and not running:
        if ruling.action == "terminal_no_followup":
            # The Turn that covered the frontier has only settled. The next one applies terminal stop.
            return Agenda(ruling.action, [fresh], last=True)
        if ruling.action in AT_REST:
            return Agenda(ruling.action, last=True)
    sleep = (ruling.retry_at - state.now).total_seconds() if ruling.retry_at else None
    return Agenda(ruling.action, start, sleep_seconds=sleep)


@dataclass(frozen=True)
class Outlook:
    """How a Goal stands, for the workers and commands that watch it."""

    goal: Goal
    # The Turns that need a workflow, and the number of all that have not ended.
    turns: list[Turn]
    unfinished: int
    # Whether a new Turn or the final check could begin now.
    has_work_to_start: bool
    # Whether nothing more will happen until the owner acts.
    is_at_rest: bool
    # How long it is until a timed wait ends.
    seconds_to_wait: float | None
    is_held_by_pool: bool
    polled_todos: list[str]
    found_nothing: bool

    @property
    def is_idle(self) -> bool:
        return not (self.turns or self.has_work_to_start)

    @property
    def background_jobs(self) -> list[BackgroundJob]:
        """The jobs that should be running beside the Goal's Turns."""
        goal = self.goal
        jobs = [BackgroundJob(goal.goal_id, "poll_waits", todo_id) for todo_id in self.polled_todos if goal.started]
        if goal.notices_waiting:
            jobs.append(BackgroundJob(goal.goal_id, "send_notices"))
        if next_advance(goal):
            jobs.append(BackgroundJob(goal.goal_id, "advance_branch"))
        if pull_requests.must_publish(goal):
            jobs.append(BackgroundJob(goal.goal_id, "publish"))
        if self.found_nothing and not goal.cleared:
            jobs.append(BackgroundJob(goal.goal_id, "clear_quiet_run"))
        return jobs

    @property
    def needs_background_role(self) -> bool:
        """Whether it has background jobs, or is a routine, whose Schedule may start one at any time."""
        routine = self.goal.routine
        return bool(self.background_jobs or (routine and routine.state == "active"))

    @property
    def has_delay(self) -> bool:
        return any(turn.delay for turn in self.turns)


def outlook(state: GoalState) -> Outlook:
    """Describe how the Goal stands. Like `agenda`, call it inside `Ledger.read`."""
    goal, turns, unfinished = state.goal.model_copy(), awaiting_work(state), len(state.unfinished())
    is_held_by_pool, polled = limits.shared_hold(state) is not None, [todo.todo_id for todo in polled_todos(state)]
    is_quiet = found_nothing(state)
    due = agenda(state, [ref_of(goal, turn) for turn in turns])
    has_work = not due.last and bool(due.start or due.judge)
    return Outlook(
        goal,
        turns,
        unfinished,
        has_work,
        due.last,
        due.sleep_seconds,
        is_held_by_pool and not due.last,
        polled,
        is_quiet,
    )


def _fresh(state: GoalState, lane: str) -> TurnRef:
    ids = (f"turn-{number}" for number in count(state.goal.turns + 1))
    return TurnRef(state.goal.goal_id, lane, next(name for name in ids if state.find_turn(lane, name) is None))
