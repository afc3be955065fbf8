"""What counts as one Todo in a plan, what is said to be left out, and what a tick changes."""

from pathlib import Path

import pytest

from turnkeeper import load_plan
from turnkeeper.core.errors import BadInput
from turnkeeper.plans.formats import AmbiguousPlan, read_plan, tick
from turnkeeper.plans.plan import origins

SAMPLES = Path(__file__).parent / "plans"


def read(text, name="plan.md", reading=None):
    return read_plan(text.encode(), name, reading)


def open_titles(plan):
    return [item.title for item in plan.items if not item.done]


def needs(plan):
    return {item.title: [plan.items[need].title for need in item.needs] for item in plan.items if item.needs}


def left_out_lines(plan):
    return sorted(int(remark.split(":")[0].removeprefix("line ")) for remark in plan.left_out)


def ticked(text, *titles, name="plan.md"):
    plan, raw = read(text, name), text.encode()
    by_title = {origin.titles[0]: origin for origin in origins(plan)}
    for title in titles:
        raw = tick(raw, by_title[title])
    return raw.decode()


# Each sample's open Todos with some of their detail, and the lines that are named as left out.
STORIES = {"List the goods": "It loads", "Show a total": "It adds up"}
RIGHT_VALUES = {
    "tasks-replaced-by-criteria.md": ({"Add a total": "Sum the prices", "Add a receipt": "Print the total"}, [13]),
    "steps-split.md": ({"Add a total": "`basket.txt`\n\n- [ ] **Step 1: Write a failing test**\n\n```sh\ngrep"}, []),
    "story-criteria.md": (
        {"Show a total": "what I owe.\n\n**Acceptance Criteria:**\n- [ ] The total", "Print a receipt": "Typecheck"},
        [],
    ),
    "parent-first.md": ({"1.1 Add the model": "Requirements: 1.1"}, [6]),
    "phase-priority.md": (
        {"Create the project": "", "Add the page layout": "", "Add the basket page to the layout": ""},
        [],
    ),
    "placeholders.md": ({}, [7, 10]),
    "backlog-task.md": ({"Show a total": "#2 The other pages still work"}, []),
    "feature_list.json": ({"A total is shown": "Steps:\n- Open the basket\n- See the total"}, []),
    "stories-prd.json": (STORIES, []),
    "renamed-prd.json": (STORIES, []),
    "phases-no-boxes.md": ({"Add a total": "Sum the prices", "Add a receipt": "Print the total"}, [13]),
    "other-language.md": ({"Добавить итог": "написать тест"}, []),
    "dash-heading.md": ({"Add a total": "Write the code", "Add a receipt": "Print", "Add a refund": "Write"}, []),
}


