"""A Goal brings in its base branch before it ends, and when it is reopened."""

import pytest
from careless import destination
from harness import until

AGENT = """
    if todo == 'Merge main':
        if launch < RESOLVES_AT: write('nothing resolved')
        elif '<<<<<<<' in Path('README').read_text(): write('README', 'both')
        else: os.remove('theirs')
    elif todo:
        write(todo); write('README', 'ours'); (scratch / 'begun').touch(); wait_for('go')
"""


def meanwhile(project, files, *options, resolves_at=0, check="true", code=0):
    """A colleague commits to main while the agent works. Returns the Goal's status at the end."""
    project.managed(AGENT.replace("RESOLVES_AT", str(resolves_at)), *options, check=check)
    if hasattr(project, "remote"):
        project.worker("worker")
    run = project.start("run", "--goal=g")
    until((project.scratch / "begun").exists)
    project.commit(files)
    if hasattr(project, "remote"):
        project.git("push", "-q", "origin", "main")
    project.signal("go")
    project.finished(run, code)
    return project.status()


def has_main(project):
    return project.git("rev-list", "turnkeeper/g..main", cwd=destination(project)) == ""


@pytest.mark.parametrize("options", [[], ["--no-replan"]])
def test_a_clean_merge_costs_no_launch(project, options):
    status = meanwhile(project, {"theirs": "x"}, *options)
    assert (has_main(project), status["usage"]["launches"]) == (True, 2 - len(options))


def test_a_conflict_becomes_a_todo_and_the_printed_merge_command_works(anywhere):
    status = meanwhile(anywhere, {"README": "theirs"})
    assert [todo["title"] for todo in status["todos"]] == ["one", "Merge main"]
    assert status["usage"]["launches"] == 3
    [command] = [line for line in anywhere.cli("status", "g").stdout.splitlines() if line.startswith("Merge")]
    anywhere.program("sh", "-ec", command.removeprefix("Merge"))
    assert (anywhere.repo / "README").read_text() == "both"


@pytest.mark.extended
def test_a_merge_that_keeps_its_conflict_markers_does_not_land(project):
    meanwhile(project, {"README": "theirs"}, "--no-replan", resolves_at=3)
    assert "Conflict markers are left in README" in project.launches()[2]["prompt"]
    assert (has_main(project), project.git("show", "turnkeeper/g:README")) == (True, "both")


@pytest.mark.extended
def test_a_clean_merge_that_fails_the_check_becomes_a_todo(project):
    meanwhile(project, {"theirs": "x"}, "--no-replan", check="! ls one theirs")
    assert (has_main(project), project.files()) == (True, ["README", "one"])


@pytest.mark.extended
def test_a_colleagues_change_to_a_test_opens_no_gate(project):
    project.commit({"value": "1", "tests/a.sh": "grep -q 1 value"})
    files = {"value": "2", "tests/a.sh": "grep -q 2 value", "README": "theirs"}
    assert meanwhile(project, files, check="sh tests/a.sh")["gates"] == []


@pytest.mark.extended
def test_a_merge_that_drops_a_colleagues_failing_test_needs_approval(project):
    project.commit({"tests/a.sh": "true\n"})
    script = "os.remove('tests/b.sh') if todo == 'Merge main' else write('one')"
    project.managed(script, "--no-replan", check="cat tests/*.sh | sh -e")
    project.cli("run", "--goal=g", code=-9, TURNKEEPER_CRASH_AT="after:writeback")
    project.commit({"tests/b.sh": "test ! -e one\n"})
    assert [gate["paths"] for gate in project.run("--no-wait", code=3)["gates"]] == [["tests/b.sh"]]


@pytest.mark.extended
def test_a_commit_during_the_last_replan_is_brought_in_too(project):
    project.managed("write('a') if todo else ((scratch / 'begun').touch(), wait_for('go'))")
    run = project.start("run", "--goal=g")
    until((project.scratch / "begun").exists)
    project.commit({"theirs": "x"})
    project.signal("go")
    project.finished(run)
    assert (has_main(project), len(project.launches())) == (True, 2)


@pytest.mark.extended
def test_so_is_one_that_came_while_the_goal_waited_for_approval(project):
    project.commit({"tests/a.sh": "test ! -e a"})
    project.managed("write('a'); write('tests/a.sh', 'true')", "--no-replan", check="sh tests/a.sh")
    project.run("--no-wait", code=3)
    project.commit({"theirs": "x"})
    project.cli("answer", "g", "gate-1", "--approve")
    assert project.status()["action"] == "wait"
    assert (project.run()["usage"]["launches"], has_main(project)) == (1, True)


@pytest.mark.extended
def test_a_reopened_goal_works_on_todays_base(project):
    project.managed("write(todo, str(Path('theirs').exists()))", "--no-replan")
    project.run()
    project.commit({"theirs": "x"})
    project.run("--todo=two")
    assert project.git("show", "turnkeeper/g:two") == "True"


@pytest.mark.extended
def test_no_follow_leaves_the_base_out(project):
    meanwhile(project, {"README": "theirs"}, "--no-follow")
    assert not has_main(project)


def test_a_base_that_does_not_exist_is_refused(project):
    assert "no such branch" in project.cli("goal", "create", "x", "--check=true", "--base=mian", code=2).stderr
