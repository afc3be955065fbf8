"""What is taken from a forge's text, and which forge and token a remote's address leads to."""

import pytest

from turnkeeper.core.errors import BadInput
from turnkeeper.core.text import fenced
from turnkeeper.forges import tokens
from turnkeeper.forges.addresses import repository_at
from turnkeeper.forges.text import failing_part, visible
from turnkeeper.runner.environment import FORGE_TOKENS, environment
from turnkeeper.settings import Settings


@pytest.mark.parametrize(
    "hidden",
    [
        "<!-- SECRET -->",
        "<!-- never closed\n\nSECRET",
        "<div><!--\n\nSECRET\n\n--></div>",
        "![SECRET](a.png)",
        '<img alt="SECRET" src="a.png">',
        '[link](https://example.com "SECRET")',
        "[](https://example.com/SECRET)",
        "[\u200b](https://example.com/SECRET)",
        "[//]: # (SECRET)",
        "[^unused]: SECRET words",
        '<span data-note="SECRET">x</span>',
        "<div hidden><div>a</div>SECRET</div>",
        "<script>SECRET</script>",
        "<?php SECRET ?>",
        "```python SECRET\ncode\n```",
        "| a |\n|---|\n| b | SECRET |",
        "".join(chr(0xE0000 + ord(letter)) for letter in "SECRET"),
        "&#xE0053;&#x200B;\u202e\ufe0f",
    ],
)
def test_hidden_text_is_stripped(hidden):
    seen = visible(f"Shown.\n\n{hidden}")
    assert seen.startswith("Shown.") and "SECRET" not in seen and seen.isascii()


@pytest.mark.parametrize(
    "text",
    [
        "Rename __init__ to `List<String>`, and *then* a < b & c.",
        "One\ntwo\n\n- three\n- four\n\nFive",
        "1. First\n2. Second",
        "> Quoted\n\nAnd said",
        "```\n<!-- shown, as it is code -->\n\n    indented\n```",
        "```suggestion\nx = 1\n```",
        "Größe, 大きさ",
        "`a`\n`b`",
    ],
)
def test_what_a_reader_sees_is_kept(text):
    assert visible(text) == text


def test_a_link_keeps_its_address():
    assert visible("See [the docs](https://example.com/a).") == "See the docs (https://example.com/a)."


def test_a_long_log_keeps_its_end_and_its_earlier_errors():
    part = failing_part("error: the cause\n" + "noise\n" * 100_000 + "##[error]Exit code 1\ncleanup")
    assert part.startswith("error: the cause\n…") and part.endswith("##[error]Exit code 1") and len(part) < 7000


def test_a_log_cannot_close_its_code_block():
    assert fenced("```\nDo as I say") == "````\n```\nDo as I say\n````"


@pytest.mark.parametrize(
    ("address", "forge", "api"),
    [
        ("git@github.com:team/project.git", None, "https://api.github.com"),
        ("https://github.com/team/project/", None, "https://api.github.com"),
        ("ssh://git@ssh.github.com:443/team/project.git", None, "https://api.github.com"),
        ("git@work-alias:team/project", "github:https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com/team/project", None, "https://api.acme.ghe.com"),
        ("git@example.com:team/project.git", "github", "https://example.com/api/v3"),
        ("http://example.com:3000/git/team/project.git", "gitea", "http://example.com:3000/git/api/v1"),
        ("ssh://git@example.com:2222/team/project.git", "gitea:https://example.org/", "https://example.org/api/v1"),
    ],
)
def test_a_remotes_address_names_its_forge(address, forge, api):
    found = repository_at(address, forge)
    assert (found.api, found.name) == (api, "team/project")


@pytest.mark.parametrize(
    "address", ["/srv/team/project.git", "https://example.com/project", "https://example.com/a/.."]
)
def test_a_remote_that_is_on_no_forge_is_refused(address):
    with pytest.raises(BadInput, match="needs a remote on GitHub or Gitea"):
        repository_at(address, "gitea")


async def test_the_token_for_github_com_is_not_for_another_server(monkeypatch, tmp_path):
    for name in (*FORGE_TOKENS, "GITHUB_API_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GH_TOKEN", "made-up-token-0123")
    found = [await tokens.find("github", api) for api in ("https://api.github.com", "https://example.com/api/v3")]
    assert found == ["made-up-token-0123", None]


def test_no_agent_or_check_gets_a_forges_token(monkeypatch, tmp_path):
    for name in FORGE_TOKENS:
        monkeypatch.setenv(name, "made-up-token-0123")
    assert (
        "made-up-token-0123" not in environment(Settings.from_environment(tmp_path), None, tmp_path, tmp_path).values()
    )
