"""How the pages behave in a real browser: double clicks, typed text, focus, long diffs and long logs."""

import asyncio
import shutil
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from browser import browser_page
from playwright.sync_api import expect
from rules import Rules
from test_web import open_ui

pytestmark = pytest.mark.extended

AT_END = "log => log.scrollHeight > log.clientHeight && log.scrollTop === 0"


def at(link, path):
    return link.replace("/?", f"/goals/{path}?")


def with_questions(project, count, goal="g"):
    """Make a Goal with that many open questions, by the rules alone."""

    async def ask():
        project.home.mkdir(exist_ok=True)
        rules = Rules(project.repo, goal, url=f"sqlite:///{project.home}/ledger.db")
        rules.now = datetime.now(UTC)
        await rules.configure(*(f"Item {number}" for number in range(count + 1)))
        for _ in range(count):
            await rules.turn("blocked", question="Which?")
        await rules.ledger.close()

    asyncio.run(ask())


def click_twice(page, name):
    """Click where a button is, and again a quarter of a second later, whatever is there by then."""
    button = page.get_by_role("button", name=name).first
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_timeout(250)


@pytest.mark.parametrize("has_script", [True, False])
def test_double_clicks_add_one_todo_and_leave_the_goal_stopped(project, has_script):
    with_questions(project, 0)
    with browser_page(java_script_enabled=has_script) as page:
        page.goto(at(open_ui(project), "g"))
        page.get_by_label("New Todo").fill("clicked")
        click_twice(page, "Add")
        expect(page.locator("#notice")).to_have_text("Added todo-2: clicked")
        page.get_by_label("New Todo").fill("entered")
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_have_text("Added todo-3: entered")
        click_twice(page, "Stop")
        expect(page.locator("#switch")).to_contain_text("stopped")
    assert len(project.status()["todos"]) == 3
    assert project.events("GoalResumed") == []


def test_sending_one_answer_keeps_the_others_and_a_blank_one_is_refused_in_place(project):
    with_questions(project, 3)
    # With no scrolling, two quick clicks cannot fall on one spot and be taken for a double click.
    with browser_page(viewport={"width": 1280, "height": 1600}) as page:
        page.goto(at(open_ui(project), "g"))
        for number, text in enumerate(["Red", "Green", " "], 1):
            page.locator(f"#gate-{number} textarea").fill(text)
        page.locator("#gate-3 button").click()
        expect(page.locator("#gate-3 .fault")).to_have_text("Write an answer first.")
        page.locator("#gate-1 button").click()
        expect(page.locator("#turns")).to_contain_text("You answered gate-1")
        expect(page.locator("#gate-2 textarea")).to_have_value("Green")


def test_an_expired_link_says_so_and_the_new_link_has_the_typed_text(project):
    with_questions(project, 1)
    with browser_page() as page:
        page.goto(at(link := open_ui(project), "g"))
        page.get_by_label("Your answer").fill("Long thought")
        project.started[0].terminate()
        project.finished(project.started[0])
        new_link = open_ui(project, f"--port={urlsplit(link).port}")
        page.get_by_role("button", name="Answer").click()
        expect(page.locator("#gate-1 .fault")).to_contain_text("This link has expired")
        expect(page.locator("#offline")).to_contain_text("This link has expired")
        expect(page.get_by_label("Your answer")).to_have_value("Long thought")
        page.goto(at(new_link, "g"))
        expect(page.get_by_label("Your answer")).to_have_value("Long thought")


def test_focus_stays_on_a_turn_when_a_new_one_starts(project):
    with_questions(project, 2)
    with browser_page() as page:
        page.goto(at(open_ui(project), "g"))
        page.get_by_role("link", name="Turn 2").focus()
        project.turn("new").ask()
        expect(page.locator("#turns")).to_contain_text("Turn 3")
        expect(page.get_by_role("link", name="Turn 2")).to_be_focused()


def test_todos_are_reordered_edited_and_skipped_and_a_long_id_keeps_the_header_to_one_line(project):
    with_questions(project, 0, goal := "a-goal-with-a-name-that-goes-on-and-on-and-on")
    project.cli("todo", "add", goal, "Second")
    with browser_page(viewport={"width": 360, "height": 700}) as page:
        page.goto(at(open_ui(project), goal))
        assert page.locator("nav").bounding_box()["height"] < 30
        page.get_by_role("button", name="Move todo-2 up").click()
        expect(page.locator("#open li > a")).to_have_text(["Second", "Item 0"])
        page.get_by_role("link", name="Second").click()
        page.get_by_text("Edit", exact=True).click()
        page.get_by_label("Detail").fill("With care")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#facts")).to_contain_text("With care")
        page.get_by_text("Skip", exact=True).click()
        page.get_by_role("button", name="Skip it").click()
        expect(page.locator(".badge")).to_have_text("skipped")


