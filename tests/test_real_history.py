"""A real project's releases, replayed as an honest agent's Turns, run through a night with nobody there."""

import shutil
import tarfile

import pytest
import tools

RELEASES = ["0.10.0", "0.11.0", "0.11.1", "0.11.2", "0.12.0", "0.12.1", "1.0.0"]
SUITE = "python -m pytest -q -p no:cacheprovider toolz/tests/test_{itertoolz,dicttoolz,recipes,curried}.py"
REPLAY = """
    if todo:
        sh('git rm -rq .')
        sh(f'cp -r {scratch}/toolz-{todo}/. .')
"""


@pytest.mark.extended
def test_six_releases_of_toolz_run_in_one_launch_each_and_end_as_the_last_release(project):
    for release in RELEASES:
        with tarfile.open(tools.source_distribution(f"toolz=={release}")) as archive:
            archive.extractall(project.root, filter="data")
    (project.repo / "README").unlink()
    shutil.copytree(project.root / f"toolz-{RELEASES[0]}", project.repo, dirs_exist_ok=True)
    project.commit({})
    project.managed(REPLAY, "--no-replan", todos=RELEASES[1:2], check=f"bash -c '{SUITE}'")
    for number, release in enumerate(RELEASES[2:], 1):
        project.cli("todo", "add", "g", release, f"--after=todo-{number}")

    morning = project.run("--no-wait", code=3)
    assert (morning["usage"]["launches"], morning["todo_counts"]["open"]) == (6, 0)
    for gate in morning["gates"]:
        project.cli("answer", "g", gate["gate_id"], "--approve")
    assert project.run()["usage"]["launches"] == 6
    last = project.root / f"toolz-{RELEASES[-1]}"
    project.git("clone", "-q", "--branch=turnkeeper/g", ".", str(project.root / "clone"))
    project.program("diff", "-r", "--exclude=.git", "--exclude=*.egg-info", last, project.root / "clone")
