"""The receipt contract, clause by clause, through the command line.

Every case runs on SQLite. Those marked `each_ledger` run on the other kinds too, because they depend on how the
ledger behaves between processes: a kill, a race, or one process that watches what another writes. The rules
themselves are proved on every kind by `test_decision` and `test_model`.
"""

import json
from pathlib import Path

import pytest
from harness import is_alive, until

# A shell pattern for the arguments of the git command that moves the Goal's branch from one commit to the next.
LANDING = "*update-ref*turnkeeper/g*[0-9a-f]\\ [0-9a-f]* | *--force-with-lease=refs/heads/turnkeeper/g:[0-9a-f]*"
ENDINGS = {
    "successor": ({"outcome": "replanned", "todos": [{"title": "the successor"}]}, "run"),
    "covered": ({"outcome": "no_followup"}, "terminal_no_followup"),
}


def finish_the_todo(project, turn_id="work", name="one.txt"):
    turn = project.turn(turn_id)
    turn.work({name: "1"})
    return turn.submit()


@pytest.fixture(params=ENDINGS)
def owed_replan(request, project):
    """A replan that has validated and written back, and whose process died before the spend."""
    result, afterwards = ENDINGS[request.param]
    project.create()
    finish_the_todo(project)
    turn = project.turn("replan")
    admitted = turn.ask()
    assert admitted["action"] == "replan"
    turn.submit(**result, crash="after:writeback")
    return turn, admitted, afterwards


@pytest.mark.each_ledger
def test_replan_killed_before_its_spend_is_charged_once_and_only_then_moves_on(project, owed_replan):
    turn, admitted, afterwards = owed_replan
    effect_id, obligation = admitted["settlement"]["effect_id"], admitted["replan_obligation_id"]
    before = project.events()

    full = turn.ask("--decision-output-dir", str(project.root / "capture"))
    envelope = turn.ask("--turn-envelope")
    capture = project.json(
        "quota", "read-capture", str(project.root / "capture/decision.json"), "--digest", full["capture_digest"]
    )
    fresh = project.turn("fresh").ask()
    for form in (full, envelope, capture, fresh):
        assert (form["action"], form["should_run"], form["todo"]) == ("settle", True, None)
        assert form["settlement"] == {
            "effect_id": effect_id,
            "completed": ["validate", "writeback"],
            "remaining": ["quota_spend"],
        }
        assert form["next_commands"] == [
            f"turnkeeper quota spend-slot {' '.join(turn.identity)} --replan-obligation-id {obligation}"
        ]
        assert "the successor" not in json.dumps(form)
    assert project.status()["action"] == "settle"
    assert turn.spend("--replan-obligation-id", "replan-9", code=1)["error"]["code"] == "wrong_binding"
    assert project.events() == before

    assert [turn.obey(full)["appended"] for _ in range(2)] == [True, False]
    assert project.debits().count(effect_id) == 1
    assert turn.ask()["action"] == "settled"
    after = project.turn("fresh").ask()
    assert after["action"] == afterwards
    assert (after["todo"] or {}).get("title") == ("the successor" if afterwards == "run" else None)
    assert project.status()["quota"]["spent"] == 2


def test_stopped_goal_holds_an_owed_spend_and_settles_it_on_resume(project, owed_replan):
    turn, admitted, afterwards = owed_replan
    project.cli("stop", "g")
    before = project.events()
    for paused in (turn.ask(), turn.ask("--turn-envelope"), project.turn("fresh").ask()):
        assert (paused["action"], paused["should_run"], paused["next_commands"]) == ("paused", False, [])
    assert turn.spend("--replan-obligation-id", "replan-1", code=1)["error"]["code"] == "paused"
    assert project.events() == before
    assert project.status()["quota"] | {"window": 0} == {"allowed": 200, "spent": 1, "reserved": 1, "window": 0}

    project.cli("resume", "g")
    assert project.debits().count(admitted["settlement"]["effect_id"]) == 1
    assert project.turn("fresh").ask()["action"] == afterwards


