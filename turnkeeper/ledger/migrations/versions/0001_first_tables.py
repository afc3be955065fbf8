"""The events, and the tables of Goals, Todos, Turns, Gates and pools."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem

revision = "0001"
down_revision = None


def _create(name: str, *items: SchemaItem) -> None:
    key = sa.Column("goal_id", sa.Text, sa.ForeignKey("goals.goal_id"), primary_key=True)
    op.create_table(name, key, *items, sa.Column("body", sa.Text, nullable=False))


def upgrade() -> None:
    op.create_table(
        "goals",
        sa.Column("goal_id", sa.Text, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("competes_for", sa.Text),
        sa.Column("served_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    _create(
        "events",
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("effect_id", sa.Text),
        sa.Column("step", sa.Text),
        sa.UniqueConstraint("effect_id", "step", name="one_receipt_for_each_step"),
    )
    _create(
        "todos",
        sa.Column("todo_id", sa.Text, primary_key=True),
        sa.Column("position", sa.Double, nullable=False),
        sa.Column("waits_on", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("rank", sa.Integer, nullable=False),
        sa.Column("not_before", sa.Double, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Index("todos_in_order", "goal_id", "state", "rank", "position"),
        sa.Index("todos_by_blocker", "goal_id", "waits_on"),
    )
    _create(
        "turns",
        sa.Column("effect_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("agent_id", sa.Text, nullable=False),
        sa.Column("turn_id", sa.Text, nullable=False),
        sa.Column("holds", sa.Text),
        sa.Column("charged_at", sa.Double),
        sa.Column("pool", sa.Text),
        sa.Column("lease_until", sa.Double),
        sa.UniqueConstraint("goal_id", "agent_id", "turn_id", name="one_turn_for_each_id"),
        sa.UniqueConstraint("goal_id", "number", name="turns_in_order"),
        sa.UniqueConstraint("goal_id", "holds", name="one_holder"),
        sa.Index("debits_by_time", "goal_id", "charged_at"),
        sa.Index("debits_by_pool", "pool", "charged_at"),
        sa.Index("holders_by_pool", "pool", "holds"),
    )
    _create(
        "gates",
        sa.Column("gate_id", sa.Text, primary_key=True),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.Index("open_gates", "goal_id", "is_open"),
    )
    op.create_table("pools", sa.Column("name", sa.Text, primary_key=True), sa.Column("quota", sa.Text, nullable=False))
