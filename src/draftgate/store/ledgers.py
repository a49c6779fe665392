"""Budgets' ledgers as rows. They are encrypted: a sum of one amount outlasts its erasure."""

import secrets
from datetime import datetime
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import Connection, select

from draftgate.core.budgets import EXHAUSTED, Ledger
from draftgate.store import schema
from draftgate.store.rows import Documents, Place

_NONCE = 12  # bytes
_BLOCK = 256  # bytes. Or its length would tell how many digits an amount has


class Ledgers(Documents[Ledger]):
    def __init__(self, place: Place) -> None:
        super().__init__(place, schema.ledgers, Ledger, lambda: EXHAUSTED)

    def forget(self, key: str, now: datetime) -> None:
        if ledger := self.get(key):
            left = ledger.forgetting(now)
            self.put(key, None if left.is_empty else left)

    def _encode(self, key: str, value: Ledger) -> dict[str, Any]:
        due_at = value.due_at
        return super()._encode(key, value) | {
            "due_at": due_at and schema.to_column(due_at),
            "drop_at": schema.to_column(value.drop_at),
        }

    def _wrap(self, key: str, text: bytes) -> bytes:
        nonce, padded = secrets.token_bytes(_NONCE), text + b" " * (-len(text) % _BLOCK)
        return nonce + self._cipher(key).encrypt(nonce, padded, None)

    def _unwrap(self, key: str, document: bytes) -> bytes:
        return self._cipher(key).decrypt(document[:_NONCE], document[_NONCE:], None)

    def _cipher(self, key: str) -> AESGCM:
        return AESGCM(bytes.fromhex(self.place.key.mac("ledger key", self.place.tenant, key)))


def due(connection: Connection, now: datetime) -> dict[str, list[str]]:
    """By tenant, the keys of those that may have an erased action's amount to forget."""
    columns, found = schema.ledgers.c, dict[str, list[str]]()
    query = select(columns.tenant, columns.key).where(columns.due_at <= schema.to_column(now))
    for tenant, key in connection.execute(query):
        found.setdefault(tenant, []).append(key)
    return found
