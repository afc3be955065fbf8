"""Workers' signs of life, tails of logs, when pools were sized, what each Turn used, and which Todos are judged."""

import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from alembic import op
from pydantic import TypeAdapter

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("pools", sa.Column("sized_at", sa.Double, nullable=False, server_default="0"))
    op.create_table(
        "workers",
        sa.Column("worker_id", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, primary_key=True),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
    )
    op.create_table(
        "tails",
        sa.Column("goal_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
    )
    connection = op.get_bind()
    for goal_id in connection.scalars(sa.text("SELECT goal_id FROM goals")).all():
        _count_usage(connection, goal_id)
        _count_judged(connection, goal_id)


def _count_judged(connection: sa.Connection, goal_id: str) -> None:
    history = sa.text("SELECT kind, body FROM events WHERE goal_id = :goal ORDER BY seq")
    todos, judged, endings = 0, 0, set()
    for kind, body in connection.execute(history, {"goal": goal_id}).all():
        event, todos = json.loads(body), todos + (kind == "TodoAdded")
        if kind == "ResultStored" and event["result"]["outcome"] == "no_followup":
            endings.add(event["effect_id"])
        elif (kind == "WrittenBack" and event["effect_id"] in endings) or (
            kind == "VerdictRecorded" and event["verdict"]["run"]["exit_code"] == 0
        ):
            judged = todos
    goal = json.loads(
        connection.execute(sa.text("SELECT body FROM goals WHERE goal_id = :goal"), {"goal": goal_id}).scalar_one()
    )
    values = {"goal": goal_id, "body": json.dumps(goal | {"judged_todos": judged})}
    connection.execute(sa.text("UPDATE goals SET body = :body WHERE goal_id = :goal"), values)


def _count_usage(connection: sa.Connection, goal_id: str) -> None:
    history = sa.text(
        "SELECT at, kind, body FROM events WHERE goal_id = :goal "
        "AND kind IN ('TurnAdmitted', 'AgentLaunched', 'UsageRecorded') ORDER BY seq"
    )
    duration, added = TypeAdapter(timedelta), dict[str, dict[str, Any]]()
    goal: dict[str, Any] = defaultdict(int)
    for at, kind, body in connection.execute(history, {"goal": goal_id}).all():
        event = json.loads(body, parse_float=Decimal)
        if kind == "TurnAdmitted":
            added[event["effect_id"]] = {"admitted_at": datetime.fromtimestamp(at, UTC), "used": defaultdict(int)}
            continue
        turn = added[event["effect_id"]]
        for totals in (turn["used"], goal):
            if kind == "AgentLaunched":
                totals["launches"] += 1
                continue
            usage = event["usage"]
            totals["tokens"] += usage["input_tokens"] + usage["output_tokens"]
            totals["agent_seconds"] += duration.validate_python(event["time"]).total_seconds()
            if usage["cost_usd"] is not None:
                totals["cost_usd"] = min(totals["cost_usd"] + usage["cost_usd"], 10**9)
        turn["goal_used"] = dict(goal)
    rows = connection.execute(sa.text("SELECT effect_id, body FROM turns WHERE goal_id = :goal"), {"goal": goal_id})
    for effect_id, body in rows.all():
        connection.execute(
            sa.text("UPDATE turns SET body = :body WHERE goal_id = :goal AND effect_id = :id"),
            {"goal": goal_id, "id": effect_id, "body": json.dumps(json.loads(body) | added[effect_id], default=str)},
        )
