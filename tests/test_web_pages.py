"""What the pages say and what their forms do, with no browser: as they work without JavaScript."""

import asyncio
import html
import re
from datetime import timedelta

import httpx2
import pytest
from harness import HOSTILE

import turnkeeper
from turnkeeper.core import patches, steering
from turnkeeper.views import overview
from turnkeeper.web import markup, pages
from turnkeeper.web.pages import Pages
from turnkeeper.web.server import guarded


class Site:
    def __init__(self, client):
        self.client = client

    async def text(self, path="", part=None):
        """The words of a page of Goal g, or of the list item or section with the id `part`."""
        page = (await self.client.get(f"/goals/g{path}?token=t")).raise_for_status().text
        found = re.search(rf'<(li|section)[^>]* id="{part}".*?</\1>' if part else "<main>.*</main>", page, re.DOTALL)
        return words_of(found[0])

    async def send(self, action, **fields):
        return await self.client.post(f"/goals/g/do/{action}?token=t", data=fields, follow_redirects=True)


def words_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.replace("<dd", " <dd"))).split())


@pytest.fixture
async def site(rules):
    async with turnkeeper.connect(home=rules.folder / "home", ledger=rules.url) as keeper:
        transport = httpx2.ASGITransport(guarded(Pages(keeper, "t").app, "t"))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            yield Site(client)


async def titles(rules):
    return await rules.do(lambda state: [todo.title for todo in state.todos("ready")])


def later(rules):
    rules.now += timedelta(minutes=1)


async def test_a_form_that_is_sent_again_applies_once_and_a_fresh_one_applies_anew(rules, site):
    await rules.configure("one")
    await asyncio.gather(*(site.send("add-todo", key="first", title="two") for _ in range(3)))
    await site.send("add-todo", key="first", title="two")
    assert await titles(rules) == ["one", "two"]
    await site.send("add-todo", key="second", title="two")
    assert await titles(rules) == ["one", "two", "two"]


async def test_the_page_says_what_failed_turns_cost(rules, site):
    await rules.configure("one")
    await rules.turn(passes=False, usage={"cost_usd": 4.12})
    await rules.turn(usage={"cost_usd": 2.55})
    assert "Failed 1 of 2 Turns which cost $4.12 Cost $6.67" in await site.text()


async def test_a_turn_that_only_asked_is_no_failure(rules, site):
    await rules.configure("one")
    await rules.turn("blocked", question="Which?")
    text = await site.text("/turns/1")
    assert "asked validate" in text and "failed" not in text


async def test_a_todo_that_is_added_behind_many_is_confirmed_and_shown(rules, site):
    await rules.configure(*(f"Item {number}" for number in range(30)))
    assert "Added todo-31: The last" in (await site.send("add-todo", title="The last")).text
    assert "The last" in await site.text(part="todo-31")
    assert "20 more open not shown" in await site.text()


async def test_answers_approvals_and_refusals_are_in_the_timeline_in_order(rules, site):
    await rules.configure_in_git("one", "two")
    await rules.turn("blocked", question="Which?")
    for gate, answer in {"gate-1": "The blue one", "gate-2": None, "gate-3": "Keep the test"}.items():
        if gate != "gate-1":
            await rules.land(gate, needs_approval=True)
        later(rules)
        await rules.do(steering.answer, gate, answer)
        later(rules)
    order = "You refused gate-3.*Keep the test.*Turn 3.*You approved gate-2.*Turn 2.*You answered.*The blue one.*Turn 1"
    assert re.search(order, await site.text("/turns"))


async def test_each_todo_shows_its_state_checks_cost_and_turns(rules, site):
    await rules.configure("lands", "runs", "fails", "untouched", parallel=2)
    await rules.turn(usage={"cost_usd": 0.5})
    await rules.admit("b")
    await rules.turn(passes=False)
    assert [await site.text(part=f"todo-{number}") for number in (1, 2, 3, 4)] == [
        "done lands todo-1 · 1 Turn · $0.50 · passed judge",
        "running runs todo-2 · 1 Turn",
        "failing fails todo-3 · 1 Turn The check judge exited with 1.",
        "untouched untouched todo-4 ↑",
    ]


