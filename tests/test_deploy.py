"""`deploy/`, by the tools that need no Docker engine, and by running its very commands and settings."""

import configparser
import json
import os
import re
import shlex
import shutil
import subprocess

import kubernetes_validate
import promql_parser
import psutil
import pytest
import tools
import yaml
from cluster import PASSWORD, Cluster
from harness import BIN, ROOT, Project, until
from test_cluster import WORK, get

from turnkeeper.agents import ADAPTERS
from turnkeeper.runner import locations
from turnkeeper.worker.server import free_port

DEPLOY = ROOT / "deploy"


def tool(package, name, *arguments, **env):
    return subprocess.run([tools.conda(package) / name, *arguments], env=env, capture_output=True, text=True)


def compose(**env):
    program = next(path for path in tools.conda(tools.COMPOSE).parent.rglob("docker-compose") if path.is_file())
    options = ["--env-file=/dev/null", "-f", DEPLOY / "compose.yaml"]
    return tool(tools.COMPOSE, program, *options, "config", "--format=json", **env)


def compose_services():
    return json.loads(compose(TURNKEEPER_DB_PASSWORD=PASSWORD).stdout)["services"]


def manifests():
    return list(yaml.safe_load_all(tool(tools.KUSTOMIZE, "kustomize", "build", DEPLOY / "kubernetes").stdout))


async def test_a_tool_is_fetched_even_for_a_test_in_an_event_loop(tmp_path, monkeypatch):
    monkeypatch.setattr(tools, "TOOLS", tmp_path)
    assert tools.KUSTOMIZE.partition("==")[2] in tool(tools.KUSTOMIZE, "kustomize", "version").stdout


def test_compose_has_no_default_password_and_opens_nothing_beyond_loopback():
    assert "choose a password" in compose().stderr
    ports = [port for service in compose_services().values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3


def test_no_two_services_build_the_same_tag():
    tags = [service.get("image", name) for name, service in compose_services().items() if "build" in service]
    assert len(set(tags)) == len(tags) == 2


def containers():
    return [each["spec"]["template"]["spec"]["containers"][0] for each in manifests() if each["kind"] == "Deployment"]


def test_each_agent_is_given_its_key_in_a_variable_that_it_reads():
    given = {variable["name"] for container in containers() for variable in container.get("env", [])}
    assert given == {adapter.login.key_variables[0] for adapter in ADAPTERS.values() if adapter.login}


def test_every_worker_has_git_credentials_where_the_sandbox_hides_them():
    hidden = set(locations.expand(locations.CREDENTIALS, {"HOME": "/home/turnkeeper"}))
    workers = [{each["mountPath"] for each in container["volumeMounts"]} for container in containers()]
    workers += [{each["target"] for each in one["volumes"]} for one in compose_services().values() if "build" in one]
    assert [mounts & hidden for mounts in workers] == [{"/home/turnkeeper/.ssh"}] * 4


def test_the_images_git_reads_a_token_from_the_mounted_folder(tmp_path):
    [command] = re.findall(r"RUN (git config .*\n.*)", (DEPLOY / "Dockerfile").read_text())
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/git-credentials").write_text("https://bot:made-up@git.test\n")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_SYSTEM": str(tmp_path / "system")}
    script = f"{command} && echo url=https://git.test/repo | git credential fill"
    assert "password=made-up" in subprocess.check_output(script, shell=True, cwd=tmp_path, env=env, text=True)


@pytest.mark.extended
@pytest.mark.skipif(not shutil.which("pgbouncer"), reason="needs pgbouncer on PATH")
def test_a_goal_runs_through_pgbouncer_in_transaction_mode(tmp_path, shared_server, postgres):
    direct, port = postgres.database(), free_port()
    settings = {
        "databases": {"*": f"host=127.0.0.1 port={postgres.port} user=keeper password={PASSWORD}"},
        # Round robin gives each transaction another connection than the last.
        "pgbouncer": {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
        | {"pool_mode": "transaction", "server_round_robin": 1},
    }
    (config := configparser.ConfigParser()).read_dict(settings)
    with (tmp_path / "pgbouncer.ini").open("w") as file:
        config.write(file)
    bouncer = subprocess.Popen([*postgres.prefix, shutil.which("pgbouncer"), "-q", tmp_path / "pgbouncer.ini"])
    try:
        until(lambda: any(each.status == "LISTEN" for each in psutil.Process(bouncer.pid).net_connections()))
        pooled = direct.replace(f":{postgres.port}/", f":{port}/")
        with Project(tmp_path, TEMPORAL_ADDRESS=shared_server, TURNKEEPER_LEDGER=pooled) as project:
            project.managed(todos=["one", "two", "three"])
            assert "prepared statement" not in project.cli("run", "--goal", "g").stderr
            assert len(project.landed()) == 3
    finally:
        bouncer.kill()
        bouncer.wait()


def test_the_image_is_built_from_files_that_exist_and_is_not_root():
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines()]
    assert [line for line in lines if line[:1] == ["USER"]] == [["USER", "10001"]]
    assert all((ROOT / name).exists() for line in lines if line[:1] == ["COPY"] for name in line[1:-1])


def test_the_manifests_fit_the_kubernetes_schema():
    found = manifests()
    assert sorted(manifest["kind"] for manifest in found) == ["ConfigMap", "Deployment", "Deployment"]
    for manifest in found:
        kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)


