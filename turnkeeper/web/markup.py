"""Turns text from users and agents into HTML. Every function here escapes all of its input."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from statistics import fmean

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.lexers.special import TextLexer
from pygments.util import ClassNotFound

from turnkeeper.core.patches import FilePatch, Line
from turnkeeper.core.text import printable

# A terminal's codes for colour, erasing and hiding the cursor, as they are or as `printable` has spelt them out.
_TERMINAL_CODES = re.compile(r"(?:\x1b|\\x1b)(?:\[[0-9;:?]*[mKGhl]|\(B)")
_CODE_SPAN = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
_RUN = Markup("<div><b>{}</b><pre>{}</pre></div>")
# Lines that are this long on average are not written for people, and would take seconds to highlight.
_MINIFIED_WIDTH = 120
_FORMATTER = HtmlFormatter(nowrap=True)


def plain(text: str) -> str:
    """Drop colour codes, and spell out other characters that would hide or reorder the text around them."""
    return printable(_TERMINAL_CODES.sub("", text))


def words(text: str) -> Markup:
    """Show a message, with what it has between backticks as code."""
    parts = _CODE_SPAN.split(plain(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if i % 2 else part for i, part in enumerate(parts))


def output(lines: list[str], commands: Sequence[str] = ()) -> Markup:
    """Show a log, divided at each line that introduces a run of one of the commands, or of any if none is given."""
    headings = tuple(f"$ {command.partition('\n')[0]}" for command in commands) or "$ "
    runs: list[tuple[str, list[str]]] = [("", [])]
    for line in lines:
        text = plain(line.rstrip("\r").rpartition("\r")[2])
        if line.startswith(headings):
            runs.append((text, []))
        else:
            runs[-1][1].append(text)
    return Markup().join(_RUN.format(heading, "\n".join(rest)) for heading, rest in runs if heading or rest)


@lru_cache(maxsize=2000)
def _lexer_for(name: str) -> Lexer:
    try:
        return get_lexer_for_filename(name, stripnl=False)
    except ClassNotFound:
        return TextLexer(stripnl=False)


def _highlighted(lines: list[Line], name: str) -> list[Markup]:
    html = highlight("".join(f"{line.text}\n" for line in lines), _lexer_for(name), _FORMATTER)
    return [Markup(row) for row in html.split("\n")]


def highlighted(file: FilePatch) -> list[tuple[Line, Markup]]:
    """Pair each line of a file's diff with its HTML.

    The old and the new side of each hunk are read apart, since only then is each a piece of a real program.
    """
    name, rows = file.path.rpartition("/")[2], list[tuple[Line, Markup]]()
    for is_code, group in groupby(file.lines, lambda line: line.number is not None):
        lines = list(group)
        if not is_code or fmean(len(line.text) for line in lines) > _MINIFIED_WIDTH:
            rows += [(line, escape(line.text)) for line in lines]
            continue
        html: dict[Line, Markup] = {}
        for other_side in ("added", "removed"):
            side = [line for line in lines if line.kind != other_side]
            html.update(zip(side, _highlighted(side, name), strict=False) if side else ())
        rows += [(line, html.get(line, escape(line.text))) for line in lines]
    return rows
