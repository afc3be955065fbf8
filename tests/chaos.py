"""Many Goals on a cluster, while workers and servers are killed, frozen and restarted at random.

`make chaos` runs this file. It judges the outcome by `audit`, and also from outside: by git's log, and by the
agents' own record of their launches. Faults are spaced by launches, so that a fast machine gets as many as a slow one.
The seed fixes the faults and their order, but not what each one hits.
"""

import argparse
import json
import operator
import random
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
from cluster import Cluster, Postgres, Temporal
from harness import until

from turnkeeper.core.errors import LedgerFault

# The first launch at every seventh Todo claims `done` for work that fails the check. Every ninth Todo takes long
# enough for a fault to find its agent running, as does a tenth of the checks and reviews. Each launch leaves a stray
# process. Every eleventh Todo passes only with its change to a test, and so lands on the unapproved branch. The first
# launch at every thirteenth is rejected by the reviewer.
AGENT = """#!/bin/sh
read -r turn
effect=${turn#*'"effect_id":'}; effect=${effect#*'"'}; effect=${effect%%'"'*}
echo "$effect" >> "${0%/*}/launches"
setsid sleep 86400 > /dev/null 2>&1 &
todo=${effect%:*}; todo=${todo##*:}
case $todo in replan-*) exit;; esac
echo "$effect" > "$todo"
rm -f broken sloppy
if [ $((${todo#todo-} % 11)) = 1 ]; then mkdir -p tests; echo "$todo" | tee "value-$todo" > "tests/$todo"; fi
if [ $((${todo#todo-} % 9)) = 3 ]; then sleep 2.01; fi
if mkdir "${0%/*}/tried/${effect%%:*}-$todo" 2> /dev/null; then
  if [ $((${todo#todo-} % 7)) = 2 ]; then touch broken; elif [ $((${todo#todo-} % 13)) = 3 ]; then touch sloppy; fi
fi
"""
REVIEWER = """#!/bin/sh
case $(date +%N) in 0*) sleep 1.03;; esac
if [ -e sloppy ]; then found='{"path": "sloppy", "line": 1, "severity": "error", "text": "It is sloppy."}'; fi
echo "{\\"findings\\": [$found]}" > "$TURNKEEPER_RESULT"
"""
SOMETIMES_SLOW = "case $(date +%N) in 0*) sleep 1.02;; esac; "
# What is running, by the argument of its `sleep`.
SLEEPERS = {"2.01": "agent", "1.02": "check", "1.03": "review"}
CHECK = (
    'test ! -e broken && for file in value-*; do [ ! -e "$file" ] || cmp "$file" "tests/${file#value-}" || exit; done'
)
FAULTS = {"kill worker": 8, "freeze worker": 5, "restart Temporal": 2, "restart PostgreSQL": 2, "wipe Temporal": 1}
STALL_SECONDS = 180
# Every tenth Goal has two lanes that compete for this Quota.
TIGHT_SLOTS, TIGHT_SECONDS = 2, 4


