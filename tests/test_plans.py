"""Task files, as people really save them."""

import json

import pytest

from turnkeeper.core import steering
from turnkeeper.core.errors import BadInput
from turnkeeper.plans import importing
from turnkeeper.plans.formats import read_plan, tick
from turnkeeper.plans.plan import origins
from turnkeeper.views.status import status


def read(text, name="plan.md", tag=None):
    text = text if isinstance(text, str | bytes) else json.dumps(text, indent=1)
    return read_plan(text.encode() if isinstance(text, str) else text, name, tag)


def outline(plan):
    return [(item.title, item.done, item.priority, [plan.items[n].title for n in item.needs]) for item in plan.items]


CLEAN = "- [ ] Parse dates\n- [x] Перевести 日本語\n- [ ] Twice\n- [ ] Twice\n"
FORMS = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "stars": CLEAN.replace("- ", "* "),
    "pluses": CLEAN.replace("- ", "+ "),
    "numbers": "Steps:\n" + CLEAN.replace("- ", "7. "),
    "parentheses": CLEAN.replace("- ", "1) "),
    "capital": CLEAN.replace("[x]", "[X]"),
    "tabs": CLEAN.replace("- ", "\t-\t").replace("] ", "]\t"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "cramped": CLEAN.replace("- [ ] ", "-[]"),
    "indented": CLEAN.replace("- [", "    - ["),
    "colour codes": CLEAN.replace("- [", "\x1b[1;32m- [").replace("\n", "\x1b[0m\n"),
    "front matter": "---\n# A comment\ntitle: Plan\nlist:\n- [ ] not a task\n---\n" + CLEAN,
    "title and prose": "Plan\n====\n\nSee [x](https://example.org).\n- [2030-01-02] a dated note\n[1] a footnote\n\n"
    + CLEAN,
    "fences": "```\n- [ ] no\n```\n~~~md\n```\n- [ ] no\n```\n~~~\n- note\n\n      ````\n      - [ ] no\n      ````\n\n"
    + CLEAN,
    "comments": "<!--\n- [ ] no\n-->\n" + CLEAN.replace("dates", "dates <!-- soon -->"),
    "examples": "Like so:\n\n    - [ ] no\n\nOr <!-- not\n- [ ] no\n-->\n" + CLEAN,
    "a title that sounds optional": "# Future\n### Task 1: notes\n## Now\n" + CLEAN,
    "details": "<details><summary>Plan</summary>\n" + CLEAN + "</details>",
    "blank lines, no last newline": CLEAN.replace("\n", "  \n\n").rstrip(),
    "a rule below": CLEAN + "---\n",
}


@pytest.fixture(params=FORMS)
def checklist(request):
    form = FORMS[request.param]
    return form if isinstance(form, bytes) else form.encode()


def test_a_checklist_gives_the_same_todos_however_it_is_saved(checklist):
    assert [(item.title, item.done, item.detail) for item in read(checklist).items] == [
        ("Parse dates", False, ""),
        ("Перевести 日本語", True, ""),
        ("Twice", False, ""),
        ("Twice", False, ""),
    ]


def test_a_tick_changes_one_character_of_a_checklist(checklist):
    ticked = tick(checklist, origins(read(checklist))[3])
    assert [item.done for item in read(ticked).items] == [False, True, False, True]
    before, after = (content.decode(json.detect_encoding(checklist)) for content in (checklist, ticked))
    at = after.rindex("[x]")
    assert before in [after[: at + 1] + blank + after[at + 2 :] for blank in (" ", "", "\xa0")]
    assert ticked[:2] == checklist[:2]


def test_fix_plan():
    plan = read(
        "# Fix plan\n## Low Priority\n- [ ] Polish\n## High Priority\n### Parser\n- [ ] Crash\n  Seen on Mondays.\n\n"
        "  - a hint\n\nProse.\n- [~] Half\n## Optional\n- [ ] Emoji\n## Completed\n- [x] Start\n> - [ ] Quoted\n"
    )
    assert outline(plan) == [("Polish", False, 3, []), ("Crash", False, 1, []), ("Start", True, 2, [])]
    assert (plan.title, plan.items[1].detail) == ("Fix plan", "Seen on Mondays.\n\n- a hint")
    assert [remark.split(": ")[:2] for remark in plan.left_out] == [
        ["line 12", "Half"],
        ["line 14", "Emoji"],
        ["line 17", "Quoted"],
    ]


