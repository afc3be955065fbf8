"""One Goal, for its owner."""

import asyncio
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from turnkeeper.activities.goal_checks import check_baseline, needs_baseline
from turnkeeper.agents import ADAPTERS
from turnkeeper.client.options import TodoOptions, todo_fields
from turnkeeper.client.plan_files import load_plan, vanished_plans
from turnkeeper.client.session import Session, refuse_inside_turn
from turnkeeper.client.turn import TurnHandle
from turnkeeper.client.views import GoalViews
from turnkeeper.core import admission, amending, frontier, lessons, settlement, steering
from turnkeeper.core.decision import is_at_rest
from turnkeeper.core.errors import BadInput
from turnkeeper.core.goal_state import GoalState, ref_of
from turnkeeper.core.models import CheckRun, Goal, Lesson, Todo
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import ProposedTodo, TurnResult
from turnkeeper.core.spec import NewTodo, Options, Remark
from turnkeeper.core.values import checked_id, parse
from turnkeeper.ledger import log_tails
from turnkeeper.plans import importing
from turnkeeper.runner import functions
from turnkeeper.views.envelope import Decision
from turnkeeper.views.status import GateView, TodoView
from turnkeeper.views.timeline import turns_named
from turnkeeper.workspace import copies, signing
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.clearing import clear
from turnkeeper.workspace.git import Git
from turnkeeper.workspace.setup import committed_setup
lazy from turnkeeper.worker.driving import run_goal, start_turn

# The agent id of a Turn that a program starts without naming one.
DEFAULT_AGENT_ID = "sdk"
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Preflight:
    """What the owner should know before walking away."""

    branch: str | None
    folder: Path
    uncommitted: list[str]
    failing_check: CheckRun | None
    remote: str | None
    task_queue: str | None
    # The set-up command, if it comes from a lock file.
    default_setup: str | None
    # Ignored files in the checkout that neither agents nor checks will have. A folder's name ends with a slash.
    ignored: list[str]
    # Why commits could not be signed with nobody there, if git's settings ask for signatures.
    cannot_sign: str | None = None
    # The agent that reviews each Turn, if one does.
    reviewer: str | None = None


