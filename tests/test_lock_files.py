"""Real projects run with no `--setup`, in the sandbox, and a Turn adds a dependency to each."""

import os
import shutil
import sys

import pytest
import tools
from careless import changes, feedback, work
from harness import BIN

# A machine behind a proxy needs these to reach the registries.
NETWORK = ("NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "https_proxy", "UV_DEFAULT_INDEX", "npm_config_registry")


@pytest.fixture
def online(project):
    programs = f"{tools.conda(tools.NODE)}:{tools.conda(tools.UV)}:{project.env['PATH']}"
    project.env |= {
        "PATH": programs,
        "UV_PYTHON": sys.executable,
        **{name: os.environ[name] for name in NETWORK if name in os.environ},
    }
    return project.confine()


def test_a_uv_project(online):
    shutil.copytree(tools.uv_project(), online.repo, dirs_exist_ok=True)
    online.commit({})
    online.env["UV_NO_GROUP"] = "dev pre-commit typing"  # Linters, which would take most of the test's time.
    printed = work(
        online, "uv add six && echo 'import six' >> src/click/utils.py", check="pytest -q tests/test_basic.py"
    )
    assert "Set-up, from the lock file: uv sync --locked" in printed
    assert (feedback(online), changes(online)) == ([], [["pyproject.toml", "src/click/utils.py", "uv.lock"]])


@pytest.mark.extended
def test_an_npm_project(online):
    shutil.copytree(tools.npm_project(), online.repo, dirs_exist_ok=True)
    online.commit({})
    todo = """npm install ms && echo "require('ms');" >> index.js"""
    printed = work(online, todo, check="npx --no tape test/*.js")
    assert "Set-up, from the lock file: npm ci" in printed
    assert (feedback(online), changes(online)) == ([], [["index.js", "package-lock.json", "package.json"]])


@pytest.mark.extended
def test_an_empty_project_that_the_agent_fills(online):
    first = """npm init -y && npm pkg set scripts.test='node --test' && npm install ms"""
    work(online, f"""{first} && echo "require('ms');" > a.test.js""", "npm test && touch second", check="npm test")
    assert changes(online) == [["a.test.js", "package-lock.json", "package.json"], ["second"]]


def test_an_empty_project_whose_first_turn_brings_pytest(online):
    online.env["PATH"] = online.env["PATH"].replace(f":{BIN}", "")
    todo = "uv init -q --bare && uv add -q --dev pytest"
    work(online, f"{todo} && echo 'def test_it(): pass' > test_it.py", check="pytest -q")
    assert changes(online) == [["pyproject.toml", "test_it.py", "uv.lock"]]