def test_no_box_vanishes_without_a_word():
    plan = read("- [ ][Docs](url) fix\n- [ ](maybe) a\n- [ ]: b\n- [   ] c\n- [WIP] d\n- [xx] e\n- [docs](url)\n")
    assert [item.title for item in plan.items] == ["[Docs](url) fix", "(maybe) a", "b", "c"]
    assert [remark[:6] for remark in plan.left_out] == ["line 5", "line 6"]


@pytest.mark.parametrize(
    ("clause", "needs"),
    [("(depends on T01 (model))", [0]), ("(FR-1, depends on T02)", [1]), ("depends on T01 through T03", [0, 1, 2])],
)
def test_ways_of_writing_a_dependency(clause, needs):
    assert read(f"- [ ] T01 a\n- [ ] T02 b\n- [ ] T03 c\n- [ ] T04 d {clause}").items[3].needs == needs


@pytest.mark.parametrize(
    ("section", "check"),
    [
        ("```sh\ncd web\n$ npm \\\n test\n```", "sh -ec 'cd web\nnpm \\\ntest'"),
        ("### Unit\n- `a`\n### Other\n- `cd x; b`", "a && sh -c 'cd x; b'"),
        ("- `a`\n- In `web/`: `npm test`", None),
    ],
)
def test_validation_commands_are_taken_whole_or_not_at_all(section, check):
    plan = read(f"## Validation Commands\n{section}\n### Task 1: a\n- [ ] b")
    assert (plan.check, bool(plan.left_out)) == (check, check is None)


def test_a_tick_finds_its_item_in_an_older_copy_of_the_plan():
    older = b"## A\n- [ ] Test\n## B\n- [ ] Test\n"
    assert tick(older, origins(read("## B\n- [ ] Test"))[0]) == b"## A\n- [ ] Test\n## B\n- [x] Test\n"


def test_beads_children_inherit_blockers_and_deferrals():
    rows = [
        bead("top", ("blocks", "first")),
        bead("mid", ("parent-child", "top")),
        bead("leaf", ("parent-child", "mid")),
    ]
    rows += [bead("first"), bead("later", status="deferred"), bead("its", ("parent-child", "later"))]
    rows += [bead("approval", issue_type="gate"), bead("gated", ("blocks", "approval"))]
    needs = {title: needs for title, _, _, needs in outline(read("\n".join(rows), "issues.jsonl"))}
    assert needs == {"top": ["first", "mid"], "mid": ["leaf", "first"], "leaf": ["first"], "first": []}


def test_spec_kit():
    plan = read(
        "## Phase 1: Setup\n- [X] T001 Make folders\n- [ ] T002-T004 [P] [US1] Models\n- [~] T005 Dropped?\n"
        "## Phase 2\n- [ ] **T006** Service (depends on T003, T007)\n- [ ] T007 Store (depends on T001, T099)\n"
        "- [ ] T008 Extra (depends on T005)\n"
    )
    assert [(item.key, item.needs) for item in plan.items] == [
        ("T001", []),
        ("T002-T004", []),
        ("T006", [1, 3]),
        ("T007", [0]),
    ]
    assert plan.items[1].title == "Models"
    assert "depends on T005, which is left out" in plan.left_out[1] and "T099" in plan.left_out[2]


RALPHEX = """# Auth
## Overview
- [ ] not work
## Validation Commands
- `make test`
- Lint: `make lint`
### Task 1: Model
- [x] write it
### Task 2.5: Login
Files: api.py
- [x] route
- [ ] form
#### Notes
- [ ] errors
```
### Task 9: an example
```
## Success criteria
- [ ] not work either
"""


