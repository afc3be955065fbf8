"""What a person sees in a terminal: the live view, `status`, `logs -f` and `report`."""

import json
import re

import pytest
from harness import HOSTILE, until
from markdown_it import MarkdownIt
from terminal import Terminal

from turnkeeper.agents.narration import narrate

HOSTILE_AGENT = f"""
    if todo:
        print('first line'); print({HOSTILE!r}, flush=True); wait_for('go')
        write('a'); report('done', summary={HOSTILE!r}, usage={{'input_tokens': 12345, 'cost_usd': 0.5}})
"""


@pytest.mark.parametrize("columns", [80, 160])
def test_the_live_view_in_a_real_terminal(project, columns):
    project.managed(HOSTILE_AGENT, "--quota=1/1h", "--max-cost=2", todos=[HOSTILE])
    with Terminal(project, "run", columns=columns) as terminal:
        terminal.shows("0 of 1 done", "●○○○ execute", "launches 1 of 100")
        until(lambda: re.search(r"Turn 1 +todo-1: \[bold red\].*\n +\[bold red\].*\\x1b", terminal.screen()))
        project.signal("go")
        terminal.shows("1 of 1 done", "Next look in", "tokens 12k", "cost $0.50 of $2.00")
        project.cli("goal", "create", "--goal=g", "--quota=9/1h")
        end = terminal.shows("[exit 0]")
        assert "pwned" not in terminal.tmux("display-message", "-p", "#{pane_title}")
    assert "git merge turnkeeper/g" in end and "●" not in end
    review = re.search(r"Review +git (.*)", end)[1]
    assert "+++ b/a" in project.git(*review.split())


def test_watch_attaches_and_ctrl_c_leaves_the_goal_running_and_no_color_prints_plain_lines(project):
    project.managed(HOSTILE_AGENT)
    run = project.start("run", "--goal=g")
    with Terminal(project, "watch") as live, Terminal(project, "watch", NO_COLOR="1") as plain:
        live.shows("execute", "[bold red]")
        live.tmux("send-keys", "C-c")
        live.shows("[exit 3]")
        plain.shows("Watching Goal g. ")
        piped, logs = project.start("watch", "g"), project.start("logs", "-f")
        until(lambda: "first line" in logs.output.read_text() and piped.output.read_text())
        project.signal("go")
        plain.shows("landed as", "[exit 0]")
        assert "\x1b" not in plain.screen("-e") and "●" not in plain.screen()
    for process in (run, piped, logs):
        project.finished(process)
        assert "\x1b" not in process.output.read_text() and "<script>" in process.output.read_text()
    assert logs.output.read_text().count("first line") == 1
    assert "replan-1:turn-2 check" in logs.output.read_text()


def test_agents_events_are_put_into_words():
    events = [
        {"type": "thread.started", "thread_id": "1"},
        {"type": "item.started", "item": {"type": "command_execution", "command": "ls"}},
        {"type": "item.completed", "item": {"type": "file_change", "changes": [{"path": "a.py"}]}},
        {"type": "stream_event", "event": {}},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Let me look."}]}},
        {
            "type": "assistant",
            "message": {"content": [{"type": "tool_use", "name": "Read", "input": {"file_path": "b"}}]},
        },
        {"jsonrpc": "2.0", "params": {"update": {"sessionUpdate": "tool_call", "title": "Run tests"}}},
        {"type": "user_error"},
    ]
    told = list(narrate("\n".join([*map(json.dumps, events), "10%\r100%", "{broken"])))
    assert told == [
        "$ ls",
        "Edit a.py",
        "Let me look.",
        "Read b",
        "Run tests",
        '{"type": "user_error"}',
        "100%",
        "{broken",
    ]


