"""What holds of the readers of task files and of agents' events, for any input."""

import asyncio
import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import SEEDED
from hypothesis import given
from hypothesis import strategies as st
from rules import Rules

from turnkeeper.agents import stream
from turnkeeper.agents.launch import Launch
from turnkeeper.agents.narration import narrate
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.errors import BadInput
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult, parse_result
from turnkeeper.plans.formats import read_plan, tick
from turnkeeper.plans.plan import origins
from turnkeeper.runner.output import Log
from turnkeeper.runner.processes import Shell

titles = st.text(st.characters(categories=["Ll", "Lo", "Nd"]), min_size=1, max_size=12).map("Do {}".format)
tasks = st.lists(st.tuples(titles, st.booleans()), min_size=1, max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just(10**15)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner))


def as_markdown(items):
    return "".join(f"- [{'x' if done else ' '}] {title}\n\n```\n- [ ] an example\n```\n\n" for title, done in items)


def numbered(items, form):
    return [form(number, title, done) for number, (title, done) in enumerate(items, 1)]


def story(number, title, done):
    return {"id": f"S{number}", "title": title, "passes": done, "priority": 1, "dependsOn": [], "description": ""}


def task(number, title, done):
    return {"id": number, "title": title, "status": "done" if done else "pending", "dependencies": [], "subtasks": []}


def bead(number, title, done):
    return {"id": f"b-{number}", "title": title, "status": "closed" if done else "open", "dependencies": []}


def issue(number, title, done):
    return {"number": number, "title": title, "state": "CLOSED" if done else "OPEN", "body": "", "labels": []}


DOCUMENTS = {
    "prd.json": lambda items: {"userStories": numbered(items, story)},
    "tasks.json": lambda items: {"master": {"tasks": numbered(items, task)}},
    "issues.jsonl": lambda items: numbered(items, bead),
    "issues.json": lambda items: numbered(items, issue),
}


def as_text(name, document):
    if name.endswith("l") and isinstance(document, list):
        return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in document)
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def plan_text(name, items):
    return as_markdown(items) if name == "plan.md" else as_text(name, DOCUMENTS[name](items))


def spoiled(data, value):
    """The value with one part, at any depth, left out or made something else."""
    if not isinstance(value, list | dict) or not value or data.draw(st.integers(0, 9)) == 9:
        return data.draw(values)
    key, copy = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))), value.copy()
    if data.draw(st.integers(0, 9)) == 9:
        del copy[key]
    else:
        copy[key] = spoiled(data, value[key])
    return copy


@pytest.mark.parametrize("name", ["plan.md", *DOCUMENTS])
@SEEDED
@given(items=tasks, newline=st.sampled_from(["\n", "\r\n"]), encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_plan_gives_back_what_was_written_however_it_is_saved(name, items, newline, encoding):
    plan = read_plan(plan_text(name, items).replace("\n", newline).encode(encoding), name)
    assert sorted((item.title, item.done) for item in plan.items) == sorted(items)


@pytest.mark.parametrize("name", ["plan.md", "prd.json"])
@SEEDED
@given(items=tasks, index=st.integers(0, 7))
def test_a_tick_marks_that_item_and_changes_nothing_else(name, items, index):
    index %= len(items)
    before, after = ([*items[:index], (items[index][0], done), *items[index + 1 :]] for done in (False, True))
    raw = plan_text(name, before).encode()
    assert tick(raw, origins(read_plan(raw, name))[index]) == plan_text(name, after).encode()


@pytest.mark.parametrize("name", ["plan.md", *DOCUMENTS])
@SEEDED
@given(items=tasks, data=st.data())
def test_a_damaged_plan_is_refused_by_name_or_has_todos(name, items, data):
    raw = plan_text(name, items).encode()
    if name in DOCUMENTS and data.draw(st.booleans()):
        raw = as_text(name, spoiled(data, DOCUMENTS[name](items))).encode()
    else:
        start, end = sorted(data.draw(st.integers(0, len(raw))) for _ in range(2))
        raw = raw[:start] + data.draw(st.binary(max_size=4)) + raw[end:]
    try:
        plan = read_plan(raw, name)
    except BadInput as refusal:
        assert name in str(refusal)
    else:
        assert plan.items and all(item.title.strip() for item in plan.items)


RESULT = {"outcome": "done", "summary": "s", "todos": [{"title": "t"}], "usage": {"input_tokens": 1, "cost_usd": 0.1}}
CALL = {"input_tokens": 7, "cache_read_input_tokens": 3, "output_tokens": 5}
EVENTS = {
    "codex": [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.started", "item": {"type": "command_execution", "command": "ls"}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": json.dumps(RESULT)}},
        {"type": "turn.completed", "usage": {"input_tokens": 10, "output_tokens": 5}},
    ],
    "claude": [
        {"type": "system", "subtype": "init", "session_id": "s"},
        {"type": "stream_event", "event": {"message": {"id": "m", "usage": CALL}}},
        {"type": "assistant", "message": {"id": "m", "usage": CALL, "content": [{"type": "text", "text": "Hi"}]}},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed", "resetsAt": 1900000000}},
        {"type": "result", "subtype": "success", "structured_output": RESULT, "total_cost_usd": 0.1},
    ],
}


