"""`turnkeeper mcp`, through the official client."""

import subprocess
from pathlib import Path

import pytest
from harness import BIN, HOSTILE, PATIENCE, ROOT
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from real_agents import Offline


def connected(project, **env):
    program = str(BIN / "turnkeeper")
    return Client(StdioServerParameters(command=program, args=["mcp"], cwd=project.repo, env=project.env | env))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


@pytest.mark.extended
async def test_the_official_client_drives_a_goal_to_its_end_through_a_kill_between_writeback_and_spend(project):
    project.create(check="test ! -e bad")
    async with connected(project) as client:
        first = await call(client, "should_run", turn_id="t1")
        Path(first["workspace"], "bad").touch()
        failed = await call(client, "submit", turn_id="t1", outcome="done")
        assert (failed["action"], "exited with 1" in failed["feedback"]) == ("closed", True)
        second = await call(client, "should_run", turn_id="t2")
        Path(second["workspace"], "bad").rename(Path(second["workspace"], "good"))
        assert (await call(client, "submit", turn_id="t2", outcome="done", summary=HOSTILE))["action"] == "settled"
        assert (await call(client, "should_run", turn_id="t3"))["action"] == "replan"

    async with connected(project, TURNKEEPER_CRASH_AT="after:writeback") as client:
        with pytest.raises(MCPError):
            await client.call_tool("submit", {"turn_id": "t3", "outcome": "no_followup"})

    async with connected(project) as client:
        owed = await call(client, "should_run", turn_id="t4")
        assert (owed["action"], owed["settlement"]["remaining"]) == ("settle", ["quota_spend"])
        for _ in range(2):
            assert (await call(client, "settle", turn_id=owed["turn_instance_id"]))["action"] == "settled"
        assert (await call(client, "should_run", turn_id="t4"))["action"] == "terminal_no_followup"
        assert (await client.call_tool("propose_todos", {"todos": ["more"]})).is_error
        assert (await call(client, "status"))["todos"][0]["summary"] == HOSTILE
    assert (project.landed(), project.debits()) == (["g:mcp:todo-1:t2"], ["g:mcp:todo-1:t2", "g:mcp:replan-1:t3"])


async def test_it_offers_no_owners_powers_and_its_refusals_say_why(project):
    project.create("--max-launches=1")
    async with connected(project) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["should_run", "submit", "settle", "status", "propose_todos"]
        await call(client, "should_run", turn_id="t")
        await call(client, "submit", turn_id="t", outcome="blocked", question="May I?")
        for _ in range(2):
            await call(
                client, "propose_todos", todos=[{"title": "more", "check": "touch ran", "wait_for": "touch ran"}]
            )
        now = await call(client, "status")
        assert [(todo["title"], todo["check"], todo["wait_for"]) for todo in now["todos"][1:]] == [("more", None, None)]
        assert (now["action"], len(now["gates"])) == ("halted", 1)
        for arguments, code in [({"turn_id": "x"}, "unknown_turn"), ({"turn_id": "t", "goal_id": "x"}, "unknown_goal")]:
            refused = await client.call_tool("settle", arguments)
            assert refused.is_error and code in refused.content[0].text


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.extended
def test_the_documented_line_adds_it_to_the_real_agent_and_doctor_examines_that(tmp_path, name):
    [line] = [line for line in (ROOT / "docs/mcp.md").read_text().splitlines() if line.startswith(f"{name} mcp add")]
    with Offline(tmp_path, name) as project:

        def agent(*arguments):
            command = [*project.prefix, project.root / "bin" / name, *arguments]
            options = {"cwd": project.repo, "env": project.env, "timeout": PATIENCE, "stdin": subprocess.DEVNULL}
            return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout

        agent(*line.split()[1:])
        listed = agent("mcp", "list")
        assert "turnkeeper" in listed and ("Connected" if name == "claude" else "enabled") in listed

        def finding():
            return next(each for each in project.json("doctor")["findings"] if each["subject"] == "agents")

        assert name == "codex" or finding()["level"] == "ok"
        del project.env["ANTHROPIC_API_KEY"]
        assert (finding()["message"], "login" in finding()["remedy"]) == (f"{name} is not logged in.", True)
