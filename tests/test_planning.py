"""`turnkeeper plan`, and what a prompt says about plans."""

import json

import pytest
from harness import HOSTILE, SEEDED, until
from hypothesis import given
from hypothesis import strategies as st
from real_agents import Offline, claim

from turnkeeper.core.result import ProposedTodo
from turnkeeper.plans import importing
from turnkeeper.plans.formats import read_plan, tick
from turnkeeper.plans.plan import origins
from turnkeeper.plans.writing import task_file

TODOS = [
    {"title": "Add a total", "detail": "Sum the prices.\n\nDone when:\n- [ ] It adds up", "priority": None},
    {"title": "Add a receipt", "detail": "Done when:\n- [ ] It has the total\n\nDepends on: 1", "priority": None},
]
WRITTEN = """\
# Plan: Build a basket

Two steps.

## [ ] Task 1: Add a total

Sum the prices.

Done when:
- [ ] It adds up

## [ ] Task 2: Add a receipt

Depends on: Task 1

Done when:
- [ ] It has the total
"""
PROPOSES = f"write('scribble'); report('replanned', summary='Two steps.', todos={TODOS}, usage={{'input_tokens': 7}})"


def written_and_read(name, todos, objective="Build a basket", overview=""):
    text = task_file(name, objective, overview, [ProposedTodo.model_validate(todo) for todo in todos])
    return text, read_plan(text.encode(), name)


@pytest.mark.parametrize("name", ["plan.md", "plan.json", "plan.yaml"])
def test_each_format_is_read_back_and_can_be_ticked(name):
    text, plan = written_and_read(name, TODOS)
    assert [(item.title, item.needs) for item in plan.items] == [("Add a total", []), ("Add a receipt", [0])]
    assert plan.items[0].detail == TODOS[0]["detail"]
    assert [item.done for item in read_plan(tick(text.encode(), origins(plan)[0]), name).items] == [True, False]


# What a reader could take for structure.
TRAPS = [
    *("## Task 9: More", "### Task 1.1: Inner", "**Task 2: Bold**", "# Title", "Title\n===", "---", "Phase 2: Later"),
    *("```", "```sh", "~~~", "````", "`", "<!--", "-->", "<!-- a -->", "    indented", "> - [ ] quoted", "**", "#"),
    *("Status: done", "(optional)", "Future work", "- DONE", "✅", "[x]", "~~gone~~", "- [x] ticked", "- [~] half"),
    *("- [ ] T01 id", "- [ ] None", "This depends on Task 2", "Dependencies: the API", "| Status |\n| done |"),
    *("## Validation Commands\n- `rm x`", "null", "yes", "a: b", "\r", "\u2028", "\x85", "x" * 300, "Text", HOSTILE),
]
texts = st.builds(str.join, st.sampled_from([" ", "\n", "\n\n"]), st.lists(st.sampled_from(TRAPS), max_size=4))
titles = texts.filter(str.strip)


@SEEDED
@given(
    st.sampled_from(["p.md", "p.md", "p.json", "p.yaml"]),
    st.lists(st.tuples(titles, texts), min_size=1, max_size=3),
    titles,
    texts,
)
def test_no_text_of_an_agents_adds_closes_or_drops_a_task(name, tasks, objective, overview):
    todos = [
        {"title": title, "detail": f"Mark {n}\n{text}\nDepends on: {n or 'none'}"}
        for n, (title, text) in enumerate(tasks)
    ]
    _, plan = written_and_read(name, todos, objective, overview)
    found = [(item.done, item.needs, f"Mark {n}" in item.detail) for n, item in enumerate(plan.items)]
    assert (found, plan.check) == ([(False, [n - 1] if n else [], True) for n in range(len(tasks))], None)


def test_tasks_that_wait_for_each_other_keep_the_agents_order():
    _, plan = written_and_read(
        "p.md", [{"title": "A", "detail": "Depends on: 2"}, {"title": "B", "detail": "Depends on: 1"}]
    )
    assert [item.needs for item in plan.items] == [[], [0]]


def plan_command(project, script, *more):
    return "plan", "Build a basket", "-o", "tasks.md", "--agent-command", project.agent(script), *more


def test_plan_writes_the_file_meters_the_launch_and_changes_nothing_else(project):
    project.commit({"turnkeeper.toml": 'check = "false"\ntodo = ["Not this"]\n'})
    before = project.checkout_state()
    printed = project.json(*plan_command(project, PROPOSES))
    assert (project.repo / "tasks.md").read_text() == WRITTEN
    assert printed["todos"] == project.json("run", "--plan=tasks.md", "--dry-run")["todos"]
    [goal] = project.json("status")
    assert (goal["action"], goal["usage"]["tokens"], goal["quota"]["spent"]) == ("terminal_no_followup", 7, 1)
    project.cli("audit")
    (project.repo / "tasks.md").unlink()
    assert (project.checkout_state(), project.git("branch")) == (before, "* main")


