"""Goals that release 0.2.1 left unfinished carry on. That release is taken from this repository's history and run."""

import subprocess

import pytest
from careless import SHELL, changes
from harness import ROOT, until

RELEASE = "48c389a"


@pytest.fixture(scope="module")
def old_package(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE, "turnkeeper"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("This copy of the project has no history.")
    subprocess.run(["tar", "x"], cwd=(folder := tmp_path_factory.mktemp("old")), input=archive.stdout, check=True)
    # That release starts commands with an option of `posix_spawn` that some builds of Python lack.
    warden = folder / "turnkeeper/workspace/warden.py"
    warden.write_text(warden.read_text().replace("setsid=True", "setpgroup=0"))
    return folder


@pytest.fixture
def old(project, old_package):
    """Starts a command of the old release."""
    project.confine()
    return lambda *arguments, **env: project.start_program(
        "-Pm", "turnkeeper", *arguments, PYTHONPATH=str(old_package), **env
    )


def run_arguments(project, script, *todos, check="true"):
    options = ["--no-replan", "--no-wait", f"--check={check}", "--agent-command", project.agent(script)]
    return "run", "--goal=g", *options, *(f"--todo={todo}" for todo in todos)


@pytest.mark.extended
def test_a_turn_that_was_killed_during_its_agent_goes_on_with_its_edits(project, old):
    script = """
        if launch == 1:
            write('committed'); sh('git add committed; git -c user.name=a -c user.email=a@b commit -qm mine')
            write('README', 'edited'); (scratch / 'begun').touch(); wait_for('never')
        sh('git status'); write('later')
    """
    run = old(*run_arguments(project, script, "one"), "--setup=touch made")
    until((project.scratch / "begun").exists)
    run.kill()
    project.run()
    assert changes(project) == [["README", "committed", "later"]]
    assert not list(project.repo.glob(".git/worktrees/*"))


@pytest.mark.parametrize("step", ["before:validate", "before:writeback"])
def test_a_turn_that_was_killed_during_settlement_lands_with_no_launch(project, old, step):
    project.finished(old(*run_arguments(project, SHELL, "touch a"), TURNKEEPER_CRASH_AT=step), code=-9)
    project.run()
    assert (changes(project), len(project.launches())) == ([["a"]], 1)


def test_a_gate_and_rejected_work_are_both_taken_up(project, old):
    project.commit({"judge.sh": "! ls bad* 2> /dev/null\n", "requirements.txt": ""})
    todos = "touch bad; echo '! ls worse' > judge.sh", "[ -e bad-try ] && mv bad-try mended || touch bad-try"
    project.finished(old(*run_arguments(project, SHELL, *todos, check="sh judge.sh"), "--max-launches=2"), code=3)
    assert "b/bad-try" in project.cli("diff", "g", "2").stdout

    for ref in project.git(
        "for-each-ref", "--format=%(refname)", "refs/turnkeeper"
    ).split():  # As the changelog allows.
        project.git("update-ref", "-d", ref)
    project.git("gc", "-q", "--prune=now")
    project.cli("answer", "g", "gate-1", "--approve")
    project.run("--max-launches=3")
    assert changes(project) == [["bad", "judge.sh"], ["mended"]]


def test_a_self_driven_turn_is_submitted_from_the_worktree_that_it_was_given(project, old):
    turn = project.turn("t")
    project.finished(old("goal", "create", "one", "--goal=g", "--check=true"))
    project.finished(old("quota", "should-run", *turn.identity))
    project.write({"a": "1"}, next(project.home.glob("goals/*/work-1")))
    turn.submit()
    assert changes(project) == [["a"]]


def test_in_place_a_set_up_that_has_run_does_not_run_again(project, old):
    arguments = run_arguments(project, SHELL, "touch a", "touch b")
    project.finished(old(*arguments, "--in-place", "--setup=mkdir once", "--max-launches=1"), code=3)
    assert project.run("--max-launches=2")["action"] == "terminal_no_followup"


def test_the_old_release_refuses_a_ledger_of_today(project, old):
    project.create()
    project.finished(status := old("status"), code=1)
    assert "Upgrade it" in status.output.read_text()