@pytest.mark.parametrize("name", RIGHT_VALUES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_sample_gives_its_todos_in_order_with_their_detail(name, line_end):
    plan, (todos, left_out) = read((SAMPLES / name).read_text().replace("\n", line_end), name), RIGHT_VALUES[name]
    by_priority = sorted((item for item in plan.items if not item.done), key=lambda item: item.priority)
    assert [item.title for item in by_priority] == list(todos)
    assert [item.title for item in by_priority if todos[item.title] not in item.detail] == []
    assert left_out_lines(plan) == left_out


@pytest.mark.parametrize("name", ["stories-prd.json", "renamed-prd.json"])
def test_stories_keep_their_dependencies_however_they_are_spelt(name):
    assert needs(load_plan(SAMPLES / name)) == {"Show a total": ["List the goods"]}


def test_a_feature_that_passes_is_done():
    assert [item.done for item in load_plan(SAMPLES / "feature_list.json").items] == [False, True]


def test_a_child_is_told_of_its_parent():
    assert "It is part of: 1. Build the basket" in load_plan(SAMPLES / "parent-first.md").items[0].context


def test_a_parent_is_ticked_with_its_last_required_child():
    text = "- [ ] 1. Basket\n  - [ ] 1.1 Model\n  - [ ] 1.2 Page\n  - [ ]* 1.3 Extra\n"
    assert ticked(text, "1.1 Model") == text.replace("[ ] 1.1", "[x] 1.1")
    assert ticked(text, "1.1 Model", "1.2 Page") == text.replace("[ ] 1", "[x] 1")


def test_finishing_a_todo_ticks_all_of_its_boxes_and_no_others():
    text = (SAMPLES / "story-criteria.md").read_text()
    assert ticked(text, "Show a total") == text.replace("[ ]", "[x]", 2)


UNITS = {
    "a word that is not known, over prose and steps": (
        "## Tehtävä 1: A\nText.\n- [ ] x\n## Tehtävä 2: B\nText.\n- [ ] y",
        ["A", "B"],
    ),
    "boxes that recur in each section": ("## 1. A\n- [ ] x\n- [ ] Test\n## 2. B\n- [ ] y\n- [ ] Test", ["A", "B"]),
    "phases that only group boxes": ("## Phase 1: A\n- [ ] x\n- [ ] y\n## Phase 2: B\n- [ ] z", ["x", "y", "z"]),
    "phases that hold numbered tasks": ("## Phase 1: P\n### 1.1 A\nText.\n### 1.2 B\nText.", ["A", "B"]),
    "tasks as lines in bold": ("**Task 1: A**\n- [ ] x\n\n**Task 2: B**\n- [ ] y", ["A", "B"]),
    "steps under a box with an id": ("- [ ] T01 A\n  - [ ] write it\n  - [ ] test it\n- [ ] T02 B", ["A", "B"]),
    "parts that are numbered but not indented": ("- [ ] 1. P\n- [x] 1.1 A\n- [ ] 1.2 B\n- [ ] 2. C", ["1.2 B", "2. C"]),
    "a parent whose numbered parts are done": ("- [ ] 1. P\n  - [x] 1.1 A\n  - [ ]* 1.2 B\n- [ ] 2. C", ["2. C"]),
    "a parent with only optional parts": ("- [ ] 1. P\n  - [ ]* 1.1 A\n- [ ] 2. C", ["2. C"]),
    "an open box over ticked notes": ("- [ ] P\n  - [x] looked into it", ["P"]),
    "criteria that are numbered as a part": (
        "## Phase 1: A\n### 1.1 Model\nText.\n### 1.2 Page\nText.\n### 1.3 Phase 1 Acceptance Criteria\n- [ ] It works",
        ["A"],
    ),
    "notes that refer to a phase": ("## Phase 1: A\nText.\n## Phase 1 completion notes\nText.", ["A"]),
    "a heading that puts work off, and says why": ("- [ ] A\n## Deferred — needs a Mac\n- [ ] B", ["A"]),
    "chapters that are nested only by number": (
        "## 1. Work\n## 1.1 Pages\n- [ ] A\n## 2. Future Enhancements\n## 2.1 Blog\n- [ ] B",
        ["A"],
    ),
    "ranks of features": ("## P0 — Must Have (all)\n1. Calendar\n## P1 — Should Have\n2. Log\n## Now\n- [ ] A", ["A"]),
    "Markdown quoted in a fence of the same length": (
        "## Task 1: A\n```md\n```sh\n# a comment\n```\n```\n## Task 2: B\n```sh\nls\n```\n",
        ["A", "B"],
    ),
    "a fence that only shows how one opens": ("## Task 1: A\n```\n```sh\n```\n## Task 2: B\nText.", ["A", "B"]),
    "a sign on the heading": ("## Phase 1: A ✅\nText.\n## Phase 2: B\nText.", ["B"]),
    "a status line": ("## Stage 1: A\n**Status**: Complete\n## Stage 2: B\n**Status**: Not Started", ["B"]),
    "a list of progress": ("- [x] Phase 1\n- [ ] Phase 2\n## Phase 1: A\nText.\n## Phase 2: B\nText.", ["B"]),
    "a table of progress": (
        "| Phase | Status |\n|--|--|\n| 1 | ✅ Done |\n| 2 | Planned |\n## Phase 1: A\nText.\n## Phase 2: B\nText.",
        ["B"],
    ),
    "words in code": ("## Task 1: Parse `(optional)`\n```yaml\nstatus: done\n```", ["Parse `(optional)`"]),
    "a plain list of what is done": ("# To do\n- A\n## Recently completed\n- B", ["A"]),
    "a plan whose title says that it is done": ("# Plan - COMPLETE\n## Phase 1: A\nText.", []),
    "versions that group boxes": ("## v0.2 — next\n- [ ] A\n- [ ] B (CSV, optional)\n## v0.3\n- [ ] C", ["A", "C"]),
    "numbered tasks that are about criteria": ("## New: criteria\n- [ ] 7. A\n  - how", ["7. A"]),
    "a checklist that is numbered as a part": (
        "## Phase 1: A\n### 1.1 Files\nText.\n### 1.2 Order\nText.\n### 1.3 Checklist\n- [ ] Deployed",
        ["A"],
    ),
    "described boxes, and a roadmap of them": (
        "- [ ] A\n  How.\n## Roadmap\n### Phase 1: P\nText.\n### Phase 2: Q\nText.",
        ["A"],
    ),
    "a star after the number": ("- [ ] 1.1 A\n- [ ] 1.2* B", ["1.1 A"]),
    "boxes beside a phase that is put off": ("## High Priority\n- [ ] A\n## Phase 2 (deferred)\nText.", ["A"]),
    "a task that was put in later": ("## Task 7: A\nText.\n## Task 7bis: B\nText.", ["A", "B"]),
    "parts of a design document": (
        "## Part 1: Architecture\nText.\n## Part 2: Work\n### Phase 1: A\nText.\n### Phase 2: B\nText.",
        ["A", "B"],
    ),
    "a plain list of steps": ("# Page\n## Design\n- blue\n## Implementation Steps\n1. A\n2. B", ["A", "B"]),
    "criteria under a line of plain text": ("- [ ] A\n\nAcceptance criteria\n- [ ] It works", ["A"]),
    "a list with no boxes that is called a list of things to do": ("# To do\n- A\n  - how\n- B ✅\n- ~~C~~", ["A"]),
}


@pytest.mark.parametrize("case", UNITS)
def test_the_unit_of_work(case):
    text, titles = UNITS[case]
    assert open_titles(read(text)) == titles


def test_a_parent_that_has_work_of_its_own_comes_after_its_children():
    assert needs(read("- [ ] P\n  Wire them up.\n  - [ ] A\n  - [ ] B")) == {"P": ["A", "B"]}


def test_a_dependency_on_a_phase_is_one_on_each_of_its_tasks():
    plan = read("## Phase 1: P\n- [ ] A\n- [ ] B\n## Phase 2: Q\nDepends on: Phase 1\n- [ ] C")
    assert needs(plan) == {"C": ["A", "B"]}


NAMED = {
    "a box in colour codes, inside a line": ("- [ ] A\n\n> see \x1b[31m[ ] B\x1b[0m", "not at the start"),
    "a dependency on no task": ("## Task 1: A\nDepends on: Task 9", "the dependency on Task 9"),
    "a dependency in words": ("## Task 1: A\nDepends on: the new schema", "names no task"),
    "a section on order": ("- [ ] T01 A\n- [ ] T02 B\n## Dependencies\nT02 blocks T01", "in prose are not read"),
    "tasks in a table": ("- [ ] A\n\n| Task | Status |\n|--|--|\n| B | To do |", "tasks in tables are not read"),
    "numbered parts beside boxes": ("## Phase 1: P\n- [ ] A\n### 1.1 B\nText.\n### 1.2 C\nText.", "1.1 B, and 1 more"),
    "another numbered series": ("- [ ] T01 A\n## Phase 1: P\nText.\n## Phase 2: Q\nText.", "1 more like it"),
}


@pytest.mark.parametrize("case", NAMED)
def test_what_looks_like_work_and_is_not_imported_is_named(case):
    text, remark = NAMED[case]
    assert remark in "\n".join(read(text).left_out)


TWO_READINGS = "## Osa 1: A\n- [ ] x\n- [ ] y\n## Osa 2: B\n- [ ] z\n"


def test_a_file_with_two_readings_is_refused_with_both():
    with pytest.raises(AmbiguousPlan, match=r"plan.md#headings gives 2 Todos: A; B.*plan.md#boxes gives 3 Todos: x; y"):
        read(TWO_READINGS)


@pytest.mark.parametrize(
    ("text", "reading", "titles"),
    [
        (TWO_READINGS, "headings", ["A", "B"]),
        (TWO_READINGS, "boxes", ["x", "y", "z"]),
        ("# Ideas\n## A\nText.\n## B\nText.", "headings", ["A", "B"]),
        ("# Ideas\n- A\n- B", "bullets", ["A", "B"]),
    ],
)
def test_the_owner_picks_a_reading(text, reading, titles):
    assert open_titles(read(text, reading=reading)) == titles


def test_a_few_steps_in_a_design_document_are_tasks_only_if_the_owner_says_so():
    text = "# Design\n## Flow\nText.\n## Step 1: Pay\nText.\n## Step 2: Ship\nText.\n## Keys\nText.\n## Logs\nText."
    with pytest.raises(BadInput, match=r"Line 4 .* add #step"):
        read(text)
    assert open_titles(read(text, reading="step")) == ["Pay", "Ship"]


DOUBTFUL = {
    "decisions in a design": ("# D\nA\nB\nC\n## Architecture\n### ADR-1: Why SQL?\nText.", "add #adr"),
    "phases beside a chapter of boxes": (
        "## Phase 1: A\nText.\n## Phase 2: B\nText.\n## Phase 3: C\nText.\n## 9. Budget\n- [ ] Agreed",
        "#phase gives 3 Todos",
    ),
    "boxes that mostly cannot be read": ("☐ A\n☐ B\n- [ ] It works", "line 1: most boxes"),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubtful_reading_is_not_run(case):
    text, message = DOUBTFUL[case]
    with pytest.raises(BadInput, match=message):
        read(text)


def test_a_misspelt_reading_is_refused():
    with pytest.raises(BadInput, match="no reading #heading"):
        read(TWO_READINGS, reading="heading")


def test_run_stops_at_two_readings_before_it_makes_anything(project):
    project.write({"plan.md": TWO_READINGS})
    refused = project.json("run", "--plan=plan.md", "--agent-command", project.agent(), "--check=true", code=2)
    assert (refused["error"]["code"], project.home.exists()) == ("ambiguous_plan", False)


LISTS = {
    "YAML": ("tasks.yaml", "tasks:\n- {id: 1.10, name: A, done: yes}\n- {id: 1.1, name: B, done: no}", ["B"]),
    "tasks under their ids": ("t.yaml", "tasks:\n  a: {title: A, status: todo}\n  b: {title: B, status: done}", ["A"]),
    "phases": ("t.yaml", "phases:\n- name: P\n  tasks:\n  - title: A\n- name: Q\n  tasks:\n  - title: B", ["A", "B"]),
    "a wrapper": ("prd.json", '{"prd": {"tasks": [{"title": "A", "status": "Not Started"}]}}', ["A"]),
    "tasks beside the features that they serve": (
        "prd.json",
        '{"features": [{"id": 1, "name": "F"}], "tasks": [{"title": "A", "passes": false}]}',
        ["A"],
    ),
    "tags under a key": (
        "tasks.json",
        '{"tags": {"master": {"tasks": [{"id": 1, "title": "A"}]}, "next": {"tasks": [{"id": 1, "title": "B"}]}}}',
        ["A"],
    ),
    "a finished document": ("t.yaml", "status: complete\nmilestones:\n- {id: 1, title: A}", []),
}


@pytest.mark.parametrize("case", LISTS)
def test_the_shapes_of_a_task_list(case):
    name, text, titles = LISTS[case]
    assert open_titles(read(text, name)) == titles


def test_two_lists_of_equal_standing_are_two_readings():
    with pytest.raises(AmbiguousPlan, match=r"#features gives.*#tasks gives"):
        read("features:\n- {name: F, passes: no}\ntasks:\n- {name: A, passes: no}", "plan.yaml")


def test_a_field_that_is_given_twice_keeps_both_values():
    [item] = read("- title: A\n  acceptance: one\n  acceptance: two", "tasks.yaml").items
    assert item.detail == "Acceptance:\n- one\n- two"


def test_a_tick_in_yaml_uses_the_files_own_word_and_keeps_its_comments():
    text = "- title: Ä  # first\n  status: Finished\n- title: B\n  status: 'Pending'  # soon\n"
    assert ticked(text, "B", name="tasks.yaml") == text.replace("Pending", "Finished")


def test_a_title_is_the_same_however_it_is_spaced_or_coloured():
    assert open_titles(read('[{"title": "\\u001b[32mAdd\\u00a0a\\ntotal\\u001b[0m"}]', "t.json")) == ["Add a total"]


def test_a_beads_edge_of_an_unknown_type_is_named():
    rows = '{"id": "a", "title": "A"}\r'
    rows += '{"id": "b", "title": "B", "dependencies": [{"depends_on_id": "a", "type": "follows"}]}'
    assert read(rows, "i.jsonl").left_out == ["line 2: the dependency on a: its type, follows, is not known to block"]


def backlog_task(number, status="To Do", more=""):
    return f"---\nid: task-{number}\ntitle: Job {number}\nstatus: {status}\nassignee: @me\n{more}---\n- [ ] It works\n"


def test_a_folder_of_backlog_tasks_is_one_plan(tmp_path):
    files = {
        "tasks/task-10.md": backlog_task(10, more="dependencies:\n  - task-2\n  - task-1\n"),
        "tasks/task-2.md": backlog_task(2),
        "tasks/task-2.1.md": backlog_task(2.1, "In Progress", "parent_task_id: task-2\n"),
        "tasks/task-3.md": backlog_task(3, "Won't Do"),
        "completed/task-1.md": backlog_task(1, "Done"),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    plan = load_plan(tmp_path)
    assert open_titles(plan) == ["Job 2", "Job 2.1", "Job 10"]
    assert needs(plan) == {"Job 2": ["Job 2.1"], "Job 10": ["Job 2", "Job 1"]}
    assert plan.left_out == ["task-3 Job 3: its status is Won't Do"]


def test_a_tick_finishes_a_backlog_task():
    assert ticked(backlog_task(1), "Job 1") == backlog_task(1, "Done").replace("[ ]", "[x]")
