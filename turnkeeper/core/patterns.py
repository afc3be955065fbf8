"""Matching paths against patterns, as `.gitignore` does."""

import re
from contextlib import suppress
from functools import lru_cache

lazy from pathspec import RegexPattern
lazy from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

from turnkeeper.core.errors import BadInput

# How pathspec begins the expression for a name that may be at any depth.
_ANY_DEPTH = "^(?:.+/)?"


def words(text: str) -> tuple[str, ...]:
    """Split a list of patterns that is written with spaces between them."""
    return tuple(text.split())


def anchored(pattern: str) -> str:
    """Turn a leading `./` into `/`. People mean the top of the project by it, but git would never match it."""
    return pattern[1:] if pattern.startswith("./") else pattern


def _parse(pattern: str) -> list[RegexPattern]:
    """Parse one pattern. The list is empty for a comment or a malformed pattern, which git also passes over."""
    with suppress(ValueError, re.error):
        if (parsed := GitIgnoreBasicPattern(anchored(pattern))).regex:
            return [parsed]
    return []


@lru_cache(maxsize=64)
def _compiled(patterns: tuple[str, ...]) -> tuple[re.Pattern[str], list[RegexPattern]]:
    """Return one joined expression, which rules out most paths at once, and the patterns themselves, last first."""
    parsed = [each for pattern in reversed(patterns) for each in _parse(pattern)]
    texts = [each.regex.pattern for each in parsed if each.regex]
    names = "|".join(text.removeprefix(_ANY_DEPTH) for text in texts if text.startswith(_ANY_DEPTH)) or "(?!)"
    others = (text for text in texts if not text.startswith(_ANY_DEPTH))
    return re.compile("|".join([f"(?:^|/)(?:{names})", *others])), parsed


def matches(patterns: tuple[str, ...], path: str, folder: str = "") -> bool:
    """Whether the patterns match `path`, which is relative to the top of the project.

    They are tried from the top, and also from the subfolder `folder`. The last pattern that matches decides.
    """
    any_of, parsed = _compiled(patterns)
    path = path.replace("\n", " ")  # To pathspec, a newline would end the name.
    return any(
        any_of.search(name) and next((each.include for each in parsed if each.match_file(name)), False)
        for name in {path, path.removeprefix(f"{folder}/")}
    )


def refuse_malformed(option: str, patterns: list[str]) -> None:
    """Raise `BadInput`, naming the option, if one of its patterns could never match."""
    for pattern in patterns:
        if not _parse(pattern):
            raise BadInput(f"{option} {pattern!r} can match nothing. Write it as a line of .gitignore.")
