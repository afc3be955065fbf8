"""A Goal with a score, from end to end."""

import shlex

import pytest
from browser import browser_page
from harness import HOSTILE, until
from playwright.sync_api import expect
from terminal import Terminal
from test_web import open_ui

from turnkeeper.workspace.locks import is_shared

# Each Todo's title is the shell command that does it.
AGENT = "if todo: sh(todo)"
BENCH = "echo warming up 3 caches; echo took $(cat cost)ms; echo 'warning: line 7' >&2\n"


def scored(project, *todos, options=("--no-replan",), script=AGENT, bench=BENCH):
    project.commit({"cost": "100", "bench.sh": bench})
    project.managed(script, "--minimize=sh bench.sh", *options, todos=todos)


def costs(*values):
    return [f"echo {value} > cost" for value in values]


def cost_on_branch(project):
    return project.git("show", "turnkeeper/g:cost")


def counting(project):
    """A benchmark that also records each of its runs."""
    return f"{BENCH}echo >> {shlex.quote(str(project.scratch / 'runs'))}\n"


def test_a_gain_lands_a_loss_does_not_and_the_total_is_measured_afresh(project):
    scored(project.confine(), *costs(80, 140))
    status = project.run()
    assert (cost_on_branch(project), [todo["status"] for todo in status["todos"]]) == ("80", ["done", "skipped"])
    assert "80 against 100 (-20%), from 6 fresh runs" in project.cli("report").stdout


@pytest.mark.extended
def test_it_asks_for_ideas_until_the_target_and_tells_each_turn_what_was_tried(project):
    script = f"sh(todo) if todo else report('replanned', todos=[{costs(80, 60, 140, 130, 40)}[launch // 2 - 1]])"
    scored(project, "touch nothing-useful", options=["--target=50"], script=script)
    status = project.run()
    assert project.git("log", "--reverse", "--format=%s", "main..turnkeeper/g").splitlines() == costs(80, 60, 40)
    assert (status["score"]["best"], len(project.debits())) == (40, 8)
    assert "No gain, 140 against 60 (+133%). echo 140 > cost" in project.launches()[-1]["prompt"]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("todo", "reason"),
    [
        ("echo 'echo 1' > bench.sh", "runs bench.sh, which is protected"),
        ("echo nan > cost", "not a finite score"),
        ("echo fast > cost", "printed no number"),
        ("rm cost", "exited with 1"),
    ],
)
@pytest.mark.every_variant
def test_an_edited_script_and_a_score_that_is_no_number_fail_the_turn(project, todo, reason):
    scored(project, todo, options=["--max-launches=1"], bench="cat cost\n")
    project.run(code=3)
    [closed] = project.events("TurnClosed")
    assert (closed["closure"], reason in closed["reason"], project.landed()) == ("failed", True, [])


@pytest.mark.extended
def test_protected_inputs_are_put_back_and_no_run_sees_what_another_left(project):
    project.commit({"inputs/size": "100"})
    bench = "if [ -e cached ]; then echo 1; else cat inputs/size; fi; [ ! -e caches ] || touch cached\n"
    scored(project, "echo 5 > inputs/size", "touch caches", options=["--no-replan", "--protect=inputs/"], bench=bench)
    assert [todo["summary"] for todo in project.run()["todos"]] == ["No gain: 100 against 100 (+0%)."] * 2


@pytest.mark.extended
def test_a_command_that_gives_no_score_is_refused_before_any_launch(project):
    scored(project, *costs(80), bench="echo ready\n")
    assert "--minimize gives no score before any work" in project.cli("run", "--goal", "g", code=None).stderr
    assert project.launches() == []


@pytest.mark.extended
def test_a_kill_after_the_measurement_repeats_no_run(project):
    scored(project, *costs(140), bench=counting(project))
    project.cli("run", "--goal", "g", code=-9, TURNKEEPER_CRASH_AT="after:score")
    runs = (project.scratch / "runs").read_text()
    project.run()
    assert (project.scratch / "runs").read_text() == runs == "\n" * 5


