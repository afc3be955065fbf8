"""Labels, such as "Task 2", "US-001" or "1.3": finding one at the start of a title, and resolving references to it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from turnkeeper.plans.vocabulary import ABOUT, GROUP_WORDS, TASK_WORDS

# "task" and "group" have a known word, "other" an unknown one, "id" a prefix in capitals, and "number" nothing.
Kind = Literal["task", "group", "other", "id", "number"]

_DASH = "[-–—]"  # noqa: RUF001
_CHINESE = "[一二三四五六七八九十]{1,3}"
_NUMBER = r"\d{1,6}(?:\.\d{1,4})*[a-zA-Z]{0,3}"
_PUNCTUATION = rf"[*\]]*\s*(?:[:：.)、·|]|{_DASH}+(?!\d))"  # noqa: RUF001
_END = rf"(?:(?P<punctuation>{_PUNCTUATION})(?!(?<=\.)\d)|[*\]]*(?=\s|$))"
_ID = r"[A-Z][A-Z0-9]{0,11}?(?:[-_][A-Z][A-Z0-9]{0,11}?){0,3}[-_.]?"
_LABELS = [
    re.compile(rf"(?P<word>{_ID})(?P<number>\d{{1,6}}(?:[.-]\d{{1,4}})*[a-z]?){_END}"),
    re.compile(
        rf"(?P<word>[^\W\d_]{{1,20}}(?: [^\W\d_]{{2,20}})??)(?:[ -]?#?(?=\d|{_CHINESE})| )"
        rf"(?P<number>{_NUMBER}(?:{_DASH}\d+)?|[IVX]{{1,4}}|[A-Z]{{1,4}}-?\d+(?:\.\d+)*|[A-Z](?:\.\d+)*|{_CHINESE}){_END}"
    ),
    re.compile(rf"第?\s?(?P<number>\d{{1,3}}|{_CHINESE})\s?(?P<word>阶段|階段|步|周|天|단계|주차){_END}"),
    re.compile(rf"(?P<word>)(?P<number>\d{{1,3}}(?:\.\d{{1,4}})*[a-z]?|[A-Z]\.\d+|[A-Z](?=[.)] )|{_CHINESE}){_END}"),
]
# Leading zeros, and what parts a word from its number.
_INSIGNIFICANT = re.compile(r"(?<![\d.])0+(?=\d)|(?<!\d)[\s_#-]+")
_DECORATION = re.compile(r"(?:\[[ xX]\]|[\W_])*")

_DEPENDS = re.compile(
    r"(?:\b(?:depends\s+on|blocked\s+by)\b[*_:]*"
    r"|(?P<field>(?:^[\s>*_+-]*|[(|]\s*[*_]*)(?:dependenc(?:y|ies)|depends|deps|prerequisites?|after)[*_]*:[*_]*))"
    r"(?P<clause>[ \t]*\n(?:[ \t]*[-*] (?!\[.\]|\*\*[^*\n]*:).*\n?)+|(?:[^()\n;|]|\([^()\n]{0,200}\))*+)",
    re.IGNORECASE | re.MULTILINE,
)
# This is much quicker than the full pattern.
_MAY_DEPEND = re.compile("dep|blocked|prereq|after", re.IGNORECASE)
_TOKEN = re.compile(r"[^\W_]+(?:(?:[._]|-(?![A-Za-z]+\d)(?<!\d-))[^\W_]+)*|\.\.|[-–]")  # noqa: RUF001
_RANGE_WORDS = ("-", "–", "..", "to", "through")  # noqa: RUF001
_NOTHING = re.compile(r"\W*(?:(?:none|nothing|no|n/a)\b|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Label:
    """The number or id at the start of a title."""

    kind: Kind
    # In lower case. For an id, it is the prefix.
    word: str
    number: str
    # The label as it is written, and the rest of the title.
    name: str
    title: str


def _kind(word: str, number: str, is_id: bool) -> Kind:
    if word in TASK_WORDS:
        return "task"
    is_abbreviated = word in ("p", "m", "v", "w") and re.fullmatch(r"\d(?:\.\d+)*" if word == "v" else r"\d", number)
    if word.rpartition(" ")[2] in GROUP_WORDS or is_abbreviated:
        return "group"
    return "id" if is_id else "other" if word else "number"


def label_of(text: str) -> Label | None:
    """Return the label at the start of a heading or of a box's text, if it has one."""
    decoration = _DECORATION.match(text)
    assert decoration
    for pattern in _LABELS:
        if not (found := pattern.match(text, decoration.end())):
            continue
        word, number = found["word"].lower().rstrip("-_."), found["number"]
        kind, title = _kind(word, number, pattern is _LABELS[0]), text[found.end() :].strip()
        is_set_off = found["punctuation"] or not title or not title[0].isalnum()
        is_like_prose = kind == "other" or (kind == "id" and len(found["word"] + number) < 3) or number.isalpha()
        if is_like_prose and not is_set_off:  # As in "Use 3 threads" or "S3 upload".
            continue
        if kind == "group" and not is_set_off and (title[0].islower() or ABOUT.match(title)):
            return None  # "Phase 2 acceptance criteria" refers to that phase, and is not it.
        if kind == "number" and (inner := label_of(title[:300])) and inner.kind in ("task", "group"):
            return inner
        if "**" in text[: found.end()] and title.count("**") % 2:
            title = title.replace("**", "", 1).strip()
        return Label(kind, word, number, text[found.start() : max(found.end("word"), found.end("number"))], title)
    return None