class GoalHandle(GoalViews):
    def __init__(
        self, session: Session, goal_id: str, changes: Sequence[str] = (), from_file: Options | None = None
    ) -> None:
        super().__init__(session, goal_id)
        # What `create_goal` changed or came upon, as sentences, and the `turnkeeper.toml` that it read.
        self.changes, self.from_file = list(changes), from_file

    async def should_run(self, turn_id: str | None = None, *, agent_id: str | None = None) -> Decision:
        """The Decision. With a `turn_id` it admits a self-driven Turn; with none it writes nothing."""
        if turn_id is not None:
            return await self.turn(turn_id, agent_id=agent_id).should_run()
        if agent_id is not None:
            checked_id("agent", agent_id)
        return await self._ledger.read(self.goal_id, self._context.describe, agent_id)

    def turn(self, turn_id: str, *, agent_id: str | None = None) -> TurnHandle:
        agent_id = checked_id("agent", DEFAULT_AGENT_ID if agent_id is None else agent_id)
        return TurnHandle(self._session, TurnRef(self.goal_id, agent_id, checked_id("Turn", turn_id)))

    async def start_turn(self, turn_id: str, *, agent_id: str | None = None) -> TurnHandle:
        """Start one Turn of the Goal's own agent. The same id again is the same Turn."""
        turn = self.turn(turn_id, agent_id=agent_id)
        goal, turn.started = await self._ready(), True
        # Admitted here and now, it is safe in the ledger whatever becomes of Temporal or of this program.
        ruling = await self._ledger.change(self.goal_id, admission.admit, turn.ref, managed=True)
        if ruling.action not in ("settled", "closed"):
            await start_turn(await self._session.worker(), goal, turn.ref)
        return turn

    async def preflight(self) -> Preflight:
        """Run `--check` once on the untouched code, unless that has been done. `run` begins with this."""
        goal = await self._ready()
        checkout, baseline = goal.place.checkout, goal.baseline
        is_news = baseline and not baseline.passed and not goal.agent_dones
        has_checkout = checkout is not None and (checkout / ".git").exists()
        uncommitted, ignored = await copies.left_behind(goal) if has_checkout else ([], [])
        return Preflight(
            goal.branch,
            goal.place.folder,
            uncommitted,
            baseline if is_news else None,
            goal.place.remote,
            goal.place.queue,
            await committed_setup(goal.place, goal.head) if has_checkout and not goal.spec.setup else None,
            ignored,
            await self._why_cannot_sign(goal) if has_checkout and not goal.place.queue else None,
            reviewer=next((agent.label for agent in goal.spec.reviewers(ADAPTERS)), None),
        )

    async def _why_cannot_sign(self, goal: Goal) -> str | None:
        assert goal.place.git_dir
        if not await signing.is_wanted(Git.of(goal.place.git_dir)):
            return None
        branch = Branch(self._session.settings, goal)
        await branch.fetch_refs()
        return await signing.why_it_would_fail(branch.store, branch.start)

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
            await check_baseline(self._context, goal)
            goal = await self._ledger.goal(self.goal_id)
        return goal

    async def run(self, *, wait: bool = True, drain: asyncio.Event | None = None) -> Decision:
        """Run Turns until the Goal ends, halts or is stopped, and return that Decision.

        Without `wait` it returns as soon as nothing can run. Setting `drain` lets the running Turn finish
        and then returns. Cancelling ends the agent at once, and a later `run` carries on.
        """
        goal = await self._ready()
        await self._session.run_final_check(goal)  # The owner may have mended the branch by hand.
        worker = await self._session.worker()
        await self._ledger.change(self.goal_id, steering.start)
        await run_goal(worker, goal, wait=wait, drain=drain or asyncio.Event())
        return await self.should_run()

    async def wait(self, until: asyncio.Event | None = None) -> Decision:
        """Wait, and run nothing, until the Goal ends, halts or is stopped, or `until` is set."""
        while not (until and until.is_set()) and not await self._session.patiently(
            self._ledger.read, self.goal_id, is_at_rest
        ):
            await asyncio.sleep(_POLL_SECONDS)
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

    async def _change_todo(self, rule: Callable[..., Todo], *arguments: object) -> TodoView:
        return await self._ledger.change(self.goal_id, lambda state: TodoView.of(state, rule(state, *arguments)))

    async def add_todo(self, title: str, **options: Unpack[TodoOptions]) -> TodoView:
        refuse_inside_turn()
        todo = parse(NewTodo, todo_fields(title, options), "Bad Todo")
        return await self._change_todo(steering.add_todo, todo)

    async def propose_todos(self, todos: Sequence[ProposedTodo | str]) -> list[TodoView]:
        """Add Todos as an agent would: with no check, and lifting no halt. Returns those that are new."""
        refuse_inside_turn()
        proposal = parse(TurnResult, {"outcome": "replanned", "todos": list(todos)}, "Bad Todos")
        return await self._ledger.change(
            self.goal_id, lambda state: [TodoView.of(state, todo) for todo in frontier.propose(state, proposal)]
        )

    async def edit_todo(self, todo_id: str, *, title: str | None = None, **options: Unpack[TodoOptions]) -> TodoView:
        refuse_inside_turn()
        changes = todo_fields(title, options)
        return await self._change_todo(steering.edit_todo, todo_id, changes)

    async def move_todo(self, todo_id: str, *, before: str | None = None) -> TodoView:
        """Put a Todo ahead of another, or of all."""
        refuse_inside_turn()
        return await self._change_todo(steering.move_todo, todo_id, before)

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
        return await self._change_todo(frontier.skip_todo, todo_id, _remark(reason))

    async def revise(self, turn: str | int, text: str) -> TodoView:
        """Ask for a change to what a Turn has landed, and return the Todo that will make it."""
        refuse_inside_turn()
        words = _remark(text)
        return await self._change_todo(lambda state: amending.revise(state, turns_named(state, str(turn))[0], words))

    async def revert(self, turn: str | int) -> TodoView:
        """Have a Turn's commit undone by one that is checked like any other, and return the Todo that will do so."""
        refuse_inside_turn()
        return await self._change_todo(lambda state: amending.revert(state, turns_named(state, str(turn))[0]))

    async def answer(self, gate_id: str, text: str | None = None, *, approve: bool = False) -> GateView:
        """Answer in words, or approve. Words refuse work that waits for approval, and a Todo then mends it."""
        refuse_inside_turn()
        if approve == (text is not None):
            raise BadInput("Give an answer, or --approve, but not both.")
        words = None if text is None else _remark(text)
        gate = await self._ledger.change(self.goal_id, steering.answer, gate_id, words)
        await self._session.advance_branch(await self._ledger.goal(self.goal_id))
        return GateView.of(gate)

    async def note(self, text: str) -> None:
        """Leave a note for the next Turn alone."""
        refuse_inside_turn()
        await self._ledger.change(self.goal_id, steering.leave_note, _remark(text))

    async def add_lesson(self, text: str) -> list[Lesson]:
        """Add to what every prompt is told. This and the next two return the whole list."""
        return await self._edit_lessons(None, _remark(text))

    async def edit_lesson(self, number: int, text: str) -> list[Lesson]:
        return await self._edit_lessons(number, _remark(text))

    async def remove_lesson(self, number: int) -> list[Lesson]:
        return await self._edit_lessons(number, None)

    async def _edit_lessons(self, number: int | None, text: str | None) -> list[Lesson]:
        refuse_inside_turn()
        return await self._ledger.change(self.goal_id, lessons.edit, number, text)

    async def stop(self) -> Decision:
        """End running agents and hold every Turn that has a result, until `resume`."""
        refuse_inside_turn()
        await self._ledger.change(self.goal_id, steering.stop)
        return await self.should_run()

    async def resume(self) -> Decision:
        """Lift a stop or a stall, and settle the Turns that were held. It launches no agent.

        If a check fails in another shell than the one that did the work, the Turn stays owed, for the next `run`.
        """

        def lift(state: GoalState) -> list[TurnRef]:
            steering.resume(state)
            return [ref_of(state.goal, turn) for turn in state.unfinished() if turn.owes_steps]

        refuse_inside_turn()
        held = await self._ledger.change(self.goal_id, lift)
        goal = await self._ledger.goal(self.goal_id)
        for ref in held:
            await TurnHandle(self._session, ref)._finish(goal, launch=False, as_visitor=True)
        await self._session.run_final_check(goal, as_visitor=True)
        return await self.should_run()

    async def void(self, effect_id: str) -> bool:
        """Refund one debit. False if it had been refunded before."""
        refuse_inside_turn()
        return await self._ledger.change(self.goal_id, settlement.void, effect_id)

    async def remove(self) -> list[Path]:
        """Clear a finished Goal's workspaces and logs. Its branch and ledger stay. Returns the workspaces left."""
        refuse_inside_turn()
        goal = await self._ledger.change(self.goal_id, steering.clear)
        await log_tails.drop_tails(self._ledger, self.goal_id)
        return await clear(self._session.settings, goal)


def _remark(text: str) -> str:
    return parse(Remark, {"text": text}, "Bad input").text
