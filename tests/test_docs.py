"""The examples in the docs run, and their links lead somewhere."""

import re
import subprocess
import sys

import pytest
from harness import PATIENCE, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def run(project, *command):
    done = subprocess.run(command, cwd=project.repo, env=project.env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_self_driven_example(project):
    run(project, "sh", "-ec", example("docs/self-driven.md", "sh"))
    assert project.landed("hello") == project.debits() == ["hello:me:todo-1:t1"]


def test_the_sdk_example(project):
    assert run(project, sys.executable, "-c", example("docs/sdk.md", "python")).split()[1] == "terminal_no_followup"


def test_the_settings_example(project):
    project.write({"turnkeeper.toml": example("docs/cli.md", "toml")})
    assert project.json("goal", "create", "Do it", "--agent-command=true")["limits"]["cost_usd"] == 20


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="replace"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
