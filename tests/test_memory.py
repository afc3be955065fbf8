"""A Turn knows the plan around it, what earlier Turns did, and what they learnt."""

import pytest
from careless import SHELL

from turnkeeper.core import lessons, steering
from turnkeeper.core.errors import BadInput
from turnkeeper.core.spec import NewTodo


async def next_prompt(rules):
    ref = await rules.admit()
    return (await rules.decision(ref.agent_id, ref.turn_id)).prompt


async def learnt(rules):
    return [lesson.text for lesson in (await rules.ledger.goal("g")).lessons]


async def test_a_turn_sees_what_earlier_todos_did(rules):
    await rules.configure("Parse dates", "Print dates")
    await rules.turn(summary="Added dates.parse, which takes ISO 8601.")
    assert "todo-1: Parse dates (Added dates.parse, which takes ISO 8601.)" in await next_prompt(rules)


async def test_a_turn_sees_the_todos_that_come_after_it(rules):
    await rules.configure("Parse dates", "Print dates")
    await rules.do(steering.add_todo, NewTodo(title="Document dates", after=["todo-2"]))
    assert "- todo-2: Print dates\n- todo-3: Document dates\n" in await next_prompt(rules)


async def test_a_turn_sees_the_final_check(rules):
    await rules.configure(done_when="make acceptance")
    assert "make acceptance" in await next_prompt(rules)


async def test_even_a_failed_turn_passes_on_what_it_learnt(rules):
    await rules.configure()
    await rules.turn(passes=False, learned="`make quick`   runs the unit tests.")
    assert "- `make quick` runs the unit tests." in await next_prompt(rules)


async def test_the_last_replan_sees_each_todos_criteria(rules):
    await rules.configure()
    await rules.do(steering.add_todo, NewTodo(title="Parse dates", detail="- [ ] Refuses 31 February"))
    for _ in range(2):
        await rules.turn()
    assert "Parse dates\n  - [ ] Refuses 31 February" in await next_prompt(rules)


async def test_the_prompt_stops_growing(rules):
    await rules.configure(*(f"item {number}" for number in range(100, 160)))
    sizes = []
    for number in range(100, 140):
        ref = await rules.admit()
        sizes.append(len((await rules.decision(ref.agent_id, ref.turn_id)).prompt))
        await rules.settle(ref, summary="x" * 5000, learned=[f"{number} {n} {'y' * 900}" for n in range(50)])
    assert sizes[-1] == sizes[-15] < 16_000


async def test_a_full_list_drops_an_agents_oldest_lesson_and_keeps_the_owners(rules):
    await rules.configure(*"1234567")
    await rules.do(lessons.edit, None, "Mine")
    for turn in range(7):
        await rules.turn(learned=[f"fact {turn * 5 + n}" for n in range(5)])
    assert await learnt(rules) == ["Mine", *(f"fact {n}" for n in range(6, 35))]


async def test_a_lesson_is_not_learnt_twice(rules):
    await rules.configure()
    await rules.turn(learned=["Use make.", "use make."])
    assert await learnt(rules) == ["Use make."]


@pytest.mark.parametrize(("number", "text"), [(7, "No such lesson"), (None, "x" * 301)])
async def test_a_bad_edit_is_refused(rules, number, text):
    await rules.configure()
    with pytest.raises(BadInput):
        await rules.do(lessons.edit, number, text)


def test_the_owner_edits_the_lessons_by_command(project):
    project.create()
    for text in ("One", "Two"):
        project.cli("lesson", "add", text)
    project.cli("lesson", "edit", "2", "Second")
    project.cli("lesson", "remove", "g", "1")
    assert project.json("lesson", "list") == [{"number": 2, "text": "Second", "author": "owner"}]


FINDS = "if todo == 'Who uses X?': report('done', summary='Only billing.py uses X.')\nelif todo: write('a')"


def test_a_todo_that_changes_no_file_takes_one_launch_and_its_finding_is_passed_on(project):
    project.commit({"plan.md": "- [ ] Who uses X?\n- [ ] Remove X\n"})
    project.managed(FINDS, "--no-replan", "--plan=plan.md", todos=[])
    project.run()
    _, second = project.launches()
    assert "It changed no file, and found: Only billing.py uses X." in second["prompt"]
    assert [todo["changed_nothing"] for todo in project.json("report")["todos"]] == [True, False]
    assert project.git("show", "turnkeeper/g:plan.md").count("[x]") == 2


def test_an_agent_that_claims_everything_and_does_nothing_does_not_end_the_goal(project):
    project.managed("report('done' if todo else 'no_followup', summary='All done!')", todos=["one", "two"])
    assert "No Todo changed any file" in project.run(code=3)["reason"]


@pytest.mark.extended
def test_work_that_was_all_left_out_is_no_finding(project):
    project.commit({".gitignore": "lib/\n"})
    project.managed(
        f"{SHELL}\nreport('done', summary='Added it.')", "--max-launches=1", todos=["mkdir lib; touch lib/a.py"]
    )
    project.run(code=3)
    assert "changed no file" in project.events("TurnClosed")[0]["reason"]