def test_a_fixture_hides_no_deleted_test_and_each_check_run_is_labelled_and_a_refusal_is_mended(project):
    project.commit({"value": "1\n", "tests/m_cases": "grep -q 1 value\n", "tests/z_cases": "true\n"})
    script = """
        write('tests/a_fixture', 'a row of the fixture\\n' * 2400); write('value', '2')
        write('tests/m_cases', 'grep -q 2 value\\n'); os.remove('tests/z_cases')
    """
    project.managed(script, "--no-replan", check="sh tests/m_cases")
    project.run("--no-wait", code=3)
    status = project.cli("status", "g").stdout
    assert "this:\ntests/z_cases (deleted, +0 -1)\ntests/m_cases (+1 -1)\ntests/a_fixture (new, +2,400" in status
    assert "\n-grep -q 1 value\n" in status and "lines not shown" in status
    with browser_page() as page:
        page.goto(at(link := open_ui(project), "g/turns/1"))
        expect(page.locator("#check-log b").last).to_contain_text("with the original tests")
        expect(page.locator("#remarks")).to_contain_text("waits for approval of gate-1")
        expect(page.locator("#check-log b").first).to_have_text("$ sh tests/m_cases")
        page.goto(at(link, "g"))
        page.get_by_role("link", name="All changes").click()
        expect(page.locator("main")).to_contain_text("They include work that waits for your approval")
        expect(page.locator(".files li")).to_have_count(4)
        page.go_back()
        expect(page.locator("#todo-1 .badge")).to_have_text("needs approval")
        expect(page.locator(".gate summary code")).to_have_text(
            ["tests/z_cases", "tests/m_cases", "tests/a_fixture", "value"]
        )
        expect(page.locator(".gate .notice")).to_contain_text("lines not shown")
        page.get_by_label("Or say what to do instead").fill("Keep the tests")
        page.get_by_role("button", name="Refuse").click()
        expect(page.locator("#open")).to_contain_text("Pass the original tests again")
        page.get_by_role("link", name="You refused gate-1").click()
        page.get_by_role("link", name="See more").click()
        assert page.locator("body").inner_text().count("a row of the fixture") == 2400


def test_a_running_agent_is_followed_and_a_failed_check_opens_at_its_end_even_after_the_repository_moves(project):
    script = """
        print('early\\n' * 200, flush=True); wait_for('more'); print('later\\n' * 200 + 'the latest', flush=True)
        wait_for('go'); write('work') if launch == 1 else report('blocked', question='How?')
    """
    project.managed(script, check=r"test ! -e work || { seq 500; printf '\033[31mIt broke\033[0m\n'; false; }")
    run = project.start("run", "--goal=g", "--no-wait")
    with browser_page() as page:
        page.goto(at(link := open_ui(project), "g"))
        page.get_by_role("link", name="Turn 1").click()
        expect(page.locator("#agent-log")).to_contain_text("early")
        project.signal("more")
        expect(page.locator("#agent-log")).to_contain_text("the latest")
        assert page.locator("#agent-log .log").evaluate(AT_END)
        project.signal("go")
        project.finished(run, code=3)
        shutil.move(project.repo, moved := project.root / "moved")
        project.repo = moved
        page.reload()
        expect(page.locator("#check-log")).to_be_in_viewport()
        assert page.locator("#check-log .log").evaluate(AT_END)
        expect(page.locator("#check-log b").last).to_be_in_viewport()
        assert page.locator("#check-log pre").last.inner_text().endswith("\n500\nIt broke")
        page.goto(at(link, "g/changes"))
        expect(page.locator("main")).to_contain_text("If the repository has moved")
        project.cli("status")
        page.reload()
        expect(page.locator("main")).to_contain_text("Nothing has landed yet")


def test_one_commit_is_revised_and_another_reverted_from_their_pages(project):
    script = "if todo: write(todo if launch < 3 else 'revised', 'Make it blue' if 'Make it blue' in prompt else 'x')"
    project.managed(script, "--no-replan", todos=["one", "two"])
    project.run()
    with browser_page() as page:
        page.goto(at(link := open_ui(project), "g/todos/todo-1"))
        page.get_by_label("Say what to change").fill("Make it blue")
        page.get_by_role("button", name="Revise").click()
        expect(page.locator("#notice")).to_contain_text("Added todo-3")
        page.goto(at(link, "g/turns/2"))
        page.get_by_text("Revert", exact=True).click()
        click_twice(page, "Revert it")
        expect(page.locator("#notice")).to_contain_text("Added todo-4")
    assert len(project.run()["todos"]) == 4
    assert project.files() == ["README", "one", "revised"]
    assert project.git("show", "turnkeeper/g:revised") == "Make it blue"
