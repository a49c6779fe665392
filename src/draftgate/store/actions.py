"""Actions as rows. One MAC covers every column, and so the terms by their digest."""

import logging
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import literal_column, select

from draftgate.canonical import digest, encode
from draftgate.core.action import Action, Terms, blank_terms
from draftgate.core.amendments import Edit
from draftgate.core.quorum import Requirement
from draftgate.core.tagging import tagged
from draftgate.states import ATTEMPTED, OPEN
from draftgate.store import schema, shelves
from draftgate.store.rows import Lookup, Place, Pointers, Rows
from draftgate.store.statements import TENANT, Statement, in_keys
from draftgate.store.wires import Row

log = logging.getLogger(__name__)

_YEAR_9000 = 221_845_392_000_000_000
_FROM_TERMS = ("requester", "agent", "run_id", "tool", "approvers", "touches")
_columns = schema.actions.c
_ANSWERS = Statement(
    select(_columns.fingerprint, _columns.id).where(
        _columns.tenant == TENANT,
        in_keys(_columns.fingerprint),
        _columns.state.in_([*map(literal_column, ("'denied'", "'unknown'", "'cancelled'"))]),
    )
)


class _Marks(msgspec.Struct):
    altered: bool = False
    erased_at: str | None = None


_ACTION, _MARKS = msgspec.json.Decoder(Action), msgspec.json.Decoder(_Marks)


class Actions(Rows[Action]):
    def __init__(self, place: Place, locks: Pointers, on_load: Callable[[Action], None]) -> None:
        super().__init__(place, schema.actions)
        self._locks = locks
        self._on_load = on_load
        self._new_terms: dict[str, bytes] = {}

    def seal(self, terms: Terms) -> str:
        """The digest of a new action's terms. The same bytes are stored."""
        self._new_terms[terms.id] = encoded = encode(terms)
        return digest(encoded)

    def _new(self, key: str, value: Action) -> dict[str, Any]:
        return self._row(key, value) | {"terms": self._new_terms.pop(key)}

    def _encode(self, key: str, value: Action) -> dict[str, Any]:
        row = self._row(key, value)
        if not (value.altered or value.erased_at):
            for name in _FROM_TERMS:  # SQLite would rewrite their indexes
                del row[name]
        return row

    def _row(self, key: str, value: Action) -> dict[str, Any]:
        terms, due_at, rests_since = value.terms, value.due_at, value.rests_since
        is_sought = value.state in OPEN or value.answers_twins
        state, approvers = str(value.state), _concerned(terms.required, terms.edits)
        shelf, own_shelf = shelves.labels(state, terms, approvers)
        columns: dict[str, Any] = {  # in the table's order
            "state": state,
            "requester": terms.requester,
            "agent": terms.agent,
            "run_id": terms.run_id,
            "tool": terms.tool,
            "approvers": approvers,
            "shelf": shelf,
            "own_shelf": own_shelf,
            "touches": shelves.bits(terms.locks),
            "fingerprint": terms.fingerprint if is_sought else None,
            "waits_for": value.waits_for,
            "broken_by": review.by if (review := value.under_review) else None,
            "expires_at": schema.to_column(value.expires_at),
            "due_at": schema.to_column(due_at) if due_at else None,
            "rests_since": schema.to_column(rests_since) if rests_since else None,
        }
        found_by = encode([self.place.tenant, key, *columns.values()])
        if value.erased_at:  # what is left of the terms no longer gives the digest
            left = encode(terms)
            progress = msgspec.json.encode(replace(value, terms=msgspec.UNSET))
            mac = self.place.key.mac("actions", found_by, digest(left), progress)
            return columns | {"mac": mac, "progress": progress, "terms": left}
        # The terms, which give the digest, are stored once, when the row is new.
        progress = msgspec.json.encode(replace(value, terms=msgspec.UNSET, digest=msgspec.UNSET))
        columns["mac"] = self.place.key.mac("actions", found_by, value.digest, progress)
        columns["progress"] = progress
        return columns

    def _decode(self, row: Row) -> Action:
        *found_by, mac, progress, terms = row
        # SQLite lets an editor store text in any column.
        stored = digest(terms if isinstance(terms, bytes) else b"")
        if not self.place.key.verifies(mac, "actions", encode(found_by), stored, progress):
            progress = self._distrusted(*found_by[1:3])
        marks = _MARKS.decode(progress)
        if marks.altered and not marks.erased_at:
            terms = encode(self._blank(row))
        # An erased action's progress has its digest, and of two members the last counts.
        whole = b'{"terms":%b,"digest":"%b",%b' % (terms, stored.encode(), progress[1:])
        action = _ACTION.decode(whole)
        if action.waits_for:  # the lock may have changed hands since it joined the queue
            action = replace(action, blocked_by=self._locks.get(action.waits_for))
        self._on_load(action)
        return action

    def _distrusted(self, action_id: str, state: str) -> bytes:
        """All that can be said of its progress is whether it claims to have reached the tool."""
        ids = tagged(tenant=self.place.tenant, action_id=action_id)
        said = "Action %s was changed outside the gateway, and will not run."
        log.error(said, action_id, extra=ids)
        return encode({"altered": True, "state": "executing" if state in ATTEMPTED else "pending"})

    def _blank(self, values: Row) -> Terms:
        """Enough for the right people to find an altered action, and nothing that could run."""
        named = dict(zip(_columns.keys(), values, strict=True))
        row = SimpleNamespace(
            **{name: one if one is None else str(one) for name, one in named.items()}
        )
        is_a_time = isinstance(at := named["expires_at"], int) and 0 <= at < _YEAR_9000
        expires_at = schema.from_column(at if is_a_time else 0)
        roles = tuple(filter(None, row.approvers.split(",")))
        return blank_terms(
            expires_at,
            id=row.id,
            tenant=row.tenant,
            requester=row.requester,
            agent=row.agent,
            run_id=row.run_id,
            tool=row.tool,
            summary="This record was changed outside the gateway.",
            fingerprint=row.fingerprint or "",
            locks=tuple(lock for lock, holder in self._locks.all().items() if holder == row.id),
            required=(Requirement("altered record", roles),) if roles else (),
        )


@lru_cache(maxsize=1024)
def _concerned(required: tuple[Requirement, ...], edits: tuple[Edit, ...]) -> str:
    roles = {role for need in required for role in (*need.roles, *need.break_glass)}
    return f",{','.join(sorted(roles | {f'@{edit.by}' for edit in edits}))},"


class Answers(Lookup[list[str]]):
    """For each fingerprint, the actions that have a say in new proposals of it."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._noted: dict[str, set[str]] = {}

    def note(self, action: Action) -> None:
        """It has come to have a say in this batch, which may have loaded the others already."""
        self._noted.setdefault(action.terms.fingerprint, set()).add(action.id)

    def ids(self, fingerprint: str) -> list[str]:
        return sorted({*(self.get(fingerprint) or ()), *self._noted.get(fingerprint, ())})

    def _ask(self, keys: list[str]) -> list[Row]:
        return _ANSWERS.send_keys(self.place.connection, self.place.tenant, keys)

    def _decode_all(self, rows: list[Row]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for fingerprint, action_id in rows:
            found.setdefault(fingerprint, []).append(action_id)
        return found