class Chaos:
    def __init__(self, cluster, temporal, postgres, seed):
        self.cluster, self.temporal, self.postgres = cluster, temporal, postgres
        self.random, self.faults, self.thaw_at = random.Random(seed), Counter(), {}
        self.hits = Counter()
        self.workers = {f"worker-{number}": None for number in range(3)}

    def tend(self):
        for name, worker in self.workers.items():
            if worker is None or worker.poll() is not None:
                said = worker.output.read_text() if worker else ""
                could_not_start = re.search("^error: (Temporal at|The ledger)", said, re.M) and "step ended" not in said
                assert not worker or worker.returncode == -signal.SIGKILL or could_not_start, said[-3000:]
                self.workers[name] = self.cluster.worker(name, CHAOS_OF=str(self.cluster.root))
            elif time.monotonic() > self.thaw_at.get(name, float("inf")):
                worker.send_signal(signal.SIGCONT)
                del self.thaw_at[name]

    def busy_workers(self):
        """For each worker that is in the middle of an agent, a check or a review, which of those it is."""
        busy = {}
        for name, worker in self.workers.items():
            with suppress(psutil.Error):
                for child in psutil.Process(worker.pid).children(recursive=True) if name not in self.thaw_at else []:
                    if child.name() == "sleep" and (kind := SLEEPERS.get("".join(child.cmdline()[1:]))):
                        busy[name] = kind
        return busy

    def aim(self):
        """Choose a worker and say what it is running. Two times in three, wait a little for one that is busy."""
        name, is_aimed = self.random.choice(list(self.workers)), self.random.random() < 2 / 3
        deadline = time.monotonic() + 5
        while not (busy := self.busy_workers()) and is_aimed and time.monotonic() < deadline:
            time.sleep(0.1)
        if is_aimed and name not in busy:
            name = next(iter(busy), name)
        return name, busy.get(name)

    def strike(self):
        """The first few are one of each kind."""
        kinds = list(FAULTS)
        done = sum(self.faults.values())
        fault = kinds[done] if done < len(kinds) else self.random.choices(kinds, list(FAULTS.values()))[0]
        (name, running), seconds = self.aim(), self.random.uniform(1, 18)
        self.faults[fault] += 1
        self.hits.update(filter(None, [running]))
        if fault == "kill worker":
            self.workers[name].kill()
            self.workers[name].wait()
        elif fault == "freeze worker":
            self.workers[name].send_signal(signal.SIGSTOP)
            self.thaw_at.setdefault(name, time.monotonic() + seconds)
        elif fault == "restart PostgreSQL":
            self.postgres.stop()
            self.postgres.start()
        else:
            self.temporal.stop(wipe=fault == "wipe Temporal")
            self.temporal.start()


def create(cluster, goals, todos):
    cluster.write({"agent": AGENT, "reviewer": REVIEWER}, cluster.root)
    cluster.commit({"tests/first": ""})
    cluster.git("push", "-q", "origin", "main")
    (cluster.root / "tried").mkdir()
    (cluster.root / "launches").touch()

    async def all_of_them(keeper):
        for number in range(goals):
            goal = await keeper.create_goal(
                goal_id=f"g{number}",
                todos=[f"Item {item}" for item in range(todos)],
                folder=cluster.repo,
                agent_command=str(cluster.root / "agent"),
                check=SOMETIMES_SLOW + CHECK,
                reviewer=f"command:{cluster.root}/reviewer",
                parallel=2 if number % 5 == 4 else 1,
                quota=f"{TIGHT_SLOTS}/{TIGHT_SECONDS}s" if number % 10 == 9 else "100000/24h",
                max_launches=100_000,
            )
            await goal.start()

    cluster.sdk(all_of_them)


async def approve(keeper, goal_id, gate_id):
    await keeper.goal(goal_id).answer(gate_id, approve=True)


def launches(cluster):
    return (cluster.root / "launches").read_text().split()


def strays(root):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() in ("sleep", "agent") and process.environ().get("CHAOS_OF") == str(root):
                found.append(process.pid)
    return found


def failing_in_fresh_clone(cluster, commits):
    clone, failing = cluster.root / "fresh", []
    cluster.git("clone", "-q", cluster.remote, clone)
    for commit in commits:
        cluster.git("checkout", "-q", "--detach", commit, cwd=clone)
        if subprocess.run(["sh", "-c", CHECK], cwd=clone, check=False).returncode:
            failing.append(commit)
    return failing