def test_the_alert_rules_parse():
    [group] = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"]
    assert len([promql_parser.parse(rule["expr"]) for rule in group["rules"]]) == 4


def workers_of(way):
    """Each worker's arguments and settings, as that way of deploying gives them."""
    if way == "compose":
        return [(each["command"], each["environment"]) for each in compose_services().values() if "build" in each]
    if way == "kubernetes":
        settings, *deployments = manifests()
        return [(each["spec"]["template"]["spec"]["containers"][0]["args"], settings["data"]) for each in deployments]
    (unit := configparser.ConfigParser()).read(DEPLOY / "turnkeeper-worker.service")
    return [(shlex.split(unit["Service"]["ExecStart"])[1:], dict([unit["Service"]["Environment"].split("=")]))]


@pytest.mark.parametrize("way", ["compose", "kubernetes", "systemd"])
@pytest.mark.extended
def test_the_commands_and_settings_run_a_goal(way, tmp_path, postgres, temporal_command):
    """Only hosts, ports and folders are put in the place of those that the files name."""
    address, ledger = f"127.0.0.1:{(port := free_port())}", postgres.database()
    here = {
        "0.0.0.0": "127.0.0.1",
        "temporal-frontend.temporal:7233": address,
        "temporal:7233": address,
        "7233": str(port),
        "8233": str(free_port()),
        "turnkeeper@postgres:5432/turnkeeper": f"keeper@{ledger.partition('@')[2]}",
        "/tmp/": f"{tmp_path}/",
    }

    def local(text):
        return re.sub("|".join(map(re.escape, here)), lambda found: here[found[0]], text)

    with Cluster(tmp_path, address, ledger) as cluster:
        server = compose_services()["temporal"]
        cluster.launch([temporal_command, *map(local, server["command"])], {})
        probe = [temporal_command, *map(local, server["healthcheck"]["test"][2:])]
        until(lambda: subprocess.run(probe, env=cluster.env, capture_output=True).returncode == 0)
        workers = []
        for number, (arguments, settings) in enumerate(workers_of(way)):
            home, listen = str(tmp_path / f"worker-{number}"), free_port()
            here |= {"9464": str(listen), "/var/lib/turnkeeper": home}
            env = {"TURNKEEPER_HOME": home} | {name: local(value) for name, value in settings.items()}
            workers.append(cluster.launch([BIN / "turnkeeper", *map(local, arguments)], env))
            until(lambda listen=listen: get(listen, "/readyz")[0] == 200)
        cluster.managed()
        cluster.run()
        assert cluster.landed() == [WORK]
        assert cluster.json("register")["added"] == []
        for name in re.findall(r"turnkeeper_\w+", (DEPLOY / "alerts.yaml").read_text()):
            assert f"\n{name} " in get(listen, "/metrics")[1]
        for worker in workers:
            worker.terminate()
            cluster.finished(worker)
