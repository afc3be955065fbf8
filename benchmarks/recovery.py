"""Starting, being steered, and getting up again after a SIGKILL."""

import os
import shlex
import signal
import subprocess
import time

from measuring import COMMAND, QUIET, command, median, name, samples, server, target, timing

IN_PLACE = ["--check=true", "--in-place", "--no-replan"]
AGENT, SETTLEMENT = "an agent", "a settlement step"


def wait_until(condition):
    while not condition():
        time.sleep(0.005)


def first_launch(root):
    command("down")
    stamp, began = root / name(), time.time()
    command(
        "run",
        name(),
        f"--agent-command=touch {shlex.quote(str(stamp))}",
        "--check=true",
        "--max-launches=1",
        check=False,
    )
    samples["`run` to first launch, server down"].append(stamp.stat().st_mtime - began)


def killed(root, moment, arguments, **env):
    """Run a command until it dies at that moment. Only an agent's first launch lingers."""
    if moment == AGENT:
        process = subprocess.Popen([COMMAND, *arguments], env=os.environ | env, **QUIET)
        wait_until((root / "launched").exists)
        process.kill()
    else:
        process = subprocess.Popen(
            [COMMAND, *arguments], env=os.environ | env | {"TURNKEEPER_CRASH_AT": "after:writeback"}, **QUIET
        )
    assert process.wait() == -signal.SIGKILL


def options_for(root, moment):
    (mark := root / "launched").unlink(missing_ok=True)
    lingers = f"[ -e {shlex.quote(str(mark))} ] || {{ touch {shlex.quote(str(mark))}; sleep 99; }}"
    return [f"--agent-command={lingers if moment == AGENT else 'true'}", *IN_PLACE]


def run_again(root, moment):
    killed(root, moment, arguments := ["run", name(), *options_for(root, moment)])
    with timing(f"`run` again after SIGKILL during {moment}"):
        command(*arguments)


def server_killed(root):
    (launches := root / name()).touch()
    options = [f"--agent-command=echo >> {shlex.quote(str(launches))}", *(f"--todo={n}" for n in range(40)), *IN_PLACE]
    run = subprocess.Popen([COMMAND, "run", name(), *options], **QUIET)
    wait_until(lambda: launches.stat().st_size >= 10)
    os.kill(server()["pid"], signal.SIGKILL)
    with timing("SIGKILL of the server to ten more Turns"):
        wait_until(lambda: launches.stat().st_size >= 20)
    assert run.wait() == 0


def steered(root):
    goal, stamp = name(), root / name()
    agent = f"--agent-command=touch {shlex.quote(str(stamp))}; exec sleep 99"
    run = subprocess.Popen([COMMAND, "run", goal, "--goal", goal, "--check=true", agent, "--quota=0/1h"], **QUIET)
    time.sleep(2)
    command("goal", "create", "--goal", goal, "--quota=1/1h")
    with timing("A raised Quota to the launch"):
        wait_until(stamp.exists)
    command("stop", goal)
    with timing("`stop` to the end of the agent and of `run`"):
        run.wait()


def taken_over(root, moment):
    """On a cluster nobody types anything, and the dead worker is noticed by its heartbeat."""
    queue = {"TURNKEEPER_TASK_QUEUE": name()}
    command("run", goal := name(), "--goal", goal, *options_for(root, moment), "--detach", **queue)
    # In a home of its own, because a worker of the same home would see at once that its process is gone.
    ledger = {
        "TURNKEEPER_LEDGER": f"sqlite:///{root}/home/ledger.db",
        "TEMPORAL_ADDRESS": f"127.0.0.1:{server()['port']}",
    }
    killed(root, moment, ["worker"], TURNKEEPER_HOME=str(root / name()), **ledger, **queue)
    with timing(f"A cluster's worker killed during {moment}, to the Goal's end"):
        other = subprocess.Popen([COMMAND, "worker"], env=os.environ | queue, **QUIET)
        command("watch", goal)
    other.terminate()
    other.wait()


async def run(keeper, root):
    os.environ["TURNKEEPER_ALLOW_WRITE"] = str(root)  # The agents leave their marks there, outside the sandbox.
    for _ in range(3):
        first_launch(root)
        server_killed(root)
        steered(root)
        for moment in (AGENT, SETTLEMENT):
            run_again(root, moment)
            taken_over(root, moment)
    for moment, bound in {AGENT: 15, SETTLEMENT: 10}.items():
        slower = max(median(each) for each in samples if f"during {moment}" in each)
        target(f"Resuming {moment} after SIGKILL, the slower way", slower, "s", at_most=bound)