async def test_a_todo_is_edited_moved_and_skipped(rules, site):
    await rules.configure("one", "two", "three")
    await site.send("edit-todo", todo_id="todo-3", title="third", detail="In\r\ndetail", check="make third")
    assert "In detail Its own check make third" in await site.text("/todos/todo-3")
    await site.send("move-todo", todo_id="todo-3", before="todo-2")
    assert await titles(rules) == ["one", "third", "two"]
    await site.send("skip-todo", todo_id="todo-1", reason="Not needed")
    assert await site.text(part="todo-1") == "skipped one todo-1 Not needed"


async def test_saving_a_todo_leaves_the_fields_that_were_not_touched(rules, site):
    await rules.configure("red \x1b[31m")
    await site.send("edit-todo", todo_id="todo-1", title="red \\x1b[31m", detail="More", check="")
    assert await titles(rules) == ["red \x1b[31m"]


async def test_a_refused_form_leads_back_to_its_goal_and_keeps_the_text(rules, site):
    await rules.configure("one")
    blank, unknown = await site.send("answer", text=" "), await site.send("answer", gate_id="gate-9", text="My words")
    assert (blank.status_code, "Write an answer first." in blank.text) == (400, True)
    assert "My words" in unknown.text and '<a href="/goals/g?token=t">Back to the Goal' in unknown.text


@pytest.mark.each_ledger
async def test_a_long_goal_says_what_its_page_leaves_out_and_still_has_each_todos_whole_cost(rules, site, monkeypatch):
    monkeypatch.setattr(overview, "_TURNS_READ", 2)
    await rules.configure("one", "two")
    for passes in (False, True, True):
        await rules.turn(passes=passes, usage={"cost_usd": 1})
    assert "The figures below cover the latest 2 of 3 Turns" in await site.text()
    assert "2 Turns · $2.00" in await site.text(part="todo-1")


def test_colour_codes_are_dropped_and_backticks_become_code():
    log = markup.output(["$ make", "$ cc", "\x1b[1;31mFAILED\x1b[0m <a>"], ["make"])
    assert log == "<div><b>$ make</b><pre>$ cc\nFAILED &lt;a&gt;</pre></div>"
    assert markup.words("The check `a <b>` \\x1b[31mfailed") == "The check <code>a &lt;b&gt;</code> failed"


@pytest.mark.parametrize("name", ["a.py", "a.html", "unknown"])
def test_highlighting_keeps_each_lines_text_as_text(name):
    rows = ['-x = """', "+", f"+def f(): {HOSTILE}", " \f\u2028 end"]
    [file] = patches.shorten("\n".join([f"diff --git a/{name} b/{name}", "@@ -1 +1 @@", *rows]), 100).files
    shown = markup.highlighted(file)
    assert [html.unescape(re.sub("</?span[^>]*>", "", row)) for _, row in shown] == [line.text for line in file.lines]
    assert set(re.findall(r"<(\w+)", "".join(row for _, row in shown))) <= {"span"}
    assert ('<span class="k">def</span>' in shown[3][1]) == (name == "a.py")


@pytest.mark.each_ledger
async def test_each_page_of_the_timeline_has_only_the_decisions_of_its_time(rules, site, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE", 1)
    await rules.configure("one")
    for number in (1, 2, 3):
        await rules.turn("blocked", question="Which?")
        later(rules)
        await rules.do(steering.answer, f"gate-{number}", "This")
        later(rules)
    page = await site.client.get("/goals/g/turns?before=3&token=t")
    assert re.findall(r"You answered gate-\d|Turn \d:", page.text) == ["You answered gate-2", "Turn 2:"]
