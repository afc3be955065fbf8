"""The entry point of the SDK: `connect`, and the `Keeper` that it yields."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import BinaryIO, get_args

lazy from temporalio.client import Client

from turnkeeper.client import options as opts
from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.session import Session, refuse_inside_turn
from turnkeeper.core.errors import BadInput, UnknownGoal
from turnkeeper.core.payloads import Role
from turnkeeper.core.routine_models import checked_goal_id, is_routine_id
from turnkeeper.core.spec import Options
from turnkeeper.core.values import checked_id
from turnkeeper.runner import functions
from turnkeeper.settings import DEFAULT_QUEUE, Settings
from turnkeeper.views.status import State, Status
lazy from turnkeeper.activities.search_attributes import register
lazy from turnkeeper.client import planning, routines
lazy from turnkeeper.client.commit_audit import audit_commits
lazy from turnkeeper.client.config_template import Starter, write_starter
lazy from turnkeeper.client.creation import create
lazy from turnkeeper.client.doctor import Finding, examine
lazy from turnkeeper.client.stuck_turns import retry, stuck_turns
lazy from turnkeeper.ledger import transfer
lazy from turnkeeper.ledger.audit import AuditReport, audit_goal
lazy from turnkeeper.ledger.replay import Imported
lazy from turnkeeper.views.routine import RoutineStatus
lazy from turnkeeper.worker.address import workflow_link, workflows_page
lazy from turnkeeper.worker.server import EmbeddedServer
lazy from turnkeeper.worker.standing_worker import serve
lazy from turnkeeper.worker.stuck import StuckTurn

DEFAULT_MAX_AGENTS, DEFAULT_MAX_SETTLEMENTS = 4, 16


@asynccontextmanager
async def connect(
    *, home: str | Path | None = None, ledger: str | None = None, temporal: Client | None = None
) -> AsyncIterator[Keeper]:
    """Open Turnkeeper. Whatever is not given here is read from the environment.

    Leaving the block waits for the steps that this process is running. If an exception leaves it, they are ended at
    once instead, and a later worker runs them again.
    """
    session, at_once = Session(Settings.from_environment(home, ledger), temporal), True
    try:
        yield Keeper(session)
        at_once = False
    finally:
        await session.close(at_once=at_once)


def _parse_options(values: Mapping[str, object]) -> Options:
    """Validate the options that were given. A function is stored by its name."""
    names = {option: functions.name_of(value, option) for option, value in values.items() if callable(value)}
    given = {option: value for option, value in values.items() if value is not None}
    return opts.parse_options(given | names, "Bad option")


def _register_functions(goal_id: str, values: Mapping[str, opts.OptionValue]) -> None:
    for option, value in values.items():
        if callable(value):
            functions.register(goal_id, functions.name_of(value, option), value)


class Keeper:
    """Creates and finds Goals, and does what concerns the whole ledger. Get one from `connect`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def home(self) -> Path:
        return self._session.settings.home

    @property
    def ledger_name(self) -> str:
        """Where the ledger is, without any password."""
        return self._session.ledger.database.name

    def goal(self, goal_id: str) -> GoalHandle:
        return GoalHandle(self._session, checked_goal_id(goal_id))

    async def create_goal(
        self,
        objective: str | None = None,
        *,
        goal_id: str | None = None,
        todos: Sequence[str] = (),
        plan: str | Path | None = None,
        folder: str | Path = ".",
        require_agent: bool = False,
        **options: opts.OptionValue,
    ) -> GoalHandle:
        """Create a Goal, or give an existing one these options. Nothing runs."""
        refuse_inside_turn()
        named = {"objective": objective, "goal": goal_id, "todo": todos or None, "plan": plan and str(plan)}
        goal = await create(self._session, _parse_options(named | options), Path(folder), to_run=require_agent)
        _register_functions(goal.goal_id, options)
        return goal

    async def plan(
        self,
        objective: str,
        output: str | Path,
        *,
        folder: str | Path = ".",
        watch: planning.Watcher = nullcontext,
        **options: opts.OptionValue,
    ) -> planning.WrittenPlan:
        """Have the agent read the repository in `folder`, and write a task file there. Nothing else changes.

        `watch` is given the Goal that meters the launch, and returns a context that lasts while the agent works.
        """
        refuse_inside_turn()
        path = Path(folder, Path(output).expanduser()).absolute()
        planning.refuse_unwritable(path)
        given = _parse_options({"objective": objective, **options})
        goal = await planning.planning_goal(self._session, given, Path(folder))
        _register_functions(goal.goal_id, options)
        return await planning.write_plan(self._session, goal, path, watch)

    async def add_routine(
        self,
        name: str,
        objective: str | None = None,
        *,
        every: str | None = None,
        label: str | None = None,
        cap_launches: str | None = None,
        cap_cost: str | None = None,
        todos: Sequence[str] = (),
        plan: str | Path | None = None,
        folder: str | Path = ".",
        **options: opts.OptionValue,
    ) -> RoutineStatus:
        """Add a routine, or give an existing one these options. A standing worker makes its Goals and runs them."""
        refuse_inside_turn()
        if any(callable(value) for value in options.values()):
            raise BadInput("A routine outlives this program, so its agent and its checks cannot be functions.")
        named = {"objective": objective, "todo": todos or None, "plan": plan and str(plan)}
        own = {"every": every, "label": label, "cap_launches": cap_launches, "cap_cost": cap_cost}
        own = {field: value for field, value in own.items() if value is not None}
        return await routines.add(self._session, name, own, _parse_options(named | options), Path(folder))

    async def routines(self) -> list[RoutineStatus]:
        return await routines.listed(self._session)

    async def pause_routine(self, name: str) -> RoutineStatus:
        refuse_inside_turn()
        return await routines.switch(self._session, name, "paused")

    async def resume_routine(self, name: str) -> RoutineStatus:
        refuse_inside_turn()
        return await routines.switch(self._session, name, "active")

    async def remove_routine(self, name: str) -> RoutineStatus:
        """Remove a routine. The Goals that it has made go on."""
        refuse_inside_turn()
        return await routines.switch(self._session, name, "removed")

    async def goal_ids(self) -> list[str]:
        return [goal_id for goal_id in await self._session.ledger.positions() if not is_routine_id(goal_id)]

    async def goal_here(self, folder: str | Path = ".") -> GoalHandle:
        """Return the Goal of the repository that a folder is in. It is refused unless there is just one."""
        return self.goal(await self._session.goal_in(Path(folder)))

    async def goals(self) -> list[Status]:
        """Return the status of every Goal, without its Todos. Those that need the owner come first.

        A routine's Goals that have been cleared, as those that found nothing to do are, are left out.
        """
        goals = [goal for goal in await self._session.ledger.goals() if not (goal.made_by and goal.cleared)]
        found = [await self.goal(goal.goal_id).status(todo_limit=0) for goal in goals]
        return sorted(found, key=lambda status: get_args(State).index(status.state))

    def apart(self) -> AbstractAsyncContextManager[Keeper]:
        """Open another connection with the same settings. It has its own worker, which stops when it is closed."""
        settings = self._session.settings
        return connect(home=settings.home, ledger=settings.ledger, temporal=self._session.temporal)

    async def init(self, folder: str | Path = ".") -> Starter:
        """Write a first `turnkeeper.toml`."""
        refuse_inside_turn()
        return write_starter(Path(folder))

    async def doctor(self, folder: str | Path = ".") -> list[Finding]:
        """Check this machine's programs and settings, and say how to mend whatever is wrong."""
        refuse_inside_turn()
        return await examine(self._session, Path(folder).resolve())

    def workflow_linker(self) -> Callable[[str], str | None]:
        """Return a function from a workflow id to its page in the Temporal UI, if known. It starts no server."""
        return lambda workflow_id: workflow_link(workflows_page(self._session.settings), workflow_id)

    async def audit(self, goal_id: str | None = None) -> AuditReport:
        """Check one Goal's history, or every Goal's, against the receipt contract and against git."""
        ledger, report = self._session.ledger, AuditReport()
        for each in await self._positions(goal_id):
            known = len(report.problems)
            await ledger.query(partial(audit_goal, goal_id=each, report=report), report)
            if len(report.problems) == known:  # A damaged history cannot say which commits to look for.
                await audit_commits(self._session, each, report)
        return report

    async def _positions(self, goal_id: str | None) -> dict[str, int]:
        """Return the number of the last event of one Goal, or of every Goal, by id."""
        positions = await self._session.ledger.positions()
        if goal_id is not None and goal_id not in positions:
            raise UnknownGoal(goal_id)
        return positions if goal_id is None else {goal_id: positions[goal_id]}

    async def export(self, target: str | Path | BinaryIO, goal_id: str | None = None) -> dict[str, int]:
        """Write every Goal's events, or one's, to a new file or a stream. Returns how many each Goal has."""
        positions = await self._positions(goal_id)
        with transfer.new_file(Path(target)) if isinstance(target, str | Path) else nullcontext(target) as file:
            await transfer.export(self._session.ledger, positions, file)
        return positions

    async def import_events(self, source: str | Path | BinaryIO) -> Imported:
        """Add an export to the ledger, whole or not at all."""
        refuse_inside_turn()
        if not isinstance(source, str | Path):
            return await transfer.import_file(self._session.ledger, source, "the input")
        try:
            file = Path(source).open("rb")  # noqa: SIM115
        except OSError as error:
            raise BadInput(f"{source} cannot be read: {error.strerror}.") from None
        with file:
            return await transfer.import_file(self._session.ledger, file, str(source))

    async def stuck(self, goal_id: str | None = None) -> list[StuckTurn]:
        """Return the Turns that are not getting on, and the Goals that have no worker."""
        return [turn for each in await self._positions(goal_id) for turn in await stuck_turns(self._session, each)]

    async def retry(self, effect_id: str) -> str | None:
        """Try a stuck Turn's step again now. If no worker is there to do that, return a message that says so."""
        refuse_inside_turn()
        return await retry(self._session, effect_id)

    async def register(self) -> list[str]:
        """Add the search attributes that the Temporal namespace lacks, and name them."""
        refuse_inside_turn()
        return await register((await self._session.worker()).client)

    async def temporal_ui(self) -> str | None:
        """Return the address of the Temporal UI, if it is known. This starts the embedded server if need be."""
        return (await self._session.worker()).connection.ui

    async def serve(
        self,
        drain: asyncio.Event | None = None,
        *,
        queue: str | None = None,
        max_agents: int | None = None,
        max_settlements: int | None = None,
        listen: str | None = None,
    ) -> None:
        """Be a standing worker, until `drain` is set and what is running has finished.

        With a maximum of 0, that role is left to other workers.
        """
        refuse_inside_turn()
        session, settings = self._session, self._session.settings
        queue = checked_id("task queue", queue) if queue else settings.queue
        # Only a shared ledger implies the default queue. A worker with a private one could not do that queue's tasks.
        queue = queue or (DEFAULT_QUEUE if settings.has_postgres else None)
        slots: dict[Role, int] = {
            "agents": DEFAULT_MAX_AGENTS if max_agents is None else max_agents,
            "settlement": DEFAULT_MAX_SETTLEMENTS if max_settlements is None else max_settlements,
        }
        slots = {role: count for role, count in slots.items() if count}
        await serve(session.context, session.temporal, queue, slots, drain or asyncio.Event(), listen=listen)

    async def down(self) -> bool:
        """Stop the embedded server, and say whether it was up. Nothing is lost."""
        refuse_inside_turn()
        return await EmbeddedServer(self._session.settings).stop()
