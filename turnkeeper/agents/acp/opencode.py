"""Meters opencode by its database. Over the protocol it reports only the last model call of each prompt.

The database is no public interface, so if it cannot be read, the protocol's figures stand.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pydantic import ValidationError

from turnkeeper.agents.launch import Launch
from turnkeeper.core.result import Usage
from turnkeeper.runner import locations

# What it calls itself in its reply to `initialize`.
NAME = "OpenCode"
# A subagent's session names its parent.
_TOTAL = """
WITH RECURSIVE family(id) AS (VALUES (?) UNION SELECT session.id FROM session JOIN family ON parent_id = family.id)
SELECT
    sum(tokens_input + tokens_cache_read + tokens_cache_write) AS input_tokens,
    sum(tokens_cache_read) AS cached_input_tokens,
    sum(tokens_output + tokens_reasoning) AS output_tokens,
    nullif(round(sum(cost), 6), 0) AS cost_usd
FROM session JOIN family USING (id)
"""


def count_usage(launch: Launch) -> None:
    """Record the usage of the launch's conversation and all its subagents."""
    for file in locations.expand(["$XDG_DATA_HOME/opencode/opencode.db"], launch.shell.env):
        if launch.session and Path(file).is_file():
            address = f"{Path(file).as_uri()}?mode=ro"
            with suppress(sqlite3.Error, ValidationError), closing(sqlite3.connect(address, uri=True, timeout=0)) as db:
                db.row_factory = sqlite3.Row
                total = Usage.model_validate(dict(db.execute(_TOTAL, [launch.session.session_id]).fetchone()))
                if total.tokens:
                    launch.count_total(total)
