"""Two yardsticks, each pinned in a virtualenv of its own, with its telemetry off."""

import json
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import tools
from measuring import folder, name, repository, timing

# What LoopX wants from a host that has done nothing. Like Turnkeeper's agent, it is one shell and no other program.
IDLE = dict.fromkeys(
    ["classification", "summary", "recommended_action", "next_action", "vision_unchanged_reason"], "Idle"
)
RESULT = IDLE | {
    "schema_version": "loopx_turn_result_v0",
    "result_kind": "validated_completion",
    "turn_key": "sha256:%s",
    "completed_phases": ["host_execute", "typed_result"],
    "delivery_outcome": "outcome_progress",
    "delivery_batch_scale": "implementation",
}
ADAPTER = f"""
read -r request; printf %s "$request" > "$0"
key=${{request#*\\"turn_key\\"}}; key=${{key#*sha256:}}
printf '{json.dumps(RESULT).replace("%s", "%.64s")}' "$key"
"""
DBOS_STEPS = """
import json, subprocess, sys, time
from dbos import DBOS

DBOS(config={"name": "yardstick", "system_database_url": f"sqlite:///{sys.argv[1]}", "log_level": "ERROR"})

@DBOS.step()
def step(name):
    if name in ("execute", "validate"):
        subprocess.run(["true"], check=True)
    return name

@DBOS.workflow()
def turn():
    return [step(name) for name in ("admit", "execute", "validate", "writeback", "quota_spend")]

DBOS.launch()
times = []
for _ in range(25):
    began = time.perf_counter()
    assert len(turn()) == 5
    times.append(time.perf_counter() - began)
assert len(DBOS.list_workflows(status="SUCCESS")) == len(times)
print(json.dumps(times[5:]))
DBOS.destroy()
"""


def dbos_turns(root: Path) -> list[float]:
    program = [tools.virtualenv(tools.DBOS) / "python", "-c", DBOS_STEPS, root / f"{name()}.db"]
    return json.loads(subprocess.run(program, env={"PATH": "/usr/bin:/bin"}, capture_output=True, check=True).stdout)


class LoopX:
    """Each round is a new goal that ends before LoopX would force a replan, so only work Turns are timed.

    As for Turnkeeper, a goal's first Turn is left out.
    """

    TURNS = 3

    def __init__(self, root: Path):
        self.root, self.bin = folder(root), tools.virtualenv(tools.LOOPX)
        self.env = {
            "PATH": f"{tools.conda(tools.NODE)}:{Path(shutil.which('git')).parent}:/usr/bin:/bin",
            "HOME": str(folder(self.root)),
            "TMPDIR": str(folder(self.root)),
            "LOOPX_USAGE_PING": "0",
            "DO_NOT_TRACK": "1",
            "LOOPX_EFFECT_RUNTIME_IDLE_MS": "60000",
        }
        self.envelope_bytes = 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        stop = "import loopx.control_plane.effect_runtime as it; it.restart_effect_runtime(wait_for_exit=True)"
        subprocess.run([self.bin / "python", "-c", stop], env=self.env, capture_output=True)

    def round(self):
        repo, goal, request = repository(self.root), f"--goal-id=g{name()}", self.root / "request"
        (repo / ".git/info/exclude").write_text(".loopx\n")

        def loopx(words, *more):
            command = [self.bin / "loopx", "--format=json", *words.split(), goal, *more]
            done = subprocess.run(command, cwd=repo, env=self.env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return json.loads(done.stdout)

        loopx("bootstrap --project=. --objective=Idle")
        loopx("configure-goal --registered-agent=a --execute")
        loopx("handoff-mode set --mode=soft_claim")  # Under its default, run-once cannot complete a todo.
        for number in range(self.TURNS + 1):
            loopx(f"todo add --role=agent --task-class=advancement_task --claimed-by=a --text=Item-{number}")
        for number in range(self.TURNS + 1):
            with timing("LoopX `quota should-run`"):
                decision = loopx("quota should-run --agent-id=a --runtime-profile=generic_cli")
            assert (decision["should_run"], decision["quota"]["spent_slots"]) == (True, number)
            if number == self.TURNS:
                break
            with timing("LoopX `turn run-once`") if number else nullcontext():
                turn = loopx(
                    "turn run-once --agent-id=a --host=generic-cli --execution-mode=isolated-headless --execute",
                    "--no-global-sync",
                    f"--project={repo}",
                    f"--turn-instance-id=t{number}",
                    f"--host-command-json={json.dumps(['/bin/sh', '-c', ADAPTER, str(request)])}",
                    f"--validation-command-json={json.dumps([shutil.which('true')])}",
                )
            assert (turn["status"], turn["validation"]["status"]) == ("committed", "passed")
        envelope = json.loads(request.read_text())["turn_envelope"]
        self.envelope_bytes = len(json.dumps(envelope, separators=(",", ":"), ensure_ascii=False).encode())