@pytest.mark.extended
def test_a_halt_at_a_limit_reports_the_total_too(project):
    scored(project, *costs(80, 60, 40), options=["--max-launches=2"])
    total = project.run(code=3)["score"]["total"]
    assert (total["base_score"], total["score"]) == (100, 60)


@pytest.mark.extended
def test_no_lane_works_during_a_measurement_and_a_gain_is_measured_on_the_commit_that_it_lands_on(project):
    scratch = shlex.quote(str(project.scratch))
    bench = (
        f"! ls {scratch}/busy-* 2> /dev/null || touch {scratch}/overlap; ls | grep -q cache && echo 50 || echo 100\n"
    )
    script = """
        write(scratch / f'busy-{todo}')
        wait_for('busy-slow' if todo == 'quick' else 'go')
        write(f'{todo}-cache')
        (scratch / f'busy-{todo}').unlink()
    """
    scored(project, "quick", "slow", options=["--no-replan", "--parallel=2"], script=script, bench=bench)
    running = project.start("run", "--goal", "g")
    until(lambda: project.events("ResultStored") and list(project.home.glob("goals/*/score-1.state")))
    assert is_shared(next(project.home.glob("goals/*/quiet.lock")))
    project.signal("go")
    project.finished(running)
    assert not (project.scratch / "overlap").exists()
    assert (len(project.landed()), len(project.launches())) == (1, 2)


@pytest.mark.extended
def test_stop_ends_a_measurement(project):
    scored(
        project, *costs(80), bench=f"({project.held_check()}); cat cost\n", script="write(scratch / 'hold'); sh(todo)"
    )
    running = project.start("run", "--goal", "g")
    until((project.scratch / "checking").exists)
    project.cli("stop", "g")
    project.finished(running, code=3)
    project.signal("release")
    project.cli("resume", "g")
    assert (cost_on_branch(project), len(project.launches())) == ("80", 1)


@pytest.mark.extended
def test_the_live_view_shows_the_best_score(project):
    scored(project, *costs(80, 60), script="launch == 1 or wait_for('go'); sh(todo)")
    with Terminal(project, "run", columns=80) as terminal:
        terminal.shows("best 80, from 100 · 1 gain in 1 try")
        project.signal("go")
        terminal.shows("[exit 0]")


@pytest.mark.extended
def test_the_page_plots_every_try_with_its_interval(project):
    runs = shlex.quote(str(project.scratch / "runs"))
    noisy = f"echo >> {runs}; echo $(( $(cat cost) + $(wc -l < {runs}) * 7 % 5 ))\n"
    todos = [*costs(120, 80), f"echo 95 > cost # {HOSTILE}", *costs(60)]
    scored(project, *todos, options=["--no-replan", "--target=70"], bench=noisy)
    project.run()
    with browser_page() as page:
        page.goto(open_ui(project))
        page.get_by_role("link", name="The objective").click()
        expect(page.locator("#scores")).to_contain_text("2 gains in 4 tries")
        heights = page.locator("#scores circle").evaluate_all("dots => dots.map(dot => dot.cy.baseVal.value)")
        lengths = page.locator("#scores .interval").evaluate_all("lines => lines.map(line => line.getBBox().height)")
        assert sorted(range(4), key=heights.__getitem__) == [0, 2, 1, 3]
        assert (len(lengths), all(lengths), page.locator("#scores .landed").count()) == (4, True, 2)
        assert page.evaluate("window.pwned") is None


@pytest.mark.extended
def test_a_cluster_measures_too(cluster):
    scored(cluster, *costs(80, 140))
    cluster.worker("agents", "--role=agents")
    cluster.worker("settler", "--role=settlement")
    assert (cluster.run()["score"]["total"]["score"], len(cluster.landed())) == (80, 1)
