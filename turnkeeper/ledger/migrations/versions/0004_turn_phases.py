"""Store each Turn's phase and the start of its delay, and keep every answer of the owner's, not only the latest.

A worker may now also serve several task queues in one role, and Goals share readings of a subscription's windows.
"""

import json
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.drop_table("workers")  # Its rows are rewritten every few seconds.
    op.create_table(
        "workers",
        sa.Column("worker_id", sa.Text, primary_key=True),
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, primary_key=True),
        sa.Column("seen_at", sa.Double, nullable=False),
    )
    op.create_table(
        "window_readings",
        sa.Column("account", sa.Text, primary_key=True),
        sa.Column("goal_id", sa.Text, sa.ForeignKey("goals.goal_id"), primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    connection = op.get_bind()
    for goal_id in connection.scalars(sa.text("SELECT goal_id FROM goals")).all():
        _upgrade_turns(connection, goal_id)
        _list_answered_gates(connection, goal_id)
        _drop_stranded_notices(connection, goal_id)


def _list_answered_gates(connection: sa.Connection, goal_id: str) -> None:
    """Fill `answered_gates` from the events, which also brings back the answers that earlier releases overwrote."""
    history = sa.text(
        "SELECT kind, body FROM events WHERE goal_id = :goal "
        "AND kind IN ('GateOpened', 'GateAnswered', 'TodoClosed') ORDER BY seq"
    )
    # In both of these, a Todo id of None stands for the whole Goal.
    todo_of: dict[str, str | None] = {}
    answered: dict[str | None, list[str]] = defaultdict(list)
    for kind, body in connection.execute(history, {"goal": goal_id}).all():
        event = json.loads(body)
        if kind == "GateOpened":
            todo_of[event["gate_id"]] = event["todo_id"]
        elif kind == "GateAnswered":
            answered[todo_of[event["gate_id"]]].append(event["gate_id"])
        elif (event["status"], event["author"]) == ("skipped", "agent"):
            answered[None] += answered.pop(event["todo_id"], [])
    for todo_id, gate_ids in answered.items():
        _update_body(connection, goal_id, todo_id, {"answered_gates": gate_ids})


def _drop_stranded_notices(connection: sa.Connection, goal_id: str) -> None:
    """Drop the notices that were still queued when the owner unset `--notify`."""
    row = sa.text("SELECT seq, body FROM goals WHERE goal_id = :goal")
    seq, body = connection.execute(row, {"goal": goal_id}).one()
    if not json.loads(body)["spec"].get("notify"):
        _update_body(connection, goal_id, None, {"notices_waiting": 0, "notices_sent": seq, "announced": None})


def _update_body(connection: sa.Connection, goal_id: str, todo_id: str | None, fields: dict[str, object]) -> None:
    """Set fields of a stored Todo or, with no `todo_id`, of the stored Goal."""
    table, where = ("todos", "goal_id = :goal AND todo_id = :id") if todo_id else ("goals", "goal_id = :goal")
    key = {"goal": goal_id, "id": todo_id}
    body = json.loads(connection.execute(sa.text(f"SELECT body FROM {table} WHERE {where}"), key).scalar_one())
    update = sa.text(f"UPDATE {table} SET body = :body WHERE {where}")
    connection.execute(update, {**key, "body": json.dumps(body | fields)})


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
