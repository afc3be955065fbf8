"""No Turn fails because a process in another shell judged it."""

import pytest
from harness import until

NEEDS_THE_SHELL = 'test -n "$DATABASE_URL"'
OWNERS_SHELL = {"DATABASE_URL": "postgresql://made-up"}


@pytest.fixture
def project(project):
    project.env["TURNKEEPER_TIME_SCALE"] = "0.3"
    return project


def crash_before_the_check(project):
    project.cli("run", "--goal=g", code=-9, TURNKEEPER_CRASH_AT="before:validate", **OWNERS_SHELL)


@pytest.mark.parametrize("place", [[], ["--in-place"]], ids=["git", "in-place"])
def test_resume_leaves_a_turn_that_fails_in_its_shell_to_the_next_run(project, place):
    project.managed("write('a')", "--no-replan", *place, check=NEEDS_THE_SHELL)
    crash_before_the_check(project)
    project.cli("stop", "g")
    assert "another shell" in project.cli("resume", "g", code=3).stdout
    project.run(**OWNERS_SHELL)
    assert (len(project.launches()), project.events("TurnClosed")) == (1, [])


def test_resume_does_not_halt_a_goal_by_a_final_check_that_fails_in_its_shell(project):
    project.create("--no-replan", "--done-when", NEEDS_THE_SHELL)
    project.cli("stop", "g")
    project.cli("todo", "skip", "g", "todo-1")
    project.cli("resume", "g")
    assert project.events("VerdictRecorded") == []


def test_a_worker_whose_shell_fails_the_untouched_code_blames_no_turn(project):
    project.managed("write('a')", "--no-replan", check=NEEDS_THE_SHELL)
    crash_before_the_check(project)
    worker = project.start("worker")
    until(lambda: "fails even without the Turn's work" in str(project.status()["needs"]))
    worker.kill()
    project.run(**OWNERS_SHELL)
    assert (len(project.launches()), project.events("TurnClosed")) == (1, [])


def test_a_run_from_another_shell_still_fails_bad_work(project):
    project.managed("write('bad')", "--max-launches=1", check="test ! -e bad")
    crash_before_the_check(project)
    project.run(code=3)
    assert [event["closure"] for event in project.events("TurnClosed")] == ["failed"]
