"""The schema. `events` is the history; the tables down to `pools` are its present state.

Each row keeps its model as JSON in `body`. The other columns exist to be searched or constrained.
"""

import sqlalchemy as sa

REVISION = "0004"

metadata = sa.MetaData()


def _goal_key() -> sa.Column[str]:
    return sa.Column("goal_id", sa.Text, sa.ForeignKey("goals.goal_id"), primary_key=True)


def _body() -> sa.Column[str]:
    return sa.Column("body", sa.Text, nullable=False)


goals = sa.Table(
    "goals",
    metadata,
    sa.Column("goal_id", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("competes_for", sa.Text),
    sa.Column("served_at", sa.Double, nullable=False),
    _body(),
)

events = sa.Table(
    "events",
    metadata,
    _goal_key(),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    # Both are set on a Receipt alone.
    sa.Column("effect_id", sa.Text),
    sa.Column("step", sa.Text),
    _body(),
    sa.UniqueConstraint("effect_id", "step", name="one_receipt_for_each_step"),
)

todos = sa.Table(
    "todos",
    metadata,
    _goal_key(),
    sa.Column("todo_id", sa.Text, primary_key=True),
    sa.Column("position", sa.Double, nullable=False),
    sa.Column("waits_on", sa.Text),
    sa.Column("state", sa.Text, nullable=False),
    # The priority while it is open. Closed Todos all have 0, so one index lists them in order.
    sa.Column("rank", sa.Integer, nullable=False),
    sa.Column("not_before", sa.Double, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    _body(),
    sa.Index("todos_in_order", "goal_id", "state", "rank", "position"),
    sa.Index("todos_by_blocker", "goal_id", "waits_on"),
)

turns = sa.Table(
    "turns",
    metadata,
    _goal_key(),
    sa.Column("effect_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("agent_id", sa.Text, nullable=False),
    sa.Column("turn_id", sa.Text, nullable=False),
    # The Todo or obligation, until the Turn ends.
    sa.Column("holds", sa.Text),
    sa.Column("charged_at", sa.Double),
    sa.Column("pool", sa.Text),
    sa.Column("lease_until", sa.Double),
    _body(),
    sa.UniqueConstraint("goal_id", "agent_id", "turn_id", name="one_turn_for_each_id"),
    sa.UniqueConstraint("goal_id", "number", name="turns_in_order"),
    sa.UniqueConstraint("goal_id", "holds", name="one_holder"),
    sa.Index("debits_by_time", "goal_id", "charged_at"),
    sa.Index("debits_by_pool", "pool", "charged_at"),
    sa.Index("holders_by_pool", "pool", "holds"),
)

gates = sa.Table(
    "gates",
    metadata,
    _goal_key(),
    sa.Column("gate_id", sa.Text, primary_key=True),
    sa.Column("is_open", sa.Boolean, nullable=False),
    _body(),
    sa.Index("open_gates", "goal_id", "is_open"),
)

# Each Goal's latest reading of an account's windows. A Goal writes only its own row, so no lock is shared.
window_readings = sa.Table(
    "window_readings",
    metadata,
    sa.Column("account", sa.Text, primary_key=True),
    _goal_key(),
    sa.Column("at", sa.Double, nullable=False),
    _body(),
)

pools = sa.Table(
    "pools",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("quota", sa.Text, nullable=False),
    sa.Column("sized_at", sa.Double, nullable=False, server_default="0"),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("worker_id", sa.Text, primary_key=True),
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, primary_key=True),
    sa.Column("seen_at", sa.Double, nullable=False),
)

tails = sa.Table(
    "tails",
    metadata,
    sa.Column("goal_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
)
