"""Recognises a task file's format, and passes the file to that format's parser."""

import json
import re
from contextlib import suppress
from pathlib import PurePath

from turnkeeper.core.spec import Origin
from turnkeeper.core.text import first_few, one_line
from turnkeeper.plans import backlog, beads, github, markdown, task_list
from turnkeeper.plans.builder import BadPlan, PlanBuilder
from turnkeeper.plans.documents import JsonDocument
from turnkeeper.plans.plan import BOXES, HEADINGS, Plan, Undecided, item_of
lazy from turnkeeper.plans.yaml_document import YamlDocument

MAX_PLAN_BYTES = 20_000_000
_SUFFIXES = {".md": "markdown", ".markdown": "markdown", ".json": "json", ".jsonl": "json"}
_SUFFIXES |= {".yaml": "yaml", ".yml": "yaml"}
# A list whose first member begins with a key, as in "- id: 1".
_YAML_LIST = re.compile(r"^[ \t]*- +[a-z_]+:\s", re.MULTILINE)


class AmbiguousPlan(BadPlan):
    """A task file has two plausible readings. The message shows both, and how to pick one."""

    code = "ambiguous_plan"


def _decode(raw: bytes, name: str) -> str:
    if len(raw) > MAX_PLAN_BYTES:
        raise BadPlan(f"{name} is larger than {MAX_PLAN_BYTES // 10**6} MB, which is the most that a plan can be.")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise BadPlan(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def syntax_of(name: str, text: str = "") -> str:
    """Return "markdown", "json" or "yaml": by the file's suffix, or failing that by its content."""
    if syntax := _SUFFIXES.get(PurePath(name).suffix.lower()):
        return syntax
    if re.match(r"\s*(\{|\[\s*[{\]])", text):
        return "json"
    is_yaml = _YAML_LIST.search(text) and not re.search(r"\[[ xX]\]|^##", text, re.MULTILINE)
    return "yaml" if is_yaml else "markdown"


def _read(text: str, name: str, reading: str | None) -> PlanBuilder:
    syntax = syntax_of(name, text)
    if syntax == "markdown":
        is_one_task = not reading and backlog.recognises(text)
        return backlog.read({name: text}, name) if is_one_task else markdown.read(text, name, reading)
    if syntax == "yaml":
        return task_list.read(YamlDocument(text, name), reading)
    if name.lower().endswith(".jsonl") or beads.recognises(text):
        return beads.read(text, name)
    document = JsonDocument(text, name)
    return github.read(document) if github.recognises(document) else task_list.read(document, reading)


def read_plan(raw: bytes, name: str, reading: str | None = None) -> Plan:
    """Parse a task file. `name` is its path, and `reading` says which of the things in it are the tasks."""
    try:
        builder = _read(_decode(raw, name), name, reading)
    except Undecided as undecided:
        choices = " Or ".join(_describe(raw, name, each) for each in undecided.args)
        raise AmbiguousPlan(f"{name} can be read in two ways, so add one to its name. {choices}") from None
    if reading and builder.format in ("beads", "github"):
        raise BadPlan(f"{name} can be read in one way only, so leave out #{reading}.")
    return builder.finish(raw, reading or "")


def _describe(raw: bytes, name: str, reading: str) -> str:
    """Say what one reading of a file would import."""
    option = f"{'-' if name == 'stdin' else PurePath(name).name}#{reading}"
    try:
        titles = [one_line(item.title, 50) for item in read_plan(raw, name, reading).items]
    except BadPlan as refusal:
        return f"{option} is refused: {refusal}"
    return f"{option} gives {len(titles)} Todos: {'; '.join(first_few(titles, 3))}."


def read_folder(files: dict[str, bytes], name: str) -> Plan:
    """Parse a folder of Backlog.md tasks as one plan. `files` has the content of each, by its path."""
    builder = backlog.read({file: _decode(raw, file) for file, raw in files.items()}, name)
    return builder.finish(repr(files).encode())


def tick(raw: bytes, origin: Origin) -> bytes:
    """Return the file with one task marked done and no other byte changed. If that fails, return it as it is.

    This copy of the plan may be older than the one that was imported, and so be read in another way. Therefore each
    reading is tried until one has the task.
    """
    encoding = json.detect_encoding(raw)
    for reading in dict.fromkeys([origin.reading or None, BOXES, HEADINGS]):
        with suppress(BadPlan, Undecided):
            text = _decode(raw, origin.source)
            builder = _read(text, origin.source, reading)
            plan = builder.finish(b"")
            if any(item.title in origin.titles for item in plan.items):
                item = item_of(plan, origin)
                survives_encoding = text.encode(encoding) == raw
                return builder.tick(item).encode(encoding) if item and builder.tick and survives_encoding else raw
    return raw
