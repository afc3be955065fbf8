"""Bad input gets one line that names the cause, and nothing is written."""

import json

import pytest

RUN = ["run", "Do it", "--agent-command", "true", "--check", "true"]


def refused(project, *arguments, naming, code=2, **options):
    done = project.cli(*arguments, "--json", code=code, **options)
    error = json.loads(done.stdout)["error"]
    assert done.stderr == f"error: {error['message']}\n"
    assert naming in error["message"]
    return error["code"]


def assert_nothing_written(project):
    assert not project.home.exists()
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["status", "nope"], "no Goal 'nope'"),
        (["run", "--goal", "nope"], "no Goal 'nope'"),
        (["stop", "nope"], "no Goal 'nope'"),
        (["audit", "nope"], "no Goal 'nope'"),
        (["todo", "add", "nope", "x"], "no Goal 'nope'"),
        (["quota", "should-run", "--goal-id=nope", "--agent-id=a", "--turn-instance-id=t"], "no Goal 'nope'"),
        ([*RUN, "--turn-timeout", "soon"], "'soon' is not a duration"),
        ([*RUN, "--max-time", "8"], "'8' is not a duration"),
        ([*RUN, "--max-time", "0s"], "above zero"),
        ([*RUN, "--quota", "50"], "not a Quota"),
        ([*RUN, "--quota", "50/day"], "'day' is not a duration"),
        ([*RUN, "--max-cost", "NaN"], "max_cost"),
        ([*RUN, "--max-launches", "-1"], "max_launches"),
        ([*RUN, "--max-launches", "many"], "--max-launches"),
        ([*RUN, "--chek", "true"], "--chek"),
        ([*RUN, "--todo", " "], "empty"),
        ([*RUN, "--todo", "\udcff"], "todo"),
        *(([*RUN, f"--goal={odd}"], "cannot be the Goal id") for odd in ("../up", "a b", "-x", "a.lock", "é", "")),
        (["run", "Do it", "--check", "true", "--agent", "codex"], "'codex' was not found"),
        (["run", "Do it", "--check", "true", "--agent", "hal"], "hal"),
        (["run", "Do it", "--check", "true", "--agent-command", "KEY=1 no-such-agent --fast"], "'no-such-agent'"),
        (["run", "Do it", "--check", "true", "--agent-command", "~/no-such-agent"], "no-such-agent"),
        (["run", "Do it", "--agent-command", "true", "--check", "no-such-checker -q"], "no-such-checker"),
        (["run", "Do it", "--agent-command", "true", "--done-when", "no-such-checker"], "no-such-checker"),
        (["run", "Do it", "--check", "true"], "Neither codex nor claude"),
        (["run", "Do it", "--check", "true", "--agent", "codex", "--max-cost", "5"], "--price"),
        ([*RUN, "--hours", "22-6"], "time zone"),
        ([*RUN, "--hours", "22-6 Mars/Olympus"], "Mars/Olympus"),
        ([*RUN, "--parallel", "0"], "parallel"),
        ([*RUN, "--pool", "team=lots"], "not a Quota"),
        ([*RUN, "--notify", "nosuch://token"], "Apprise"),
        ([*RUN, "--plan", "missing.md"], "cannot be read"),
        ([*RUN, "--price", "cheap"], "not a price"),
        (["run", "Do it", "--agent-command", "true"], "--check"),
        (["run"], "objective"),
    ],
)
@pytest.mark.every_variant
def test_bad_arguments(project, arguments, naming):
    refused(project, *arguments, naming=naming)
    assert_nothing_written(project)