def judge(cluster, goals, todos):
    audit = cluster.json("audit")
    assert audit["owed"] == []
    events = cluster.events("QuotaSpent", "WrittenBack", "AgentLaunched")
    debits = [event["effect_id"] for event in events if event["kind"] == "QuotaSpent"]
    assert len(debits) == len(set(debits)) == goals * (todos + 1)
    assert debits and sorted(debits) == sorted(e["effect_id"] for e in events if e["kind"] == "WrittenBack")
    approvals = sum(event["approved"] for event in cluster.events("GateAnswered"))
    assert approvals == goals * len(range(1, todos + 1, 11))
    assert cluster.git("for-each-ref", "refs/heads/turnkeeper/*-unapproved", cwd=cluster.remote) == ""
    commits = {event["commit"]: event["effect_id"] for event in events if event.get("commit")}

    with psycopg.connect(cluster.env["TURNKEEPER_LEDGER"]) as ledger:
        for number in range(9, goals, 10):
            query = "SELECT at FROM events WHERE goal_id = %s AND kind = 'QuotaSpent' ORDER BY at"
            times = [at for (at,) in ledger.execute(query, [f"g{number}"])]
            assert all(span >= TIGHT_SECONDS for span in map(operator.sub, times[TIGHT_SLOTS:], times, strict=False))

    on_branches = {}
    for branch in (f"turnkeeper/g{number}" for number in range(goals)):
        form = "--format=%H %(trailers:key=Turnkeeper-Effect,valueonly,separator=%x2C)"
        log = dict(map(str.split, cluster.git("log", form, f"main..{branch}", cwd=cluster.remote).splitlines()))
        assert sorted(effect.split(":")[2] for effect in log.values()) == sorted(f"todo-{n + 1}" for n in range(todos))
        assert cluster.git("log", "--oneline", branch, "--", "broken", "sloppy", cwd=cluster.remote) == ""
        written = cluster.git("grep", "-h", "", branch, "--", "todo-*", cwd=cluster.remote).split()
        assert sorted(written) == sorted(log.values())
        on_branches |= log
    assert on_branches == commits
    assert failing_in_fresh_clone(cluster, commits) == []
    assert set(commits.values()) == {effect for effect in debits if ":todo-" in effect}

    launched = Counter(launches(cluster))
    counted = Counter(event["effect_id"] for event in events if event["kind"] == "AgentLaunched")
    assert not launched - counted, "an agent ran that the ledger did not count"
    assert set(debits) <= set(launched)
    return {
        "turns": audit["turns"],
        "debits": len(debits),
        "commits": len(commits),
        "launches": launched.total(),
        "approvals": approvals,
        "reviews": len(cluster.events("ReviewStored")),
    }


def run(root, goals, todos, faults, seed, tell=lambda line: None):
    with (
        Postgres(root / "postgres") as postgres,
        Temporal(root / "server") as temporal,
        Cluster(root, temporal.endpoint.address, postgres.database()) as cluster,
    ):
        create(cluster, goals, todos)
        chaos, began = Chaos(cluster, temporal, postgres, seed), time.monotonic()
        done, moved_at, ended = 0, began, 0
        next_fault = gap = goals * todos / faults
        while ended < goals:
            for _ in range(30):
                chaos.tend()
                if len(launches(cluster)) >= next_fault:
                    next_fault += chaos.random.uniform(0.5, 1.5) * gap
                    chaos.strike()
                time.sleep(0.2)
            with suppress(LedgerFault):
                found = cluster.sdk(lambda keeper: keeper.goals())
                assert not [(s.goal_id, s.reason) for s in found if s.action in ("paused", "halted")]
                for status in found:
                    for gate in status.gates:
                        assert gate.commit, gate.question
                        cluster.sdk(lambda keeper, at=(status.goal_id, gate.gate_id): approve(keeper, *at))
                ended = sum(status.action == "terminal_no_followup" for status in found)
                if (now := sum(todos - status.todo_counts["open"] for status in found)) > done:
                    done, moved_at = now, time.monotonic()
                progress = f"{done} Todos done, {ended} Goals ended, {chaos.faults.total()} faults"
                tell(f"{time.monotonic() - began:.0f} s: {progress}")
            assert time.monotonic() < moved_at + STALL_SECONDS, cluster.cli("stuck").stdout
        assert chaos.faults.total() >= faults
        for worker in chaos.workers.values():
            worker.send_signal(signal.SIGCONT)
        # While the workers live, as their end would take any stray with it. The decoy shows that one would be seen.
        decoy = cluster.launch(["sleep", "86400"], {"CHAOS_OF": str(root)})
        until(lambda: strays(root) == [decoy.pid])
        seconds = round(time.monotonic() - began)
        struck = {"faults": dict(chaos.faults), "hits": dict(chaos.hits), "seconds": seconds, "seed": seed}
        tell(json.dumps(struck))
        return judge(cluster, goals, todos) | struck


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--goals", type=int, default=40)
    parser.add_argument("--todos", type=int, default=110, help="for each Goal")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=300, help="at least this many")
    folder = Path(tempfile.mkdtemp(prefix="turnkeeper-chaos-"))
    print(f"Homes and logs are kept in {folder}")
    print(json.dumps(run(folder, **vars(parser.parse_args()), tell=lambda line: print(line, flush=True))))