@dataclass(frozen=True)
class Recording(Shell):
    """Plays an agent's output in place of running it."""

    chunks: tuple = ()

    async def run(self, command, output, *, stdout, **options):
        for chunk in self.chunks:
            stdout(chunk)
        return 0


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    async def assignment():
        await (rules := Rules(tmp_path_factory.mktemp("play"))).configure()
        ref = await rules.admit()
        found = await rules.ledger.goal("g"), await rules.decision(ref.agent_id, ref.turn_id)
        await rules.ledger.close()
        return found

    goal, decision = asyncio.run(assignment())

    def run(kind, chunks):
        with tempfile.TemporaryDirectory() as scratch, Log((folder := Path(scratch)) / "log") as log:
            shell = Recording(folder, {"HOME": scratch}, folder / "lock", goal.spec.turn_timeout, chunks=chunks)
            launch = Launch(AgentChoice(kind, ""), goal, decision, shell, folder, folder, folder / "result", log)
            return asyncio.run(launch.run()), launch.usage

    return run


def lines_of(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


@pytest.mark.parametrize("kind", EVENTS)
@SEEDED
@given(data=st.data())
def test_an_agents_stream_means_the_same_however_it_is_cut_and_whatever_noise_lies_between(play, kind, data):
    noise = st.binary(max_size=20) | st.just(b"You've hit your usage limit") | values.map(json.dumps).map(str.encode)
    raw = b"".join(data.draw(noise) + b"\n" + lines_of([event]) for event in EVENTS[kind])
    cuts = sorted(data.draw(st.lists(st.integers(0, len(raw)), max_size=6)))
    report, usage = play(kind, [raw[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)])
    assert (report, usage.tokens) == (parse_result(json.dumps(RESULT)), 15)


@pytest.mark.parametrize("kind", EVENTS)
@SEEDED
@given(data=st.data())
def test_a_damaged_event_gives_a_result_or_a_failure_and_can_be_put_into_words(play, kind, data):
    events = [spoiled(data, event) if data.draw(st.booleans()) else event for event in EVENTS[kind]]
    assert isinstance(play(kind, [lines_of(events)])[0], TurnResult | Failure)
    assert all(isinstance(line, str) for line in narrate(lines_of(events).decode()))


@SEEDED
@given(st.data())
def test_a_damaged_result_is_refused_or_can_be_stored(data):
    with suppress(BadInput):
        result = parse_result(json.dumps(spoiled(data, RESULT)))
        assert TurnResult.model_validate_json(result.model_dump_json()).outcome == "done"


@SEEDED
@given(st.lists(st.binary(max_size=30), max_size=8))
def test_lines_are_handed_over_whole_and_once(chunks):
    feed = stream.lines((got := []).append)
    for chunk in chunks:
        feed(chunk.replace(b"\0", b"\n{"))
    assert got == [line for line in b"".join(chunks).replace(b"\0", b"\n{").split(b"\n")[:-1] if line[:1] == b"{"]
