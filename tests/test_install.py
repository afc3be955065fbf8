"""Installed as a user would install it, outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig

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


def installed_files(folder):
    """The package and its metadata, less pip's record of how they were installed."""
    metadata = [*folder.glob("turnkeeper-*/METADATA"), *folder.glob("turnkeeper-*/entry_points.txt")]
    files = [path for path in (*folder.glob("turnkeeper/**/*"), *metadata) if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.extended
def test_the_demo_passes_from_a_wheel_and_git_installs_the_same_files(embedded):
    repo, venv, from_git = copy_of_the_source(embedded), embedded.root / "venv", embedded.root / "from-git"
    subprocess.run([sys.executable, "-m", "build", "--outdir", embedded.root, repo], check=True)
    [wheel] = embedded.root.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", "--no-compile"]
    subprocess.run([*pip, "--no-deps", wheel], check=True)
    subprocess.run([*pip, "--no-deps", "--target", from_git, f"git+{repo.as_uri()}"], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    assert installed_files(from_git) == installed_files(packages)
    shutil.rmtree(repo / "turnkeeper")
    # The dependencies are borrowed. `make demo-fresh` installs those that the package declares.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    env = embedded.env | {"PATH": f"{embedded.root}/bin:/usr/bin:/bin"}
    demo = subprocess.run(
        [venv / "bin/turnkeeper", "demo"], cwd=embedded.root, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert demo.returncode == 0, demo.stderr
    told = ["is a script", "closed uncharged", "SIGKILL", "owes quota_spend", "One debit", "terminal_no_followup"]
    assert sorted(told, key=demo.stdout.index) == told
    assert len(embedded.debits()) == 4
