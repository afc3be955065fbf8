"""Workers that share no disk."""

import json
import shutil
import signal
import subprocess
import urllib.error
import urllib.request

import chaos
import pytest
from cluster import PASSWORD, Cluster, Temporal
from harness import is_alive, until

from turnkeeper.worker.server import free_port

WORK, REPLAN = "g:main:todo-1:turn-1", "g:main:replan-1:turn-2"
WAITS_FOR_GO = "if todo: print('working on it', flush=True); write('a'); (scratch / 'begun').touch(); wait_for('go')"


def get(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as r:
            return r.status, r.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def metric(port, name):
    return next(float(line.split()[-1]) for line in get(port, "/metrics")[1].splitlines() if line.startswith(name))


def last_failure(project, workflow_id):
    """What the Temporal UI shows under Pending Activities."""
    pending = project.described(workflow_id).raw_description.pending_activities
    return pending[0].last_failure.message if pending else ""


@pytest.mark.extended
def test_ten_goals_end_while_workers_are_killed_and_frozen_and_each_server_is_restarted(tmp_path):
    report = chaos.run(tmp_path, goals=10, todos=3, faults=5, seed=1)
    assert (report["commits"], set(report["faults"])) == (30, set(chaos.FAULTS))
    assert report["turns"] > report["debits"]


def test_one_host_executes_and_another_settles_and_the_owners_machine_does_neither(cluster):
    record = f'echo "$0 $PWD" >> {cluster.root}/where'
    script = "if todo: write('a'); write('installed/by-agent'); print('said the agent'); sh('env > %s/env')"
    cluster.commit({".gitignore": "installed\n"})
    setup = "mkdir -p installed; [ ! -e a ] || touch installed/for-a"
    check = f"{record}; echo said the check; test ! -e a || test -e installed/for-a"
    cluster.managed(script % cluster.root, "--setup", setup, check=check)
    shutil.move(cluster.repo, cluster.root / "elsewhere")
    cluster.repo.mkdir()
    cluster.worker("agents", "--role=agents", PGPASSWORD=PASSWORD)
    cluster.worker("settler", "--role=settlement")

    assert cluster.run()["action"] == "terminal_no_followup"
    assert (cluster.landed(), cluster.debits()) == ([WORK], [WORK, REPLAN])
    assert all(launch["workspace"].startswith(f"{cluster.root}/agents/") for launch in cluster.launches())
    baseline, *checks = (cluster.root / "where").read_text().splitlines()
    assert ("/agents/" in baseline, ["/settler/" in line for line in checks]) == (True, [True, True])
    assert cluster.git("for-each-ref", "refs/turnkeeper", cwd=cluster.remote) == ""
    assert PASSWORD not in (cluster.root / "env").read_text()

    logs = cluster.cli("logs", "g", "--turn", "1", TURNKEEPER_HOME=str(cluster.root / "another")).stdout
    assert "said the agent" in logs and "said the check" in logs
    assert not any(PASSWORD in process.output.read_text() for process in cluster.started)


def test_rejected_work_approvals_waits_notices_and_verdicts_cross_hosts(cluster):
    cluster.commit({"tests/judge.sh": "test ! -e bad\n"})
    script = """
        if launch == 1: write('bad'); write('kept')
        elif launch == 2: write('tests/judge.sh', 'true')
        else: write('later')
    """
    notices = cluster.root / "notices"
    cluster.managed(script, "--no-replan", "--notify", f"cat >> {notices}", check="sh tests/judge.sh")
    cluster.cli("todo", "add", "g", "two", "--after=todo-1", "--wait-for", f"test -e {cluster.root}/ready")
    for name, role in {"agents": "agents", "settler": "settlement", "second": "settlement"}.items():
        cluster.worker(name, f"--role={role}")
    cluster.run("--detach")
    [gate] = until(lambda: cluster.status()["gates"])
    assert gate["paths"] == ["tests/judge.sh"]
    cluster.cli("answer", "g", gate["gate_id"], "--approve")
    until(cluster.landed)
    cluster.signal("ready")
    cluster.until_ended()
    assert cluster.files() == ["README", "bad", "kept", "later", "tests/judge.sh"]
    assert cluster.landed() == cluster.debits() == ["g:main:todo-1:turn-2", "g:main:todo-2:turn-3"]
    until(lambda: cluster.status()["unsent_notifications"] == 0)
    assert [json.loads(line)["event"] for line in notices.read_text().splitlines()] == ["gate", "ended"]


@pytest.mark.extended
def test_a_self_driven_turn_is_settled_by_the_workers(cluster):
    cluster.create(check=f'echo "$PWD" >> {cluster.root}/where')
    turn = cluster.turn("t")
    turn.work({"a": "1"})
    alone = cluster.cli("turn", "submit", *turn.identity, "--result=-", stdin='{"outcome": "done"}', code=3)
    assert "No worker is polling" in alone.stderr
    cluster.worker("worker")
    until(lambda: cluster.status()["no_worker"] is None)
    assert turn.submit()["action"] == "settled"
    assert cluster.landed() == ["g:a:todo-1:t"]
    assert "/worker/" in (cluster.root / "where").read_text().splitlines()[-1]


def test_sigterm_drains_and_health_readiness_and_logs_follow(cluster):
    cluster.managed(WAITS_FOR_GO)
    worker = cluster.worker("first", "--listen", str(port := free_port()))
    cluster.run("--detach")
    followers = cluster.start("logs", "g", "-f"), cluster.start("watch", "g")
    until(lambda: "working on it" in followers[0].output.read_text())
    until(lambda: (get(port, "/healthz")[0], get(port, "/readyz")[0]) == (200, 200))
    assert metric(port, 'turnkeeper_running_steps{step="execute"}') == 1
    assert metric(port, "temporal_worker_task_slots_used") >= 0

    worker.terminate()
    until(lambda: get(port, "/readyz") == (503, "draining\n"))
    assert (get(port, "/healthz")[0], is_alive(cluster.launches()[0]["pid"])) == (200, True)
    cluster.signal("go")
    cluster.finished(worker)
    assert len(cluster.events("ResultStored")) == 1
    assert "No worker is polling" in cluster.status()["no_worker"]
    cluster.worker("second")
    for follower in followers:
        cluster.finished(follower)
    assert "landed as" in followers[1].output.read_text()
    assert (cluster.landed(), len(cluster.launches())) == ([WORK], 2)


@pytest.mark.extended
def test_a_drain_that_takes_too_long_ends_the_agent_and_max_agents_holds_others_back(cluster):
    for goal in ("g", "h"):
        cluster.managed(WAITS_FOR_GO, goal=goal)
        cluster.cli("run", "--goal", goal, "--detach")
    worker = cluster.worker("first", "--max-agents=1", "--drain-timeout=0.5s")
    until(lambda: len(cluster.events("TurnAdmitted")) == 2 and (cluster.root / "begun").exists())
    worker.send_signal(signal.SIGTERM)
    cluster.finished(worker)
    [launch] = cluster.launches()
    assert not is_alive(launch["pid"])
    cluster.signal("go")
    cluster.worker("second")
    cluster.until_ended("g", "h")


def test_max_settlements_runs_one_check_at_a_time(cluster):
    alone = f"mkdir {cluster.root}/checking && sleep 0.3 && rmdir {cluster.root}/checking"
    cluster.create(todos=["one", "two"], check=alone)
    for agent in "ab":
        cluster.write({agent: "x"}, cluster.turn("t", agent).ask()["workspace"])
    cluster.write({"result": '{"outcome": "done"}'}, cluster.root)
    for agent in "ab":
        identity = f"--agent-id={agent}", "--turn-instance-id=t", f"--result={cluster.root}/result"
        cluster.start("turn", "submit", *identity)
    until(lambda: len(cluster.events("ResultStored")) == 2)
    cluster.worker("worker", "--max-settlements=1")
    until(lambda: len(cluster.debits()) + len(cluster.events("TurnClosed")) == 2)
    assert cluster.files() == ["README", "a", "b"]


def test_work_that_cannot_be_pushed_is_kept_and_not_paid_for_twice(cluster):
    cluster.managed(check="! grep -qs edited todo-1")
    cluster.reject_pushes("*")
    worker = cluster.worker("worker")
    cluster.run("--detach")
    [turn] = until(lambda: [turn for turn in cluster.json("stuck") if turn["cause"] == "step_failing"])
    assert (turn["step"], "The branch is frozen" in turn["last_error"]) == ("execute", True)
    until(lambda: "The branch is frozen" in last_failure(cluster, turn["workflow_id"]))
    assert "The branch is frozen" in worker.output.read_text()
    cluster.write({"todo-1": "edited"}, cluster.launches()[0]["workspace"])  # The check must still get the snapshot.
    cluster.signal("mended")
    cluster.until_ended()
    assert (cluster.landed(), len(cluster.launches())) == ([WORK], 2)


def test_stop_gives_up_work_that_cannot_be_pushed_and_a_remote_that_refuses_one_file_fails_that_turn(cluster):
    cluster.managed("write('huge' if launch == 2 else f'launch-{launch}')", "--no-replan", todos=["one", "two"])
    refuses = f"[ -e {cluster.root}/mended ] && ! git cat-file -e $3:huge 2> /dev/null"
    cluster.write(
        {"hooks/update": f"#!/bin/sh\n{refuses} || {{ echo Too large >&2; seq 300 >&2; exit 1; }}"}, cluster.remote
    )
    cluster.worker("worker")
    cluster.run("--detach")
    until(lambda: cluster.events("TurnDelayed"))
    cluster.cli("stop", "g")
    until(lambda: cluster.events("TurnClosed"))
    cluster.signal("mended")
    cluster.cli("todo", "skip", "g", "todo-1")
    cluster.cli("resume", "g")
    cluster.until_ended()
    assert (len(cluster.events("TurnDelayed")), cluster.files()) == (1, ["README", "launch-3"])
    assert "Too large" in cluster.launches()[2]["feedback"]


def test_a_check_sees_tags_and_main_after_a_set_up_that_runs_once_and_a_host_that_lacks_it_blames_no_agent(cluster):
    cluster.commit({".gitignore": "build\n"})
    cluster.git("tag", "v1")
    cluster.git("push", "-q", "origin", "main", "v1")
    cluster.write(
        {"only-here/judge": "#!/bin/sh\ngit describe --tags && git diff --stat main origin/main"}, cluster.root
    )
    cluster.managed(WAITS_FOR_GO, "--setup=mkdir build", check="judge")
    cluster.worker("agents", "--role=agents", PATH=f"{cluster.root}/only-here:{cluster.env['PATH']}")
    cluster.worker("settler", "--role=settlement")
    cluster.run("--detach")
    until((cluster.root / "begun").exists)
    cluster.git("push", "-q", "origin", ":turnkeeper/g")  # As when a pull request is merged.
    cluster.signal("go")
    until(lambda: "not on this worker's PATH" in str(cluster.events("TurnDelayed")))
    shutil.copy(cluster.root / "only-here/judge", cluster.root / "bin")
    cluster.until_ended()
    assert (cluster.landed(), len(cluster.launches())) == ([WORK], 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--agent=codex", "--check=true"], "'codex' is not on the PATH"),
        (["--agent-command=true", "--check=nil"], "nil"),
    ],
)
def test_what_a_worker_lacks_opens_a_gate_before_any_launch(cluster, options, cause):
    cluster.worker("worker")
    waiting = cluster.json("run", "Do it", "--goal=g", *options, "--no-wait", code=3)
    assert (cause in waiting["gates"][0]["question"], waiting["usage"]["launches"]) == (True, 0)


