"""The hosts and paths that an agent's own sandbox is given, and the denials that are read from its commands."""

# ruff: noqa: F811 (`machine` is a fixture)

import os

import pytest
from test_sandbox import machine  # noqa: F401 (a fixture)

from turnkeeper.agents.adapter import Adapter
from turnkeeper.agents.confinement import confine
from turnkeeper.runner import hosts, placeholders

ADAPTER = Adapter(name="boxed", launcher="", own_sandbox=__name__)


async def probe(program, arguments, shell, boundary):
    """This module is the sandbox of `ADAPTER`, and always works."""


async def confined(machine, **options):
    shell = machine.shell(**options)
    return await confine(ADAPTER, "boxed", (), shell, shell.sandbox.goal, machine.root / "state/other")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "user/.npmrc",
            "\ufeff@ours:registry=https://bot:p%40ss@Own.Example:8443/npm/\r\n; https://comment.example\r\n",
        ),
        ("user/.config/pip/pip.conf", "[global]\nproxy = http://10.0.0.1:3128\nindex-url = https://own.example/simple"),
        (
            "user/.cargo/config.toml",
            '[registries.ours]\nindex = "sparse+https://own.example/" # https://comment.example',
        ),
        ("user/.m2/settings.xml", '<settings xmlns="http://maven.example/1"><url>https://own.example/m2</url>'),
        ("user/.config/go/env", "GOPROXY=https://own.example,direct"),
        (
            "repo/pyproject.toml",
            'project.urls.Home = "https://home.example"\ntool.uv.index = [{url = "https://own.example"}]',
        ),
        ("repo/pyproject.toml", '[[tool.poetry.source]]\nurl = "https://own.example/simple"'),
    ],
)
async def test_a_registry_that_the_owner_has_configured_is_allowed(machine, name, text):
    (machine.root / name).parent.mkdir(parents=True, exist_ok=True)
    (machine.root / name).write_text(text)
    ours = set(hosts.configured_registries({}, []))  # What /etc has on the machine that runs the tests.
    assert set((await confined(machine)).hosts) - ours - set(hosts.USUAL_REGISTRIES) == {"own.example"}


async def test_a_registry_in_the_environment_is_allowed_and_one_in_the_workspace_is_not(machine):
    machine.env["UV_DEFAULT_INDEX"] = "https://own.example/simple"
    (machine.tree / ".npmrc").write_text("registry=https://agents.example")
    assert {"own.example", "agents.example"} & set((await confined(machine)).hosts) == {"own.example"}


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "192.168.1.9", "*"])
async def test_a_host_that_only_our_sandbox_can_reach_puts_the_agent_in_ours(machine, host):
    confinement = await confined(machine, allow_host=[host])
    assert (confinement.boundary, confinement.shell.sandbox is not None) == (None, True)


async def test_a_path_that_would_be_read_as_a_pattern_puts_the_agent_in_ours(machine):
    (secret := machine.root / "data/[private]").mkdir()
    assert (await confined(machine, hide=[str(secret)])).boundary is None


async def test_its_own_sandbox_hides_what_ours_does_and_the_agents_login_too(machine):
    hidden = {os.path.relpath(path, machine.root) for path in (await confined(machine)).boundary.hidden}
    assert hidden == {
        *("state/ledger.db", "state/temporal", "state/other"),
        *("user/.ssh", "user/.aws", "user/.config/gh", "user/.codex/auth.json"),
    }


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("touch: cannot touch '{root}/data/new': Read-only file system", ["--allow-write {root}/data"]),
        ("cat: {root}/user/.ssh/id: No such file or directory", ["--allow-read {root}/user/.ssh/id"]),
        ("cat: {root}/data/missing: No such file or directory", []),
        ("deny network-outbound docs.example:443 (host is not on the allow list)", ["--allow-host docs.example"]),
        ('Network access to "docs.example" was blocked: not on the list.', ["--allow-host docs.example"]),
        ("deny network-outbound pypi.org:443 (some other reason)", []),
    ],
)
async def test_a_denial_names_the_option_that_lifts_it(machine, output, options):
    found = (await confined(machine)).denials_in(output.format(root=machine.root))
    assert [denial.option for denial in found] == [option.format(root=machine.root) for option in options]


def test_only_placeholders_are_removed_after_a_killed_agent(tmp_path):
    (tmp_path / ".claude").mkdir()
    for name, mode in {".bashrc": 0o444, ".claude/hooks": 0o444, ".gitmodules": 0o644, "empty": 0o444}.items():
        (tmp_path / name).touch(mode)
    placeholders.remove_placeholders([tmp_path], [".bashrc", ".gitmodules", ".claude/hooks", ".claude"])
    assert sorted(path.name for path in tmp_path.iterdir()) == [".gitmodules", "empty"]