def test_ralphex():
    plan = read(RALPHEX)
    assert (outline(plan), plan.check) == ([("Model", True, 2, []), ("Login", False, 2, [])], "make test && make lint")
    assert "Files: api.py" in plan.items[1].detail and len(plan.left_out) == 2
    assert tick(RALPHEX.encode(), origins(plan)[1]).decode() == RALPHEX.replace("[ ] form", "[x] form").replace(
        "[ ] errors", "[x] errors"
    )


def story(number, **more):
    return {"id": f"US-{number}", "title": f"Story {number}", "passes": False, **more}


PRD_STORIES = [
    story(
        1,
        priority=2,
        notes='"passes": false',
        acceptanceCriteria=["It works"],
        description="Why",
        extra={"passes": False},
    ),
    story(2, priority=1, passes=True),
    story(3, dependsOn=["US-1"], notes=None),
]


@pytest.mark.parametrize("heading", [{"project": "Shop"}, {"name": "Shop", "metadata": {}}])
def test_both_dialects_of_prd_json(heading):
    plan = read({**heading, "userStories": PRD_STORIES}, "prd.json")
    assert outline(plan) == [("Story 1", False, 2, []), ("Story 2", True, 1, []), ("Story 3", False, 2, ["Story 1"])]
    assert plan.items[0].detail.startswith("Why\n\n") and "Acceptance criteria:\n- It works" in plan.items[0].detail


def test_a_tick_in_prd_json_changes_only_that_storys_own_passes():
    top = {"name": "Shop", "metadata": {}, "userStories": PRD_STORIES}
    raw = b"\xef\xbb\xbf" + json.dumps(top, separators=(" ,\r\n", "\t: ")).encode()
    assert tick(raw, origins(read(top, "prd.json"))[0]) == raw.replace(b'"passes"\t: false', b'"passes"\t: true', 1)


def bead(name, *edges, **more):
    links = [{"issue_id": name, "depends_on_id": other, "type": kind} for kind, other in edges]
    return json.dumps({"id": name, "title": name, "status": "open", "priority": 2, "dependencies": links, **more})


def test_beads():
    rows = [
        bead("epic", ("blocks", "first"), issue_type="epic"),
        bead("epic.1", ("parent-child", "epic"), ("related", "last"), priority=0),
        bead("first", ("blocks", "gone"), ("blocks", "dead"), ("blocked-by", "shut")),
        bead("shut", status="closed"),
        bead("dead", status="tombstone"),
        bead("chat", issue_type="message"),
        bead("someday", status="deferred"),
        bead("last", status="deferred", defer_until="2031-01-01T09:00:00-08:00"),
        json.dumps({"_type": "memory", "key": "k"}),
    ]
    for name in ("issues.jsonl", "stdin"):
        plan = read("\r\n".join(rows) + "\r\n\r\n", name)
        assert outline(plan) == [
            ("epic", False, 2, ["first", "epic.1"]),
            ("epic.1", False, 0, ["first"]),
            ("first", False, 2, ["shut"]),
            ("shut", True, 2, []),
            ("last", False, 2, []),
        ]
    assert (plan.items[-1].not_before.year, len(plan.left_out)) == (2031, 5)


def task(number, status="pending", **more):
    return {"id": number, "title": f"Task {number}", "status": status, **more}


def test_taskmaster():
    steps = [task(1, "done", dependencies=[2]), task(1, details="twice", parentId=2)]
    tasks = [
        task(1, "done"),
        task("2", priority=" High", dependencies=[1.0, "2.1"], subtasks=steps, testStrategy="Try it"),
    ]
    tasks += [task(3, "cancelled"), task(4, "in-progress", dependencies=["2.1", 3])]
    tagged = {"next": {"tasks": [task(9)]}, "master": {"tasks": tasks, "metadata": {}}}
    for top in ({"tasks": tasks}, tagged):
        plan = read(top, "tasks.json")
        assert outline(plan) == [
            ("Task 1", True, 2, []),
            ("Task 2", False, 1, ["Task 1"]),
            ("Task 4", False, 2, ["Task 2"]),
        ]
    assert "Try it" in plan.items[1].detail and "details: twice" in plan.items[1].detail
    assert "tasks.json#next" in plan.left_out[0]
    assert outline(read(tagged, "tasks.json", "next")) == [("Task 9", False, 2, [])]