@lru_cache(maxsize=1000)
def canonical(name: str) -> str:
    """Return the form in which different spellings of one id, such as "TASK-007" and "task 7", are equal."""
    return _INSIGNIFICANT.sub("", name.lower())


def dependency_clauses(text: str) -> Iterator[tuple[str, bool]]:
    """Yield what follows each "depends on" or "Dependencies:", and whether it is a field and not part of a sentence."""
    if not _MAY_DEPEND.search(text):
        return
    for found in _DEPENDS.finditer(text):
        if not _NOTHING.match(found["clause"]):
            yield found["clause"].strip(), bool(found["field"]) or ":" in found[0][: -len(found["clause"])]


class Directory:
    """The labels of one plan. It turns a clause such as "Tasks 1-3 and US-4" into their names."""

    def __init__(self, labels: list[Label]) -> None:
        self._by_name: dict[str, list[Label]] = defaultdict(list)
        self._by_number: dict[str, list[Label]] = defaultdict(list)
        self._words = {canonical(label.word) for label in labels if label.word}
        for label in labels:
            self._by_name[canonical(label.word + label.number)].append(label)
            self._by_number[canonical(label.number)].append(label)

    def _find(self, word: str, number: str) -> str:
        """Return the name of the task that is meant. A reference to no task, or to several, gets a name of its own."""
        found = self._by_name.get(canonical(word + number), [])
        if not found and (not word or word.lower() in TASK_WORDS):
            found = self._by_number.get(canonical(number), [])
            found = [label for label in found if label.kind != "group"] or found
        if len(found) == 1 or (found and found[0].kind == "id"):
            return found[0].name
        name = f"{word}{number}" if word.isupper() or word.endswith("-") else f"{word} {number}".strip()
        return f"{name} (which of {len(found)}?)" if found else name

    def _is_label_word(self, word: str) -> bool:
        return canonical(word) in self._words or word.lower() in ("task", "t")

    def references(self, clause: str) -> Iterator[str]:
        """Yield the name of each task that the clause refers to, with ranges expanded."""
        if len(clause) < 40 and len(found := self._by_name.get(canonical(clause), [])) == 1:
            yield found[0].name  # The clause is just one label, as most are.
            return
        if without_asides := re.sub(r"\([^()]*\)", "", clause).strip(" .*_"):
            clause = without_asides
        # The word that a number is read with. It is None in prose, where a number is no reference.
        word: str | None = "" if re.fullmatch(r"(?:[\d\W]|and|to)*", clause) else None
        previous, is_range = "", False
        for token in _TOKEN.findall(clause):
            prefix, number = re.split(r"(?=\d[\d.]*[a-zA-Z]?$)|$", token, maxsplit=1)
            if token.lower() in _RANGE_WORDS:
                is_range = True
                continue
            if re.fullmatch(r"[A-Z]", token) and word:
                prefix, number = "", token
            if prefix and token.lower() != "and":
                singular = next((each for each in (prefix, prefix[:-1]) if self._is_label_word(each)), None)
                word = singular if prefix.endswith("s") or singular == prefix else None
            if number and (word is not None or ("." in token and canonical(token) in self._by_name)):
                if is_range and previous:
                    yield from (self._find(word or "", each) for each in _between(previous, number))
                yield self._find(word or "", number)
                previous, is_range = number, False
            elif word is None:
                previous, is_range = "", False


def _between(first: str, last: str) -> list[str]:
    """Return the numbers strictly between two, such as 2.2 and 2.3 between 2.1 and 2.4."""
    (stem, dot, low), (other_stem, _, high) = first.rpartition("."), last.rpartition(".")
    if stem != other_stem or not (low + high).isdecimal() or len(low + high) > 12:
        return []
    return [f"{stem}{dot}{n:0{len(low)}}" for n in range(int(low) + 1, min(int(high), int(low) + 1000))]


def ids_in_range(name: str) -> list[str]:
    """Return each id that a range such as "T002-T004" stands for."""
    if len(numbers := re.findall(r"T(\d+)", name)) != 2:
        return []
    return [f"T{number}" for number in (numbers[0], *_between(*numbers), numbers[1])]
