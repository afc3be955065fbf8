"""The routes of the web pages, and the actions of their forms."""

from datetime import UTC, datetime
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.keeper import Keeper
from turnkeeper.core.errors import BadInput, Delay, Refusal, UnknownGoal, UnknownTurn
from turnkeeper.core.text import head, printable
from turnkeeper.views import amounts
from turnkeeper.web.plot import HEIGHT, WIDTH, plot, score_plot

_TODOS_SHOWN, _TURNS_SHOWN, _PAGE = 8, 12, 100
_LOG_BYTES = 64 << 10


def _shown(value: object) -> object:
    """Spell out characters that would reorder or hide the text around them. Jinja's escaping only handles markup."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _number(request: Request, name: str) -> int | None:
    text = request.query_params.get(name, "")
    return max(1, int(text)) if text.isascii() and text.isdecimal() and len(text) < 10 else None


class Pages:
    """The Starlette app, as `app`. It puts the token in every link, and `server.guarded` checks it."""

    def __init__(self, keeper: Keeper, token: str) -> None:
        self._keeper, self._token = keeper, token
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            finalize=_shown,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.globals.update(
            link=self._link, now=lambda: datetime.now(UTC), plot_width=WIDTH, plot_height=HEIGHT
        )
        self._templates.filters.update(
            money=amounts.money, count=amounts.count, span=amounts.span, plural=amounts.plural, cut=head
        )
        for name in self._templates.list_templates():
            self._templates.get_template(name)
        self._workflows = keeper.workflow_linker()
        routes = [
            Route("/", self._goals),
            Route("/goals/{goal}", self._goal),
            Route("/goals/{goal}/todos", self._todos),
            Route("/goals/{goal}/turns", self._turns),
            Route("/goals/{goal}/turns/{number:int}", self._turn),
            Route("/goals/{goal}/do/{action}", self._act, methods=["POST"]),
        ]
        self.app = Starlette(
            routes=routes, exception_handlers=dict.fromkeys((Refusal, Delay, HTTPException), self._fail)
        )

    def _link(self, *parts: object, **query: object) -> str:
        return f"/{'/'.join(map(str, parts))}?{urlencode({**query, 'token': self._token})}"

    def _page(self, request: Request, name: str, code: int = 200, **values: object) -> Response:
        template = self._templates.get_template(f"{name}.html")
        return HTMLResponse(template.render(nonce=request.scope["nonce"], **values), code)

    def _open(self, request: Request) -> GoalHandle:
        return self._keeper.goal(request.path_params["goal"])

    async def _fail(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return self._page(request, "error", error.status_code, message=error.detail)
        is_unknown = isinstance(error, UnknownGoal | UnknownTurn)
        code = 404 if is_unknown else 400 if isinstance(error, BadInput) else 503 if isinstance(error, Delay) else 409
        return self._page(request, "error", code, message=str(error))

    async def _goals(self, request: Request) -> Response:
        return self._page(request, "goals", goals=await self._keeper.goals(), routines=await self._keeper.routines())

    async def _goal(self, request: Request) -> Response:
        goal = self._open(request)
        status, history = await goal.status(todo_limit=_TODOS_SHOWN), await goal.usage_history()
        return self._page(
            request,
            "goal",
            status=status,
            doing={turn.number: await goal.activity(turn.number) for turn in status.unfinished[:_TURNS_SHOWN]},
            turns=await goal.turns(limit=_TURNS_SHOWN),
            plots=[plot(gauge, history) for gauge in status.gauges],
            scores=score_plot(status.score, await goal.tries()) if status.score else None,
        )

    async def _todos(self, request: Request) -> Response:
        goal, first = self._open(request), _number(request, "first") or 1
        todos, status = await goal.todos(first=first, limit=_PAGE), await goal.status(todo_limit=0)
        return self._page(request, "todos", status=status, todos=todos, first=first, size=_PAGE)

    async def _turns(self, request: Request) -> Response:
        goal = self._open(request)
        turns = await goal.turns(limit=_PAGE, before=_number(request, "before"))
        return self._page(request, "turns", status=await goal.status(todo_limit=0), turns=turns)

    async def _turn(self, request: Request) -> Response:
        goal = self._open(request)
        turn = await goal.record(request.path_params["number"])
        [logs] = await goal.logs(turn.number)
        try:
            diff = await goal.diff(turn.number)
        except (Delay, OSError) as fault:
            diff = f"The changes cannot be read from here: {fault}"
        status, workflow = await goal.status(todo_limit=0), self._workflows(turn.workflow_id)
        return self._page(
            request, "turn", status=status, turn=turn, diff=diff, logs=logs.narrated(_LOG_BYTES), workflow=workflow
        )

    async def _act(self, request: Request) -> Response:
        """Carry out a form's action, and redirect to the Goal's page."""
        goal = self._open(request)
        async with request.form(max_files=0) as fields:
            form = {name: str(value).replace("\r\n", "\n") for name, value in fields.items()}
        match request.path_params["action"]:
            case "answer":
                await goal.answer(form.get("gate_id", ""), form.get("text", ""))
            case "approve":
                await goal.answer(form.get("gate_id", ""), approve=True)
            case "add-todo":
                await goal.add_todo(form.get("title", ""))
            case "stop":
                await goal.stop()
            case "resume":
                # Apart, so that this process does not go on hosting the Goal's checks, with its own environment.
                async with self._keeper.apart() as keeper:
                    await keeper.goal(goal.goal_id).resume()
            case _:
                raise HTTPException(404)
        return RedirectResponse(self._link("goals", goal.goal_id), 303)
