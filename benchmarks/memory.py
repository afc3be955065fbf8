"""The memory of one run on a laptop, process by process, while its thirtieth agent works."""

import subprocess
import time

import psutil
from measuring import COMMAND, QUIET, name, server, target

TURNS = 30


def profile(run):
    """Resident set sizes in MB. Pages that the processes share count in each."""
    temporal = psutil.Process(server()["pid"])
    watchers = [each for each in psutil.Process().children() if "server_watcher" in " ".join(each.cmdline())]
    helpers = [*watchers, *(each for each in run.children() if "supervisor" in " ".join(each.cmdline()))]
    groups = {"`turnkeeper run`": [run], "the Temporal server": [temporal], "the helper processes": helpers}
    return {group: sum(each.memory_info().rss for each in members) / 2**20 for group, members in groups.items()}


async def run(keeper, root):
    await keeper.temporal_ui()
    agent = f"echo >> file; if [ $(wc -l < file) = {TURNS} ]; then touch {root}/there; sleep 600; fi"
    options = [f"--agent-command={agent}", "--check=true", f"--allow-write={root}"]
    with subprocess.Popen(
        [COMMAND, "run", name(), *options, *(f"--todo={n}" for n in range(TURNS))], **QUIET
    ) as process:
        while not (root / "there").exists():
            assert process.poll() is None
            time.sleep(0.2)
        sizes = profile(psutil.Process(process.pid))
        process.terminate()
    shares = ", ".join(f"{size:.0f} for {group}" for group, size in sizes.items())
    target(f"Memory of one run: {shares}", sum(sizes.values()), "MB", at_most=250)
