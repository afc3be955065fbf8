"""A plan that is now divided in another way loses no done work and repeats none. Release 0.2.1 is run to begin it."""

import pytest
from harness import PATIENCE
from test_plan_units import SAMPLES
from test_plans import read
from test_upgrade import old, old_package  # noqa: F401

from turnkeeper.plans import importing
from turnkeeper.views.status import status

PHASES = "## Phase 1: Total\n### 1.1 Model\n- [ ] Add it\n- [ ] Test it\n### 1.2 Page\nShow it.\n"
TASK_WITH_IDS = "### Task 1: Total\n- [ ] T01 Model\n- [ ] T02 Page\n### Task 2: Receipt\n- [ ] T03 Print\n"
STORIES = (
    '{"userStories": [{"id": "A", "title": "One", "passes": false}, {"id": "B", "title": "Two", "passes": false}]}'
)
TASKMASTER = (
    '{"tasks": [{"id": 1, "title": "One", "status": "pending"}, {"id": 2, "title": "Two", "status": "pending"}]}'
)


def sample(name):
    return (SAMPLES / name).read_text()


# The plan, how many Todos 0.2.1 does, the Todos that are then left, and the boxes that are open in the end.
CASES = {
    "half of a task's steps": (sample("steps-split.md"), 2, ["Add a total"], 0),
    "all of a story's criteria": (sample("story-criteria.md"), 2, ["Print a receipt"], 0),
    "a criterion that recurs": (sample("story-criteria.md"), 3, ["Print a receipt"], 0),
    "a closing checklist": (sample("tasks-replaced-by-criteria.md"), 1, ["Add a total", "Add a receipt"], 0),
    "a parent before its child": (sample("parent-first.md"), 1, ["1.1 Add the model"], 1),
    "a parent and its child": (sample("parent-first.md"), 2, [], 1),
    "a Backlog.md task's criteria": (sample("backlog-task.md"), 2, [], 0),
    "half of a Backlog.md task": (sample("backlog-task.md"), 1, ["Show a total"], 0),
    "a task that had vanished": (sample("dash-heading.md"), 1, ["Add a receipt", "Add a refund"], 0),
    "phases in a new order": (sample("phase-priority.md"), 2, ["Add the page layout"], 0),
    "a placeholder": (sample("placeholders.md"), 1, [], 1),
    "a section that had no box": (PHASES, 2, ["Page"], 0),
    "a task whose boxes have ids": (TASK_WITH_IDS, 1, ["Print"], 0),
    "prd.json": (STORIES, 1, ["Two"], 0),
    "Taskmaster": (TASKMASTER, 1, ["Two"], 0),
}


@pytest.mark.extended
@pytest.mark.parametrize("case", CASES)
def test_a_goal_of_the_old_release_does_just_what_is_left(project, old, case):  # noqa: F811
    text, done, left, open_boxes = CASES[case]
    name = "plan.json" if text.startswith("{") else "plan.md"
    project.commit({name: text})
    command = "run", f"--plan={name}", "--no-replan", "--check=true", "--agent-command", project.agent()
    old(*command, f"--max-launches={done}").wait(PATIENCE)
    assert len(project.launches()) == done
    ended = project.json(*command, "--max-launches=20")
    assert [launch["todo"]["title"] for launch in project.launches()[done:]] == left
    assert len(project.landed(ended["goal_id"])) == done + len(left)
    assert project.git("show", f"{ended['branch']}:{name}").count("[ ]") == open_boxes


@pytest.mark.extended
def test_a_todo_of_the_old_release_is_still_ticked_if_the_plan_is_not_imported_again(project, old):  # noqa: F811
    project.commit({"plan.md": sample("story-criteria.md")})
    options = "--goal=g", "--plan=plan.md", "--no-replan", "--check=true", "--agent-command", project.agent()
    project.finished(old("goal", "create", *options))
    project.run("--max-launches=1", code=3)
    assert project.git("show", "turnkeeper/g:plan.md").count("[x]") == 1


async def read_again(rules, first, done, then):
    """Import a plan in one reading, do some Todos and import it in another. Return the Todos that are open."""
    await rules.configure("by hand")
    await rules.turn()
    await rules.do(importing.take_plan, read(sample("story-criteria.md"), "/plan.md", first))
    for _ in range(done):
        await rules.turn()
    await rules.do(importing.take_plan, read(sample("story-criteria.md"), "/plan.md", then))
    return [todo for todo in (await rules.do(status, None)).todos if todo.status == "open"]


async def test_a_task_is_told_which_of_its_steps_were_done_as_todos(rules):
    [todo] = await read_again(rules, "boxes", 3, None)
    assert todo.detail.startswith(
        "These steps are done already, so do only the others:\n- The receipt has the date\n\n"
    )


async def test_the_steps_of_a_finished_task_are_done_when_they_become_todos(rules):
    todos = await read_again(rules, None, 1, "boxes")
    assert [todo.title for todo in todos] == ["The receipt has the date", "Typecheck passes"]
