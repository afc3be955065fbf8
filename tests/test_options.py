"""A Goal option is declared once, as a field. The command line, the SDK and `turnkeeper.toml` all follow it."""

import subprocess
import sys
from typing import Annotated

import pytest
import typer
from pydantic import Field

import turnkeeper
from turnkeeper.cli import _app
from turnkeeper.client.options import read_config
from turnkeeper.core.spec import Option, Options


class WithRetries(Options):
    max_retries: Annotated[int, Field(le=9), Option("N", "Tries after the first.")] = 2


@pytest.fixture
def declared(monkeypatch, tmp_path):
    """Declare one more option. Gives the options that each call passes on to the creation of a Goal."""
    received = []

    async def create(session, given, folder, *, to_run):
        received.append(given)
        raise typer.Exit

    for module in ("core.spec", "client.options", "cli.goal_options"):
        monkeypatch.setattr(f"turnkeeper.{module}.Options", WithRetries)
    monkeypatch.setattr("turnkeeper.client.keeper.create", create)
    monkeypatch.setenv("TURNKEEPER_HOME", str(tmp_path))
    return received


def command_line(*words):
    typer.main.get_command(_app(words[0])).main(words, standalone_mode=False)


def test_a_new_option_is_in_the_help_with_its_default(declared, capsys):
    command_line("run", "--help")
    assert "--max-retries N Tries after the first. [default: 2]" in " ".join(capsys.readouterr().out.split())


def test_a_new_option_is_read_from_the_command_line(declared):
    command_line("goal", "create", "--max-retries", "5")
    assert declared[0].model_dump(exclude_unset=True) == {"max_retries": 5}


async def test_a_new_option_is_a_keyword_of_the_sdk(declared):
    async with turnkeeper.connect() as keeper:
        with pytest.raises(typer.Exit):
            await keeper.create_goal(max_retries=5)
    assert declared[0].max_retries == 5


def test_a_new_option_is_a_key_of_the_settings_file(declared, tmp_path):
    (tmp_path / "turnkeeper.toml").write_text("max-retries = 5")
    assert read_config(tmp_path).max_retries == 5


def test_a_new_option_is_validated_as_it_is_declared(declared):
    with pytest.raises(turnkeeper.Refusal, match="max_retries: Input should be less than or equal to 9"):
        command_line("goal", "create", "--max-retries", "10")


def test_every_field_is_declared_as_an_option():
    assert list(Options.declared()) == list(Options.model_fields)


def test_the_list_of_commands_is_shown_without_loading_the_declarations():
    command = [sys.executable, "-X", "importtime", "-m", "turnkeeper", "--help"]
    assert "pydantic" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