@pytest.mark.quick
def test_1_repeating_a_step_appends_nothing(project):
    project.create()
    first = finish_the_todo(project)
    before, turn = project.events(), project.turn("work")
    assert turn.submit() == first
    assert project.json("turn", "submit", *turn.identity) == first
    assert turn.spend("--todo-id", "todo-1")["appended"] is False
    assert project.events() == before
    assert project.landed() == [first["settlement"]["effect_id"]]


@pytest.mark.each_ledger
def test_1_racing_spends_debit_once_and_one_says_so(project):
    project.create()
    turn = project.turn("t")
    turn.work({"a": "1"})
    turn.submit(crash="before:quota_spend")
    spend = ["quota", "spend-slot", *turn.identity, "--todo-id", "todo-1"]
    racers = [project.start(*spend, TURNKEEPER_LOG_LEVEL="error") for _ in range(4)]
    for racer in racers:
        project.finished(racer)
    assert sorted(json.loads(racer.output.read_text())["appended"] for racer in racers) == [False] * 3 + [True]
    assert len(project.debits()) == 1


def test_2_steps_out_of_order_or_with_another_id_are_refused_and_the_right_call_still_works(project):
    project.create(todos=["one", "two"])
    project.create(goal="other")
    turn = project.turn("t")
    turn.work({"a": "1"})
    assert turn.spend("--todo-id", "todo-1", code=1)["error"]["code"] == "out_of_order"
    assert project.json("turn", "submit", *turn.identity, code=1)["error"]["code"] == "out_of_order"
    turn.submit(crash="after:validate")
    before = project.events()

    assert turn.spend("--todo-id", "todo-1", code=1)["error"]["code"] == "out_of_order"
    assert turn.spend("--todo-id", "todo-2", code=1)["error"]["code"] == "wrong_binding"
    assert turn.spend("--replan-obligation-id", "replan-1", code=1)["error"]["code"] == "wrong_binding"
    for stranger in (project.turn("t", agent="b"), project.turn("t", goal="other")):
        assert stranger.spend("--todo-id", "todo-1", code=2)["error"]["code"] == "unknown_turn"
        assert stranger.submit(code=2)["error"]["code"] == "unknown_turn"
    assert turn.submit("progress", code=1)["error"]["code"] == "conflict"
    assert project.events() == before

    owed = turn.ask()
    assert owed["settlement"]["remaining"] == ["writeback", "quota_spend"]
    assert turn.obey(owed)["action"] == "settled"
    assert project.debits() == [owed["settlement"]["effect_id"]]


def test_3_asking_again_never_admits_again_or_rebinds_or_disturbs_the_work(project):
    project.create()
    turn = project.turn("t")
    first = turn.work({"half-done": "1"})
    project.cli("todo", "add", "g", "more urgent", "--priority", "0")
    again = turn.ask()
    assert [again[key] for key in ("todo", "settlement", "workspace")] == [
        first[key] for key in ("todo", "settlement", "workspace")
    ]
    assert Path(again["workspace"], "half-done").exists()
    assert len(project.events("TurnAdmitted")) == 1
    turn.submit()
    assert (turn.ask()["action"], turn.ask()["todo"]["todo_id"]) == ("settled", "todo-1")


def test_3_asking_with_no_turn_id_writes_nothing(project):
    project.create()
    before = project.events()
    decision = project.json("quota", "should-run", "--goal-id", "g", "--agent-id", "a")
    assert (decision["action"], decision["settlement"]) == ("run", None)
    assert project.events() == before


def test_3_an_altered_capture_is_refused(project):
    project.create()
    digest = project.turn("t").ask("--decision-output-dir", str(project.root))["capture_digest"]
    capture = project.root / "decision.json"
    capture.write_text(capture.read_text().replace("todo-1", "todo-2"))
    refused = project.json("quota", "read-capture", str(capture), "--digest", digest, code=1)
    assert refused["error"]["code"] == "capture_altered"


