"""Making sure that nobody uses a database, before it is replaced or left behind.

Call these in the turn of `NO_TENANT`, which a node needs in order to join.
"""

from sqlalchemy import Connection

from draftgate.core.nodes import Node
from draftgate.errors import ConfigError
from draftgate.gateway.nodes import is_dead
from draftgate.store.batch import NO_TENANT, Batch
from draftgate.store.clock import time_of
from draftgate.store.copying import drop_everything, holds_data
from draftgate.store.key import Key
from draftgate.store.setup import ARRIVING, FINGERPRINT, MOVED_TO, get_setting, migrate, revision

STOP_IT = "Stop it first."


def vacate(connection: Connection, key: Key, unless_empty: ConfigError | None) -> set[str]:
    """Drop draftgate's tables, if there are any. With an error, raise it rather than lose data.

    Returns the ids of the nodes that had used it, all of which have stopped.
    """
    if revision(connection) is None:
        return set()
    migrate(connection)
    if moved_to := get_setting(connection, MOVED_TO):
        raise ConfigError(
            f"This database has moved to {moved_to}. Set DRAFTGATE_DATABASE_URL to that one, or "
            "to a new one."
        )
    if get_setting(connection, FINGERPRINT) != key.fingerprint:
        raise ConfigError(
            "The database to be filled belongs to another key, so it is left alone. Use a new one."
        )
    if not get_setting(connection, ARRIVING):  # else it is a copy that was never served
        if unless_empty and holds_data(connection):
            raise unless_empty
        require_no_live_node(connection, key)
        _require_no_silent_node(connection, key)
    stopped = set(Batch(connection, key, NO_TENANT, time_of(connection)).nodes.all())
    drop_everything(connection)
    return stopped


def require_no_live_node(connection: Connection, key: Key) -> None:
    now = time_of(connection)
    for node in _not_known_to_have_stopped(connection, key):
        if node.is_live(now):
            raise ConfigError(f"{_describe(node)} is using the database. {STOP_IT}")


def _require_no_silent_node(connection: Connection, key: Key) -> None:
    """One that is only paused could still write, after its attempt has been forgotten."""
    for node in _not_known_to_have_stopped(connection, key):
        raise ConfigError(
            f"{_describe(node)} is silent, but may only be paused. End it, and then run: "
            f"draftgate node stopped {node.id}"
        )


def _not_known_to_have_stopped(connection: Connection, key: Key) -> list[Node]:
    nodes = Batch(connection, key, NO_TENANT, time_of(connection)).nodes.all().values()
    return [node for node in nodes if not (node.stopped or is_dead(node))]


def _describe(node: Node) -> str:
    return f"The node {node.id} (process {node.pid} on {node.host})"
