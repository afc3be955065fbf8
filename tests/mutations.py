"""Show that the tests can fail: `make mutations` takes out each guard of the receipt contract in turn, in a copy of
the source, and expects the named test to go red."""
# ruff: noqa: E501

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODEL = "test_model.py -k sqlite"
UNAPPROVED = "test_unapproved_model.py -k exactly_as_far"
JUDGES = "test_judges_model.py -k reviewed_gains"


def contract(name):
    return f"test_receipt_contract.py -k {name}"


# The guard: its file, its text, what is put in its place, and the tests.
GUARDS = {
    "1 a step that is over is not done again": (
        "core/settlement.py", "    if step not in turn.remaining:\n        return False\n", "", MODEL),
    "1 a refund is made once": (
        "core/settlement.py", "    if turn.voided:\n        return False\n", "", contract("test_7_a_void")),
    "1 the same result again is no conflict": ("core/execution.py", "if turn.result == result:", "if False:", MODEL),
    "2 steps go in order": ("core/settlement.py", "if turn.phase != step:", 'if turn.phase == "execute":', MODEL),
    "2 a spend names its own binding": (
        "core/settlement.py", "if (todo_id, obligation_id) != (turn.todo_id, turn.obligation_id):", "if False:",
        contract("test_2_steps")),
    "2 another result is a conflict": ("core/execution.py", "    if turn.result:\n        raise", "    if False:\n        raise", MODEL),
    "3 a known Turn is not admitted again": (
        "core/decision.py", "    if turn:\n        return _ruling_for_phase", "    if False:\n        return _ruling_for_phase", MODEL),
    "3 a capture must be intact": ("client/captures.py", "if _digest(content) != ", "if False and ", contract("test_3_an_altered")),
    "4 an agent settles before it goes on": ("core/decision.py", "if earlier.owes_steps and", "if False and", MODEL),
    "4 no terminal while a spend is owed": (
        "core/decision.py", "is_terminal(state) and not state.unfinished()", "is_terminal(state)", contract("test_4_")),
    "5 an empty list is not terminal": ("core/decision.py", "return goal.covered_version == goal.frontier_version", "return True", MODEL),
    "5 no_followup needs the same frontier": (
        "core/settlement.py", "turn.frontier_version != state.goal.frontier_version", "False", contract("test_5_no_followup")),
    "5 no_followup needs the same branch": (
        "activities/writeback.py", "tip.commit != turn.base:", "False:", contract("test_5_no_followup")),
    "5 no_followup needs --done-when": (
        "core/settlement.py", "commands = [spec.final_check]", "commands = []", contract("test_5_terminal")),
    "6 a stop outranks the Decision": ("core/decision.py", "    if goal.stop_reason:\n", "    if False:\n", MODEL),
    "6 a stop holds each step": ("core/settlement.py", "return not state.goal.stop_reason or", "return True or", MODEL),
    "6 a stop ends the agent": (
        "core/execution.py", "return state.goal.stop_reason or withdrawn", "return withdrawn", contract("test_6_stop_ends")),
    "7 reservations count": ("core/limits.py", " + reserved - allowed", " - allowed", MODEL),
    "7 debits count": ("core/limits.py", "excess = debits.debits_since(state.now - window) +", "excess =", MODEL),
    "7 only a debit is refunded": ("core/settlement.py", 'if turn.phase != "settled":', "if False:", MODEL),
    "7 Goals of a pool take turns": (
        "ledger/goal_state.py", 'self._transaction.lock(f"pool {name}")', "pass", "test_ledgers.py -k pool_waits"),
    "8 a Todo has one holder": ("ledger/goal_state.py", "if todo.todo_id not in held)", "if True)", MODEL),
    "8 an obligation has one holder": ("core/decision.py", "no_replans or held or", "no_replans or", contract("test_8_an_obligation")),
    "8 a lease expires": ("core/admission.py", "turn.lease_expires_at <= state.now", "False", MODEL),
    "8 asking renews a lease": ("core/admission.py", "if lease and ruling.turn and", "if False and", "test_decision.py -k sqlite"),
    "8 a late result is refused": ("core/execution.py", "    if turn.ending:\n        raise", "    if False:\n        raise", MODEL),
    "8 an expired workspace is not reused": (
        "core/projection.py", 'if event.closure != "expired":', "if True:", contract("test_8_an_expired")),
    "8 a replaced launch is fenced": (
        "core/execution.py", "if turn.launches != launch or turn.phase !=", "if turn.phase !=", "test_decision.py -k sqlite"),
    "9 a failed check fails the Turn": ("core/settlement.py", "(state, turn) or failed or turn.result", "(state, turn) or turn.result", MODEL),
    "9 the checks that ran are the Goal's": (
        "core/settlement.py", "if passed and found.checked_by != checks_for(state, turn):", "if False:", "test_decision.py -k sqlite"),
    "9 each check gets the snapshot": (
        "judges/commands.py", "CheckRun | None:\n        if failure := await Setup().judge(candidate):", "CheckRun | None:\n        if self.command == self.all_commands[0] and (failure := await Setup().judge(candidate)):", contract("test_9_each_check")),
    "9 a check must pass without changes to protected paths": (
        "judges/commands.py", "if not strict.passed:", "if False:", "test_cluster.py -k second_home"),
    "9 a moved branch means a rebase": ("activities/writeback.py", "if landing.base != tip.commit or not place.is_first:", "if False:", contract("test_9_a_moved")),
    "9 a rebase is checked again": ("activities/writeback.py", "if candidate.problem:", "if False:", contract("test_9_a_moved")),
    "10 a retry looks for its commit": (
        "activities/writeback.py", "if seen and await _has_landed(context, goal, turn, tip):", "if False:", contract("test_10_a_crash")),
    "10 the branch moves by compare-and-swap": (
        "workspace/owners_repository.py", "self.ref, new, old)", "self.ref, new)", contract("test_10_a_commit_at")),
    "10 so does a remote's": (
        "workspace/shared_remote.py", '"--force-with-lease={}:{}".format(*expecting)', '"--force"', contract("test_10_a_commit_at")),
    "10 a stop does not hide a landing": (
        "core/settlement.py", ' or (step == "writeback" and turn.landing is not None)', "", contract("test_10_a_stop")),
    "11 later work stays off the branch too": (
        "core/settlement.py", "state.goal.is_diverted or found.objection", "found.objection", UNAPPROVED),
    "11 the branch stops at an open question": ("core/unapproved.py", "if not change.is_resolved:", "if False:", UNAPPROVED),
    "11 it passes a refusal only with its mend": ("core/unapproved.py", " and change.number > mended_by", "", UNAPPROVED),
    "11 the Goal does not end meanwhile": ("core/decision.py", "(goal.is_diverted or goal.is_behind)", "goal.is_behind", "test_unapproved_model.py -k neither_ends"),
    "12 nothing passes before its review": (
        "core/review.py", "    if is_due(state, turn):\n        raise", "    if False:\n        raise", JUDGES),
    "12 an error fails the Turn": ("core/review.py", "if errors := turn.review.errors:", "if errors := []:", JUDGES),
    "12 a verdict is paid for once": ("core/review.py", " and turn.review is None and ", " and ", JUDGES),
    "12 a dispute does not loop": ("core/review.py", "if len(rejections) >= MAX_REJECTIONS:", "if False:", JUDGES),
    "12 a dispute is the owner's to settle": ("core/settlement.py", "        elif dispute:\n", "        elif False:\n", JUDGES),
    "12 held work keeps its verdict": ("core/projection.py", "= held.review, held.is_review_waived", "= None, held.is_review_waived", JUDGES),
    "12 a usage limit parks the review": ("core/decision.py", " or review.hold(state)", "", JUDGES),
    "12 a review counts against the Limits": (
        "core/review.py", "limits.why_no_more_launches(state.goal) or ", "", "test_review_rules.py -k a_limit_halts"),
    "12 an answer with no findings is no verdict": (
        "core/findings.py", "AfterValidator(_errors_first)]", "AfterValidator(_errors_first)] = []", "test_review_rules.py -k malformed"),
    "13 nothing passes before it is measured": (
        "core/scoring.py", "    if is_due(state, turn):\n        raise", "    if False:\n        raise", JUDGES),
    "13 no gain does not land": ("core/scoring.py", "and not turn.has_gain else None", "and False else None", JUDGES),
    "13 an idea is measured once": ("core/scoring.py", '"validate" and is_due(state, turn) and', '"validate" and', JUDGES),
    "13 a gain holds only on its own base": ("core/scoring.py", "turn.measurement.base == landing.base", "True", JUDGES),
    "13 a gain is confirmed on fresh runs": ("judges/gains.py", "    pairs.start_afresh()\n", "", "test_gains.py -k luck"),
    "13 a gain must beat the noise": ("judges/gains.py", "pairs.t > _critical_t(look.pairs, look.level)", "pairs.t > 0", "test_gains.py -k normal"),
    "13 the scoring script is protected": ("judges/score.py", "        if edited:\n", "        if False:\n", "test_score.py -k protected"),
    "13 nothing else runs meanwhile": ("judges/quiet.py", "_LOCK, shared=False", "_LOCK, shared=True", "test_score_rules.py -k waits_for"),
}  # fmt: skip


