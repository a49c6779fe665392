"""Reading a long log from a database that is in use: a page at a time, each in a short snapshot.

A batch refers to itself, so what is loaded through it stays until garbage is next collected. Here
each page is loaded through rows of its own, and is freed at once.
"""

from collections.abc import Collection, Container, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from sqlalchemy import func, select

from draftgate.audit.tree import Tree
from draftgate.core.action import Action
from draftgate.store import entries, schema, selecting
from draftgate.store.actions import Actions
from draftgate.store.batch import Batch
from draftgate.store.entries import Entry
from draftgate.store.history import History
from draftgate.store.seals import Tiles
from draftgate.store.selecting import Wanted
from draftgate.store.statements import TENANT, Statement, in_keys

_TILES_AT_ONCE = 128
_BYTES_AT_ONCE = 4 * 1024 * 1024  # of actions, though always one

_actions, _events = schema.actions.c, schema.events.c
_SIZES = Statement(
    select(_actions.id, schema.ACTION_SIZE).where(_actions.tenant == TENANT, in_keys(_actions.id))
)


def ids_beginning(batch: Batch, start: str) -> list[str]:
    """The first and the last, of actions that have events."""
    named = _events.action_id
    query = select(func.min(named), func.max(named)).where(
        _events.tenant == batch.tenant, named >= start, named < f"{start}g"
    )
    return sorted({*filter(None, batch.connection.execute(query).one())})


def tree_of(history: History, tenant: str) -> Tree:
    def read_tile(name: str) -> bytes | None:
        with history.batch(tenant) as batch:
            return Tiles(batch.tiles.place).get(name)

    return Tree(read_tile)


def tiles(history: History, tenant: str, names: Iterable[str]) -> Iterator[bytes]:
    remaining = iter(names)
    while some := [*islice(remaining, _TILES_AT_ONCE)]:
        with history.batch(tenant) as batch:
            (stored := Tiles(batch.tiles.place)).expect(some)
            found = [stored.get(name) or b"" for name in some]
        yield from found


def every_row(history: History, tenant: str) -> Iterator[list[Entry]]:
    """Also those that are not sealed, or have a number that no event could."""
    after = None
    while True:
        with history.batch(tenant) as batch:
            page = entries.following(batch.connection, tenant, after)
        yield page
        if len(page) < entries.PAGE:
            return
        after = page[-1].seq


class Page(NamedTuple):
    numbers: range
    rows: list[Entry]
    chosen: Container[int]


def pages(history: History, tenant: str, wanted: Wanted, size: int) -> Iterator[Page]:
    """Also the rows that are not wanted, for an edit may be why they are not."""
    for after in range(0, size, entries.PAGE):
        with history.batch(tenant) as batch:
            to = min(size, after + entries.PAGE)
            rows = entries.between(batch.connection, tenant, after, to)
            chosen = selecting.chosen(batch.connection, tenant, wanted, after, to)
        yield Page(range(after + 1, to + 1), rows, chosen)


def actions(
    history: History, tenant: str, ids: Collection[str]
) -> Iterator[tuple[str, Action | None]]:
    if not ids:
        return
    with history.batch(tenant) as batch:
        sizes = dict[str, int](_SIZES.for_keys(batch.connection, tenant, [*ids]))
    groups, room = list[list[str]](), -1
    for action_id in ids:
        if (room := room - sizes.get(action_id, 1)) < 0:
            groups.append([])
            room = _BYTES_AT_ONCE - sizes.get(action_id, 1)
        groups[-1].append(action_id)
    for group in groups:
        with history.batch(tenant) as batch:
            stored = Actions(batch.actions.place, batch.locks, lambda action: None)
            stored.expect(group)
            found = [(one, stored.get(one)) for one in group]
        yield from found
