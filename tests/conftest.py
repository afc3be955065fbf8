import asyncio
import os

import pytest
from harness import Project
from rules import Rules

from turnkeeper.settings import Settings
from turnkeeper.worker.server import EmbeddedServer


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """One real Temporal server for the tests that do not need to start or kill their own."""
    server = EmbeddedServer(Settings.from_environment(tmp_path_factory.mktemp("server")))
    yield asyncio.run(server.ensure()).address
    asyncio.run(server.stop())


@pytest.fixture
def embedded(tmp_path):
    """A project with default settings, so its commands start a server of their own."""
    with Project(tmp_path) as project:
        yield project


@pytest.fixture
def project(tmp_path, shared_server):
    with Project(tmp_path, TEMPORAL_ADDRESS=shared_server) as project:
        yield project


@pytest.fixture
def sdk(project, monkeypatch):
    """The project's environment and folder, for this process."""
    for name in set(os.environ) - set(project.env) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.repo)
    return project


@pytest.fixture
async def rules(tmp_path):
    rules = Rules(tmp_path)
    yield rules
    assert (await rules.audit()).problems == []
    await rules.ledger.close()
