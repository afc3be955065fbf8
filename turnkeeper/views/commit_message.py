"""The message of a Turn's commit: the agent's own words where it gave any, and Turnkeeper's trailers."""

import re
import textwrap

from turnkeeper.core.models import Todo, Turn
from turnkeeper.core.result import TurnResult
from turnkeeper.core.text import head, one_line, printable

EFFECT_TRAILER = "Turnkeeper-Effect"
_SUBJECT_WIDTH, _LONGEST_OWN_SUBJECT, _BODY_WIDTH = 72, 120, 72
_MAX_BODY_CHARACTERS = 4000
_OUR_TRAILER = re.compile(r"^[^\w\n]*Turnkeeper-\w+\s*:.*\n?", re.MULTILINE | re.IGNORECASE)
_ANY_TRAILER = re.compile(r"[\w-]+: \S|BREAKING CHANGE: ")
_END_OF_SENTENCE = re.compile(r"(?<=[a-z0-9`)])\.(?:\s+|$)|\n")


def words_for(todo: Todo, result: TurnResult | None, own_commits: list[str], earlier_subjects: list[str]) -> str:
    """Return a commit's subject and body.

    `own_commits` are the messages of the agent's commits, oldest first. `earlier_subjects` are those of the commits
    that this Todo has landed before.
    """
    if given := (result.commit_message.strip() if result else "") or _joined(own_commits):
        (line, _, body), width = given.partition("\n"), _LONGEST_OWN_SUBJECT
    else:
        (line, body), width = _default_words(todo, result), _SUBJECT_WIDTH
    line = one_line(_OUR_TRAILER.sub("", line), 2000) or one_line(todo.title, 2000)
    subject = _shortened(line, width)
    if subject != line:
        body = f"{_wrapped(line)}\n\n{body.strip()}"
    if subject in earlier_subjects:
        suffix = f" (part {len(earlier_subjects) + 1})"
        subject = _shortened(line, width - len(suffix)) + suffix
    return f"{subject}\n\n{printable(head(body.strip(), _MAX_BODY_CHARACTERS))}".strip()


def _default_words(todo: Todo, result: TurnResult | None) -> tuple[str, str]:
    """Return the Todo's title and the summary. For one step of several, the summary's first sentence is the subject."""
    summary = head(result.summary, 2000).strip() if result else ""
    if not (summary and (todo.commits or (result and result.outcome == "progress"))):
        return todo.title, _wrapped(summary)
    line, *rest = _END_OF_SENTENCE.split(summary, maxsplit=1)
    return line, _wrapped("\n\n".join([*filter(None, rest), f"Part of: {todo.title}"]))


def _joined(messages: list[str]) -> str:
    """Make one message of several: the first in full, and then a list of the others' subjects."""
    first, *others = [message.strip() for message in messages if message.strip()] or [""]
    listed = "\n".join("* " + message.partition("\n")[0] for message in others)
    return f"{first}\n\n{listed}".strip()


def _shortened(text: str, width: int) -> str:
    """Cut a subject at a space. Text with no spaces, as in Chinese, is cut where it has to be."""
    short = textwrap.shorten(text, width, placeholder="…", break_on_hyphens=False)
    return head(text, width) if short == "…" else short


def _wrapped(text: str) -> str:
    wrapper = textwrap.TextWrapper(_BODY_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


def with_trailers(words: str, turn: Turn) -> str:
    """Add the trailers that name the agent, its model and the Turn. Any such lines that the words had are dropped."""
    words = _OUR_TRAILER.sub("", words).strip()
    named = {"Turnkeeper-Agent": turn.agent, "Turnkeeper-Model": turn.model, EFFECT_TRAILER: turn.effect_id}
    trailers = "".join(f"{key}: {one_line(value, 500)}\n" for key, value in named.items() if value)
    _, has_body, last = words.rpartition("\n\n")
    has_trailers = has_body and all(map(_ANY_TRAILER.match, last.splitlines()))
    return words + ("\n" if has_trailers else "\n\n") + trailers
