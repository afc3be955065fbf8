"""`revise` and `revert` change or undo what a Turn has landed, by a new commit."""

import pytest

AGENT = """
    if todo == 'one': write('feature', 'one\\n'); write('tests/feature.sh', 'test -e feature')
    elif todo == 'other': write('other')
    elif todo == 'on top': write('feature', 'one, and more\\n')
    elif todo == 'dependent': write('tests/dependent.sh', 'test -e feature || test -e standing')
    elif todo.startswith('Revise'): write('feature', 'revised')
    elif todo.startswith('Revert'):
        write('standing')
        if Path('feature').exists(): os.remove('feature')
"""
CHECK = 'for test in tests/*.sh; do sh "$test" || exit; done'


def night(project, second, *options):
    project.commit({"tests/first.sh": "true"})
    project.managed(AGENT, "--no-replan", f"--todo={second}", *options, check=CHECK)
    if hasattr(project, "remote"):
        project.git("push", "-q", "origin", "main")
        project.worker("worker")
    project.run()


def test_a_clean_revert_launches_nothing_and_takes_out_its_tests_unasked(anywhere):
    night(anywhere, "other")
    anywhere.cli("revert", "g", "1")
    anywhere.run()
    status = anywhere.status()
    assert anywhere.files() == ["README", "other", "tests/first.sh"]
    assert (status["usage"]["launches"], status["gates"], len(anywhere.debits())) == (2, [], 3)


@pytest.mark.extended
def test_a_clean_revert_has_the_usual_message_and_no_review(project):
    night(project, "other", """--reviewer=command:echo '{"findings": []}' > "$TURNKEEPER_RESULT" """)
    project.cli("revert", "g", "turn-1")
    project.run()
    first = project.git("rev-parse", "turnkeeper/g~2")
    message = project.git("log", "-1", "--format=%B", "turnkeeper/g")
    assert message.startswith(f'Revert "one"\n\nThis reverts commit {first}.')
    assert (project.status()["usage"]["launches"], project.json("audit")["problems"]) == (4, [])


@pytest.mark.extended
@pytest.mark.parametrize("second", ["on top", "dependent"])
def test_the_agent_finishes_a_revert_that_conflicts_or_fails_the_check(project, second):
    night(project, second)
    project.cli("revert", "g", "1")
    project.run()
    assert ("feature" in project.files(), "standing" in project.files()) == (False, True)
    assert project.status()["usage"]["launches"] == 3


@pytest.mark.extended
def test_a_revert_of_what_a_person_has_undone_is_skipped(project):
    night(project, "other")
    project.git("switch", "-q", "turnkeeper/g")
    project.git("revert", "--no-edit", "HEAD~1")
    project.git("switch", "-q", "main")
    project.cli("revert", "g", "1")
    project.run()
    status = project.status()
    assert (status["todos"][-1]["status"], status["usage"]["launches"]) == ("skipped", 2)


def test_a_revision_gets_the_owners_words_and_the_commit(project):
    night(project, "other")
    for _ in range(2):
        project.cli("revise", "g", "1", "Say it in other words")
    project.run()
    prompt = project.launches()[-1]["prompt"]
    assert "Say it in other words" in prompt and project.git("rev-parse", "turnkeeper/g~2")[:12] in prompt
    assert (project.git("show", "turnkeeper/g:feature"), len(project.status()["todos"])) == ("revised", 3)


@pytest.mark.extended
def test_only_landed_work_can_be_amended_and_a_revert_is_added_once(project):
    project.managed(
        "write('bad' if launch == 1 else 'good'); launch == 1 or os.remove('bad')", "--no-replan", check="test ! -e bad"
    )
    project.run()
    assert "has landed no work" in project.cli("revert", "g", "1", code=1).stderr
    assert "has landed no work" in project.cli("revise", "g", "1", "Please", code=1).stderr
    assert project.json("revert", "g", "2")["todo_id"] == project.json("revert", "g", "2")["todo_id"]
