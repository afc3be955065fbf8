"""The programs in `examples/` run, embedded and against a cluster."""

import pytest
from cluster import Cluster, Temporal
from harness import ROOT


def example(project, name, *arguments):
    program = project.start_program(ROOT / "examples" / name, *arguments)
    project.finished(program)
    return [line for line in program.output.read_text().splitlines() if not line.startswith("{")]


def test_every_example_is_run_here():
    assert all(f'"{path.name}"' in (ROOT / "tests/test_examples.py").read_text() for path in ROOT.glob("examples/*.py"))


@pytest.mark.extended
def test_a_turn_id_is_the_same_turn_even_after_temporal_has_forgotten_it(tmp_path, postgres):
    with (
        Temporal(tmp_path / "server") as server,
        Cluster(tmp_path, server.endpoint.address, postgres.database()) as cluster,
    ):
        cluster.managed(todos=["one", "two"])
        cluster.worker("worker")
        first = example(cluster, "nightly_turn.py", "g")[-1]
        assert first == f"settled {cluster.git('rev-parse', 'turnkeeper/g', cwd=cluster.remote)}"
        server.stop(wipe=True)
        server.start()
        turn_id = cluster.debits()[0].rpartition(":")[2]  # Not the example again, as midnight may have come.
        again = (ROOT / "examples/nightly_turn.py").read_text().replace("nightly-{datetime.now(UTC):%Y-%m-%d}", turn_id)
        cluster.finished(program := cluster.start_program("-c", again, "g"))
        assert (program.output.read_text().strip(), len(cluster.launches()), len(cluster.debits())) == (first, 1, 1)


@pytest.mark.parametrize("where", ["project", "cluster"])
@pytest.mark.extended
def test_the_stream_of_events(request, where):
    project = request.getfixturevalue(where)
    project.managed(todos=["one", "two"])
    if where == "cluster":
        project.worker("worker")
    *commits, action = example(project, "follow_events.py", "g")
    assert ([line.split()[1] for line in commits], action) == (project.landed(), "terminal_no_followup")


@pytest.mark.extended
def test_the_plugin_serves_goals_in_a_programs_own_worker(cluster):
    lines = example(cluster, "own_worker.py")
    assert ("Hello, worker" in lines, "terminal_no_followup" in lines) == (True, True)
    assert cluster.landed("greeting") == ["greeting:main:todo-1:turn-1"]
