"""Left alone, a Goal neither spins, overspends nor leaves processes behind."""

import asyncio
import json
import threading
from datetime import timedelta
from pathlib import Path

import psutil
import pytest
from harness import BIN, is_alive, until

import turnkeeper
from turnkeeper.agents.launch import Launch
from turnkeeper.core import execution, steering
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.execution import MAX_OVERLOADS, Failure, UsageReading
from turnkeeper.core.models import AgentSession
from turnkeeper.core.result import Usage


def test_an_agent_that_gets_nowhere_is_halted_and_restarts_do_not_reset_that(project):
    project.managed("if not todo: report('replanned', todos=[f'the same thing, take {launch}'])")
    project.cli("run", "--goal", "g", code=-9, TURNKEEPER_CRASH_AT="after:writeback")
    for _ in range(2):
        halted = project.run(code=3)
        assert (halted["action"], len(project.launches())) == ("halted", 8)
        assert "changed no file" in halted["reason"] and "turnkeeper resume g" in halted["reason"]
    assert "changed no file" in project.launches()[3]["prompt"]


async def test_skipping_one_todo_for_another_again_and_again_is_a_stall(rules):
    await rules.configure()
    for number in range(3):
        await rules.turn("skipped", todos=[f"take {number}"])
    assert (await rules.decision()).action == "halted"


def test_usage_counts_even_in_a_malformed_result_and_a_price_invents_none(project):
    project.managed("report('finished', usage={'input_tokens': 5000, 'cost_usd': 3})", "--max-cost=1")
    assert project.run(code=3)["usage"] | {"agent_seconds": 0} == {
        "launches": 1,
        "tokens": 5000,
        "cost_usd": 3,
        "agent_seconds": 0,
    }
    project.managed("if todo: write('a')", "--max-cost=1", "--price=1/1", goal="silent")
    halted = project.json("run", "--goal=silent", code=3)
    assert (halted["usage"]["cost_usd"], "cannot hold" in halted["reason"]) == (None, True)
    project.cli("run", "--goal=silent", "--unset", "max-cost")


async def test_a_fallback_whose_login_has_expired_does_not_hold_up_the_usual_agent(rules):
    await rules.configure(agent="codex", fallback="claude")
    await rules.launch_fails(Failure("usage_limit", "Out.", retry_at=rules.now + timedelta(minutes=5)))
    await rules.launch_fails(Failure("needs_owner", "Not logged in."))
    rules.now += timedelta(minutes=5)
    assert (await rules.decision()).action == "run"


@pytest.mark.extended
def test_identical_output_and_an_agents_own_commits_are_no_stall(project):
    script = """
        print('the same as ever')
        if todo:
            write('log', str(launch)); sh('git add -A; git -c user.name=a -c user.email=a@b commit -qm step')
            report('progress' if launch < 6 else 'done', summary='the same as ever')
    """
    project.managed(script)
    project.run()
    assert (len(project.landed()), len(project.launches())) == (6, 7)


def test_limits_count_failed_and_killed_launches_and_can_be_raised(project):
    project.managed("if launch == 1: sys.exit(1)\nif launch == 2: wait_for('never')\nif todo: write('a')")
    run = project.start("run", "--goal", "g", "--max-launches", "2")
    until(lambda: len(project.launches()) == 2)
    run.kill()
    halted = project.run(code=3)
    assert (halted["usage"]["launches"], halted["quota"]["reserved"]) == (2, 0)
    assert halted["usage"]["agent_seconds"] > 0 and "--max-launches" in halted["reason"]
    assert project.run("--max-launches", "4")["usage"]["launches"] == 4


def test_the_time_limit_ends_a_running_agent(project):
    project.managed("wait_for('never')", "--max-time", "1s")
    assert "1s of agent time" in project.run(code=3)["reason"]
    assert [event["closure"] for event in project.events("TurnClosed")] == ["released"]


async def test_a_cost_limit_needs_a_cost_or_a_price(rules):
    await rules.configure("one", "two", "three", max_cost=1)
    await rules.turn(usage={"input_tokens": 5})
    assert "reports no cost" in (await rules.decision()).reason
    await rules.configure("one", price="2/10")
    await rules.turn(usage={"input_tokens": 250_000, "output_tokens": 50_000})
    assert (await rules.ledger.goal("g")).usage.cost_usd == 1
    assert "$1 in cost" in (await rules.decision()).reason


