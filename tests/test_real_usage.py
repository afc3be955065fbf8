"""What the real agents use, against what the scripted model has served: tokens, cost and a subscription's windows."""

import json
import time
from datetime import datetime

import pytest
from harness import PATIENCE, until
from real_agents import AGENTS, claim, write
from scripted_model import USAGE


def uncounted(project):
    return [served - recorded for served, recorded in zip(project.served(), project.tokens_recorded(), strict=True)]


def is_hanging(project):
    """Whether the model has been asked for the answer that never comes."""
    return b'"step": {"hang": true}' in (project.root / "requests.jsonl").read_bytes()


@pytest.mark.extended
@pytest.mark.parametrize("name", ["codex", "claude", "opencode"])
def test_every_token_is_counted_through_subagents_a_stop_and_a_resume(offline, name):
    dear = {"usage": [100_000, 60_000, 500]}
    # opencode does not pass on a subagent's requests for permission, so it must have none to make.
    offline.env["OPENCODE_PERMISSION"] = json.dumps({"bash": "allow"})
    offline.create("--agent", AGENTS[name], "--no-replan")
    offline.script({"delegate": [write("a") | dear]}, {"delegate": [write("b") | dear, {"hang": True}]})
    run = offline.start("run", "--goal", "g")
    until(lambda: is_hanging(offline))
    offline.cli("stop", "g")
    offline.finished(run, code=3)
    # opencode records a model call once its tools have ended, so it never does for the one that the stop cut short.
    unrecorded = list(USAGE) if name == "opencode" else [0, 0, 0]
    assert uncounted(offline) == unrecorded

    offline.cli("resume", "g")
    offline.script({"delegate": [write("c") | dear]}, claim("done"))
    offline.run()
    assert "SUBTASK-0" in offline.asked(2)
    assert offline.files() == ["README", "a", "b", "c"]
    assert uncounted(offline) == unrecorded
    assert offline.tokens_served() > 300_000


@pytest.mark.extended
@pytest.mark.parametrize("name", ["codex", "claude"])
def test_a_subagents_tokens_reach_the_limit_while_it_runs(offline, name):
    offline.create("--agent", name, "--max-tokens", "50000")
    offline.script({"delegate": [write("a") | {"usage": [200_000, 0, 1000]}, {"hang": True}]})
    assert "50000 tokens" in offline.run(code=3)["reason"]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "options"),
    [("codex", ["--price=1.25/10"]), ("gemini", ["--price=1.25/10"]), ("claude", []), ("claude", ["--model=haiku"])],
)
def test_a_stopped_launch_costs_what_the_same_launch_costs_when_it_finishes(offline, name, options):
    work = [write(number) | {"usage": [100_000, 99_000, 200]} for number in range(20)]
    for goal in ("finished", "g"):
        offline.create("--agent", name, "--no-replan", *options, goal=goal)
    offline.script(*work, claim("done"), *work, {"hang": True})
    finished = offline.json("run", "--goal", "finished")["usage"]["cost_usd"]
    run = offline.start("run", "--goal", "g")
    until(lambda: is_hanging(offline))
    offline.cli("stop", "g")
    offline.finished(run, code=3)
    stopped = offline.status()["usage"]["cost_usd"]
    print(f"The launch cost ${finished} when it finished, and ${stopped} when it was stopped.")
    assert stopped == pytest.approx(finished, rel=0.2)


def windows(name, used, reset):
    """The headers with which a provider reports a five-hour window, and a weekly one that is hardly used."""
    if name == "codex":
        primary = {"used-percent": used, "window-minutes": 300, "reset-at": reset}
        secondary = {"used-percent": 7, "window-minutes": 10080, "reset-at": reset + 86400}
        ranks = {"primary": primary, "secondary": secondary}
        return {"headers": {f"x-codex-{rank}-{key}": value for rank in ranks for key, value in ranks[rank].items()}}
    unified = {"status": "allowed", "reset": reset, "representative-claim": "five_hour"}
    unified |= {"5h-utilization": used / 100, "5h-reset": reset, "7d-utilization": 0.07, "7d-reset": reset + 86400}
    return {"headers": {f"anthropic-ratelimit-unified-{key}": value for key, value in unified.items()}}


@pytest.mark.extended
@pytest.mark.parametrize("name", ["codex", "claude"])
def test_two_goals_on_one_account_stop_at_leave_and_resume_at_the_reset_through_a_reboot(offline, name):
    if name == "claude":
        offline.log_in_to_subscription()
    for goal in "gh":
        offline.create("--agent", name, "--leave", "20%", "--no-replan", todos=["one", "two", "three"], goal=goal)
    reset = int(time.time()) + 90  # It must not come before both Goals have stopped.
    offline.script(write("a"), claim("done") | windows(name, 79, reset))
    offline.script(write("b"), claim("done") | windows(name, 81, reset))
    for goal, launches in {"g": 2, "h": 0}.items():
        parked = offline.json("run", "--goal", goal, "--no-wait", code=3)
        assert (parked["action"], parked["usage"]["launches"]) == ("wait", launches)
        assert datetime.fromisoformat(parked["retry_at"]).timestamp() == reset
        assert {each["name"]: each["used_percent"] for each in parked["windows"]} == {"five-hour": 81, "weekly": 7}

    runs = [offline.start("run", "--goal", goal) for goal in "gh"]
    until(lambda: all("Temporal UI" in run.output.read_text() for run in runs))
    for run in runs:
        run.kill()
    offline.cli("down")
    # The two Goals take their lines in any order, so each line must serve either.
    offline.script(claim("done", summary="Nothing to change.") | {"until_next_line": True})
    for run in [offline.start("run", "--goal", goal) for goal in "gh"]:
        assert run.wait(90 + PATIENCE) in (0, 3)
    assert [[todo["status"] for todo in offline.status(goal)["todos"]] for goal in "gh"] == [["done"] * 3] * 2
    assert min(each["at"] for each in offline.requests() if each["line"] == 4) >= reset


@pytest.mark.extended
@pytest.mark.parametrize("name", ["codex", "claude"])
def test_a_goal_with_no_max_cost_is_ended_before_it_runs_on_into_paid_overage(offline, name):
    if name == "claude":
        offline.log_in_to_subscription()
    offline.create("--agent", name, "--price=1/1")
    offline.script(write("a") | windows(name, 100, int(time.time()) + 9000), {"hang": True})
    assert "paid overage" in offline.run("--no-wait", code=3)["reason"]
    assert offline.status()["usage"]["launches"] == 1
