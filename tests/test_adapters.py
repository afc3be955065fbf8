"""An agent is one record in `turnkeeper.agents`, and the rest of the code follows the records."""

import re
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from rules import Rules

import turnkeeper
from turnkeeper import agents
from turnkeeper.agents.adapter import Adapter
from turnkeeper.agents.launch import Launch
from turnkeeper.agents.narration import narrate
from turnkeeper.client.options import parse_options
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.errors import BadInput
from turnkeeper.core.spec import GoalSpec
from turnkeeper.runner.processes import Shell

SOURCE = Path(turnkeeper.__file__).parent


@pytest.fixture
def newcomer(monkeypatch):
    adapter = Adapter(name="newcomer", launcher="", reports="tokens", narrate=lambda event: event.get("newcomer"))
    monkeypatch.setitem(agents.ADAPTERS, adapter.name, adapter)


def test_no_other_package_names_an_agent():
    names = {*agents.ADAPTERS, *agents.FOOTPRINTS} - {"command", "python"}  # These two are also ordinary words.
    named = re.compile(f"(?<![a-z])({'|'.join(names)})(?![a-z])", re.IGNORECASE)
    others = [path for path in SOURCE.rglob("*.py") if not path.is_relative_to(SOURCE / "agents")]
    assert [(path.name, line) for path in others for line in path.read_text().splitlines() if named.search(line)] == []


def test_the_records_import_nothing_slow():
    program = "import sys, turnkeeper.agents; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"acp", "asyncio", "pydantic", "turnkeeper.runner"} & set(loaded) == set()


def test_a_new_record_is_accepted_as_the_agent(newcomer):
    assert parse_options({"agent": "newcomer/big"}, "test").chosen_agent == AgentChoice("newcomer", model="big")


def test_a_new_record_narrates_its_events(newcomer):
    assert list(narrate('{"newcomer": ["Hello"]}')) == ["Hello"]


async def test_a_limit_that_a_new_record_cannot_report_is_refused(newcomer, tmp_path):
    with pytest.raises(BadInput, match="newcomer reports no cost"):
        await Rules(tmp_path).configure(agent="claude", fallback="newcomer", max_cost=1)


@pytest.mark.parametrize("name", ["nobody", "codex:x", "codex:", "acp", "acp:", "acp/model"])
def test_a_name_that_fits_no_record_is_refused(name):
    with pytest.raises(BadInput, match="is not an agent; give codex, claude, gemini, acp:CMD or loopx:CMD"):
        parse_options({"agent": name}, "test")


@pytest.mark.parametrize(
    ("fallback", "label"),
    [
        ("claude", "claude"),
        ("claude/opus", "claude/opus"),
        ("acp:bin/agent --acp", "acp:bin/agent --acp"),
        ("small", "codex/small"),
        ("vendor/small", "codex/vendor/small"),
        ("small:8b", "codex/small:8b"),
    ],
)
def test_a_fallback_that_names_no_agent_is_a_model(fallback, label):
    assert GoalSpec(agent="codex", fallback=fallback).all_agents(agents.ADAPTERS)[1].label == label


async def test_a_stored_agent_that_this_version_lacks_is_left_to_the_owner():
    agent = GoalSpec(agent="newcomer").chosen_agent
    assert (await Launch(agent, *[None] * 7).run()).kind == "needs_owner"


async def test_a_launcher_is_imported_off_the_event_loop(monkeypatch, tmp_path):
    """The ACP SDK takes over a second to import, which on the loop would hold up the worker's heartbeats."""
    (tmp_path / "slow_launcher.py").write_text(
        "import threading\nimporter = threading.current_thread()\nasync def run(launch): return importer"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(agents.ADAPTERS, "slow", Adapter(name="slow", launcher="slow_launcher", in_process=True))
    shell = Shell(tmp_path, {}, tmp_path / "running", timedelta(minutes=1))
    importer = await Launch(AgentChoice("slow"), None, None, shell, tmp_path, tmp_path, None, None).run()
    assert importer is not threading.current_thread()


@pytest.mark.parametrize("option", ["fallback", "escalate"])
@pytest.mark.parametrize("name", ["cluade", "Claude", "codx/small", "opencode", "acp"])
def test_a_misspelt_agent_is_not_taken_for_a_model(option, name):
    with pytest.raises(BadInput, match="is not an agent"):
        parse_options({option: name}, "test")


@pytest.mark.parametrize("name", ["sonnet", "opus", "claude-opus-5", "codex-1", "gemma", "openai/o3", "codex/cluade"])
def test_a_model_is_not_taken_for_a_misspelt_agent(name):
    assert parse_options({"fallback": name}, "test").fallback == name


@pytest.mark.parametrize("host", ["https://example.com", "example.com/a", "example.com:443", 'a"b', "a b", "*example"])
def test_a_host_that_is_not_a_bare_name_is_refused(host):
    with pytest.raises(BadInput, match="is not a host"):
        parse_options({"allow_host": [host]}, "test")