def test_the_report_in_its_three_forms(project):
    script = f"""
        used = {{'input_tokens': 100 * launch, 'cost_usd': launch}}
        if launch <= 2: write('a'); write('bad') if launch == 1 else os.remove('bad'); report('done', usage=used)
        elif todo == 'skip': report('skipped', summary={HOSTILE!r}, usage=used)
        elif todo == 'ask': report('blocked', question='Which?', usage=used)
        else: write('b'); report('done')
    """
    project.managed(
        script, "--done-when=true", todos=["Fixes #1 | @someone http://example.com", "skip", "ask", HOSTILE]
    )
    project.cli("goal", "create", "--goal=g", "--unset=check")
    project.cli("todo", "edit", "todo-1", "--check=test ! -e bad")
    project.run("--no-wait", code=3)

    found = project.json("report")
    assert [(t["verdict"], t["attempts"], t["tokens"], t["cost_usd"], len(t["commits"])) for t in found["todos"]] == [
        ("done", 2, 300, 3, 1),
        ("skipped", 1, 300, 3, 0),
        ("waiting", 1, 400, 4, 0),
        ("unchecked", 1, 0, None, 1),
    ]
    assert (found["skipped"], found["unchecked"], "Which?" in found["todos"][2]["reason"]) == (
        ["todo-2"],
        ["todo-4"],
        True,
    )
    assert [found[part]["cost_usd"] for part in ("total", "failed", "released")] == [10, 1, 4]
    assert found["total"]["tokens"] == found["status"]["usage"]["tokens"]

    text, markdown = project.cli("report").stdout, project.cli("report", "--markdown").stdout
    assert re.search(r"On failed Turns +1 Turn, 100 tokens, \$1.00", text)
    assert "<script>" in text and "\x1b" not in text + markdown
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert set(re.findall(r"<(\w+)", html)) == {
        "h2",
        "p",
        "ul",
        "li",
        "strong",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert (html.count("<tr>"), "&lt;script&gt;" in html) == (5, True)
    assert not re.search(r"#1|@someone|://", html)


def test_status_lists_what_needs_the_owner_first(project):
    project.create(goal="a-ready")
    project.managed(goal="b-ended")
    project.cli("run", "--goal=b-ended")
    project.managed("report('blocked', question='Which colour?')", goal="c-asks")
    project.cli("run", "--goal=c-asks", "--no-wait", code=3)
    assert [(goal["goal_id"], goal["state"]) for goal in project.json("status")] == [
        ("c-asks", "needs you"),
        ("a-ready", "ready"),
        ("b-ended", "ended"),
    ]
    assert (
        "Which colour? Reply with: turnkeeper answer c-asks gate-1 TEXT" in project.cli("status").stdout.split("\n")[2]
    )


def test_the_id_of_a_repositorys_one_goal_can_be_left_out_and_a_slip_changes_nothing(project):
    assert "has no Goal" in project.cli("stop", code=2).stderr
    project.managed("report('blocked', question='Which?') if launch == 1 else todo and write(todo)")
    project.cli("goal", "create", "Elsewhere", "--in-place", "--check=true", cwd=project.root / "user")
    (below := project.repo / "below").mkdir()
    project.cli("run", "--no-wait", code=3, cwd=below)
    commands = ["answer gate-1 Blue", "note Hello", "todo add two --asleep", "todo move todo-2", "wake todo-2", "wake"]
    for command in [*commands, "todo list", "todo skip todo-2", "stop", "resume", "logs", "quota should-run", "run"]:
        project.cli(*command.split(), cwd=below)
    assert "Answer: Blue" in project.launches()[1]["prompt"] and "Todos   " in project.cli("status").stdout

    before = project.events()
    for slip in ("todo add g", "note g", "stop typo", "wake typo", "answer typo gate-1 --approve"):
        project.cli(*slip.split(), code=2)
    assert project.events() == before
    project.create(goal="h")
    assert "2 Goals: g, h" in project.cli("stop", code=2).stderr


def test_watch_and_logs_stay_for_the_last_allowed_launch_and_bytes_that_are_no_text_lose_no_words(project):
    script = """
        print('first', flush=True); wait_for('go')
        os.write(1, b'whole line \\xe9\\xe9\\n'); wait_for('end'); write('a')
    """
    project.managed(script, "--max-launches=1", "--no-replan")
    run = project.start("run")
    until(project.launches)
    watch, logs = project.start("watch"), project.start("logs", "-f")
    until(lambda: "first" in logs.output.read_text() and watch.output.read_text())
    assert project.status()["state"] == "running"
    project.signal("go")
    until(lambda: "\nwhole line" in logs.output.read_text())
    project.signal("end")
    for process in (run, watch, logs):
        project.finished(process)


def test_a_todo_that_the_final_check_has_passed_stays_checked_and_each_wait_is_named(project):
    project.managed("todo and write(todo)", "--done-when=true", check=None)
    project.run()
    project.cli("todo", "add", "later", "--not-before=2h")
    assert [todo["verdict"] for todo in project.json("report")["todos"]] == ["done", "waiting"]
    project.cli("todo", "edit", "todo-2", "--asleep")
    assert "turnkeeper wake g todo-2" in project.status()["needs"]