def test_4_no_agent_hears_terminal_while_a_spend_is_owed_and_terminal_costs_nothing(project):
    project.create()
    finish_the_todo(project)
    replan = project.turn("replan")
    replan.ask()
    replan.submit("no_followup", crash="before:quota_spend")
    assert project.turn("t", agent="b").ask()["action"] == "wait"
    replan.obey(replan.ask())
    before = project.events()
    assert project.turn("t", agent="b").ask()["action"] == "terminal_no_followup"
    assert project.events() == before


@pytest.mark.quick
def test_5_terminal_needs_a_validated_replan_and_a_new_todo_reopens_it(project):
    project.create("--done-when", "test -e two.txt")
    finish_the_todo(project)
    early = project.turn("early")
    assert early.ask()["action"] == "replan"
    assert early.submit("no_followup", code=3)["action"] == "closed"

    project.cli("todo", "add", "g", "two")
    finish_the_todo(project, "second", "two.txt")
    assert project.turn("end").ask()["action"] == "replan"
    project.turn("end").submit("no_followup")
    assert project.status()["action"] == "terminal_no_followup"
    project.cli("todo", "add", "g", "three")
    assert project.status()["action"] == "run"
    project.cli("todo", "skip", "g", "todo-3")
    assert project.status()["action"] == "replan"


@pytest.mark.parametrize("change", ["branch", "frontier"])
def test_5_no_followup_does_not_hold_once_things_have_changed(project, change):
    project.create()
    finish_the_todo(project)
    replan = project.turn("replan")
    replan.ask()
    if change == "branch":
        project.commit_to_branch({"late": "1"})
    else:
        project.cli("todo", "add", "g", "late")
        project.cli("todo", "skip", "g", "todo-2")
    assert replan.submit("no_followup", code=3)["outcome"]["status"] == "released"
    assert project.status()["action"] == "replan"


def test_5_with_no_replan_done_when_alone_decides_once_for_each_head(project):
    runs = project.root / "verdicts"
    project.managed("write('a')", "--no-replan", "--done-when", f"echo >> {runs}; test -e wanted", check=None)
    for _ in range(2):
        halted = project.run(code=3)
        assert (halted["action"], halted["todos"][0]["unchecked"]) == ("halted", True)
    assert runs.read_text() == "\n\n"  # A failure is confirmed by a second run.
    project.commit_to_branch({"wanted": "1"})
    assert project.run()["todos"][0]["unchecked"] is False
    assert (runs.read_text(), len(project.launches())) == ("\n\n\n", 1)


def test_5_a_self_driven_goal_with_no_replan_ends_with_its_last_todo(project):
    project.create("--no-replan")
    finish_the_todo(project)
    assert project.status()["action"] == "terminal_no_followup"


@pytest.mark.each_ledger
def test_6_stop_ends_the_agent_and_its_work_is_not_lost(project):
    project.managed("if launch == 1: write('begun'); (scratch / 'begun').touch(); wait_for('never')")
    run = project.start("run", "--goal", "g")
    until((project.root / "begun").exists)
    project.cli("stop", "g")
    project.finished(run, code=3)
    assert not is_alive(project.launches()[0]["pid"])
    stopped = project.run(code=3)
    assert (stopped["action"], stopped["quota"]["reserved"], project.debits()) == ("paused", 0, [])

    project.cli("resume", "g")
    assert len(project.launches()) == 1
    project.run()
    assert "begun" in project.files()


def test_6_stop_during_a_check_holds_the_turn_and_resume_finishes_it_with_no_launch(project):
    project.managed("write('a'); (scratch / 'hold').touch()", check=project.held_check())
    run = project.start("run", "--goal", "g")
    until((project.root / "checking").exists)
    project.cli("stop", "g")
    project.finished(run, code=3)
    assert (project.status()["quota"]["reserved"], project.landed()) == (1, [])
    project.signal("release")
    project.cli("resume", "g")
    assert project.landed() == project.debits() == ["g:main:todo-1:turn-1"]
    assert len(project.launches()) == 1


def test_6_a_result_submitted_during_a_stop_is_kept(project):
    project.create()
    turn = project.turn("t")
    turn.work({"a": "1"})
    project.cli("stop", "g")
    assert turn.submit(code=3)["action"] == "paused"
    assert project.landed() == []
    project.cli("resume", "g")
    assert project.landed() == project.debits() == ["g:a:todo-1:t"]


