"""Shelves: actions that are alike in all that a list asks about, in the order of their ids.

Every action is on two: one for the whole tenant, and one of its requester's own. Their number
follows the tools and rules, and not the actions. So a list picks its shelves by their labels and
takes the newest of each, and never walks past what it does not want.
"""

import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, text

from draftgate.canonical import encode
from draftgate.core.action import Terms
from draftgate.store import schema
from draftgate.store.statements import Statement

Column = Literal["shelf", "own_shelf"]

LAST = "~"  # sorts after every id
READ, GLASS = "r", "g"  # a read that asked nobody, and a rule whose glass may be broken
MANY = "*"  # for approvers that are too many to name
# In bytes. With three of the longest names, a label still fits PostgreSQL's 2,704 for an entry.
_LONGEST_APPROVERS = 800

# It hops from one label to the next in the index.
_LABELS = """
    WITH RECURSIVE hops(label) AS (
        SELECT min({column}) FROM actions
        WHERE tenant = :tenant AND {column} > :low AND {column} < :high
        UNION ALL
        SELECT (
            SELECT min({column}) FROM actions
            WHERE tenant = :tenant AND {column} > label AND {column} < :high
        ) FROM hops WHERE label IS NOT NULL
    )
    SELECT label FROM hops WHERE label IS NOT NULL
"""
# Shown the limit, PostgreSQL may expect fewer rows than that, and sort a whole shelf.
_NEWEST = """
    SELECT labels.value, (
        SELECT {join}(id, ' ') FROM (
            SELECT id FROM actions
            WHERE tenant = :tenant AND {column} = labels.value AND id > :after AND id < :before
                AND ({touching})
            ORDER BY id DESC LIMIT (SELECT CAST(:most AS bigint))
        ) AS newest
    ) FROM {each} AS labels
"""
_WORDS = {
    "sqlite": {"join": "group_concat", "each": "json_each(:labels)"},
    "postgresql": {"join": "string_agg", "each": "json_array_elements_text(CAST(:labels AS json))"},
}


class Shelf(NamedTuple):
    column: Column
    label: str
    state: str
    approvers: str
    risk: str
    mark: str
    tool: str
    agent: str = ""

    def may_name(self, approver: str) -> bool:
        return self.approvers == MANY or approver in self.approvers


def labels(state: str, terms: Terms, approvers: str) -> tuple[str, str]:
    """For `shelf` and `own_shelf`."""
    if len(approvers.encode()) > _LONGEST_APPROVERS:
        approvers = MANY
    mark = READ if terms.effect == "read" and approvers == ",," else ""
    for need in terms.required:
        mark = GLASS if need.break_glass else mark
    label = f"{state}\t{approvers}\t{terms.risk}\t{mark}\t{terms.tool}"
    return label, f"{terms.requester}\t{label}\t{terms.agent or ''}"


def bits(locks: Iterable[str]) -> int:
    """A Bloom filter, by which an index can tell that an action lacks a lock."""
    found = 0
    for lock in locks:
        code = zlib.crc32(lock.encode())
        found |= 1 << code % 63 | 1 << (code >> 10) % 63 | 1 << (code >> 20) % 63
    return found


def in_state(state: str) -> ColumnElement[bool]:
    shelf = schema.actions.c.shelf
    return and_(shelf > f"{state}\t", shelf < f"{state}\n")


def in_use(
    connection: Connection, tenant: str, requester: str | None, state: str | None
) -> list[Shelf]:
    """The tenant's, or else a requester's own."""
    column: Column = "own_shelf" if requester else "shelf"
    start = "\t".join(filter(None, (requester, state)))
    low, high = (f"{start}\t", f"{start}\n") if start else ("", LAST)
    found = []
    for (label,) in _labels(column).run(connection, {"tenant": tenant, "low": low, "high": high}):
        with suppress(TypeError):  # an edited label hides its action
            found.append(Shelf(column, label, *label.split("\t")[bool(requester) :]))
    return found


def newest(
    connection: Connection,
    tenant: str,
    shelves: Collection[Shelf],
    locks: Collection[str],
    after: str,
    before: str,
    most: int,
) -> list[str]:
    """The ids between two others, newest first. Given locks, of those that may have one."""
    values = {"tenant": tenant, "before": before}
    masks = {f"lock_{place}": bits([lock]) for place, lock in enumerate(locks)}

    def of_each(column: Column, labels: list[str], after: str, most: int) -> dict[str, str]:
        more = {"labels": encode(labels).decode(), "after": after, "most": most}
        statement = _newest(connection.dialect.name, column, len(masks))
        return {key: ids for key, ids in statement.run(connection, values | masks | more) if ids}

    found = set[str]()
    for column in {one.column for one in shelves}:
        chosen, floor = [one.label for one in shelves if one.column == column], after
        if len(chosen) > most:  # only those with the newest actions can have a share
            heads = of_each(column, chosen, after, 1)
            chosen = sorted(heads, key=heads.__getitem__, reverse=True)
            floor = heads[chosen[most]] if len(chosen) > most else after
        found.update(*map(str.split, of_each(column, chosen[:most], floor, most).values()))
    return sorted(found, reverse=True)[:most]


@cache
def _labels(column: Column) -> Statement:
    return Statement(text(_LABELS.format(column=column)))


@cache
def _newest(dialect: str, column: Column, locks: int) -> Statement:
    tests = (f"touches & :lock_{place} = :lock_{place}" for place in range(locks))
    touching = " OR ".join(tests) or "TRUE"
    return Statement(text(_NEWEST.format(column=column, touching=touching, **_WORDS[dialect])))
