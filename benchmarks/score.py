"""A real function of a real project, timed by the clock: one speed-up, one slowdown and ten changes that do nothing."""

import json
import os
import shlex
import subprocess
import sys
import tarfile

import tools
from measuring import command, targets

MODULE, LOOP = "toolz/itertoolz.py", "    for item in seq:\n        d[item] += 1\n"
BENCH = """\
import random, time
from toolz import frequencies
words = random.Random(0).choices([f"word{number}" for number in range(1000)], k=200_000)
began = time.perf_counter()
for _ in range(5):
    frequencies(words)
print((time.perf_counter() - began) * 1000, "ms")
"""
# The agent makes the edit that its Todo's title names.
AGENT = """\
import json, pathlib, sys
old, new = json.loads(pathlib.Path(sys.argv[1]).read_text())[json.load(sys.stdin)["todo"]["title"]]
module = pathlib.Path(sys.argv[2])
module.write_text(module.read_text().replace(old, new))
"""
HEADING = "def frequencies(seq):\n"
USELESS = {f"Comment {number}": (HEADING, f"# Remark {number}\n{HEADING}") for number in range(1, 11)}
EDITS = {
    **dict(list(USELESS.items())[:5]),
    "Slow down": (LOOP, f"    seq = (item for item in seq)\n{LOOP}"),
    "Speed up": (LOOP, "    d = collections.Counter(seq)\n"),
    **dict(list(USELESS.items())[5:]),
}


def toolz(root):
    with tarfile.open(tools.source_distribution()) as archive:
        archive.extractall(root, filter="data")
    project = next(root.glob("toolz-*"))
    (project / "bench.py").write_text(BENCH)
    git = ["git", "-c", "user.name=Owner", "-c", "user.email=owner@example.invalid"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], cwd=project, check=True)
    return project


async def run(keeper, root):
    os.chdir(toolz(root))
    (root / "edits.json").write_text(json.dumps(EDITS))
    python = shlex.quote(sys.executable)
    command(
        *("run", "Make frequencies faster", "--goal=score", "--no-replan", "--max-misses=20"),
        *(f"--todo={title}" for title in EDITS),
        f"--agent-command={shlex.join([sys.executable, '-c', AGENT, str(root / 'edits.json'), MODULE])}",
        f"--check={python} -m pytest -q -p no:cacheprovider toolz/tests/test_itertoolz.py",
        f"--minimize={python} bench.py",
    )
    goal = keeper.goal("score")
    tries, total = await goal.tries(), (await goal.status()).score.total
    for each in tries:
        print(f"{each.title}: {each}, in {each.runs} runs", file=sys.stderr)
    print(f"In all: {total}. The load average is {os.getloadavg()[1]:.1f}.", file=sys.stderr)
    landed = [each.title for each in tries if each.has_landed]
    verdict = "met" if landed == ["Speed up"] and len(tries) == len(EDITS) else "**missed**"
    targets.append(
        f"| What lands, of {len(tries)} changes | {', '.join(landed) or 'none'} | Only the speed-up | {verdict} |"
    )