@pytest.mark.each_ledger
def test_7_reservations_count_and_a_written_back_turn_is_charged_whatever_the_quota(project):
    project.create("--quota", "2/1h", todos=["one", "two", "three"])
    first, second = project.turn("t", agent="a"), project.turn("t", agent="b")
    first.work({"a": "1"})
    second.ask()
    third = project.turn("t", agent="c").ask()
    assert (third["action"], third["settlement"]) == ("wait", None)
    assert third["retry_at"]

    assert second.submit(code=3)["outcome"]["charged"] is False  # It changed nothing.
    assert project.status()["quota"]["reserved"] == 1
    first.submit(crash="after:writeback")
    project.cli("goal", "create", "--goal", "g", "--quota", "0/1h", "--max-launches", "1")
    assert first.obey(first.ask())["appended"] is True
    assert project.debits() == ["g:a:todo-1:t"]


@pytest.mark.each_ledger
def test_7_a_void_refunds_once_by_a_new_entry(project):
    project.create("--quota", "1/24h", todos=["one", "two"])
    effect_id = finish_the_todo(project)["settlement"]["effect_id"]
    assert project.status()["action"] == "wait"
    void = ["quota", "void-slot", "--goal-id", "g", "--effect-id"]
    assert [project.json(*void, effect_id)["appended"] for _ in range(2)] == [True, False]
    assert (project.debits(), len(project.events("QuotaVoided"))) == ([effect_id], 1)
    assert project.turn("work").spend("--todo-id", "todo-1")["appended"] is False
    uncharged = project.turn("next").ask()["settlement"]["effect_id"]
    assert project.json(*void, uncharged, code=1)["error"]["code"] == "out_of_order"


@pytest.mark.each_ledger
def test_8_an_expired_lease_frees_the_todo_and_its_late_result_and_workspace_are_refused(project):
    project.create("--turn-timeout", "2s")
    late = project.turn("late")
    first = late.work({"late": "1"})
    until(lambda: project.status()["quota"]["reserved"] == 0)
    project.cli("goal", "create", "--goal", "g", "--turn-timeout", "1h")
    second = project.turn("t", agent="b").work({"in-time": "1"})
    assert second["todo"] == first["todo"]
    assert second["workspace"] != first["workspace"]
    assert project.turn("t", agent="c").ask()["action"] == "wait"

    assert late.submit(code=1)["error"]["code"] == "late_result"
    assert late.ask()["outcome"]["status"] == "expired"
    project.turn("t", agent="b").submit()
    assert project.files() == ["README", "in-time"]


@pytest.mark.quick
def test_9_what_lands_is_the_checked_tree_in_one_commit(project):
    script = """
        if todo:
            write('a', 'first'); sh('git add a; git -c user.name=a -c user.email=a@b commit -qm mine')
            write('b', 'second'); os.remove('README')
    """
    project.managed(script, check="echo scribble >> a; touch litter")
    project.run()
    assert project.landed() == ["g:main:todo-1:turn-1"]
    assert project.files() == ["a", "b"]
    assert project.git("show", "turnkeeper/g:a") == "first"


@pytest.mark.parametrize(
    ("files", "lands", "reason"),
    [({"b": "2"}, True, "settled"), ({"a": "2"}, False, "conflict with it in a"), ({"c": "2"}, False, "together")],
)
def test_9_a_moved_branch_means_rebase_and_check_again(project, files, lands, reason):
    project.create(todos=["one", "two"], check="! { test -e a && test -e c; }")
    first, second = project.turn("t", agent="a"), project.turn("t", agent="b")
    first.work({"a": "1"})
    second.work(files)
    first.submit()
    outcome = second.submit(code=0 if lands else 3)
    assert reason in outcome["reason"]
    assert project.landed() == project.debits() == ["g:a:todo-1:t", "g:b:todo-2:t"][: 1 + lands]
    assert project.files() == ["README", "a", "b"][: 2 + lands]
    if not lands:
        assert reason in project.turn("again", agent="b").ask()["feedback"]


