"""Recognises a task file's format, and passes the file to that format's parser."""

import hashlib
import json
import re
from pathlib import PurePath

from turnkeeper.core.spec import Origin
from turnkeeper.plans import beads, github, markdown, prd, taskmaster
from turnkeeper.plans.builder import BadPlan, PlanBuilder
from turnkeeper.plans.json_document import Document
from turnkeeper.plans.plan import Plan, item_of

MAX_PLAN_BYTES = 20_000_000


def _decode(raw: bytes, name: str) -> str:
    if len(raw) > MAX_PLAN_BYTES:
        raise BadPlan(f"{name} is larger than {MAX_PLAN_BYTES // 10**6} MB, which is the most that a plan can be.")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise BadPlan(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def _read(text: str, name: str, tag: str | None) -> PlanBuilder:
    suffix = PurePath(name).suffix.lower()
    if suffix in (".md", ".markdown") or not (suffix in (".json", ".jsonl") or re.match(r"\s*(\{|\[\s*[{\]])", text)):
        return markdown.read(text, name)
    if suffix == ".jsonl" or beads.recognises(text):
        return beads.read(text, name)
    document = Document(text, name)
    if isinstance(document.value, list):
        return github.read(document)
    return taskmaster.read(document, tag) if taskmaster.recognises(document) else prd.read(document)


def read_plan(raw: bytes, name: str, tag: str | None = None) -> Plan:
    """Parse a task file. `name` is its path, and `tag` picks one of the lists in a Taskmaster file."""
    builder = _read(_decode(raw, name), name, tag)
    if tag and builder.format != "taskmaster":
        raise BadPlan(f"{name} is not a Taskmaster file, so it has no tag {tag!r}.")
    return builder.finish(hashlib.sha256(raw).hexdigest())


def tick(raw: bytes, origin: Origin) -> bytes:
    """Return the file with one task marked done and no other byte changed. If that fails, return it as it is."""
    try:
        text = _decode(raw, origin.source)
        builder = _read(text, origin.source, None)
        plan = builder.finish("")
    except BadPlan:
        return raw
    item, encoding = item_of(plan, origin), json.detect_encoding(raw)
    return builder.tick(item).encode(encoding) if item and builder.tick and text.encode(encoding) == raw else raw