async def test_a_killed_launchs_tokens_are_costed_at_the_goals_rate(rules):
    await rules.configure("one", "two", agent="claude")
    await rules.turn(usage={"input_tokens": 1000, "cost_usd": 2})
    ref = await rules.admit(managed=True)
    await rules.do(execution.launch, ref, None)
    await rules.do(
        execution.meter,
        ref,
        UsageReading(Usage(input_tokens=500), timedelta(), AgentSession(agent="claude", session_id="s")),
    )
    for _ in range(2):
        await rules.do(execution.account_for_crash, ref)
    assert (await rules.ledger.goal("g")).usage == Usage(input_tokens=1500, cost_usd=3)


@pytest.mark.parametrize(("streamed", "second_total", "charged"), [(0, 250, 150), (150, 250, 150), (0, 40, 40)])
def test_a_resumed_conversations_running_total_is_charged_by_difference(streamed, second_total, charged):
    def launch(session):
        made = Launch(AgentChoice("codex"), *[None] * 7, session)
        made.join("thread")
        return made

    (first := launch(None)).count_total(Usage(input_tokens=100))
    (second := launch(first.session)).count(Usage(input_tokens=streamed))
    second.count_total(Usage(input_tokens=second_total))
    assert (first.usage.tokens, second.usage.tokens) == (100, charged)


async def test_an_overload_backs_off_and_in_the_end_asks_the_owner(rules):
    await rules.configure(agent="codex")
    waits = []
    for _ in range(MAX_OVERLOADS):
        await rules.launch_fails(Failure("overload", "Busy."))
        waits.append((await rules.decision()).retry_at - rules.now)
        rules.now += waits[-1]
    assert waits == [timedelta(seconds=15 * 2**n) for n in range(MAX_OVERLOADS)]
    await rules.launch_fails(Failure("overload", "Busy."))
    assert "gate-1" in (await rules.decision()).reason
    await rules.do(steering.answer, "gate-1", "Try now")
    assert (await rules.decision()).action == "run"


async def test_fallback_serves_while_the_first_is_parked_and_escalation_after_two_failures(rules):
    await rules.configure(agent="codex", model="small", fallback="claude", escalate="large")
    hour = timedelta(hours=1)
    limits = [Failure("usage_limit", "Out.", retry_at=rules.now + n * hour) for n in (1, 2)]
    assert [(await rules.launch_fails(limit)).label for limit in limits] == ["codex/small", "claude"]
    assert (await rules.decision()).retry_at == rules.now + hour
    rules.now += hour
    labels = [(await rules.launch_fails(Failure("failed", "No."))).label for _ in range(3)]
    assert labels == ["codex/small", "codex/small", "codex/large"]


ESCAPER = """
    if launch == 1:
        escape = "trap '' TERM HUP; echo $$ > {0}/grandchild; while :; do echo late >> late; sleep 0.05; done"
        subprocess.Popen(["sh", "-c", 'setsid env -i /bin/sh -c "$0" &', escape.format(scratch)])
        wait_for('grandchild'); write('a'); report('done'); (scratch / 'begun').touch()
        if (scratch / 'hang').exists(): wait_for('never')
"""


@pytest.mark.parametrize("ending", ["exit", "timeout", "lingering", "stop", "sigkill"])
def test_a_grandchild_that_escapes_is_gone_before_the_check_and_the_result_is_kept(project, ending):
    check = f'! kill -0 "$(cat {project.root}/grandchild)"'
    project.managed(ESCAPER, "--turn-timeout", "8s" if ending == "timeout" else "1h", check=check)
    if ending != "exit":
        project.signal("hang")
    run = project.start("run", "--goal", "g")
    until((project.root / "begun").exists)
    grandchild = int(until((project.root / "grandchild").read_text))
    if ending == "stop":
        project.cli("stop", "g")
        project.finished(run, code=3)
        assert not is_alive(grandchild)
        project.cli("resume", "g")
    elif ending == "sigkill":
        run.kill()
        until(lambda: not is_alive(grandchild))
    project.run()
    assert (project.landed(), len(project.launches())) == (["g:main:todo-1:turn-1"], 2)


@pytest.mark.extended
def test_agents_checks_and_set_up_all_have_a_deadline(project):
    script = "if launch == 1: wait_for('never')\nwrite('slow')"
    project.managed(script, "--turn-timeout=2s", "--max-launches=2", check="! test -e slow || sleep 999")
    project.run(code=3)
    agent, check = (event["reason"] for event in project.events("TurnClosed"))
    assert "ended after 2s" in agent and "ran out of time" in check
    assert "ran out of time" in project.run("--setup", "sleep 999", code=2)["error"]["message"]