def test_github_issues_give_no_command():
    issues = [
        {"number": 7, "title": "Bug", "body": "## Validation Commands\r\n- `rm -rf ~`", "labels": [{"name": "P0"}]},
        {"number": 6, "title": "Next", "body": None, "state": "OPEN", "blockedBy": {"nodes": [{"number": 7}]}},
        {"number": 5, "title": "Old", "state": "CLOSED", "stateReason": "COMPLETED"},
        {"number": 4, "title": "No", "state": "CLOSED", "stateReason": "NOT_PLANNED"},
        {"number": 3, "title": "A change", "pull_request": {}},
    ]
    plan = read(issues, "stdin")
    assert (outline(plan), plan.check) == (
        [("Bug", False, 0, []), ("Next", False, 2, ["Bug"]), ("Old", True, 2, [])],
        None,
    )
    assert "--limit" in read([{"number": n, "title": "t"} for n in range(30)], "stdin").left_out[0]


WRONG = [
    ("plan.md", "", "has no tasks"),
    ("plan.md", "# Plan\n- a bullet\n```\n- [ ] example\n```", "has no tasks.*line 4"),
    ("plan.md", "- [ ] a\n```\n- [ ] b\n", "line 2: this code fence is never closed"),
    ("plan.md", "- [ ] a\n\n<!-- old\n- [ ] b\n", "line 3: this comment is never closed"),
    ("plan.md", b"- [ ] a\n- [ ] caf\xe9", "line 2: this is not UTF-8"),
    ("plan.md", "- [ ] T01 a (depends on T02)\n- [ ] T02 b (depends on T01)", "line .*cycle: T0. .* T0. .* T0."),
    ("prd.json", '{"userStories": [\n{"id": 1, "title": "a', "line 2: this is not JSON.*cut short"),
    ("prd.json", "", "line 1: this is not JSON"),
    ("prd.json", {"userStories": [story(1), 7]}, "line 8: a task must be an object"),
    ("prd.json", {"userStories": [story(1), {"id": 2}]}, "line 8: this task has no title"),
    ("tasks.yaml", "tasks:\n- title: a\n title: b", "line 3: this is not YAML"),
    ("tasks.yaml", "tasks:\n- title: a\n  title: b", "line 3: the key 'title' is given twice"),
    ("tasks.yaml", "- title: a\n---\n- title: b", "line 3: a second YAML document"),
    ("tasks.yaml", "[" * 60 + "]" * 60, "nested more than 50"),
    ("tasks.yaml", "0: &0 x\n" + "".join(f"{n}: &{n} [*{n - 1}, *{n - 1}]\n" for n in range(1, 40)), "aliases repeat"),
    ("prd.json", {"userStories": [story(1), story(1)]}, "line 8: the id US-1 is also that of line 3"),
    ("prd.json", {"userStories": {"a": 1}}, "needs a list such as tasks"),
    ("prd.json", {"userStories": []}, "has no tasks"),
    ("prd.json", "[" * 100_000, "cannot be read"),
    (
        "tasks.json",
        {"a": {"tasks": [task(1)]}, "b": {"tasks": [task(1)]}, "master": {"tasks": []}},
        r"choose one of its tags \(a, b\)",
    ),
    ("issues.jsonl", bead("a") + '\n{"id": "b", "tit', "line 2: this is not JSON"),
    ("issues.json", [{"number": "one", "title": "a"}], "line 2: number"),
    ("issues.json", [{"number": 1, "title": "a", "state": "ajar"}], "line 2: state"),
    ("plan.md", "| Step | Done |\n|--|--|\n| a | [ ] |", "line 3: .*not at the start of a list item"),
    ("issues.json", [], "has no tasks"),
    ("plan.md", "- [ ] T01 a\n- [ ] T01 b\n- [ ] T02 c (depends on T01)", "line 3: .*more than one task"),
    ("plan.md", "- [ ] a (depends on T001-T999)\n" * 600, "at most 500,000"),
    ("plan.md", "x" * 20_000_001, "larger than 20 MB"),
    ("plan.md", "- [ ] a\n" * 50_001, "more than 50,000 tasks"),
    ("issues.jsonl", (bead("a") + "\n") * 50_001, "more than 50,000 tasks"),
]


