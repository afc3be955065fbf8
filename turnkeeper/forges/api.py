"""One HTTP client for a forge's API: logging in, paging, ETags, rate limits and faults.

Every way in which a call can fail becomes a `ForgeFault` of one of four kinds. Its message stays the same for as long
as its cause does, so the ledger records each cause once. No message holds the token.
"""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, Literal
from urllib.parse import urlsplit

import httpx2
from pydantic import BaseModel, ValidationError

from turnkeeper.core.errors import Delay
from turnkeeper.core.forge_models import ForgeKind, Trouble
from turnkeeper.core.text import one_line
from turnkeeper.forges import tokens
from turnkeeper.masking import mask

_TIMEOUT_SECONDS = 30
_PAGE_SIZE, _MAX_PAGES = 100, 200
_CACHED_REPLIES = 5000
_LOG_BYTES, _LOG_SECONDS = 2 << 20, 120
# What GitHub asks for when a limit names no time, and the most that is believed of one that does.
_USUAL_PAUSE, _LONGEST_PAUSE = timedelta(minutes=1), timedelta(hours=1, minutes=1)
_HEADERS: dict[ForgeKind, dict[str, str]] = {
    "github": {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
    "gitea": {"Accept": "application/json"},
}


class ForgeFault(Delay):
    """The forge cannot be used just now. `status` is that of the reply, if it was a refusal."""

    def __init__(self, kind: Literal["outage", "rate_limit", "token", "refused"], reason: str, status: int = 0) -> None:
        super().__init__(reason := mask(reason))
        self.trouble, self.status = Trouble(kind=kind, reason=reason), status


@dataclass(frozen=True)
class _Page:
    """A parsed reply, with what its headers say of the next page."""

    value: Any
    etag: str | None
    has_next: bool
    total: int | None


class Api:
    """A forge's API at `url`. Its repositories share one, since they share the token's rate limit."""

    def __init__(self, kind: ForgeKind, url: str) -> None:
        self.kind, self.url, self.host = kind, url, urlsplit(url).netloc
        headers = {"User-Agent": "turnkeeper", **_HEADERS[kind]}
        # On a redirect to another host, as for a log, the client leaves the token out.
        self._http = httpx2.AsyncClient(headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True)
        self._token: str | None = None
        self._pages: OrderedDict[tuple[str, type], _Page] = OrderedDict()
        self._paused_until: datetime | None = None
        self._clock_offset = timedelta()

    @property
    def now(self) -> datetime:
        """The time by the forge's clock, to within a second or two."""
        return datetime.now(UTC) + self._clock_offset

    async def close(self) -> None:
        await self._http.aclose()

    async def token(self) -> str:
        self._token = self._token or await tokens.find(self.kind, self.url)
        if not self._token:
            raise ForgeFault("token", f"There is no token for {self.host}. {tokens.advice(self.kind, self.url)}")
        return self._token

    async def get[M: BaseModel](self, model: type[M], path: str) -> M:
        found: M = (await self._page(model, path, {}, None)).value
        return found

    async def find[M: BaseModel](self, model: type[M], path: str, absent: Collection[int] = (404,)) -> M | None:
        """As `get`, but return None if the request is refused with one of these statuses."""
        try:
            return await self.get(model, path)
        except ForgeFault as fault:
            if fault.status in absent:
                return None
            raise

    async def pages[M: BaseModel](
        self, model: type[M], path: str, *, inside: str = "", size: int = _PAGE_SIZE, **query: str
    ) -> AsyncIterator[list[M]]:
        """Yield each page of a list, which is the whole reply or its member `inside`.

        Pages are asked for by number, and not at the address in `Link`, so the token goes to no address of a reply's.
        """
        count, size_name = 0, "per_page" if self.kind == "github" else "limit"
        for number in range(1, _MAX_PAGES + 1):
            page = await self._page(model, path, {**query, size_name: size, "page": number}, inside)
            yield page.value
            count += len(page.value)
            if not (page.value and (page.has_next or count < (page.total or 0))):  # Gitea often gives only a total.
                return
        raise ForgeFault("refused", f"{self.host} has more than {_MAX_PAGES} pages of {path}.")

    async def all[M: BaseModel](self, model: type[M], path: str, *, inside: str = "", **query: str) -> list[M]:
        pages = self.pages(model, path, inside=inside, size=_PAGE_SIZE, **query)
        return [item async for page in pages for item in page]

    async def unpaged[M: BaseModel](self, model: type[M], path: str) -> list[M]:
        found: list[M] = (await self._page(model, path, {}, "")).value
        return found

    async def send[M: BaseModel](self, model: type[M], method: str, path: str, body: Mapping[str, object]) -> M:
        found: M = self._parsed(await self._request(method, path, json=body), model, None)
        return found

    async def text(self, path: str) -> str:
        """Return the last megabytes of a text, such as a log, or "" if it is gone or the token may not read it."""
        kept = bytearray()
        try:
            reply = await self._request("GET", path, stream=True)
        except ForgeFault as fault:
            if fault.trouble.kind == "refused":
                return ""
            raise
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOG_SECONDS):
                    async for chunk in reply.aiter_bytes():
                        kept += chunk
                        del kept[:-_LOG_BYTES]
        except httpx2.HTTPError:
            raise self._outage() from None
        finally:
            await reply.aclose()
        return kept.decode("utf-8-sig", errors="replace") if "html" not in reply.headers.get("Content-Type", "") else ""

    async def _page(
        self, model: type[BaseModel], path: str, query: Mapping[str, str | int], inside: str | None
    ) -> _Page:
        """Get a reply, or reuse the last one if it has not changed. GitHub does not count that against its limit."""
        key = f"{path}?{query}", model
        known = self._pages.pop(key, None)
        headers = {"If-None-Match": known.etag} if known and known.etag else {}
        reply = await self._request("GET", path, params=query, headers=headers)
        # A page that has not changed can have gained a next one, and the headers of a 304 need not say so.
        size = query.get("per_page")
        if known and reply.status_code == 304:
            page = _Page(known.value, known.etag, known.has_next or (bool(size) and len(known.value) == size), None)
        else:
            total = reply.headers.get("X-Total-Count", "")
            value, etag = self._parsed(reply, model, inside), reply.headers.get("ETag")
            page = _Page(value, etag, "next" in reply.links, int(total) if total.isdecimal() else None)
        if page.etag:
            self._pages[key] = page
            if len(self._pages) > _CACHED_REPLIES:
                self._pages.popitem(last=False)
        return page

    def _parsed(self, reply: httpx2.Response, model: type[BaseModel], inside: str | None) -> Any:
        """Parse a reply: as one model if `inside` is None, and otherwise as a list of them."""
        try:
            value = reply.json()
            if inside is None:
                return model.model_validate(value)
            return [model.model_validate(item) for item in (value[inside] if inside else value) or []]
        except ValidationError, ValueError, KeyError, TypeError:
            raise ForgeFault("outage", f"{self.host} gives replies that are not those of {self.kind}.") from None

    async def _request(
        self, method: str, path: str, *, headers: Mapping[str, str] = {}, stream: bool = False, **more: Any
    ) -> httpx2.Response:
        """Make one call. `path` is under the API's address, unless it is a whole address on the same forge."""
        if self._paused_until and self.now < self._paused_until:
            raise self._rate_limit()
        self._paused_until = None
        login = {"Authorization": f"{'Bearer' if self.kind == 'github' else 'token'} {await self.token()}"}
        url = self.url + path if path.startswith("/") else path
        try:
            request = self._http.build_request(method, url, headers={**login, **headers}, **more)
            # Most redirects would turn a write into a read, which would then pass for a success.
            reply = await self._http.send(request, stream=stream, follow_redirects=method == "GET")
            if reply.status_code in (307, 308) and reply.next_request:  # The repository has been renamed.
                reply = await self._http.send(reply.next_request, follow_redirects=False)
            if not reply.is_success:
                await reply.aread()
        except httpx2.InvalidURL:
            raise ForgeFault("refused", f"{self.url} is not a valid address.") from None
        except httpx2.HTTPError:
            raise self._outage() from None
        with suppress(KeyError, ValueError, TypeError):
            self._clock_offset = parsedate_to_datetime(reply.headers["Date"]) - datetime.now(UTC)
        if reply.is_success or reply.status_code == 304:
            return reply
        raise self._fault(reply, f"{method} {path}")

    def _fault(self, reply: httpx2.Response, call: str) -> ForgeFault:
        status, message = reply.status_code, _message_of(reply)
        if status == 401:
            self._token = None  # It is looked for again, since `gh` may have been given a new one.
            advice = tokens.advice(self.kind, self.url)
            return ForgeFault("token", f"{self.host} does not accept the token. It may have expired. {advice}")
        is_spent = reply.headers.get("X-RateLimit-Remaining") == "0"
        is_slowed = "Retry-After" in reply.headers or "rate limit" in message.lower()
        if status == 429 or (status == 403 and (is_spent or is_slowed)):
            return self.pause(reply.headers)
        if status >= 500 or status == 408:
            return self._outage()
        return ForgeFault("refused", f"{self.host} refuses {call} ({status}): {message}", status)

    def pause(self, headers: Mapping[str, str]) -> ForgeFault:
        """Make no call until the rate limit that these headers tell of is over, and return the fault that says so."""
        wait, reset = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", "")
        if wait.isdecimal():
            seconds = float(wait)
        elif reset.isdecimal() and headers.get("X-RateLimit-Remaining") == "0":
            seconds = float(reset) - self.now.timestamp()
        else:
            seconds = _USUAL_PAUSE.total_seconds()
        self._paused_until = self.now + timedelta(seconds=min(max(seconds, 1), _LONGEST_PAUSE.total_seconds()))
        return self._rate_limit()

    def _rate_limit(self) -> ForgeFault:
        return ForgeFault("rate_limit", f"{self.host} is at its rate limit until {self._paused_until:%H:%M:%S} UTC.")

    def _outage(self) -> ForgeFault:
        return ForgeFault("outage", f"{self.host} does not answer. It is tried again.")


def _message_of(reply: httpx2.Response) -> str:
    """Return what a refusal says, with the details that GitHub lists apart."""
    with suppress(ValueError, AttributeError, TypeError):
        body = reply.json()
        details = [each.get("message") for each in body.get("errors") or [] if isinstance(each, dict)]
        return one_line(" ".join(filter(None, [body.get("message"), *details])), 300)
    return reply.reason_phrase