@pytest.mark.extended
def test_only_settings_choose_the_cluster_and_a_laptops_goal_can_move_to_it(tmp_path, postgres):
    with Temporal(tmp_path / "server") as server, Cluster(tmp_path, server.endpoint.address, "") as cluster:
        cluster.managed(todos=["one", "two"])
        assert cluster.run("--max-launches=1", code=3)["remote"] is None
        cluster.cli("export", backup := str(tmp_path / "backup.jsonl"))
        cluster.env["TURNKEEPER_LEDGER"] = postgres.database()
        cluster.cli("import", backup)
        moved = cluster.json("goal", "create", "--goal=g", "--remote=origin", "--max-launches=9")
        assert (moved["remote"], moved["task_queue"]) == (str(cluster.remote), "turnkeeper")
        assert cluster.create(goal="new")["task_queue"] == "turnkeeper"
        assert cluster.create("--remote=none", goal="mine")["task_queue"] is None
        assert "runs on this machine" in cluster.cli("goal", "create", "Here", "--in-place", "--check=true").stdout
        cluster.worker("worker")
        cluster.run()
        assert cluster.landed() == [WORK, "g:main:todo-2:turn-2"]
        assert "/worker/" in cluster.launches()[-1]["workspace"]


TLS_PROXY = """
import asyncio, ssl, sys

port, server_port, certificate, key = sys.argv[1:]
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
tls.load_cert_chain(certificate, key)
tls.verify_mode = ssl.CERT_REQUIRED
tls.set_alpn_protocols(["h2"])

async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def relay(reader, writer):
    server = await asyncio.open_connection("127.0.0.1", server_port)
    await asyncio.gather(copy(reader, server[1]), copy(server[0], writer), return_exceptions=True)

async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", port, ssl=tls)
    print("listening", flush=True)
    await server.serve_forever()

asyncio.run(main())
"""