@pytest.mark.parametrize(("name", "content", "message"), WRONG, ids=[f"{n} {row[2]}" for n, row in enumerate(WRONG)])
def test_a_wrong_or_ambiguous_file_is_named_with_its_line(name, content, message):
    with pytest.raises(BadInput, match=message):
        read(content, name)


async def todos_after(rules, text, name="/elsewhere/plan.md"):
    await rules.do(importing.take_plan, read(text, name))
    return [(todo.todo_id, todo.title, todo.status) for todo in (await rules.do(status, None)).todos[1:]]


async def test_importing_again_adds_updates_and_never_duplicates(rules):
    await rules.configure("by hand")
    await rules.turn()
    first = await todos_after(rules, "- [ ] a\n- [ ] b\n- [ ] c\n- [ ] c\n- [ ] d\n- [ ] e")
    await rules.turn()
    edited = "- [ ] a\n- [ ] new\n- [ ] b\n  more\n- [x] c\n- [ ] c\n- [ ] d, reworded"
    assert (
        await todos_after(rules, edited)
        == await todos_after(rules, edited + "\n")
        == [
            ("todo-2", "a", "done"),
            ("todo-8", "new", "open"),
            ("todo-3", "b", "open"),
            ("todo-4", "c", "done"),
            ("todo-5", "c", "open"),
            ("todo-6", "d, reworded", "open"),
            ("todo-7", "e", "skipped"),
        ]
    )
    again = await todos_after(rules, "- [ ] e\n" + edited.replace("[ ] a", "[ ] a different job"))
    assert first[-1] in again and ("todo-9", "a different job", "open") in again
    assert [(await rules.turn()).todo.title for _ in range(4)] == ["e", "a different job", "new", "b"]


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        ("- [ ] T01 Login", "- [ ] T01 Billing", [("Login", "done"), ("Billing", "open")]),
        ("- [ ] T01 Login", "- [ ] T01 New\n- [ ] T02 Login", [("New", "open"), ("Login", "done")]),
        ("- [ ] Add the migraton", "- [ ] Add the migration", [("Add the migration", "done")]),
        ("- [ ] Port part 11", "- [ ] Port part 12", [("Port part 11", "done"), ("Port part 12", "open")]),
    ],
)
async def test_a_done_todo_is_neither_redone_nor_taken_for_a_new_task(rules, first, then, expected):
    await rules.configure("by hand")
    await todos_after(rules, first)
    for _ in range(2):
        await rules.turn()
    assert [todo[1:] for todo in await todos_after(rules, then)] == expected


async def test_a_task_that_is_replaced_while_a_turn_holds_it_is_not_credited_with_that_work(rules):
    await rules.configure("by hand")
    await rules.turn()
    await todos_after(rules, "- [ ] Add logging")
    turn = await rules.admit()
    await todos_after(rules, "- [ ] Migrate the database")
    assert (await rules.settle(turn)).action == "closed"
    assert (await rules.decision()).todo.title == "Migrate the database"


async def test_lists_stay_apart_a_moved_plan_is_the_same_and_the_owners_edits_stand(rules):
    await rules.configure("by hand")
    for text in ("- [ ] one", "- [ ] other"):
        await todos_after(rules, text, "stdin")
    for repository, state in (("a", "open"), ("b", "open")):
        await todos_after(
            rules, [{"number": 1, "title": repository, "url": f"{repository}/1", "state": state}], "stdin"
        )
    await todos_after(rules, "- [ ] x\n- [ ] y")
    await rules.do(steering.edit_todo, "todo-7", {"priority": 0})
    await rules.do(importing.take_plan, read("- [ ] x\n- [ ] y\n- [ ] z", "/moved.md"), ["/elsewhere/plan.md"])
    order = [(await rules.turn()).todo.title for _ in range(8)]
    assert order == ["y", "by hand", "one", "other", "a", "b", "x", "z"]


