"""The templates, with the functions and filters that they use."""

import secrets
from datetime import UTC, datetime
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from turnkeeper.core.text import head, printable
from turnkeeper.views import amounts
from turnkeeper.web import markup
from turnkeeper.web.plot import HEIGHT, WIDTH


def _shown(value: object) -> object:
    """Spell out characters that would reorder or hide the text around them. Jinja's escaping only handles markup."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


class Renderer:
    """Renders pages. It puts the token in every link, and `server.guarded` checks it."""

    def __init__(self, token: str) -> None:
        self._token = token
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
            link=self.link,
            now=lambda: datetime.now(UTC),
            new_form_key=lambda: secrets.token_urlsafe(12),
            plot_width=WIDTH,
            plot_height=HEIGHT,
        )
        self._templates.filters.update(
            money=amounts.money,
            count=amounts.count,
            span=amounts.span,
            plural=amounts.plural,
            thousands="{:,}".format,
            cut=head,
            words=markup.words,
            output=markup.output,
        )
        for name in self._templates.list_templates():
            self._templates.get_template(name)

    def link(self, *parts: object, **query: object) -> str:
        return f"/{'/'.join(map(str, parts))}?{urlencode({**query, 'token': self._token})}"

    def page(self, request: Request, name: str, code: int = 200, **values: object) -> Response:
        template = self._templates.get_template(f"{name}.html")
        return HTMLResponse(template.render(nonce=request.scope["nonce"], **values), code)
