"""What `doctor` says of agents, of git's version and of malformed settings."""

import shutil

import pytest
from harness import WITHOUT_USER_NAMESPACES
from real_agents import KEY, Offline


def findings(project, subject, code=0, **env):
    found = project.json("doctor", code=code, **env)["findings"]
    return [
        (each["level"], f"{each['message']} {each['remedy']}".strip()) for each in found if each["subject"] == subject
    ]


def test_it_carries_on_past_malformed_settings_and_old_programs(project):
    git = f'#!/bin/sh\ncase "$*" in *version) echo git version 2.34.1;; *) exec {shutil.which("git")} "$@";; esac'
    project.write({"old/git": git, "old/claude": "#!/bin/sh\necho '2.1.258 (Claude Code)'"}, project.root)
    malformed = {"TURNKEEPER_LEDGER": "mysql://db", "TURNKEEPER_TIME_SCALE": "fast", "TURNKEEPER_TASK_QUEUE": "a b"}
    found = project.json("doctor", code=1, PATH=f"{project.root}/old", **malformed)["findings"]
    assert sorted(each["remedy"] for each in found if each["level"] == "problem") == [
        "Install 2.1.259 or later.",
        *(f"Mend or unset {name}." for name in sorted(malformed)),
    ]
    assert {each["subject"] for each in found if each["level"] == "ok"} == {"git", "sandbox", "home", "server"}


@pytest.mark.extended
def test_it_knows_which_variable_codex_takes_its_key_from(tmp_path):
    with Offline(tmp_path, "codex") as project:
        level, text = findings(project, "agents", OPENAI_API_KEY=KEY)[0]
        assert (level, "does not read OPENAI_API_KEY. Set CODEX_API_KEY" in text) == ("warning", True)
        assert findings(project, "agents", CODEX_API_KEY=KEY)[0][0] == "ok"


@pytest.mark.extended
@pytest.mark.parametrize("name", ["codex", "claude"])
def test_it_says_which_sandbox_an_agent_gets_and_calls_no_model(tmp_path, name):
    with Offline(tmp_path, name) as project:
        project.install_bubblewrap()
        assert findings(project, "agents")[-1] == ("ok", f"{name} runs in its own sandbox.")
        project.cli("down")
        project.prefix += WITHOUT_USER_NAMESPACES
        assert "runs in Turnkeeper's sandbox" in findings(project, "agents")[-1][1]
        assert project.requests() == []


@pytest.mark.extended
def test_it_checks_geminis_version_and_key(tmp_path):
    with Offline(tmp_path, "gemini") as project:
        assert [level for level, _ in findings(project, "agents")] == ["ok"]
        assert [level for level, _ in findings(project, "agents", GEMINI_API_KEY="")] == ["warning"]
