"""The examples in the docs run, and their links lead somewhere."""

import re
import sys

import pytest
from harness import ROOT
from real_agents import Offline, claim

from turnkeeper.cli import _COMMANDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_self_driven_example(project):
    project.program("sh", "-ec", example("docs/self-driven.md", "sh"))
    assert project.landed("hello") == project.debits() == ["hello:me:todo-1:t1"]


def test_the_sdk_example(project):
    printed = project.program(sys.executable, "-c", example("docs/sdk.md", "python")).stdout
    assert printed.split()[1] == "terminal_no_followup"


def test_the_readmes_commands_and_program_run_with_the_real_codex(tmp_path):
    """`test_install` has the block before them."""
    commands = re.findall("```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    with Offline(tmp_path, "codex") as project:
        project.commit({"test_dates.py": "import os\ndef test_dates(): assert os.path.exists('dates.py')\n"})
        project.script({"shell": "touch dates.py"}, claim("done"), {"result": {"findings": []}}, claim("no_followup"))
        printed = project.program(*project.prefix, "sh", "-ec", commands).stdout
        assert "1 done" in printed and "On failed Turns" in printed
        printed = project.program(*project.prefix, sys.executable, "-c", example("README.md", "python")).stdout
        assert printed == "terminal_no_followup\n"
        [goal] = project.json("status")
        logs = project.cli("logs", "-f").stdout
        assert (project.files(goal["goal_id"]).count("dates.py"), "no_followup" in logs, '"type"' in logs) == (
            1,
            True,
            False,
        )


def test_the_settings_example(project):
    project.write({"turnkeeper.toml": example("docs/cli.md", "toml")})
    assert project.json("goal", "create", "Do it", "--agent-command=true")["limits"]["cost_usd"] == 20


def test_every_command_and_page_is_listed():
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("cli.md", "self-driven.md"))
    assert [name for name in _COMMANDS if f"`{name}" not in manual] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text() if anchor else "", re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.extended
def test_each_command_that_reads_starts_cold(project):
    project.create()
    for line in ("status", "report", "logs", "audit", "export", "stuck", "quota should-run", "todo list", "stop"):
        project.program("turnkeeper", *line.split())
