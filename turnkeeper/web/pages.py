"""The routes of the web pages, and what each page reads."""

from dataclasses import dataclass
from datetime import UTC, datetime

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.keeper import Keeper
from turnkeeper.core.errors import BadInput, Delay, Refusal, UnknownGate, UnknownGoal, UnknownTodo, UnknownTurn
from turnkeeper.core.text import printable
from turnkeeper.views.report_text import totals
from turnkeeper.views.status import GateView, TodoView
from turnkeeper.views.timeline import AnswerRecord, TurnRecord
from turnkeeper.web.changes import ChangeReader, Changes
from turnkeeper.web.forms import Forms
from turnkeeper.web.plot import plot, score_plot
from turnkeeper.web.rendering import Renderer

_GATES_SHOWN, _TURNS_SHOWN, _PAGE = 20, 12, 50
_DIFF_LINES, _GATE_DIFF_LINES = 1500, 60
_LOG_BYTES = 64 << 10
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class GateCard:
    """A Gate with what the owner needs in order to decide."""

    gate: GateView
    todo: TodoView | None
    # A Gate with no commit has only the diff that is stored with it.
    changes: Changes | None


def _number(request: Request, name: str) -> int | None:
    text = request.query_params.get(name, "")
    return max(1, int(text)) if text.isascii() and text.isdecimal() and len(text) < 10 else None


def _status_code(error: Exception) -> int:
    match error:
        case HTTPException():
            return error.status_code
        case UnknownGoal() | UnknownTurn() | UnknownTodo() | UnknownGate():
            return 404
        case BadInput():
            return 400
        case Refusal():
            return 409
        case _:
            return 503


async def _timeline(goal: GoalHandle, limit: int, before: int | None = None) -> list[TurnRecord | AnswerRecord]:
    """Return the Turns before a number, with the owner's decisions among them, newest first."""
    turns = await goal.turns(limit=limit + bool(before), before=before and before + 1)
    until = turns.pop(0).admitted_at if turns and turns[0].number == before else None
    answers = await goal.answers(since=turns[-1].admitted_at if turns and turns[-1].number > 1 else None)
    answers = [answer for answer in answers if until is None or answer.at < until]
    items: list[TurnRecord | AnswerRecord] = []
    for turn in turns:
        while answers and answers[-1].at >= (turn.admitted_at or _LONG_AGO):
            items.append(answers.pop())
        items.append(turn)
    return [*items, *reversed(answers)]


