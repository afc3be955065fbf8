"""The real Codex CLI repairs a real project, toolz, with that project's own suite as the judge."""

import subprocess
import sys
import tarfile

import pytest
import tools
from real_agents import Offline, claim

TOOLZ = "toolz==1.2.0"
# For each module: a line as it should be, and as this test breaks it.
FAULTS = {
    "itertoolz": ("        d[item] += 1", "        d[item] = 1"),
    "dicttoolz": ("zip(d.keys(), map(func, d.values()))", "zip(d.keys(), map(str, d.values()))"),
    "functoolz": ("        data = func(data)", "        func(data)"),
}
SUITE = "python -m pytest -q -p no:cacheprovider -p no:asyncio"


def replace(module, old, new):
    script = (
        f"import pathlib; p = pathlib.Path('toolz/{module}.py'); p.write_text(p.read_text().replace({old!r}, {new!r}))"
    )
    return {"shell": f'python -c "{script}"'}


@pytest.mark.extended
def test_codex_repairs_three_faults_through_a_wrong_fix_and_a_sigkill(tmp_path):
    with Offline(tmp_path, "codex") as project:
        with tarfile.open(tools.source_distribution(TOOLZ)) as archive:
            archive.extractall(tmp_path, filter="data")
        for entry in next(tmp_path.glob("toolz-*")).iterdir():
            entry.rename(project.repo / entry.name)
        project.commit({})
        sound = project.git("rev-parse", "HEAD^{tree}")
        for module, (right, wrong) in FAULTS.items():
            source = (project.repo / f"toolz/{module}.py").read_text()
            assert source.count(right) == 1
            (project.repo / f"toolz/{module}.py").write_text(source.replace(right, wrong))
        project.commit({})
        project.write({"notes.txt": "the owner's own\n"})
        owners = project.checkout_state()

        project.create("--agent", "codex", "--done-when", SUITE, todos=["Look around"], check=None)
        for module in FAULTS:
            check = f"{SUITE} toolz/tests/test_{module}.py"
            project.cli("todo", "add", "g", f"Repair {module}", "--check", check)
        project.script(claim("skipped", summary="The other Todos cover it."))
        near_miss = "        d[item] += 2"
        project.script(replace("itertoolz", FAULTS["itertoolz"][1], near_miss), claim("done"))
        project.script(replace("itertoolz", near_miss, FAULTS["itertoolz"][0]), claim("done"))
        for module in ("dicttoolz", "functoolz"):
            project.script(replace(module, *reversed(FAULTS[module])), claim("done"))
        project.script(claim("no_followup"))

        project.run("--max-launches", "2", code=3)
        assert project.landed() == []
        project.cli("run", "--goal", "g", "--max-launches", "9", code=-9, TURNKEEPER_CRASH_AT="after:writeback")
        status = project.run()

        assert "test_frequencies" in project.asked(3)
        assert project.git("rev-parse", "turnkeeper/g^{tree}") == sound
        assert len(project.landed()) == 3
        assert (status["quota"]["spent"], status["usage"]["launches"]) == (5, 6)
        assert status["usage"]["tokens"] == project.tokens_served()
        assert project.checkout_state() == owners
        project.git("clone", "-q", "--branch", "turnkeeper/g", str(project.repo), str(tmp_path / "review"))
        subprocess.run([sys.executable, *SUITE.split()[1:]], cwd=tmp_path / "review", env=project.env, check=True)
