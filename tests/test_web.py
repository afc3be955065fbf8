"""`turnkeeper ui`, in a real browser."""

import http.client
import json
from urllib.parse import urlsplit

import psutil
from browser import browser_page
from harness import HOSTILE, until
from playwright.sync_api import expect

ASKS = """
    wait_for('go')
    if todo == 'two' and not turn['notes']: report('blocked', question='Which colour?')
    elif todo: write(todo, ' '.join(turn['notes']) or 'x'); report('done', usage={'input_tokens': 50, 'cost_usd': 1})
"""


def open_ui(project, *options):
    server = project.start("ui", "--json", *options)
    return json.loads(until(lambda: server.output.read_text().endswith("}\n") and server.output.read_text()))["url"]


def test_a_turn_lands_with_no_reload_and_a_gate_is_answered_by_keyboard_and_the_goal_carries_on(project):
    project.managed(ASKS, todos=["one", "two"], check="echo said the check")
    run = project.start("run", "--goal", "g")
    with browser_page() as page:
        complaints, link = [], open_ui(project)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: request.url.startswith(link.partition("?")[0]) or complaints.append(request))
        page.goto(link)
        page.get_by_role("link", name="The objective").click()
        expect(page.locator("#turns")).to_contain_text("at execute")
        page.evaluate("window.sameLoad = true")
        page.get_by_label("New Todo").fill("thr")
        project.signal("go")
        expect(page.locator("#turns")).to_contain_text("landed")
        expect(page.locator("#usage")).to_contain_text("$1.00")

        page.get_by_label("Your answer").press_sequentially("Gre")
        project.cli("todo", "add", "g", "added meanwhile", "--asleep")
        expect(page.locator("#todos")).to_contain_text("added meanwhile")
        project.cli("todo", "skip", "g", "todo-3")
        assert page.evaluate("window.sameLoad")
        expect(page.get_by_label("New Todo")).to_have_value("thr")
        page.keyboard.type("en")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#switch")).to_contain_text("ended")
        project.finished(run)
        assert "Answer: Green" in project.git("show", "turnkeeper/g:two")

        page.get_by_role("link", name="Turn 1: one").click()
        for text in ("validate", "writeback", "quota_spend", "landed as", "said the check"):
            expect(page.locator("main")).to_contain_text(text)
        workflow = page.get_by_role("link", name="Temporal UI").get_attribute("href")
        page.go_back()
        page.get_by_label("New Todo").fill("three")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#switch")).to_contain_text("stopped")
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("#now")).to_contain_text("turnkeeper run --goal g")
        assert complaints == []
        page.goto(workflow)
        expect(page.get_by_text("Completed").first).to_be_visible()
    assert project.status()["todos"][-1]["title"] == "three"


def test_hostile_text_stays_text_on_every_page_and_each_fits_a_phone_in_both_themes(project):
    project.commit({"tests/judge.sh": "test ! -e bad\n"})
    script = f"""
        print(text := {HOSTILE!r}); write('bad', text); write('tests/judge.sh', '# ' + text.replace('\\n', ' '))
        report('done', summary=text) if launch == 1 else report('blocked', question=text)
    """
    options = ["--agent-command", project.agent(script), "--check=cat bad; sh tests/judge.sh", "--no-wait"]
    project.cli("run", HOSTILE, "--goal=g", "--todo", HOSTILE, "--todo", "W" * 400, *options, code=3)
    base, token = open_ui(project).split("/?")
    with browser_page(viewport={"width": 360, "height": 700}) as page:
        for path in (
            "",
            "goals/g",
            "goals/g/todos",
            "goals/g/todos/todo-1",
            "goals/g/turns",
            "goals/g/turns/1",
            "goals/<script>pwned=1",
        ):
            page.goto(f"{base}/{path}?{token}")
            shown = page.locator("main").inner_text()
            assert "<script>" in shown and "\x1b" not in shown and "\u202e" not in shown
            assert page.locator("main script, main img").count() == 0
            assert page.evaluate("!window.pwned && document.documentElement.scrollWidth <= 360"), path

        def background():
            return page.evaluate("getComputedStyle(document.body).backgroundColor")

        light = background()
        page.emulate_media(color_scheme="dark")
        assert background() != light
        page.get_by_role("button", name="Light / dark").click()
        page.goto(f"{base}/goals/g?{token}")
        assert background() == light
        page.get_by_role("button", name="Approve").click()
        expect(page.locator(".gate")).to_have_count(1)
    assert [event["approved"] for event in project.events("GateAnswered")] == [True]


def test_it_is_on_loopback_and_refuses_no_token_another_origin_and_another_host(project):
    project.create()
    link = urlsplit(open_ui(project))
    listening = [c.laddr.ip for c in psutil.Process(project.started[0].pid).net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]

    def ask(method, path, query=link.query, body=None, **headers):
        connection = http.client.HTTPConnection(link.netloc)
        connection.request(
            method, f"{path}?{query}", body, {"Content-Type": "application/x-www-form-urlencoded"} | headers
        )
        return connection.getresponse().status

    before = project.events()
    for method, path in {"GET": "/", "POST": "/goals/g/do/stop"}.items():
        assert {ask(method, path, query) for query in ("", "token=", "token=wrong", "token=%C3%A9")} == {403}
        assert {
            ask(method, path, Origin=origin) for origin in ("http://example.com", "null", "http://127.0.0.1:1")
        } == {403}
        assert {ask(method, path, Host=host) for host in ("example.com", "127.0.0.1.example.com")} == {403}
    assert ask("GET", "/goals/g/do/stop") == 405
    assert [ask("POST", f"/goals/g/do/{action}", body="title=+") for action in ("add-todo", "answer", "x")] == [
        400,
        400,
        404,
    ]
    assert [ask("GET", path) for path in ("/goals/x", "/goals/g/turns/1", "/goals/g/turns/0", "/x")] == [404] * 4
    assert project.events() == before
    assert ask("POST", "/goals/g/do/stop", Origin=f"http://{link.netloc}") == 303
    project.started[0].terminate()
    project.finished(project.started[0])
