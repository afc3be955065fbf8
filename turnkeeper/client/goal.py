"""One Goal, for its owner."""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from turnkeeper.activities.goal_checks import check_baseline, needs_baseline
from turnkeeper.client.options import TodoOptions, todo_fields
from turnkeeper.client.plan_files import load_plan, vanished_plans
from turnkeeper.client.session import Session, refuse_inside_turn
from turnkeeper.client.turn import TurnHandle
from turnkeeper.core import admission, frontier, importing, settlement, steering
from turnkeeper.core.agenda import roles_needed
from turnkeeper.core.books import Books, ref_of
from turnkeeper.core.envelope import Decision
from turnkeeper.core.errors import BadInput
from turnkeeper.core.events import Entry
from turnkeeper.core.models import CheckRun, Goal
from turnkeeper.core.refs import Role, TurnRef
from turnkeeper.core.spec import NewTodo, Options, Remark
from turnkeeper.core.status import GateView, Status, TodoView, status
from turnkeeper.core.values import checked_id, parse
from turnkeeper.ledger import board
from turnkeeper.worker.attendance import absence
from turnkeeper.workspace import functions, git
from turnkeeper.workspace.output import LOG_NAMES, log_files, read_log

# The agent id of a Turn that a program starts without naming one.
DEFAULT_AGENT_ID = "sdk"
_FOLLOW_SECONDS = 0.1


@dataclass(frozen=True)
class Preflight:
    """What the owner should know before walking away."""

    branch: str | None
    folder: Path
    uncommitted: list[str]
    failing_check: CheckRun | None
    remote: str | None
    task_queue: str | None


@dataclass(frozen=True)
class TurnLogs:
    number: int
    effect_id: str
    files: list[Path]
    # The ends of the logs that workers have shared, by name.
    tails: dict[str, str]

    def read(self) -> dict[str, str]:
        """Each log's text: `setup`, `agent` and `check`."""
        texts = self.tails | {file.stem: read_log(file) for file in self.files}
        return {name: texts[name] for name in LOG_NAMES if name in texts}


