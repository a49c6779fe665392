"""The tables. Tenant leads every key, so that data can be sharded by it.

A change here needs a migration, and `REVISION` moves with it. So does a new member of a stored
record, which an older draftgate would pass over: the revision is all that makes it stop.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Index,
    LargeBinary,
    MetaData,
    Table,
    Text,
    func,
    text,
)

from draftgate.states import State

REVISION = "0001"

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_column(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_column(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


# Microseconds since 1970, which no time zone setting can bend.
Time = BigInteger
# Compared byte by byte on both databases.
Name = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()


def _sparse(name: str, *columns: str, on: str) -> Index:
    present = text(f"{on} IS NOT NULL")
    return Index(name, *columns, sqlite_where=present, postgresql_where=present)


# `terms` and `progress` are the record. The other columns help to find it, and `mac` covers all.
actions = Table(
    "actions",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("id", Name, primary_key=True),
    Column("state", Name, nullable=False),
    Column("requester", Name, nullable=False),
    Column("agent", Name),
    Column("run_id", Name, nullable=False),
    Column("tool", Name, nullable=False),
    Column("approvers", Name, nullable=False),  # roles and editors, as ",finance,@clerk,"
    Column("shelf", Name, nullable=False),  # for these three, see `shelves`
    Column("own_shelf", Name, nullable=False),
    Column("touches", BigInteger, nullable=False),
    Column("fingerprint", Name),  # only while it is open, or has a say in new proposals
    Column("waits_for", Name),
    Column("broken_by", Name),  # only while the review of a broken glass is open
    Column("expires_at", Time, nullable=False),
    Column("due_at", Time),
    Column("rests_since", Time),  # only while it is finished, and not erased
    Column("mac", Text, nullable=False),
    Column("progress", LargeBinary, nullable=False),
    Column("terms", LargeBinary, nullable=False),
    CheckConstraint(f"state IN {tuple(state.value for state in State)}", name="known_state"),
    Index("actions_by_shelf", "tenant", "shelf", "id", "touches"),
    Index("actions_by_own_shelf", "tenant", "own_shelf", "id", "touches"),
    Index("actions_by_run", "tenant", "run_id", "id"),
    _sparse("actions_alike", "tenant", "fingerprint", "state", on="fingerprint"),
    _sparse("actions_in_line", "tenant", "waits_for", "id", on="waits_for"),
    _sparse("actions_under_review", "tenant", "broken_by", "id", on="broken_by"),
    _sparse("actions_due", "due_at", "id", on="due_at"),
    _sparse("actions_at_rest", "rests_since", "id", on="rests_since"),
)

ACTION_SIZE = func.length(actions.c.terms) + func.length(actions.c.progress)

# `seq` has no gaps within a tenant, and follows the order of commits.
events = Table(
    "events",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("type", Text, nullable=False),
    Column("at", Time, nullable=False),
    Column("action_id", Name),
    Column("run_id", Name),
    Column("actor", Text),
    Column("data", Text, nullable=False),
    Column("mac", LargeBinary, nullable=False),
    Index("events_by_run", "tenant", "run_id", "seq"),
    Index("events_by_action", "tenant", "action_id", "seq"),
    sqlite_with_rowid=False,
)


# The notices that are owed, those that failed, and the handles of messages that may change.
outbox = Table(
    "outbox",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("id", Name, primary_key=True),
    Column("channel", Name, nullable=False),
    Column("kind", Name, nullable=False),
    Column("due_at", Time),
    Column("failed_at", Time),
    Column("drop_at", Time, nullable=False),
    Column("document", LargeBinary, nullable=False),
    Column("mac", Text, nullable=False),
    _sparse("outbox_due", "channel", "due_at", on="due_at"),
    sqlite_with_rowid=False,
)


def _keyed(name: str, *columns: Column[Any] | Index) -> Table:
    key = (Column("tenant", Name, primary_key=True), Column("key", Name, primary_key=True))
    return Table(name, metadata, *key, *columns, sqlite_with_rowid=False)


def _pointers(name: str, *more: Index) -> Table:
    return _keyed(name, Column("action_id", Name, nullable=False), *more)


def _documents(name: str, *more: Column[Any] | Index) -> Table:
    document = Column("document", LargeBinary, nullable=False)
    return _keyed(name, document, Column("mac", Text, nullable=False), *more)


# The action that answers a call, is doubted under a fingerprint, is a strike against a scope, or
# has a copy.
calls = _pointers("calls", Index("calls_by_action", "tenant", "action_id"))
locks = _pointers("locks")  # the action that holds each scope
principals = _documents("principals")
tokens = _documents("tokens")
links = _documents("links")
keyrings = _documents("keyrings")
allowances = _documents("allowances")
ledgers = _documents(
    "ledgers",
    Column("due_at", Time),
    Column("drop_at", Time, nullable=False),
    _sparse("ledgers_due", "due_at", on="due_at"),
)
grants = _documents("grants")
pauses = _documents("pauses")
policies = _documents("policies")  # the text of each version, and the version of each tool
heads = _documents("heads", Column("size", BigInteger, nullable=False))
tiles = _keyed("tiles", Column("hashes", LargeBinary, nullable=False))
nodes = _documents("nodes")  # these three belong to no tenant
rules = _documents("rules")
turns = _documents("turns")

settings = Table(
    "settings",
    metadata,
    Column("name", Name, primary_key=True),
    Column("value", Text, nullable=False),
)
