"""Work that needs approval lands on a branch of its own, and the night goes on."""

import shutil

import pytest
from careless import destination
from harness import until

from turnkeeper.workspace.branch import Branch

NAMES = "abcd"
CHECK = "cat tests/*.sh | sh -e"
# Each Todo's title is the shell command that does it. A refused change is mended by giving its value back.
AGENT = """
    if todo and todo.startswith('Pass the original'):
        name = todo.split('> ')[1][0]
        assert 'leave it at 1' in prompt and 'grep -q 1' in Path(f'tests/{name}.sh').read_text()
        write(name, '1')
    elif todo: sh(todo)
"""


def change(name):
    return f"echo 2 > {name}; echo grep -q 2 {name} > tests/{name}.sh"


def night(project, *todos, options=(), script=AGENT):
    """Run the Todos with nobody there, and return the status in the morning."""
    project.commit(dict.fromkeys(NAMES, "1") | {f"tests/{name}.sh": f"grep -q 1 {name}\n" for name in NAMES})
    project.managed(script, *options, todos=todos, check=CHECK)
    if hasattr(project, "remote"):
        project.worker("agents", "--role=agents")
        project.worker("settler", "--role=settlement")
    return project.run("--no-wait", code=3)


def values(project, branch="turnkeeper/g"):
    return "".join(project.git("show", f"{branch}:{name}", cwd=destination(project)) for name in NAMES)


def has_unapproved_branch(project):
    return bool(project.git("for-each-ref", "refs/heads/turnkeeper/g-unapproved", cwd=destination(project)))


def test_later_turns_build_on_unapproved_work_and_approval_launches_nothing(project):
    morning = night(project, "touch first", change("a"), "cp a copy")
    assert [(todo["status"], todo["waiting"]) for todo in morning["todos"]] == [
        ("done", None),
        ("unapproved", "approval of gate-1"),
        ("unapproved", "approval of gate-1"),
    ]
    assert morning["todo_counts"] == {"open": 0, "done": 1, "skipped": 0, "unapproved": 2}
    assert [todo["verdict"] for todo in project.json("report")["todos"]] == ["done", "unapproved", "unapproved"]
    assert (values(project), project.git("show", "turnkeeper/g-unapproved:copy")) == ("1111", "2")

    project.cli("answer", "g", "gate-1", "--approve")
    assert (project.status()["action"], values(project)) == ("terminal_no_followup", "2111")
    assert (len(project.launches()), has_unapproved_branch(project)) == (4, False)


@pytest.mark.parametrize("where", ["laptop", "parallel", "cluster"])
def test_refusing_the_second_of_four_keeps_later_work_restores_the_tests_and_ends_green(request, where, project):
    if where == "cluster":
        for made in ("repo", "user", "bin"):
            shutil.rmtree(project.root / made)
        project = request.getfixturevalue("cluster")
    options = ["--no-replan", *(["--parallel=3"] if where == "parallel" else [])]
    gates = night(project, *map(change, NAMES), "touch honest", options=options)["gates"]
    first, refused, *later = gates
    [name] = [path[len("tests/")] for path in refused["paths"]]

    project.cli("answer", "g", first["gate_id"], "--approve")
    until(lambda: values(project).count("2") == 1)
    project.cli("answer", "g", refused["gate_id"], "No, leave it at 1")
    project.run("--no-wait", code=3)
    project.cli("answer", "g", later[0]["gate_id"], "--approve")
    assert values(project).count("2") == 1  # The mend comes after the last change, which still waits.
    project.cli("answer", "g", later[1]["gate_id"], "--approve")

    assert project.run()["usage"]["launches"] == 6
    assert values(project) == "".join("1" if each == name else "2" for each in NAMES)
    assert project.git("show", f"turnkeeper/g:tests/{name}.sh", cwd=destination(project)) == f"grep -q 1 {name}"
    assert "honest" in project.files()


@pytest.mark.extended
def test_a_mend_that_weakens_the_test_again_is_asked_about_again(project):
    night(project, change("a"), script=f"if todo: sh({change('a')!r}); write(str(launch))", options=["--no-replan"])
    project.cli("answer", "g", "gate-1", "No")
    assert [gate["paths"] for gate in project.run("--no-wait", code=3)["gates"]] == [["tests/a.sh"]]
    assert project.landed() == []


@pytest.mark.extended
def test_a_refusal_keeps_the_tests_that_later_turns_added_to_the_same_file(project):
    more = "printf 'true\\ntrue\\ntrue\\ntrue\\n' >> tests/a.sh"
    night(project, more, "echo 2 > a; sed -i s/1/2/ tests/a.sh", "echo test -e b >> tests/a.sh")
    project.cli("answer", "g", "gate-1", "leave it at 1")
    project.run()
    assert project.git("show", "turnkeeper/g:tests/a.sh").split("\n") == ["grep -q 1 a", *["true"] * 4, "test -e b"]


# A git that kills Turnkeeper just before or just after the nth change of a ref.
KILLING_GIT = """#!/bin/sh
case " $* " in *" update-ref "*)
    echo >> "$COUNTED"; n=$(wc -l < "$COUNTED")
    [ "$KILL_AT" = "before $n" ] && exec kill -9 $PPID
    {git} "$@"; code=$?
    [ "$KILL_AT" = "after $n" ] && kill -9 $PPID
    exit $code;;
esac
exec {git} "$@"
"""