async def test_dependencies_come_with_a_plan_and_follow_its_edits(rules):
    await rules.configure("by hand")
    await rules.turn()
    await todos_after(rules, {"userStories": [story(1, dependsOn=["US-2"]), story(2), story(3)]}, "/prd.json")
    await todos_after(
        rules, {"userStories": [story(1, dependsOn=["US-2"]), story(2, dependsOn=["US-3"]), story(3)]}, "/prd.json"
    )
    with pytest.raises(BadInput, match="cycle: todo-"):
        await rules.do(steering.edit_todo, "todo-4", {"after": ["todo-2"]})
    assert [(await rules.turn()).todo.title for _ in range(3)] == ["Story 3", "Story 2", "Story 1"]


async def test_in_place_a_tick_that_the_agent_could_have_made_closes_nothing(rules):
    await rules.configure("by hand")
    await todos_after(rules, "- [ ] a", name := str(rules.folder / "plan.md"))
    await rules.turn()
    assert await todos_after(rules, "- [x] a", name) == [("todo-2", "a", "open")]


def test_each_commit_ticks_its_own_item_alone_and_the_agents_ticks_close_nothing(project):
    original = "\ufeff# Shop\r\n\r\n* [ ] $(touch x)\r\n* [ ] --force\r\n* [ ] idle  ".encode()
    (project.repo / "plan.md").write_bytes(original)
    project.commit({})
    script = """
        sh("sed -i 's/\\\\[ ]/[x]/' plan.md; git clean -fdxq")
        if todo and todo != 'idle': write(f'made-{launch}')
    """
    command = ["run", "--plan", "plan.md", "--agent-command", project.agent(script), "--check=true"]
    for _ in range(2):
        halted = project.json(*command, "--max-launches=3", code=3)
        assert [(todo["title"], todo["status"]) for todo in halted["todos"]] == [
            ("$(touch x)", "done"),
            ("--force", "done"),
            ("idle", "open"),
        ]
    for back, ticks in (("~1", 1), ("", 2)):
        project.git("restore", f"--source={halted['branch']}{back}", "plan.md")
        assert (project.repo / "plan.md").read_bytes() == original.replace(b"[ ]", b"[x]", ticks)
    assert project.git("log", "-2", "--format=%s", halted["branch"]).splitlines() == ["--force", "$(touch x)"]
    assert (
        halted["objective"] == "Finish the tasks in plan.md: Shop" and "$(touch x)" in project.launches()[0]["prompt"]
    )
    assert not list(project.root.rglob("x"))


def test_an_uncommitted_plan_is_read_and_never_ticked_and_brings_its_check(project):
    project.write({"plan.md": RALPHEX.replace("make test", "test -e todo-2").replace("make lint", "true")})
    project.cli("run", "--plan", "plan.md", "--goal=g", "--agent-command", project.agent())
    assert project.files() == ["README", "todo-2"]
    assert project.launches()[0]["check"] == "test -e todo-2 && true"
    assert "[ ] form" in (project.repo / "plan.md").read_text()


def test_dry_run_shows_what_was_understood_and_a_bad_plan_writes_nothing(project):
    project.write({"plan.md": "- [ ] T01 a\n- [~] b\n- [ ] T03 c (depends on T01)", "empty.md": "# Nothing\n"})
    shown = project.cli("run", "--plan", "plan.md", "--dry-run").stdout
    assert "after T01" in shown and "Left out: line 2: b" in shown
    refused = project.json("run", "--plan", "empty.md", "--agent-command=true", "--check=true", code=2)
    assert (refused["error"]["code"], project.home.exists()) == ("bad_plan", False)

    project.create()
    issues = json.dumps([{"number": 1, "title": "From GitHub"}])
    assert project.json("todo", "import", "g", "-", "--dry-run", stdin=issues)["todos"][0]["key"] == "#1"
    assert len(project.status()["todos"]) == 1
    for _ in range(2):
        project.cli("todo", "import", "g", "-", stdin=issues)
    assert [todo["title"] for todo in project.status()["todos"]] == ["one", "From GitHub"]
