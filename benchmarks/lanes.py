"""Parallel landing: eight lanes against one, with an agent of 4 s and a check of 2 s."""

import shlex
import time

from measuring import command, name, samples, target

TODOS = {1: 10, 8: 40}


def seconds_for_each_todo(root, lanes, failing):
    """With `failing`, the first launch at every tenth Todo leaves a file that fails the check."""
    (tried := root / name()).mkdir()
    agent = 'todo=$(sed \'s/.*"todo_id":"\\([^"]*\\)".*/\\1/\'); sleep 4; touch "$todo"; rm -f broken'
    if failing:
        agent += f'; case $todo in *5) mkdir {shlex.quote(str(tried))}/"$todo" && touch broken;; esac; true'
    options = [f"--agent-command={agent}", "--check=sleep 2; test ! -e broken", f"--allow-write={tried}"]
    options += [f"--todo={number}" for number in range(TODOS[lanes])]
    command("goal", "create", goal := name(), "--goal", goal, *options, "--no-replan", "--done-when=true")
    command("run", "--goal", goal, "--quota=0/1h", "--no-wait", check=False)  # The check before any work.
    began = time.monotonic()
    command("run", "--goal", goal, f"--parallel={lanes}", "--quota=200/1h")
    return (time.monotonic() - began) / TODOS[lanes]


async def run(keeper, root):
    for failing, case, least in ((False, "", 5), (True, ", one Turn in ten failing", 4)):
        one, eight = (seconds_for_each_todo(root, lanes, failing) for lanes in TODOS)
        samples[f"A Todo with one lane{case}"].append(one)
        samples[f"A Todo with eight lanes{case}"].append(eight)
        target(f"Eight lanes against one{case}", one / eight, "times", at_least=least)