class Pages:
    """The Starlette app, as `app`."""

    def __init__(self, keeper: Keeper, token: str) -> None:
        self._keeper, self._forms, self._changes = keeper, Forms(keeper), ChangeReader()
        renderer = Renderer(token)
        self._page, self._link = renderer.page, renderer.link
        self._workflows = keeper.workflow_linker()
        routes = [
            Route("/", self._goals),
            Route("/goals/{goal}", self._goal),
            Route("/goals/{goal}/todos", self._todos),
            Route("/goals/{goal}/todos/{todo}", self._todo),
            Route("/goals/{goal}/turns", self._turns),
            Route("/goals/{goal}/turns/{number:int}", self._turn),
            Route("/goals/{goal}/gates/{gate}", self._gate),
            Route("/goals/{goal}/changes", self._all_changes),
            Route("/goals/{goal}/patch", self._patch),
            Route("/goals/{goal}/do/{action}", self._act, methods=["POST"]),
        ]
        handlers = dict.fromkeys((Refusal, Delay, OSError, HTTPException), self._fail)
        self.app = Starlette(routes=routes, exception_handlers=handlers)

    def _open(self, request: Request) -> GoalHandle:
        return self._keeper.goal(request.path_params["goal"])

    async def _fail(self, request: Request, error: Exception) -> Response:
        """Say what went wrong, with a way back, and with what the owner had typed."""
        goal_id = request.path_params.get("goal")
        return self._page(
            request,
            "error",
            _status_code(error),
            message=error.detail if isinstance(error, HTTPException) else str(error),
            goal_id=goal_id if goal_id and not isinstance(error, UnknownGoal) and goal_id.isprintable() else None,
            typed=[text for text in request.scope.get("typed", []) if text.strip()],
        )

    async def _goals(self, request: Request) -> Response:
        return self._page(request, "goals", goals=await self._keeper.goals(), routines=await self._keeper.routines())

    async def _goal(self, request: Request) -> Response:
        goal = self._open(request)
        overview, history = await goal.overview(), await goal.usage_history()
        status = overview.report.status
        return self._page(
            request,
            "goal",
            status=status,
            overview=overview,
            spending=totals(overview.report),
            gates=[await self._gate_card(goal, gate, _GATE_DIFF_LINES) for gate in status.gates[:_GATES_SHOWN]],
            doing={turn.number: await goal.activity(turn.number) for turn in status.unfinished[:_TURNS_SHOWN]},
            timeline=await _timeline(goal, _TURNS_SHOWN),
            plots=[plot(gauge, history) for gauge in status.gauges],
            scores=score_plot(status.score, await goal.tries()) if status.score else None,
            notice=self._forms.outcome(request.query_params.get("done", "")),
        )

    async def _gate_card(self, goal: GoalHandle, gate: GateView, max_lines: int) -> GateCard:
        todo = await goal.todo(gate.todo_id) if gate.todo_id else None
        if not gate.commit:
            return GateCard(gate, todo, None)
        return GateCard(gate, todo, await self._changes.read(goal, gate.gate_id, gate.commit, max_lines, gate.paths))

    async def _gate(self, request: Request) -> Response:
        goal = self._open(request)
        card = await self._gate_card(goal, await goal.gate(request.path_params["gate"]), _DIFF_LINES)
        return self._page(request, "gate", status=await goal.status(todo_limit=0), card=card)

    async def _todos(self, request: Request) -> Response:
        goal, first = self._open(request), _number(request, "first") or 1
        listed, status = await goal.todos(first=first, limit=_PAGE), await goal.status(todo_limit=0)
        todos = await goal.todo_overviews([todo.todo_id for todo in listed])
        return self._page(request, "todos", status=status, todos=todos, first=first, size=_PAGE)

    async def _todo(self, request: Request) -> Response:
        goal = self._open(request)
        [item] = await goal.todo_overviews([request.path_params["todo"]])
        return self._page(request, "todo", status=await goal.status(todo_limit=0), item=item)

    async def _turns(self, request: Request) -> Response:
        goal = self._open(request)
        timeline = await _timeline(goal, _PAGE, _number(request, "before"))
        return self._page(request, "turns", status=await goal.status(todo_limit=0), timeline=timeline)

    async def _turn(self, request: Request) -> Response:
        goal = self._open(request)
        turn = await goal.record(request.path_params["number"])
        [logs] = await goal.logs(turn.number)
        commit = (turn.outcome.commit or turn.outcome.rejected_commit) if turn.outcome else None
        return self._page(
            request,
            "turn",
            status=await goal.status(todo_limit=0),
            turn=turn,
            todo=await goal.todo(turn.todo_id) if turn.todo_id else None,
            changes=await self._changes.read(goal, str(turn.number), commit, _DIFF_LINES),
            logs=logs.narrated(_LOG_BYTES),
            workflow=self._workflows(turn.workflow_id),
        )

    async def _all_changes(self, request: Request) -> Response:
        goal = self._open(request)
        status, changes = await goal.status(todo_limit=0), await self._changes.read(goal, None, None, _DIFF_LINES)
        return self._page(request, "all_changes", status=status, changes=changes)

    async def _patch(self, request: Request) -> Response:
        """Give a whole diff as plain text."""
        return PlainTextResponse(printable(await self._open(request).diff(request.query_params.get("of"), whole=True)))

    async def _act(self, request: Request) -> Response:
        """Carry out a form's action, and redirect to the Goal's page, which confirms it."""
        goal = self._open(request)
        async with request.form(max_files=0) as fields:
            form = {name: str(value).replace("\r\n", "\n") for name, value in fields.items()}
        request.scope["typed"] = [form.get(name, "") for name in ("text", "title", "detail", "check", "reason")]
        request_id = await self._forms.apply(goal, request.path_params["action"], form)
        return RedirectResponse(self._link("goals", goal.goal_id, done=request_id), 303)