@pytest.mark.parametrize("then", ["retry", "stop", "owner commits", "owner skips"])
@pytest.mark.every_variant
def test_10_a_crash_between_the_move_of_the_branch_and_its_receipt_lands_once(project, then):
    project.create()
    turn = project.turn("t")
    turn.work({"a": "1"})
    git = (project.root / "bin/git").resolve()
    killer = f'#!/bin/sh\n{git} "$@"; code=$?\ncase "$*" in {LANDING}) kill -9 $PPID;; esac\nexit $code'
    project.write({"killer/git": killer}, project.root)
    submit = ["turn", "submit", *turn.identity, "--result", "-"]
    project.cli(*submit, stdin='{"outcome": "done"}', code=-9, PATH=f"{project.root}/killer:{project.env['PATH']}")
    assert (project.landed(), project.events("WrittenBack")) == (["g:a:todo-1:t"], [])

    if then == "stop":
        project.cli("stop", "g")
        assert (turn.ask()["action"], project.status()["quota"]["reserved"]) == ("paused", 1)
        project.cli("resume", "g")
    else:
        if then == "owner commits":
            project.commit_to_branch({"b": "2"})
        elif then == "owner skips":
            project.cli("todo", "skip", "g", "todo-1")
        turn.obey(turn.ask())
    assert project.landed() == project.debits() == ["g:a:todo-1:t"]


@pytest.mark.each_ledger
def test_10_a_stop_after_the_landing_is_recorded_does_not_hide_the_commit(project):
    git = (project.root / "bin/git").resolve()
    stopper = f'#!/bin/sh\n{git} "$@" || exit\ncase "$*" in {LANDING}) turnkeeper stop g;; esac'
    project.write({"stopper/git": stopper}, project.root)
    project.managed()
    held = project.run(code=3, PATH=f"{project.root}/stopper:{project.env['PATH']}")
    assert (held["action"], held["todos"][0]["status"], project.debits()) == ("paused", "done", [])
    project.cli("resume", "g")
    assert project.landed() == project.debits() == ["g:main:todo-1:turn-1"]


def test_8_an_obligation_has_one_holder(project):
    project.create()
    project.cli("todo", "skip", "g", "todo-1")
    assert [project.turn("t", agent=agent).ask()["action"] for agent in "ab"] == ["replan", "wait"]


def test_9_each_check_gets_the_snapshot_and_not_what_an_earlier_check_wrote(project):
    project.create(check="touch made-by-the-check")
    project.cli("todo", "edit", "g", "todo-1", "--check", "test -e made-by-the-check")
    turn = project.turn("t")
    turn.work({"a": "1"})
    assert turn.submit(code=3)["outcome"]["status"] == "failed"


@pytest.mark.parametrize("where", [".git", "../remote.git"])
@pytest.mark.every_variant
def test_10_a_commit_at_the_last_moment_is_not_overwritten(project, where):
    project.git("clone", "-q", "--bare", ".", "../remote.git")
    # With no address it is no cluster's Goal, whatever the ledger.
    project.cli(
        "goal",
        "create",
        "one",
        "--goal=g",
        "--check=true",
        "--remote",
        "none" if where == ".git" else where,
        TEMPORAL_ADDRESS="",
    )
    turn, git = project.turn("t"), f"{(project.root / 'bin/git').resolve()}"
    turn.work({"a": "1"})
    owner = f"{git} --git-dir={project.repo / where} -c user.name=Owner -c user.email=owner@example.invalid"
    commit = f"{owner} update-ref refs/heads/turnkeeper/g $({owner} commit-tree -p main -m Late 'main^{{tree}}')"
    racer = f'#!/bin/sh\ncase "$*" in {LANDING}) mkdir {project.root}/once && {commit};; esac\nexec {git} "$@"'
    project.write({"racer/git": racer}, project.root)
    project.env["PATH"] = f"{project.root}/racer:{project.env['PATH']}"
    assert turn.submit()["action"] == "settled"
    assert project.git("log", "--format=%s", "main..turnkeeper/g", cwd=project.repo / where).split() == ["one", "Late"]