@pytest.mark.every_variant
def test_bad_places(project):
    (plain := project.root / "plain").mkdir()
    refused(project, *RUN, cwd=plain, naming="not in a git repository")
    project.git("init", "-q", cwd=plain)
    refused(project, *RUN, cwd=plain, naming="no commit")
    project.write({"agent.sh": "#!/bin/sh\n"})
    refused(project, "run", "Do it", "--check=true", "--agent-command=./agent.sh", naming="not committed")
    for check in (f"sh {project.repo}/README", f"cd {project.repo} && true"):
        refused(project, *RUN, "--check", check, naming="would judge your checkout")
    refused(project, *RUN, naming="TURNKEEPER_CRASH_AT", TURNKEEPER_CRASH_AT="during:lunch")
    for name in ("TURNKEEPER_TIME_SCALE", "TURNKEEPER_HISTORY_LIMIT"):
        for value in ("0", "nan", "fast"):
            refused(project, *RUN, naming=name, **{name: value})
    refused(project, *RUN, naming="sqlite:///PATH", TURNKEEPER_LEDGER="mysql://user:secret@host/db")
    assert_nothing_written(project)
    project.git("branch", "turnkeeper")
    refused(project, *RUN, naming="in the way")


@pytest.mark.parametrize(
    ("text", "naming"),
    [('chekc = "true"', "did you mean check?"), ("check = ", "not valid TOML"), ("max-time = 8", "not a duration")],
)
@pytest.mark.every_variant
def test_bad_config_file(project, text, naming):
    project.write({"turnkeeper.toml": text})
    refused(project, *RUN, naming=naming)
    assert_nothing_written(project)


@pytest.mark.every_variant
def test_malformed_results_and_ids_leave_the_turn_as_it_was(project):
    project.create()
    turn = project.turn("t")
    turn.work({"a": "1"})
    before = project.events()
    for text, naming in {
        "": "not JSON",
        '{"outcome": "done"': "not JSON",
        "[" * 100_000: "not JSON",
        '["done"]': "JSON object",
        "{}": "outcome",
        '{"outcome": "finished"}': "finished",
        '{"outcome": "wait", "retry_at": "2030-01-01T00:00:00"}': "timezone",
        '{"outcome": "done", "summary": "\\ud800"}': "summary",
        '{"outcome": "done", "usage": {"input_tokens": -1}}': "input_tokens",
        json.dumps({"outcome": "done", "todos": ["x"] * 101}): "100",
        " " * (5 << 20): "larger than",
    }.items():
        assert refused(project, "turn", "submit", *turn.identity, "--result=-", stdin=text, naming=naming) == (
            "malformed_result"
        )
    refused(project, "turn", "submit", *turn.identity, "--result=missing.json", naming="cannot be read")
    refused(project, "quota", "should-run", *project.turn("$(id)").identity, naming="Turn id")
    refused(project, "quota", "should-run", *project.turn("t", agent="a:b").identity, naming="agent id")
    refused(project, "todo", "skip", "g", "todo-9", naming="no Todo")
    assert project.events() == before

    (saved := project.root / "result.json").write_text('{\r\n"outcome": "done", "todos": null}', encoding="utf-16")
    assert project.json("turn", "submit", *turn.identity, "--result", str(saved))["action"] == "settled"


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        (["--check", "true && no-such-checker -q"], "no-such-checker"),
        (["--check", "./README"], "126"),
        (["--done-when", "no-such-checker", "--setup", "true"], "no-such-checker"),
        (["--check", "true", "--setup", "echo no network; false"], "no network"),
    ],
)
@pytest.mark.every_variant
def test_a_command_that_cannot_be_run_is_refused_before_any_launch(project, options, naming):
    assert refused(project, "run", "Do it", "--agent-command", project.agent(), *options, naming=naming) == "cannot_run"
    assert project.launches() == project.events("TurnAdmitted") == []


@pytest.mark.every_variant
def test_unreachable_temporal_and_a_damaged_ledger_are_named(project):
    project.managed()
    refused(project, "run", "--goal=g", naming="does not answer", code=1, TEMPORAL_ADDRESS="127.0.0.1:1")
    (broken := project.root / "broken.db").write_text("not a database, but long enough to be taken for one")
    refused(project, "status", naming="not a database", code=1, TURNKEEPER_LEDGER=f"sqlite:///{broken}")
