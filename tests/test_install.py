"""Installed as a user would install it, outside the checkout."""

import shutil
import subprocess
import sys

import pytest
from harness import PATIENCE, ROOT


def copy_of_the_source(project):
    listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).exists():
            (project.repo / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, project.repo / name)
    project.commit({})
    return project.repo


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_passes(embedded, source):
    repo, venv = copy_of_the_source(embedded), embedded.root / "venv"
    requirement = f"git+{repo.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", embedded.root, repo], check=True)
        [requirement] = embedded.root.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", "--no-compile"]
    subprocess.run([*pip, "-c", ROOT / "constraints.txt", requirement], check=True)
    shutil.rmtree(repo / "turnkeeper")

    env = embedded.env | {"PATH": f"{embedded.root}/bin:/usr/bin:/bin"}
    demo = subprocess.run(
        [venv / "bin/turnkeeper", "demo"], cwd=embedded.root, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert demo.returncode == 0, demo.stderr
    told = ["is a script", "closed uncharged", "SIGKILL", "owes quota_spend", "One debit", "terminal_no_followup"]
    assert sorted(told, key=demo.stdout.index) == told
    assert len(embedded.debits()) == 4
