"""Text from a forge, made fit for a prompt: what a reader sees of a comment, and the failing part of a CI log."""

import re
import unicodedata
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import count

from markdown_it import MarkdownIt

from turnkeeper.core.text import fenced, head, tail
from turnkeeper.masking import mask

_MAX_SOURCE = 70_000
_MAX_LINK, _MAX_DEPTH = 300, 50
# Besides control and format characters, these show as nothing: variation selectors, and blank "letters".
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]")
_UNSEEN_TAGS = {"script", "style", "template", "noscript", "iframe", "object", "svg", "math", "video", "audio", "rp"}
_BLOCKS = {"p", "div", "blockquote", "ul", "ol", "table", "details", "summary", *(f"h{n}" for n in range(1, 7))}
_VOID_TAGS = {"img", "br", "hr", "input", "source", "wbr", "meta", "link", "col", "area"}
_STAND_INS = {"img": "[image]", "td": "| ", "th": "| "}
_ITEM_MARK = re.compile(r"(^|\n)(-|\d+\.) \Z")
# A footnote that nothing refers to is not shown.
_FOOTNOTE = re.compile(r"^ {0,3}\[\^([^\]\n]+)\]:.*(?:\n(?!\s*$|\[\^).*|\n\s*\n {4}.*)*", re.MULTILINE)
# Stars and underscores stay as they are typed, since they are as often part of a name.
_MARKDOWN = MarkdownIt("commonmark", {"html": True}).enable("table").disable("emphasis")

_EXCERPT_CHARACTERS, _EARLIER_LINES = 6000, 20
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_STAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
# How the runners of GitHub and of Gitea say that a step has failed. What follows is their cleaning up.
_STEP_FAILED = re.compile(r"^##\[error\].*|^\s*❌\s+Failure - .*", re.MULTILINE)
_ERROR = re.compile(r"\b(error|failed|failure|fatal|panic|exception)\b", re.IGNORECASE)


def without_invisible(text: str) -> str:
    """Remove the characters that a page does not show, but that a model would read."""
    text = _BLANK.sub("", text.replace("\r\n", "\n"))
    return "".join(
        each for each in text if each in "\n\t" or unicodedata.category(each) not in ("Cc", "Cf", "Co", "Cs")
    )


def visible(markdown: str) -> str:
    """Return what a person sees when the forge shows this Markdown.

    It is rendered, and only the page's text is kept. So HTML comments, attributes, images' descriptions, links' titles
    and unused definitions all go, without a list of the ways to hide something.
    """
    source = markdown[:_MAX_SOURCE].replace("\r\n", "\n")
    source = _FOOTNOTE.sub(lambda note: note[0] if source.count(f"[^{note[1]}]") > 1 else "", source)
    page = _PageText()
    page.feed(_MARKDOWN.render(source))
    page.close()
    return mask(without_invisible("".join(page.parts)).strip())


class _PageText(HTMLParser):
    """Collects a page's text, with enough of Markdown to keep code, lists, quotes and links apart."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        # The open elements that matter, each with its link or language, and where its text begins in `parts`.
        self._open: list[tuple[str, str, int]] = []
        # The tag of an element that is not shown, once for each level of it that is open.
        self._unseen: list[str] = []
        # For each list that is open, the numbers of its items if it has any.
        self._lists: list[Iterator[int] | None] = []

    def _is_in(self, tag: str) -> bool:
        return any(each == tag for each, _, _ in self._open)

    def _break(self, lines: int) -> None:
        """End the text so far with this many line breaks, unless it is only the mark of a list's item."""
        written = "".join(self.parts[-3:])
        if not _ITEM_MARK.search(written):
            self.parts.append("\n" * max(0, lines - (len(written) - len(written.rstrip("\n")))))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        is_unseen = tag in _UNSEEN_TAGS or "hidden" in values or "none" in (values.get("style") or "")
        if self._unseen[:1] == [tag] or (is_unseen and not self._unseen and tag not in _VOID_TAGS):
            self._unseen.append(tag)
        if self._unseen:
            return
        if tag in _BLOCKS or tag in ("pre", "li", "tr", "br"):
            self._break(1 if tag in ("li", "tr", "br") else 2)
        if tag in ("ul", "ol"):
            start = values.get("start") or "1"
            self._lists.append(count(int(start[:9]) if start.isdecimal() else 1) if tag == "ol" else None)
        elif tag == "li":
            self.parts.append(f"{next(numbers)}. " if self._lists and (numbers := self._lists[-1]) else "- ")
        elif tag in _STAND_INS:
            self.parts.append(_STAND_INS[tag])
        if len(self._open) >= _MAX_DEPTH:
            return
        if tag in ("a", "code", "blockquote"):
            is_suggestion = values.get("class") == "language-suggestion"
            self._open.append((tag, "suggestion" if is_suggestion else values.get("href") or "", len(self.parts)))
        elif tag == "pre":
            self._open.append((tag, "", len(self.parts)))

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = self._unseen[1:] if self._unseen[0] == tag else self._unseen
            return
        if self._open and self._open[-1][0] == tag:
            _, detail, start = self._open.pop()
            self.parts[start:] = [self._marked_up(tag, detail, "".join(self.parts[start:]))]
        if tag in ("ul", "ol") and self._lists:
            self._lists.pop()
        if tag in ("td", "th"):
            self.parts.append(" ")
        elif tag in _BLOCKS or tag == "pre":
            self._break(2)

    def _marked_up(self, tag: str, detail: str, text: str) -> str:
        if tag == "code":
            return fenced(text, detail) if self._is_in("pre") else f"`{text}`"
        if tag == "blockquote":
            return "\n".join(f"> {line}" for line in text.strip().split("\n"))
        is_shown = without_invisible(text).strip() and text != detail and len(detail) <= _MAX_LINK
        return f"{text} ({detail})" if is_shown and re.fullmatch(r"https?://\S+", detail) else text

    def handle_data(self, data: str) -> None:
        if not self._unseen and (
            data != "\n" or self._is_in("pre") or not "".join(self.parts[-3:]).endswith(("\n", " "))
        ):
            self.parts.append(data)


def failing_part(log: str) -> str:
    """Return the lines that lead up to a job's failure, after any earlier ones that speak of an error."""
    text = _STAMP.sub("", _ESCAPE.sub("", mask(log)))
    if failures := list(_STEP_FAILED.finditer(text)):
        text = text[: failures[-1].end()]
    text = text.strip()
    earlier = [line for line in text[:-_EXCERPT_CHARACTERS].splitlines()[:-1] if _ERROR.search(line)]
    lines = [head(line, 200) for line in earlier[-_EARLIER_LINES:]]
    return without_invisible("\n".join([*lines, tail(text, _EXCERPT_CHARACTERS)]))