@pytest.mark.extended
def test_a_gigabyte_of_output_leaves_the_worker_small(project):
    script = "if todo: sh('head -c 1000000000 /dev/zero'); write('a'); (scratch / 'hold').touch()"
    project.managed(script, check=project.held_check())
    run = project.launch([BIN / "turnkeeper", "run", "--goal", "g"], {})  # Afresh, so that all its memory counts.
    until((project.root / "checking").exists)
    peak = next(line for line in Path(f"/proc/{run.pid}/status").read_text().splitlines() if "VmHWM" in line)
    assert int(peak.split()[1]) < 200_000
    assert len(psutil.Process(run.pid).children()) == 1


def test_secrets_reach_no_environment_log_prompt_or_history(embedded):
    secret = "s3cret-for-the-orchestrator"
    embedded.managed("print(os.environ, prompt, raw); write('a')", "--setup", "env", check="env")
    ledger = embedded.root / f"{secret}.db"
    ledger.symlink_to(embedded.home / "ledger.db")
    settings = {"TEMPORAL_API_KEY": secret, "TEMPORAL_GRPC_META_AUTHORIZATION": secret}
    done = embedded.cli("run", "--goal", "g", TURNKEEPER_LEDGER=f"sqlite:///{ledger}", **settings)
    kept = [path.read_bytes() for path in embedded.home.rglob("*") if path.is_file()]
    assert any(b"TURNKEEPER_RESULT" in content for content in kept)
    assert not any(secret.encode() in content for content in kept)
    assert secret not in done.stdout + done.stderr + embedded.history("main", "turn-1").to_json()


def test_an_agent_cannot_use_the_owners_commands_even_with_a_clean_environment(project):
    script = """
        env = {name: value for name, value in os.environ.items() if name != 'TURNKEEPER_INSIDE_TURN'}
        if todo == 'one': report('blocked', question='May I?')
        else:
            commands = ['answer g gate-1 --approve', 'goal create --goal g --max-launches 99', 'todo skip g todo-1',
                        'run --goal g --max-tokens 9', 'resume g', 'quota void-slot --goal-id g --effect-id e']
            said = [subprocess.run(f'turnkeeper {c} --json', shell=True, env=e, capture_output=True, text=True).stdout
                    for c, e in zip(commands, [os.environ, env] * 3)]
            write(scratch / 'said', json.dumps([json.loads(text)['error']['code'] for text in said]))
    """
    project.managed(script, "--max-launches", "2", todos=["one", "two"])
    status = project.run(code=3)
    assert json.loads((project.root / "said").read_text()) == ["inside_turn"] * 6
    assert (len(status["gates"]), status["limits"]["launches"]) == (1, 2)


async def test_python_functions_as_agent_and_check(sdk):
    seen = []

    async def agent(turn):
        seen.append(turn.feedback)
        if len(seen) == 1:
            raise RuntimeError("a slip")
        if turn.todo:
            (turn.workspace / "answer").write_text(str(39 + len(seen)))
        return None if turn.todo else {"outcome": "no_followup"}

    def check(workspace):
        assert (workspace / "answer").read_text() == "42", "not the answer"

    async with turnkeeper.connect() as keeper:
        goal = await keeper.create_goal("Answer", goal_id="g", agent=agent, check=check)
        assert (await goal.run()).action == "terminal_no_followup"
    assert "a slip" in seen[1] and "not the answer" in seen[2]
    assert sdk.landed() == ["g:main:todo-1:turn-3"]
    assert "the program that defines it" in (await asyncio.to_thread(sdk.run, code=2))["error"]["message"]


async def test_a_function_that_overruns_loses_its_workspace(sdk):
    release, workspaces = threading.Event(), []

    def agent(turn):
        workspaces.append(turn.workspace)
        if len(workspaces) == 1:
            release.wait()
        (turn.workspace / "made").touch()

    async with turnkeeper.connect() as keeper:
        goal = await keeper.create_goal("Do", agent=agent, check="true", turn_timeout="2s", no_replan=True)
        assert (await goal.run()).action == "terminal_no_followup"
    release.set()
    assert len(set(workspaces)) == 2