class GoalHandle:
    def __init__(
        self, session: Session, goal_id: str, changes: Sequence[str] = (), filed: Options | None = None
    ) -> None:
        self.goal_id = goal_id
        # What `create_goal` changed or came upon, as sentences, and the `turnkeeper.toml` that it read.
        self.changes, self.filed = list(changes), filed
        self._session, self._site, self._ledger = session, session.site, session.ledger

    async def status(self, *, todo_limit: int | None = None) -> Status:
        """With a `todo_limit`, only that many Todos of each state are listed."""

        def look(books: Books) -> tuple[Status, Goal, set[Role]]:
            return status(books, self._session.settings.workspace, todo_limit), books.goal, roles_needed(books)

        found, goal, roles = await self._ledger.read(self.goal_id, look)
        found.no_worker = await absence(self._site, goal, roles)
        return found

    async def todo(self, todo_id: str) -> TodoView:
        return await self._ledger.read(self.goal_id, lambda books: TodoView.of(books.todo(todo_id)))

    async def should_run(self, turn_id: str | None = None, *, agent_id: str | None = None) -> Decision:
        """The Decision. With a `turn_id` it admits a self-driven Turn; with none it writes nothing."""
        if turn_id is not None:
            return await self.turn(turn_id, agent_id=agent_id).should_run()
        if agent_id is not None:
            checked_id("agent", agent_id)
        return await self._ledger.read(self.goal_id, self._site.describe, agent_id)

    def turn(self, turn_id: str, *, agent_id: str | None = None) -> TurnHandle:
        agent_id = checked_id("agent", DEFAULT_AGENT_ID if agent_id is None else agent_id)
        return TurnHandle(self._session, TurnRef(self.goal_id, agent_id, checked_id("Turn", turn_id)))

    async def start_turn(self, turn_id: str, *, agent_id: str | None = None) -> TurnHandle:
        """Start one Turn of the Goal's own agent. The same id again is the same Turn."""
        from turnkeeper.worker.turns import start_turn

        turn = self.turn(turn_id, agent_id=agent_id)
        goal, turn.started = await self._ready(), True
        # Admitted here and now, it is safe in the ledger whatever becomes of Temporal or of this program.
        ruling = await self._ledger.change(self.goal_id, admission.admit, turn.ref, managed=True)
        if ruling.action not in ("settled", "closed"):
            await start_turn(await self._session.runtime(), goal, turn.ref, launch=True)
        return turn

    async def preflight(self) -> Preflight:
        """Run `--check` once on the untouched code, unless that has been done. `run` begins with this."""
        goal = await self._ready()
        checkout, baseline = goal.place.checkout, goal.baseline
        is_news = baseline and not baseline.passed and not goal.agent_dones
        return Preflight(
            goal.branch,
            goal.place.folder,
            await git.uncommitted(checkout) if checkout and (checkout / ".git").exists() else [],
            baseline if is_news else None,
            goal.place.remote,
            goal.place.queue,
        )

    async def _ready(self) -> Goal:
        refuse_inside_turn()
        goal = await self._ledger.goal(self.goal_id)
        if goal.spec.chosen_agent is None:
            raise BadInput(f"Goal {self.goal_id} is self-driven. To run it, give --agent or --agent-command.")
        if goal.place.queue:  # Its workers have the agent and the check, and try both before the first launch.
            return goal
        if self._session.is_elsewhere(goal):
            raise BadInput(f"Goal {self.goal_id} runs only on the machine that has {goal.place.folder}.")
        for name in (goal.spec.agent, goal.spec.check, goal.spec.done_when):
            if name and functions.is_function(name):
                functions.find(self.goal_id, name)
        if needs_baseline(goal):
            await check_baseline(self._site, goal)
            goal = await self._ledger.goal(self.goal_id)
        return goal

    async def run(self, *, wait: bool = True, drain: asyncio.Event | None = None) -> Decision:
        """Run Turns until the Goal ends, halts or is stopped, and return that Decision.

        Without `wait` it returns as soon as nothing can run. Setting `drain` lets the running Turn finish
        and then returns. Cancelling ends the agent at once, and a later `run` carries on.
        """
        from turnkeeper.worker.goals import run_goal

        goal = await self._ready()
        await self._session.give_verdict(goal)  # The owner may have mended the branch by hand.
        runtime = await self._session.runtime()
        await self._ledger.change(self.goal_id, steering.start)
        await run_goal(runtime, goal, wait=wait, drain=drain or asyncio.Event())
        return await self.should_run()

    async def start(self) -> None:
        """Leave the Goal to standing workers, and return at once."""
        await self._ready()
        await self._ledger.change(self.goal_id, steering.start)

    async def detach(self, *, wait: bool = True) -> tuple[int, Path]:
        """Carry on in a process of its own, with this one's environment. Returns its id and its log."""
        settings, goal = self._session.settings, await self._ready()
        log = settings.make_goal_folder(goal) / "run.log"
        command = [sys.executable, "-Pm", "turnkeeper", "run", f"--goal={self.goal_id}", "--no-detach"]
        with log.open("ab") as output:
            process = subprocess.Popen(
                [*command, "--wait" if wait else "--no-wait"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=settings.environment(),
                start_new_session=True,
            )
        return process.pid, log

    async def add_todo(self, title: str, **options: Unpack[TodoOptions]) -> TodoView:
        refuse_inside_turn()
        todo = parse(NewTodo, todo_fields(title, options), "Bad Todo")
        return TodoView.of(await self._ledger.change(self.goal_id, steering.add_todo, todo))

    async def edit_todo(self, todo_id: str, *, title: str | None = None, **options: Unpack[TodoOptions]) -> TodoView:
        refuse_inside_turn()
        changes = todo_fields(title, options)
        return TodoView.of(await self._ledger.change(self.goal_id, steering.edit_todo, todo_id, changes))

    async def move_todo(self, todo_id: str, *, before: str | None = None) -> TodoView:
        """Put a Todo ahead of another, or of all."""
        refuse_inside_turn()
        return TodoView.of(await self._ledger.change(self.goal_id, steering.move_todo, todo_id, before))

    async def import_plan(self, path: str | Path) -> list[str]:
        """Add and update Todos from a task file, and say what changed."""
        refuse_inside_turn()
        vanished = vanished_plans(await self._ledger.goal(self.goal_id))
        return await self._ledger.change(self.goal_id, importing.take_plan, load_plan(path), vanished)

    async def wake(self, todo_id: str | None = None) -> list[str]:
        """End one Todo's wait, whatever it is for; or that of all which are asleep or that the agent put off."""
        refuse_inside_turn()
        return await self._ledger.change(self.goal_id, steering.wake, todo_id)

    async def skip_todo(self, todo_id: str, reason: str = "The owner skipped it.") -> TodoView:
        refuse_inside_turn()
        return TodoView.of(await self._ledger.change(self.goal_id, frontier.skip_todo, todo_id, _remark(reason)))

    async def answer(self, gate_id: str, text: str | None = None, *, approve: bool = False) -> GateView:
        """Answer in words, or approve. Words turn down a change to protected paths."""
        refuse_inside_turn()
        if approve == (text is not None):
            raise BadInput("Give an answer, or --approve, but not both.")
        words = None if text is None else _remark(text)
        return GateView.of(await self._ledger.change(self.goal_id, steering.answer, gate_id, words))

    async def note(self, text: str) -> None:
        """Leave a note for the next Turn alone."""
        refuse_inside_turn()
        await self._ledger.change(self.goal_id, steering.leave_note, _remark(text))

    async def stop(self) -> Decision:
        """End running agents and hold every Turn that has a result, until `resume`."""
        refuse_inside_turn()
        await self._ledger.change(self.goal_id, steering.stop)
        return await self.should_run()

    async def resume(self) -> Decision:
        """Lift a stop or a stall, and settle the Turns that were held. It launches no agent."""

        def lift(books: Books) -> list[TurnRef]:
            steering.resume(books)
            return [ref_of(books.goal, turn) for turn in books.unfinished() if turn.owes_steps]

        refuse_inside_turn()
        for ref in await self._ledger.change(self.goal_id, lift):
            await TurnHandle(self._session, ref).submit()
        await self._session.give_verdict(await self._ledger.goal(self.goal_id))
        return await self.should_run()

    async def void(self, effect_id: str) -> bool:
        """Refund one debit. False if it had been refunded before."""
        refuse_inside_turn()
        return await self._ledger.change(self.goal_id, settlement.void, effect_id)

    async def position(self) -> int:
        """The number of the Goal's latest event."""
        await self._ledger.goal(self.goal_id)
        return (await self._ledger.positions())[self.goal_id]

    async def events(self, *, after: int = 0, until: asyncio.Event | None = None) -> AsyncIterator[Entry]:
        """The Goal's history, and then each event as it happens. Once `until` is set, it ends when caught up."""
        await self._ledger.goal(self.goal_id)
        while True:
            is_last = until is not None and until.is_set()
            entries = await self._ledger.entries(self.goal_id, after)
            for entry in entries:
                after = entry.seq
                yield entry
            if not entries and is_last:
                return
            if not (until and until.is_set()):
                await asyncio.sleep(0 if len(entries) > 500 else _FOLLOW_SECONDS)

    async def logs(self, turn: str | None = None, *, last: int = 1) -> list[TurnLogs]:
        """The log files of the latest Turns, or of the one with that number, Turn id or `effect_id`."""
        goal, turns = await self._ledger.read(
            self.goal_id, lambda books: (books.goal, books.turns(books.goal.turns if turn else last))
        )
        if turn and not (turns := [t for t in turns if turn in (str(t.number), t.turn_id, t.effect_id)]):
            raise BadInput(f"Goal {self.goal_id} has no Turn {turn!r}.")
        found = []
        for each in reversed(turns):
            tails = await board.read_tails(self._ledger, self.goal_id, each.number)
            files = log_files(self._session.settings.turn_folder(goal, each.number))
            # On a cluster, this host's file may be from an attempt that another host has replaced.
            files = [file for file in files if not (goal.place.queue and file.stem in tails)]
            found.append(TurnLogs(each.number, each.effect_id, files, tails))
        return found


def _remark(text: str) -> str:
    return parse(Remark, {"text": text}, "Bad input").text