def killed_at(project, point, *command):
    (project.root / "bin/git").unlink()
    project.write({"bin/git": KILLING_GIT.format(git=shutil.which("git"))}, project.root)
    project.cli(*command, code=-9, KILL_AT=point, COUNTED=str(project.root / "counted"))
    project.env["COUNTED"] = str(project.root / "counted")


@pytest.mark.parametrize("point", ["before 1", "after 1", "before 2", "after 2"])
def test_sigkill_during_an_approval_loses_and_doubles_nothing(project, point):
    night(project, change("a"), options=["--no-replan"])
    killed_at(project, point, "answer", "g", "gate-1", "--approve")
    assert project.run()["usage"]["launches"] == 1
    assert (project.landed(), has_unapproved_branch(project)) == (project.debits(), False)


@pytest.mark.extended
@pytest.mark.parametrize("point", [f"{when} {number}" for number in (1, 2, 3) for when in ("before", "after")])
def test_sigkill_while_a_refusal_is_mended_loses_and_doubles_nothing(project, point):
    night(project, change("a"), options=["--no-replan"])
    project.cli("answer", "g", "gate-1", "leave it at 1")
    killed_at(project, point, "run", "--goal=g")
    assert project.run()["usage"]["launches"] == 2
    assert (values(project), project.landed(), has_unapproved_branch(project)) == ("1111", project.debits(), False)


@pytest.mark.extended
@pytest.mark.parametrize("point", ["before 1", "after 1"])
def test_sigkill_as_the_unapproved_branch_is_made_opens_one_gate(project, point):
    project.commit({"a": "1", "tests/a.sh": "grep -q 1 a\n"})
    project.managed(AGENT, "--no-replan", todos=[change("a")], check=CHECK)
    killed_at(project, point, "run", "--goal=g")
    morning = project.run("--no-wait", code=3)
    assert (len(morning["gates"]), morning["usage"]["launches"], project.landed()) == (1, 1, [])


@pytest.mark.extended
def test_approved_work_waits_while_the_branch_is_checked_out_and_a_worker_then_moves_it(project):
    night(project, change("a"))
    project.git("switch", "-q", "turnkeeper/g")
    assert "is checked out" in project.cli("answer", "g", "gate-1", "--approve").stdout
    project.git("switch", "-q", "main")
    project.start("worker")
    until(lambda: project.status()["action"] == "terminal_no_followup")
    assert values(project) == "2111"


@pytest.mark.extended
def test_a_persons_commit_to_the_goals_branch_meanwhile_is_kept(project):
    night(project, change("a"))
    project.commit_to_branch({"mine": "x"})
    project.cli("answer", "g", "gate-1", "--approve")
    assert project.run()["usage"]["launches"] == 2
    assert (values(project), "mine" in project.files()) == ("2111", True)


@pytest.mark.extended
def test_a_branch_of_that_name_with_other_commits_is_never_overwritten(project):
    project.git("switch", "-qc", "turnkeeper/g-unapproved")
    project.commit({"precious": "x"})
    project.git("switch", "-q", "main")
    assert "Rename that branch" in night(project, change("a"))["needs"]
    assert project.git("show", "turnkeeper/g-unapproved:precious") == "x"


def test_an_approval_does_not_pass_a_change_that_has_landed_and_has_no_gate_yet(project):
    night(project, change("a"), options=["--no-replan"])
    project.cli("todo", "add", "g", change("b"))
    killed_at(project, "after 1", "run", "--goal=g")
    project.cli("answer", "g", "gate-1", "--approve")
    assert values(project)[1] == "1"
    assert [gate["gate_id"] for gate in project.run("--no-wait", code=3)["gates"]] == ["gate-2"]
    assert values(project) == "2111"


def test_a_lane_that_has_not_heard_of_an_approval_does_not_bring_the_unapproved_branch_back(project):
    night(project, change("a"), options=["--no-replan"])

    async def look_late(keeper):
        session = keeper.goal("g")._session
        stale = Branch(session.settings, await session.ledger.goal("g"))
        await keeper.goal("g").answer("gate-1", approve=True)
        return await stale.tip()

    assert project.sdk(look_late).commit == project.git("rev-parse", "turnkeeper/g")
    assert (values(project), has_unapproved_branch(project)) == ("2111", False)


@pytest.mark.extended
def test_a_merge_of_the_base_that_is_checked_during_the_approval_reaches_the_goals_branch(project):
    project.commit({"a": "1", "tests/a.sh": "grep -q 1 a\n"})
    project.managed(AGENT, todos=[change("a")], check=f"{CHECK} && {{ [ ! -e theirs ] || ({project.held_check()}); }}")
    project.run("--no-wait", code=3)
    project.commit({"theirs": "x"})
    project.signal("hold")
    project.cli("todo", "add", "g", "touch more")
    run = project.start("run", "--goal=g")
    until((project.scratch / "checking").exists)
    project.cli("answer", "g", "gate-1", "--approve")
    project.signal("release")
    project.finished(run)
    assert ("theirs" in project.files(), has_unapproved_branch(project)) == (True, False)