def outcome(tests, path=None, text="", replacement=""):
    with tempfile.TemporaryDirectory() as copy:
        source = shutil.copytree(ROOT / "turnkeeper", Path(copy, "turnkeeper"))
        if path:
            (source / path).write_text((source / path).read_text().replace(text, replacement))
        name, _, chosen = tests.partition(" -k ")
        env = os.environ | {"PYTHONPATH": copy, "TEST_PATIENCE": "20", "TEST_NO_SHRINK": "1"}
        command = [sys.executable, "-Pm", "pytest", "-qx", f"--basetemp={copy}/tmp", f"tests/{name}", "-k", chosen]
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True).returncode


unchanged = cache(outcome)


def verdict(guard):
    *change, tests = GUARDS[guard]
    if unchanged(tests) != 0:
        return "RED ANYWAY"
    return "caught" if outcome(tests, *change) == 1 else "MISSED"


if __name__ == "__main__":
    guards, verdicts = [guard for guard in GUARDS if any(word in guard for word in sys.argv[1:] or [""])], set()
    with ThreadPoolExecutor(2) as threads:
        for guard, found in zip(guards, threads.map(verdict, guards), strict=True):
            verdicts.add(found)
            print(found, guard, flush=True)
    sys.exit(verdicts != {"caught"})
