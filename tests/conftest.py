import asyncio
import os
import uuid
import zlib
from collections import defaultdict
from itertools import count

import pytest
from cluster import Cluster, Postgres
from gitea_server import Gitea
from harness import KINDS, Project
from real_agents import Offline
from rules import Rules

from turnkeeper.settings import Settings
from turnkeeper.worker.binary import temporal_binary
from turnkeeper.worker.server import EmbeddedServer

WHOLE_COMMANDS = {"project", "cluster", "embedded", "anywhere", "offline"}


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """One real Temporal server for the tests that do not need to start or kill their own."""
    server = EmbeddedServer(Settings.from_environment(tmp_path_factory.mktemp("server")))
    yield asyncio.run(server.ensure()).address
    asyncio.run(server.stop())


@pytest.fixture(scope="session")
def temporal_command():
    return asyncio.run(temporal_binary())


@pytest.fixture
def embedded(tmp_path):
    """A project with default settings, so its commands start a server of their own."""
    with Project(tmp_path) as project:
        yield project


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def new_ledger(request, tmp_path):
    """Makes the address of an empty ledger of a kind."""
    numbers = count()

    def make(kind):
        if kind == "postgresql":
            return request.getfixturevalue("postgres").database()
        return f"sqlite:///{tmp_path}/{next(numbers)}.db" if kind == "sqlite" else f"file://{tmp_path}/{next(numbers)}"

    return make


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("each_ledger"):
        metafunc.parametrize("ledger", KINDS, indirect=True)


def pytest_itemcollected(item):
    """Put every test of the rules alone, on SQLite, into `make quick`."""
    kind = item.callspec.params.get("ledger", "sqlite") if hasattr(item, "callspec") else "sqlite"
    if "rules" in item.fixturenames and "project" not in item.fixturenames and kind == "sqlite":
        item.add_marker("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test that runs whole commands in several variants, leave one in `make test` and the rest to `make test-all`.

    The test's name picks the variant, so that the choice is stable and every ledger, agent and place gets a share.
    """
    variants = defaultdict(list)
    for item in items:
        if WHOLE_COMMANDS & set(item.fixturenames) and not item.get_closest_marker("every_variant"):
            variants[item.path, item.originalname].append(item)
    for (_, name), group in variants.items():
        del group[zlib.crc32(name.encode()) % len(group)]
        for item in group:
            item.add_marker("extended")


@pytest.fixture
def ledger(request, new_ledger):
    """The address of the test's ledger, or None for the default. A test marked `each_ledger` runs on every kind."""
    kind = getattr(request, "param", "sqlite")
    return None if kind == "sqlite" else new_ledger(kind)


@pytest.fixture
def project(tmp_path, shared_server, ledger):
    settings = {"TURNKEEPER_LEDGER": ledger} if ledger else {}
    with Project(tmp_path, TEMPORAL_ADDRESS=shared_server, **settings) as project:
        yield project


@pytest.fixture
def cluster(tmp_path, shared_server, postgres):
    """A client of a cluster that has no worker yet."""
    with Cluster(tmp_path, shared_server, postgres.database(), f"queue-{uuid.uuid4().hex[:8]}") as cluster:
        yield cluster


@pytest.fixture
def offline(tmp_path, name):
    """A project with the real agent `name`, beside the scripted model."""
    with Offline(tmp_path, name) as project:
        yield project


@pytest.fixture(params=["sandbox", "no-sandbox"])
def laptop(request, project):
    """A project with the sandbox as a user gets it, and one with none."""
    return project.confine() if request.param == "sandbox" else project.confine().unconfine()


@pytest.fixture(params=["sandbox", "no-sandbox", "cluster"])
def anywhere(request):
    """As `laptop`, and also a cluster."""
    project = request.getfixturevalue("cluster" if request.param == "cluster" else "project").confine()
    return project.unconfine() if request.param == "no-sandbox" else project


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
async def rules(tmp_path, ledger):
    rules = Rules(tmp_path, url=ledger)
    yield rules
    assert (await rules.audit()).problems == []
    await rules.ledger.close()
