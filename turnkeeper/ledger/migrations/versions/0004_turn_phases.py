"""Store each Turn's phase, and when its present delay began."""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    connection = op.get_bind()
    for goal_id in connection.scalars(sa.text("SELECT goal_id FROM goals")).all():
        _upgrade_turns(connection, goal_id)


def _upgrade_turns(connection: sa.Connection, goal_id: str) -> None:
    rows = connection.execute(sa.text("SELECT effect_id, body FROM turns WHERE goal_id = :goal"), {"goal": goal_id})
    for effect_id, body in rows.all():
        turn = json.loads(body)
        turn["phase"] = _phase(turn)
        turn["delayed_at"] = _delayed_at(connection, goal_id, effect_id) if turn.get("delay") else None
        connection.execute(
            sa.text("UPDATE turns SET body = :body WHERE goal_id = :goal AND effect_id = :id"),
            {"goal": goal_id, "id": effect_id, "body": json.dumps(turn)},
        )


def _phase(turn: dict[str, Any]) -> str:
    """Infer the phase as earlier formats did, from the ending, the result and the Receipts."""
    if turn["ending"]:
        return "closed"
    if turn["result"] is None:
        return "execute"
    passed = {receipt["step"] for receipt in turn["receipts"] if receipt["passed"]}
    return next((step for step in ("validate", "writeback", "quota_spend") if step not in passed), "settled")


def _delayed_at(connection: sa.Connection, goal_id: str, effect_id: str) -> str | None:
    """Find the first of the `TurnDelayed` events with which the Turn's history ends."""
    history = sa.text("SELECT at, kind, body FROM events WHERE goal_id = :goal ORDER BY seq DESC")
    began = None
    for at, kind, body in connection.execute(history, {"goal": goal_id}).all():
        if json.loads(body).get("effect_id") == effect_id:
            if kind != "TurnDelayed":
                break
            began = datetime.fromtimestamp(at, UTC).isoformat()
    return began
