"""A Goal whose branch lives on a git remote."""

import shutil

import pytest
from test_cluster import WORK

FAILS_TWICE_AT_EACH_TODO = """
    if todo:
        write(todo, f'launch {launch}')
        write('verdict', 'bad' if launch % 3 else 'good')
"""


def test_a_remote_needs_no_cluster_and_a_bad_one_is_refused_with_nothing_written(project):
    project.git("clone", "-q", "--bare", ".", "../remote.git")
    for remote, cause in {"origin": "has no remote", "../absent.git": "cannot be read"}.items():
        assert cause in project.cli("goal", "create", "Do it", "--check=true", "--remote", remote, code=2).stderr
    assert project.json("status") == []

    project.git("config", "--global", f"url.{project.root}/.insteadOf", "https://git.invalid/")
    assert project.managed("write('a')", "--remote=https://me:token@git.invalid/remote.git")["task_queue"] is None
    assert "token@" not in project.cli("export").stdout
    project.run()
    assert project.landed(cwd=project.root / "remote.git") == [WORK]
    assert project.git("branch", "--list", "turnkeeper/*") == ""


@pytest.mark.parametrize("may_delete", [True, False])
@pytest.mark.extended
def test_rejected_drafts_share_one_ref_where_the_remote_allows_it_and_none_is_lost(project, may_delete):
    remote = project.root / "remote.git"
    project.git("clone", "-q", "--bare", ".", str(remote))
    project.git("config", "--global", "protocol.version", "0")  # In which a fetch can ask only for what a ref names.
    if not may_delete:
        project.write({"hooks/update": "#!/bin/sh\ncase $3 in 0000000000*) exit 1;; esac\n"}, remote)
    options = {"todos": ["one", "two"], "check": "! grep bad verdict"}
    project.managed(FAILS_TWICE_AT_EACH_TODO, f"--remote={remote}", "--no-replan", **options)
    project.run()
    assert project.landed(cwd=remote) == ["g:main:todo-1:turn-3", "g:main:todo-2:turn-6"]
    refs = project.git("for-each-ref", "--format=%(refname)", "refs/turnkeeper", cwd=remote).split()
    assert refs == ["refs/turnkeeper/g/rejected"] if may_delete else len(refs) == 6

    project.git("gc", "-q", "--prune=now", cwd=remote)
    shutil.rmtree(project.home / "repositories")
    for turn in (1, 2, 4, 5):
        assert f"+launch {turn}" in project.sdk(lambda keeper, turn=turn: keeper.goal("g").diff(turn))
