"""The values of secret variables reach no log, prompt, ledger or export."""

import json
import logging
import os
from unittest.mock import patch

import pytest
from harness import SEEDED
from hypothesis import given
from hypothesis import strategies as st

from turnkeeper.logs import _ToStderr
from turnkeeper.masking import MASK, mask, secret_values
from turnkeeper.runner.output import StreamMask

KEY = "sk-made-up-4f9a0c71e2"
PEM = f"-----BEGIN MADE UP KEY-----\n{'Ab1/' * 16}\n{'Cd2+' * 16}\n-----END MADE UP KEY-----"


def only(**variables):
    return patch.dict(os.environ, variables, clear=True)


@pytest.mark.parametrize(
    "name", ["OPENAI_API_KEY", "GH_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "DB_PASS", "npm_config__authToken"]
)
def test_a_secret_is_known_by_its_name(name):
    with only(**{name: KEY}):
        assert mask(f"a {KEY} b") == f"a {MASK} b"


def test_the_password_in_a_url_is_a_secret():
    with only(DATABASE_URL=f"postgresql://app:{KEY}@db/app"):
        assert secret_values() == [KEY]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_KEY", "a1b2"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("DATABASE_URL", "postgresql://postgres:postgres@db/app"),
        ("SECRET_KEY", "test-secret"),
        ("MAX_TOKENS", "100000000"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/service.json"),
        ("SSH_AUTH_SOCK", "agent-4f9a0c71e2"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("TOKEN_URL", "https://example.invalid/token"),
    ],
)
def test_short_and_commonplace_values_and_paths_are_left_alone(name, value):
    with only(**{name: value}):
        assert secret_values() == []


@pytest.mark.parametrize("text", [PEM, json.dumps(PEM), PEM.replace("\n", "\n+")], ids=["plain", "json", "diff"])
def test_a_secret_of_several_lines_is_masked_in_json_and_in_a_diff(text):
    with only(SIGNING_KEY=PEM):
        assert "Ab1/" not in mask(text)


@SEEDED
@given(st.lists(st.sampled_from([KEY, KEY + "-longer", "e2-overlaps-1", KEY[:9], "s", "\n"])), st.data())
def test_a_stream_is_masked_alike_however_it_is_cut(parts, data):
    text = "".join(parts)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=8)))
    with only(A_KEY=KEY, B_KEY=KEY + "-longer", C_KEY="e2-overlaps-1"):
        stream = StreamMask()
        chunks = [stream.feed(text[start:end].encode()) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert b"".join([*chunks, stream.flush()]).decode() == mask(text)


def test_the_workers_own_log_is_masked(capsys):
    with only(API_KEY=KEY):
        _ToStderr().handle(logging.makeLogRecord({"msg": f"git said {KEY}"}))
    assert capsys.readouterr().err == f"git said {MASK}\n"


def test_a_key_that_a_check_or_an_agent_prints_reaches_no_prompt_log_ledger_or_export(project):
    script = """
        key = os.environ['SERVICE_API_KEY']
        print(key)
        write('a' if launch == 1 else 'b')
        if launch < 3: report('done', summary=key, todos=[{'title': f'Rotate {key}', 'detail': key}])
        else: report('blocked', question=f'Is {key} right?')
    """
    project.env["SERVICE_API_KEY"] = KEY
    project.managed(script, check='test ! -e a || test -e b || { echo "refused $SERVICE_API_KEY"; false; }')
    done = project.cli("run", "--goal=g", "--no-wait", code=3)
    assert f"refused {MASK}" in project.launches()[1]["prompt"]
    seen = {
        "run": done.stdout + done.stderr,
        "prompts": json.dumps(project.launches()),
        "logs": "".join(log.read_text() for log in project.home.glob("goals/*/turns/*/*.log")),
        "ledger": (project.home / "ledger.db").read_text("latin-1") + json.dumps(project.events()),
        "export": project.cli("export").stdout,
    }
    assert [name for name, text in seen.items() if KEY in text or MASK not in text] == []


def test_the_owners_commands_and_ids_are_stored_exactly(project):
    project.env["SERVICE_API_KEY"] = KEY
    project.managed("write('a')", "--no-replan", goal=KEY, check=f'test "$SERVICE_API_KEY" = {KEY}')
    project.cli("run", "--goal", KEY)
    assert project.events("Validated")[0]["checked_by"] == [f'test "$SERVICE_API_KEY" = {KEY}']
