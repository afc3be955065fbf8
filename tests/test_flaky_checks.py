"""A check that fails by chance blames nobody."""

import sys

import pytest

from turnkeeper.judges.commands import run_checks
from turnkeeper.settings import Settings
from turnkeeper.workspace.workspace import Workspace


def scripted(folder, *codes):
    """A check whose runs exit with these codes, and then with 0."""
    (folder / "codes").write_text("".join(f"{code}\n" for code in codes))
    return f"cd {folder}; echo >> runs; code=$(head -1 codes); sed -i 1d codes; exit ${{code:-0}}"


@pytest.mark.parametrize(
    ("codes", "passed", "runs", "flakes"),
    [([0], True, 1, 0), ([1, 1], False, 2, 0), ([1, 0, 1], False, 3, 0), ([1], True, 3, 1)],
)
async def test_a_failure_is_run_again_and_a_pass_after_it_is_confirmed(rules, tmp_path, codes, passed, runs, flakes):
    await rules.configure()
    space = Workspace(Settings.from_environment(tmp_path / "home"), await rules.ledger.goal("g"), 1, tmp_path / "logs")
    [run] = await run_checks(space, None, None, [scripted(tmp_path, *codes)])
    assert (run.passed, len((tmp_path / "runs").read_text()), run.flakes) == (passed, runs, flakes)


@pytest.mark.extended
def test_a_flake_in_the_run_with_the_original_tests_opens_no_gate_and_is_counted(project):
    project.commit({"tests/a": "1"})
    project.managed("write('tests/a', '2')", "--no-replan", check=scripted(project.root, 0, 0, 1))
    project.run("--no-wait")
    assert project.json("report")["flakes"] == 1


@pytest.mark.extended
def test_lanes_whose_checks_bind_one_port_do_not_fail_each_other(project):
    listen = f"import socket, time; s = socket.socket(socket.AF_UNIX); s.bind('\\0{project.root}'); time.sleep(1)"
    check = f'{sys.executable} -c "{listen}"'
    project.managed("write(todo)", "--no-replan", "--parallel=3", todos=list("abc"), check=check)
    assert project.run()["usage"]["launches"] == 3
