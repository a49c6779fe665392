"""Whether a stored person, token, grant or passkey has what the log has since taken away."""

from sqlalchemy import func, select

from draftgate.audit.leaves import Leaf
from draftgate.core.people import Principal
from draftgate.store import schema
from draftgate.store.batch import Batch

_events = schema.events.c
_IS_A_NUMBER = _events.seq < 2**62  # SQLite lets an editor store text, which sorts last

_DISABLED = ("person_disabled", "agent_disabled")
_ACTIVE = ("person_added", "agent_added", "person_enabled", "agent_enabled")
_ENDED = {
    **dict.fromkeys(("token_revoked", "signed_out", "link_used"), "token"),
    "grant_revoked": "grant",
    "passkey_removed": "passkey",
}
_TYPES = frozenset((*_DISABLED, *_ACTIVE, "roles_changed", *_ENDED, "passkey_added"))


class Standing:
    """The rows of one moment, compared with the events up to that moment."""

    def __init__(self, batch: Batch) -> None:
        last = select(func.max(_events.seq)).where(_events.tenant == batch.tenant, _IS_A_NUMBER)
        self._until = batch.connection.scalar(last) or 0
        self._people = {one.name: one for one in batch.principals.all().values()}
        grants = (one for held in batch.grants.all().values() for one in held)
        rings = batch.keyrings.all().values()
        self._live = {
            *((one.name, one.id) for one in batch.tokens.all().values() if not one.revoked),
            *((None, one.id) for one in grants if not one.revoked_by),
            *((ring.name, one.id) for ring in rings for one in ring.passkeys),
        }
        self._roles: dict[str, list[str]] = {}
        self._disabled: set[str] = set()
        self._revived: dict[tuple[str | None, str], str] = {}

    def add(self, event: Leaf) -> None:
        if (type := event.type) not in _TYPES or event.seq > self._until:
            return
        data = event.data
        if "roles" in data:
            self._roles[data["name"]] = data["roles"]
            if type in _DISABLED:
                self._disabled.add(data["name"])
            elif type in _ACTIVE:
                self._disabled.discard(data["name"])
        elif (held := (data.get("name"), data.get("id") or data["passkey"])) in self._live:
            if type in _ENDED:
                what = f"{_ENDED[type]} {held[1]}"
                self._revived[held] = f"The {what} is back, though event {event.seq} ended it."
            else:  # the same passkey may be added again
                self._revived.pop(held, None)

    def differences(self) -> list[str]:
        found = (self._difference(name, self._people.get(name)) for name in self._roles)
        return [*filter(None, found), *self._revived.values()]

    def _difference(self, name: str, stored: Principal | None) -> str | None:
        if stored is None:
            return f"The row of {name} is missing, or was changed outside the gateway."
        if [*stored.roles] != self._roles[name]:
            return f"The stored roles of {name} are not the log's."
        if stored.active is (name in self._disabled):
            return f"{name} is {'active' if stored.active else 'disabled'}, but not in the log."
        return None
