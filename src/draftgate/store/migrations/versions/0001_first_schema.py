"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
STATES = (
    "'pending', 'approved', 'executing', 'executed', 'completed', 'failed', 'unknown', 'denied', "
    "'expired', 'cancelled', 'invalidated'"
)


def upgrade() -> None:
    op.create_table(
        "actions",
        sa.Column("tenant", Name, primary_key=True),
        sa.Column("id", Name, primary_key=True),
        sa.Column("state", Name, nullable=False),
        sa.Column("requester", Name, nullable=False),
        sa.Column("agent", Name),
        sa.Column("run_id", Name, nullable=False),
        sa.Column("tool", Name, nullable=False),
        sa.Column("approvers", Name, nullable=False),
        sa.Column("shelf", Name, nullable=False),
        sa.Column("own_shelf", Name, nullable=False),
        sa.Column("touches", sa.BigInteger, nullable=False),
        sa.Column("fingerprint", Name),
        sa.Column("waits_for", Name),
        sa.Column("broken_by", Name),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("rests_since", sa.BigInteger),
        sa.Column("mac", sa.Text, nullable=False),
        sa.Column("progress", sa.LargeBinary, nullable=False),
        sa.Column("terms", sa.LargeBinary, nullable=False),
        sa.CheckConstraint(f"state IN ({STATES})", name="known_state"),
    )
    for shelf in ("shelf", "own_shelf"):
        op.create_index(f"actions_by_{shelf}", "actions", ["tenant", shelf, "id", "touches"])
    op.create_index("actions_by_run", "actions", ["tenant", "run_id", "id"])
    for name, columns, sparse in (
        ("actions_alike", ["tenant", "fingerprint", "state"], "fingerprint"),
        ("actions_in_line", ["tenant", "waits_for", "id"], "waits_for"),
        ("actions_under_review", ["tenant", "broken_by", "id"], "broken_by"),
        ("actions_due", ["due_at", "id"], "due_at"),
        ("actions_at_rest", ["rests_since", "id"], "rests_since"),
    ):
        present = sa.text(f"{sparse} IS NOT NULL")
        op.create_index(name, "actions", columns, sqlite_where=present, postgresql_where=present)

    op.create_table(
        "events",
        sa.Column("tenant", Name, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("action_id", Name),
        sa.Column("run_id", Name),
        sa.Column("actor", sa.Text),
        sa.Column("data", sa.Text, nullable=False),
        sa.Column("mac", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("events_by_run", "events", ["tenant", "run_id", "seq"])
    op.create_index("events_by_action", "events", ["tenant", "action_id", "seq"])

    op.create_table(
        "outbox",
        sa.Column("tenant", Name, primary_key=True),
        sa.Column("id", Name, primary_key=True),
        sa.Column("channel", Name, nullable=False),
        sa.Column("kind", Name, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("failed_at", sa.BigInteger),
        sa.Column("drop_at", sa.BigInteger, nullable=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
        sa.Column("mac", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    due = sa.text("due_at IS NOT NULL")
    op.create_index(
        "outbox_due", "outbox", ["channel", "due_at"], sqlite_where=due, postgresql_where=due
    )

    for name in ("calls", "locks"):
        _create_keyed(name, sa.Column("action_id", Name, nullable=False))
    op.create_index("calls_by_action", "calls", ["tenant", "action_id"])
    drop_at = sa.Column("drop_at", sa.BigInteger, nullable=False)
    _create_documents("ledgers", sa.Column("due_at", sa.BigInteger), drop_at)
    op.create_index("ledgers_due", "ledgers", ["due_at"], sqlite_where=due, postgresql_where=due)
    people = ("principals", "tokens", "links", "keyrings")
    shared = ("nodes", "rules", "turns")
    for name in (*people, "allowances", "grants", "pauses", "policies", *shared):
        _create_documents(name)
    _create_documents("heads", sa.Column("size", sa.BigInteger, nullable=False))
    _create_keyed("tiles", sa.Column("hashes", sa.LargeBinary, nullable=False))

    op.create_table(
        "settings",
        sa.Column("name", Name, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )

    if op.get_bind().dialect.name == "postgresql":
        for table, column in (
            # Or ANALYZE would keep sample values in the catalog, where no erasure reaches them.
            ("actions", "terms"),
            ("actions", "progress"),
            ("grants", "document"),
            # Or, knowing that shelves are few, it would seek a small one among all actions.
            ("actions", "shelf"),
            ("actions", "own_shelf"),
        ):
            op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} SET STATISTICS 0")


def _create_documents(name: str, *more: sa.Column[Any]) -> None:
    document = sa.Column("document", sa.LargeBinary, nullable=False)
    _create_keyed(name, document, sa.Column("mac", sa.Text, nullable=False), *more)


def _create_keyed(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("tenant", Name, primary_key=True),
        sa.Column("key", Name, primary_key=True),
        *columns,
        sqlite_with_rowid=False,
    )
