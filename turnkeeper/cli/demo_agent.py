"""The demo's agent. It is a script, not a model: its edits, and its one mistake, are written below."""

import json
import os
import sys
from pathlib import Path

EDITS = {
    "Write add": "def add(a, b):\n    return a + b\n",
    "Write mean": "def mean(values):\n    return sum(values) / len(values)\n",
    "Write clamp": "def clamp(value, low, high):\n    return max(low, min(value, high))\n",
}
MISTAKE = EDITS["Write mean"].replace(" / ", " // ")


def main() -> None:
    turn = json.load(sys.stdin)
    result = {"outcome": "no_followup", "summary": "(scripted agent) All three functions are there."}
    if turn["todo"]:
        title, source = turn["todo"]["title"], Path("calc.py")
        edit = MISTAKE if title == "Write mean" and not turn["feedback"] else EDITS[title]
        source.write_text(source.read_text().replace("\n\n" + MISTAKE, "") + "\n\n" + edit)
        summary = "I read the check's output, and mended it." if turn["feedback"] else "All done!"
        result = {"outcome": "done", "summary": f"(scripted agent) {summary}"}
    Path(os.environ["TURNKEEPER_RESULT"]).write_text(json.dumps(result))


if __name__ == "__main__":
    main()