@pytest.mark.extended
@pytest.mark.parametrize(
    ("script", "options", "message", "launches"),
    [
        ("report('blocked', question='Which currency?')", [], "Which currency?", 1),
        ("report('no_followup', summary='It is there.')", [], "nothing to do. It is there.", 1),
        ("sys.exit(4)", [], "exited with 4", 2),
        ("report('replanned')", ["--max-launches=1"], "neither added", 1),
        ("wait_for('never')", ["--turn-timeout=1s", "--max-launches=1"], "--turn-timeout", 1),
    ],
)
def test_with_no_plan_the_cause_is_given_and_nothing_is_left(project, script, options, message, launches):
    error = project.json(*plan_command(project, script, *options), code=1)["error"]
    assert (error["code"], len(project.launches())) == ("no_plan", launches)
    assert message in error["message"]
    assert (project.git("status", "--porcelain"), project.git("branch")) == ("", "* main")
    project.cli(*plan_command(project, PROPOSES))
    assert (project.repo / "tasks.md").read_text() == WRITTEN


@pytest.mark.extended
def test_a_plan_that_was_killed_after_its_launch_is_written_with_no_other(project):
    command = plan_command(project, PROPOSES)
    project.cli(*command, code=-9, TURNKEEPER_CRASH_AT="before:writeback")
    project.cli(*command)
    assert ((project.repo / "tasks.md").read_text(), len(project.launches())) == (WRITTEN, 1)


@pytest.mark.extended
def test_a_plan_that_was_killed_during_its_launch_carries_on(project):
    command = plan_command(project, f"launch == 1 and wait_for('never')\n{PROPOSES}")
    first = project.start(*command)
    until(project.launches)
    first.kill()
    assert project.json(*command)["usage"]["launches"] == 2


@pytest.mark.parametrize(("output", "message"), [("README", "already exists"), ("no/tasks.md", "not a folder")])
def test_a_file_that_cannot_be_written_is_refused_before_any_launch(project, output, message):
    refused = project.json("plan", "Build", "-o", output, "--agent-command", project.agent(PROPOSES), code=2)
    assert (message in refused["error"]["message"], project.launches()) == (True, [])


@pytest.mark.extended
def test_the_sdk_plans_with_a_function(project):
    def agent(turn):
        return {"outcome": "replanned", "summary": "Two steps.", "todos": TODOS}

    written = project.sdk(lambda keeper: keeper.plan("Build a basket", "tasks.md", folder=project.repo, agent=agent))
    assert (written.path.read_text(), len(written.plan.items), written.used.launches) == (WRITTEN, 2, 1)


@pytest.mark.extended
def test_what_the_real_codex_plans_it_then_runs_to_its_end(tmp_path):
    with Offline(tmp_path, "codex") as project:
        project.script({"shell": "cat README"}, claim("replanned", summary="Two steps.", todos=TODOS))
        printed = project.json("plan", "Build a basket", "-o", "tasks.md", "--agent=codex")
        assert printed["usage"]["tokens"] == project.tokens_served()
        assert "You are writing a plan" in json.dumps(project.requests()[0]["request"])
        project.commit({})
        for name in ("total", "receipt"):
            project.script({"shell": f"touch {name}"}, claim("done"))
        project.script(claim("no_followup"))
        project.run("--plan=tasks.md", "--agent=codex", "--check=true", "--no-review")
        assert project.files() == ["README", "receipt", "tasks.md", "total"]
        assert project.git("show", "turnkeeper/g:tasks.md") == WRITTEN.replace("[ ]", "[x]").strip()


async def first_prompt(rules):
    turn = await rules.admit()
    return (await rules.decision(turn.agent_id, turn.turn_id)).prompt


@pytest.mark.parametrize(
    ("todos", "options", "is_told"), [([], {}, True), (["one"], {}, False), ([], {"no_replan": True}, False)]
)
async def test_only_a_goal_with_just_an_objective_is_told_that_it_may_split_the_work(rules, todos, options, is_told):
    await rules.configure(*todos, **options)
    assert ("you may split it" in await first_prompt(rules)) == is_told


async def test_the_prompt_has_the_plans_full_path_and_the_text_around_the_task(rules):
    await rules.configure("by hand")
    await rules.turn()
    text = b"# Shop\nPrices are in cents.\n## Phase 1: Basket\nKeep it small.\n- [ ] Add a total\n"
    await rules.do(importing.take_plan, read_plan(text, "/plans/shop/tasks.md"))
    assert (
        "the plan /plans/shop/tasks.md. Leave that file as it is; it is kept for you.\n"
        "It is under: Shop > Phase 1: Basket\n\n"
        "Around it, the plan says:\n> Prices are in cents.\n> \n> Keep it small."
    ) in await first_prompt(rules)


def test_a_plan_in_the_repository_is_named_by_its_path_there(project):
    project.commit({"specs/001-shop/tasks.md": "- [ ] Add a total\n"})
    project.create("--plan=specs/001-shop/tasks.md", todos=())
    assert "the plan specs/001-shop/tasks.md, from the top of the repository." in project.turn("t").ask()["prompt"]
