"""Actions as rows. The MAC binds an action's progress to its digest, state, tenant and id."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jiter
from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from draftgate.core.action import Action, Terms
from draftgate.core.canonical import digest
from draftgate.core.quorum import Requirement
from draftgate.states import ATTEMPTED, State
from draftgate.store import schema
from draftgate.store.rows import AnyRow, Lookup, Place, Pointers, Rows, where_in

log = logging.getLogger(__name__)

_ACTION = TypeAdapter(Action)
_ANSWERS = select(schema.actions.c.answers, schema.actions.c.id).where(
    schema.actions.c.tenant == bindparam("of_tenant"),
    schema.actions.c.answers.in_(bindparam("keys", expanding=True)),
)


class Actions(Rows[Action]):
    def __init__(self, place: Place, locks: Pointers, on_load: Callable[[Action], None]) -> None:
        super().__init__(place, schema.actions)
        self._locks = locks
        self._on_load = on_load
        self._new_terms: dict[str, bytes] = {}

    def seal(self, terms: Terms) -> str:
        """The digest of a new action's terms. The same bytes are stored."""
        self._new_terms[terms.id] = encoded = terms.encode()
        return digest(encoded)

    def _new(self, key: str, value: Action) -> dict[str, Any]:
        terms = value.terms
        roles = sorted({role for need in terms.required for role in need.roles})
        return {
            "requester": terms.requester,
            "agent": terms.agent,
            "run_id": terms.run_id,
            "tool": terms.tool,
            "approvers": f",{','.join(roles)},",
            "fingerprint": terms.fingerprint,
            "expires_at": terms.expires_at,
            "terms": self._new_terms.pop(key),
            **self._encode(key, value),
        }

    def _encode(self, key: str, value: Action) -> dict[str, Any]:
        state = value.state.value
        progress = _ACTION.dump_json(value, exclude={"terms", "digest", "state"})
        return {
            "state": state,
            "answers": value.terms.fingerprint if value.answers_twins else None,
            "waits_for": value.waits_for,
            "due_at": value.due_at,
            "progress": progress,
            "mac": self.place.key.mac(
                "actions", self.place.tenant, key, value.digest, state, progress
            ),
        }

    def _decode(self, row: AnyRow) -> Action:
        # SQLite lets an editor store text in any column.
        terms = row.terms if isinstance(row.terms, bytes) else b""
        known = {"digest": digest(terms), "state": row.state}
        if self.place.key.verifies(
            row.mac, "actions", row.tenant, row.id, *known.values(), row.progress
        ):
            progress = jiter.from_json(row.progress)
        else:
            log.error("Action %s was changed outside the gateway, and will not run.", row.id)
            # All that can be said is whether it claims to have reached the tool.
            claimed = State.EXECUTING if row.state in ATTEMPTED else State.PENDING
            progress = {"altered": True, "state": claimed}
        trusted = self._blank(row) if progress["altered"] else Terms.decode(terms)
        action = _ACTION.validate_python({"terms": trusted, **known, **progress})
        if action.waits_for:  # the lock may have changed hands since it joined the queue
            action = replace(action, blocked_by=self._locks.get(action.waits_for))
        self._on_load(action)
        return action

    def _blank(self, row: AnyRow) -> Terms:
        """Enough for the right people to find an altered action, and nothing that could run."""
        roles = tuple(filter(None, row.approvers.split(",")))
        return Terms(
            id=row.id,
            tenant=row.tenant,
            requester=row.requester,
            agent=row.agent,
            run_id=row.run_id,
            tool=row.tool,
            summary="This record was changed outside the gateway.",
            fingerprint=row.fingerprint,
            locks=tuple(lock for lock, holder in self._locks.all().items() if holder == row.id),
            required=(Requirement("altered record", roles),) if roles else (),
            created_at=row.expires_at,
            expires_at=row.expires_at,
        )


class Answers(Lookup[list[str]]):
    """For each fingerprint, the actions that have a say in new proposals of it."""

    def _load(self, keys: list[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        connection, _, tenant = self.place
        for fingerprint, action_id in where_in(connection, _ANSWERS, tenant, keys):
            found.setdefault(fingerprint, []).append(action_id)
        return found
