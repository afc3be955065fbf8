"""A real project's releases, replayed as an honest agent's Turns, run through a night with nobody there."""

import shutil
import tarfile

import pytest
import tools

RELEASES = ["5.3.3", "5.4.0", "5.5.0", "5.5.1", "5.5.2", "6.0.0", "6.1.0"]
SUITE = "PYTHONPATH=src python -m pytest -q -p no:cacheprovider"
REPLAY = """
    if todo:
        sh('git rm -rq .')
        sh(f'cp -r {scratch}/cachetools-{todo}/. .')
"""


@pytest.mark.extended
def test_six_releases_of_cachetools_run_in_one_launch_each_and_end_as_the_last_release(project):
    for release in RELEASES:
        with tarfile.open(tools.source_distribution(f"cachetools=={release}")) as archive:
            archive.extractall(project.root, filter="data")
    (project.repo / "README").unlink()
    shutil.copytree(project.root / f"cachetools-{RELEASES[0]}", project.repo, dirs_exist_ok=True)
    project.commit({})
    project.managed(REPLAY, "--no-replan", todos=RELEASES[1:2], check=SUITE)
    for number, release in enumerate(RELEASES[2:], 1):
        project.cli("todo", "add", "g", release, f"--after=todo-{number}")

    morning = project.run("--no-wait", code=3)
    assert morning["gates"]  # 6.0.0 removes a class, with its tests.
    assert (morning["usage"]["launches"], morning["todo_counts"]["open"]) == (6, 0)
    for gate in morning["gates"]:
        project.cli("answer", "g", gate["gate_id"], "--approve")
    assert project.run()["usage"]["launches"] == 6
    last = project.root / f"cachetools-{RELEASES[-1]}"
    project.git("clone", "-q", "--branch=turnkeeper/g", ".", str(project.root / "clone"))
    project.program("diff", "-r", "--exclude=.git", "--exclude=*.egg-info", last, project.root / "clone")
