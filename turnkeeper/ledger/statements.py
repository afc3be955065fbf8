"""The ledger's SQL statements. Each is built once, because building one costs more than running it."""

from functools import cache
from typing import Any

import sqlalchemy as sa

from turnkeeper.ledger.tables import gates, goals, pools, todos, turns, window_readings

_p = sa.bindparam


def _bodies(table: sa.Table, *where: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(table.c.body).where(table.c.goal_id == _p("goal"), *where)


def _count(table: sa.Table, *where: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(sa.func.count()).select_from(table).where(*where)


def _debits(whose: sa.ColumnElement[bool]) -> tuple[sa.Select[Any], sa.Select[Any]]:
    """Build two statements: one counts the debits since a time, and the other finds the time of the nth of them."""
    since = (whose, turns.c.charged_at > _p("start"))
    times = sa.select(turns.c.charged_at).where(*since).order_by(turns.c.charged_at)
    return _count(turns, *since), times.limit(1).offset(_p("index"))


# A newer Turnkeeper can migrate the ledger at any moment, so this is asked along with every Goal.
FORMAT = sa.select(sa.column("version_num")).select_from(sa.table("alembic_version")).scalar_subquery().label("format")
# Every transaction needs the Goal and its unfinished Turns. Only the Goal's row has a `seq`.
OPENING = sa.union_all(
    sa.select(goals.c.seq, goals.c.body, FORMAT).where(goals.c.goal_id == _p("goal")),
    sa.select(sa.null(), turns.c.body, sa.null()).where(turns.c.goal_id == _p("goal"), turns.c.holds > sa.text("''")),
)
TURN = _bodies(turns, turns.c.agent_id == _p("agent"), turns.c.turn_id == _p("turn"))
LATEST = _bodies(turns).order_by(turns.c.number.desc()).limit(_p("limit"))
NUMBERED = _bodies(turns, turns.c.number.in_(_p("among", expanding=True)))
WITH_ID = _bodies(turns, turns.c.turn_id == _p("turn")).order_by(turns.c.number)
EFFECT_IDS = sa.select(turns.c.effect_id).where(turns.c.goal_id == _p("goal"))
WITH_EFFECT_IDS = _bodies(turns, turns.c.effect_id.in_(_p("among", expanding=True)))
OPEN_GATES = _bodies(gates, gates.c.is_open)

TODOS = _bodies(todos).order_by(todos.c.position).limit(_p("limit"))
_IN_STATE = _bodies(todos, todos.c.state == _p("state")).limit(_p("limit"))
OPEN = _IN_STATE.order_by(todos.c.rank, todos.c.position)
CLOSED = _IN_STATE.order_by(todos.c.rank.desc(), todos.c.position.desc())
DUE = OPEN.where(todos.c.not_before <= _p("now"))
NEXT_TIME = sa.select(sa.func.min(todos.c.not_before)).where(
    todos.c.goal_id == _p("goal"), todos.c.state == "ready", todos.c.not_before > _p("now")
)
TITLED = _bodies(todos, todos.c.title.in_(_p("among", expanding=True)))
WAITING_ON = _bodies(todos, todos.c.waits_on == _p("id"))

DEBITS = _debits(turns.c.goal_id == _p("goal"))
POOL = sa.select(pools.c.quota, pools.c.sized_at).where(pools.c.name == _p("pool"))
POOL_DEBITS = _debits(turns.c.pool == _p("pool"))
POOL_RESERVED = _count(
    turns,
    turns.c.pool == _p("pool"),
    turns.c.holds > "",
    turns.c.goal_id != _p("goal"),
    # Another Goal's lapsed lease is closed only when that Goal is next written to.
    sa.or_(turns.c.lease_until.is_(None), turns.c.lease_until > _p("now")),
)
SERVED_EARLIER = _count(
    goals, goals.c.competes_for == _p("pool"), goals.c.served_at < _p("than"), goals.c.goal_id != _p("goal")
)

GOAL = sa.select(goals.c.body).where(goals.c.goal_id == _p("id"))
SERVED_SINCE = sa.select(goals.c.body).where(
    goals.c.goal_id.like(_p("pattern")), goals.c.served_at > _p("since"), goals.c.goal_id != _p("goal")
)

_OF_ACCOUNT = window_readings.c.account == _p("account")
LATEST_READING = sa.select(window_readings.c.body).where(_OF_ACCOUNT).order_by(window_readings.c.at.desc()).limit(1)
DELETE_READING = window_readings.delete().where(_OF_ACCOUNT, window_readings.c.goal_id == _p("goal"))


@cache
def by_id(table: sa.Table, key: str) -> sa.Select[Any]:
    return _bodies(table, table.c[key] == _p("id"))


@cache
def update(table: sa.Table, key: str) -> sa.Update:
    return table.update().where(table.c.goal_id == _p("goal"), table.c[key] == _p("id"))


@cache
def insert(table: sa.Table) -> sa.Insert:
    return table.insert()
