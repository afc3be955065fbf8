"""The SDK's front door."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Unpack

from turnkeeper.client import options as opts
from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.session import Session, refuse_inside_turn
from turnkeeper.core import steering
from turnkeeper.core.errors import BadInput, Conflict, UnknownGoal
from turnkeeper.core.events import GoalCreated
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.spec import Options
from turnkeeper.core.status import Status
from turnkeeper.core.values import checked_id, parse
from turnkeeper.ledger.audit import AuditReport, audit_goal
from turnkeeper.settings import Settings
from turnkeeper.workspace import functions, git
from turnkeeper.workspace.branch import Branch, refuse_if_name_is_taken


@asynccontextmanager
async def connect(*, home: str | Path | None = None, ledger: str | None = None) -> AsyncIterator["Keeper"]:
    """Open Turnkeeper, by the environment's settings unless these are given.

    On the way out, a step that this process has begun is finished; after an exception it is ended,
    and runs again later.
    """
    session, at_once = Session(Settings.from_environment(home, ledger)), True
    try:
        yield Keeper(session)
        at_once = False
    finally:
        await session.close(at_once=at_once)


class Keeper:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def home(self) -> Path:
        return self._session.settings.home

    def goal(self, goal_id: str) -> GoalHandle:
        return GoalHandle(self._session, checked_id("Goal", goal_id))

    async def create_goal(
        self,
        objective: str | None = None,
        *,
        goal_id: str | None = None,
        todos: Sequence[str] = (),
        folder: str | Path = ".",
        require_agent: bool = False,
        **options: Unpack[opts.GoalOptions],
    ) -> GoalHandle:
        """Create a Goal, or give an existing one these options. Nothing runs."""
        refuse_inside_turn()
        code = {option: value for option, value in options.items() if callable(value)}
        names = {option: functions.name_of(function, option) for option, function in code.items()}
        named = {"objective": objective, "goal": goal_id, "todo": todos or None, **options, **names}
        given = parse(Options, {name: value for name, value in named.items() if value is not None}, "Bad option")
        if not Path(folder).is_dir():
            raise BadInput(f"There is no folder {folder}.")
        here = opts.project_folder(Path(folder).resolve())
        known = await self._known(goal_id)
        filed = opts.read_config(known.place.folder if known else here)
        # The file's objective, Todos and id describe one Goal, and say nothing of another.
        is_another = goal_id != filed.goal and (filed.goal or (known and known.spec.objective != filed.objective))
        if objective not in (None, filed.objective) or (goal_id and is_another):
            filed = filed.without("objective", "todo", "goal")
        titles = given.todo or filed.todo
        subject = next((o.objective for o in (given, filed) if "objective" in o.model_fields_set), "\n".join(titles))
        if goal_id is None:
            if not subject and not filed.goal:
                raise BadInput("Say what to do: give an objective, or --goal ID to carry on with a Goal.")
            goal_id = filed.goal or opts.default_goal_id(here, subject)
            known = await self._known(goal_id)
        if not known and not subject:
            raise UnknownGoal(goal_id)

        spec = steering.settings_for(known, given, filed)
        if require_agent and spec.chosen_agent is None:
            given.agent = spec.agent = opts.installed_agent()
        place = known.place if known else Place(folder=here) if spec.in_place else await git.locate(here)
        if known and objective and known.spec.objective != spec.objective and place.folder != here:
            raise Conflict(f"Goal {goal_id} already exists, in {place.folder}. Choose another --goal ID.")
        for agent in spec.all_agents:
            if require_agent or not known or agent not in known.spec.all_agents:
                await opts.refuse_missing_agent(agent, spec, place, known.head if known else place.start)
        for option, function in code.items():
            functions.register(goal_id, names[option], function)
        if place.checkout and not known:
            await refuse_if_name_is_taken(git.Git(here), f"turnkeeper/{goal_id}")

        created = GoalCreated(
            goal_id=goal_id, nonce=secrets.token_hex(3), spec=spec, place=place, filed=steering.fingerprint(filed)
        )
        ledger = self._session.ledger
        changes = await ledger.create(created, lambda books: steering.configure(books, given, filed, titles))
        if place.checkout and not known:
            await Branch(await ledger.goal(goal_id)).tip()
        return GoalHandle(self._session, goal_id, changes, filed)

    async def _known(self, goal_id: str | None) -> Goal | None:
        with suppress(UnknownGoal):
            return None if goal_id is None else await self._session.ledger.goal(checked_id("Goal", goal_id))
        return None

    async def goals(self) -> list[Status]:
        """Every Goal, without its Todos."""
        return [await self.goal(goal_id).status(todo_limit=0) for goal_id in await self._session.ledger.positions()]

    async def audit(self, goal_id: str | None = None) -> AuditReport:
        """Check one Goal's history, or every Goal's, against the receipt contract."""
        ledger, report = self._session.ledger, AuditReport()
        goal_ids = list(await ledger.positions())
        if goal_id is not None and goal_id not in goal_ids:
            raise UnknownGoal(goal_id)
        for each in [goal_id] if goal_id else goal_ids:
            await ledger.query(partial(audit_goal, goal_id=each, report=report), report)
        return report

    async def temporal_ui(self) -> str | None:
        """The embedded server's UI, which this starts if need be. None on a server of your own."""
        return (await self._session.runtime()).ui

    async def serve(self, drain: asyncio.Event | None = None) -> None:
        """Be a standing worker for every Goal, until `drain` is set and the running Turns have finished."""
        from turnkeeper.worker.standing import serve_all

        refuse_inside_turn()
        await serve_all(await self._session.runtime(), drain or asyncio.Event())

    async def down(self) -> bool:
        """Stop the embedded server, and say whether it was up. Nothing is lost."""
        from turnkeeper.worker.server import EmbeddedServer

        refuse_inside_turn()
        return await EmbeddedServer(self._session.settings).stop()
