"""Turns that wait to land are checked all at once, each on top of those ahead of it."""

import pytest

# The agents all start from one commit. Each finishes once the one before it has landed, or is being checked in line.
AGENT = """
    write(todo); (scratch / f'began-{todo}').touch()
    for other in TODOS: wait_for(f'began-{other}')
    ahead = TODOS[: TODOS.index(todo)]
    if len(ahead) > 1: wait_for('seen-' + ahead)
    while ahead == 'a' and not subprocess.check_output(['git', '-C', scratch / 'repo', 'ls-tree', 'turnkeeper/g', 'a']):
        time.sleep(0.05)
"""


def land(project, todos, check, **options):
    """Each run of the check records the Todos' files that it sees."""
    record = f'seen=$(ls | grep -v README | tr -d "\\n"); touch {project.root}/seen-$seen'
    script = AGENT.replace("TODOS", repr(todos))
    limits = f"--parallel={len(todos)}", f"--max-launches={len(todos)}"
    project.managed(script, "--no-replan", *limits, todos=list(todos), check=f"{record}; {check}")
    return project.run(**options)


def test_the_third_turn_is_checked_while_the_second_still_is_and_each_commit_was_checked(project):
    waits_for_all = f"[ ${{#seen}} != 2 ] || until [ -e {project.root}/seen-abc ]; do sleep 0.05; done"
    land(project, "abc", waits_for_all)
    for commit in project.git("rev-list", "main..turnkeeper/g").split():
        files = "".join(project.git("ls-tree", "--name-only", commit).split()[1:])
        assert (project.root / f"seen-{files}").exists()
    assert len(project.landed()) == 3


@pytest.mark.extended
def test_a_failure_costs_the_turns_behind_it_a_check_and_no_launch(project):
    after_the_stack = f"until [ -e {project.root}/seen-abcd ]; do sleep 0.05; done; false"
    status = land(project, "abcd", f"case $seen in abcd) false;; ab*) {after_the_stack};; esac", code=3)
    assert (project.files(), status["usage"]["launches"]) == (["README", "a", "c", "d"], 4)
    assert ["together" in closed["reason"] for closed in project.events("TurnClosed")] == [True]


@pytest.mark.extended
def test_approved_work_that_is_rebased_names_the_turn_that_lands_it(project):
    project.write({"outside": "test ! -e value\n"}, project.root)
    script = project.root / "outside"
    project.managed(f"write('value'); write('{script}', 'true')", "--no-replan", check=f"sh {script}")
    project.run("--no-wait", code=3)
    project.commit_to_branch({"mine": "x"})
    project.cli("answer", "g", "gate-1", "--approve")
    assert project.run()["usage"]["launches"] == 1
    assert project.landed() == project.debits() == ["g:main:todo-1:turn-2"]