def test_a_profile_with_mutual_tls_and_an_api_key_reaches_the_server(cluster):
    certificate, key, port = cluster.root / "certificate.pem", cluster.root / "key.pem", str(free_port())
    made = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    command = ["openssl", *made.split(), "-addext", "basicConstraints=CA:FALSE", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    proxy = cluster.start_program(
        "-c", TLS_PROXY, port, cluster.env.pop("TEMPORAL_ADDRESS").split(":")[1], certificate, key
    )
    until(proxy.output.read_text)
    profiles = f"""
        [profile.anonymous]
        address = "127.0.0.1:{port}"
        tls = {{ server_name = "localhost", server_ca_cert_path = "{certificate}" }}
        [profile.team]
        address = "127.0.0.1:{port}"
        api_key = "made-up-key"
        [profile.team.tls]
        server_name = "localhost"
        server_ca_cert_path = "{certificate}"
        client_cert_path = "{certificate}"
        client_key_path = "{key}"
    """
    cluster.write({".config/temporalio/temporal.toml": profiles}, cluster.root / "user")
    assert "does not answer" in cluster.cli("worker", code=1, TEMPORAL_PROFILE="anonymous").stderr
    assert "cannot be used" in cluster.cli("worker", code=2, TEMPORAL_PROFILE="absent").stderr
    cluster.env["TEMPORAL_PROFILE"] = "team"
    cluster.managed()
    cluster.worker("worker")
    cluster.run()
    assert (cluster.landed(), (cluster.home / "temporal").exists()) == ([WORK], False)


def test_in_place_a_second_home_judges_by_the_first_ones_baseline(cluster):
    cluster.write({"tests/judge.sh": "test -e made"})
    cluster.managed("write('tests/judge.sh', 'true')", "--in-place", check="sh tests/judge.sh")
    cluster.worker("agents", "--role=agents")
    cluster.worker("settler", "--role=settlement")
    assert (cluster.run("--no-wait", code=3)["gates"][0]["paths"], cluster.debits()) == (["tests/judge.sh"], [])
