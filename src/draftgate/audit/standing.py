"""Whether a stored person, token, link, grant or passkey has what the log has since taken away,
and whether each pause that the log has in force is stored.
"""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import func, select

from draftgate.audit.leaves import Leaf
from draftgate.core.people import Account, Principal
from draftgate.store import schema
from draftgate.store.batch import ACTIVE, Batch

_events = schema.events.c
_IS_A_NUMBER = _events.seq < 2**62  # SQLite lets an editor store text, which sorts last

_DISABLED = ("person_disabled", "agent_disabled")
_ACTIVE = ("person_added", "agent_added", "person_enabled", "agent_enabled")
_ENDED = {
    **dict.fromkeys(("token_revoked", "signed_out", "link_used"), "token"),
    "grant_revoked": "grant",
    "passkey_removed": "passkey",
}
_LINKING, _PAUSING = ("account_linked", "account_unlinked"), ("paused", "resumed")
_OTHERS = ("roles_changed", "passkey_added", "grant_used")
_TYPES = frozenset((*_DISABLED, *_ACTIVE, *_ENDED, *_LINKING, *_PAUSING, *_OTHERS))


class Standing:
    """The rows of one moment, compared with the events up to that moment."""

    def __init__(self, batch: Batch) -> None:
        last = select(func.max(_events.seq)).where(_events.tenant == batch.tenant, _IS_A_NUMBER)
        self._until = batch.connection.scalar(last) or 0
        self._people = {one.name: one for one in batch.principals.all().values()}
        grants = [one for held in batch.grants.all().values() for one in held]
        rings = batch.keyrings.all().values()
        self._live = {
            *((one.name, one.id) for one in batch.tokens.all().values() if not one.revoked),
            *((None, one.id) for one in grants if not one.revoked_by),
            *((ring.name, one.id) for ring in rings for one in ring.passkeys),
        }
        self._stored_uses = {one.id: one.used for one in grants}
        self._stored_links = {one.account: one.name for one in batch.links.all().values()}
        self._stored_pauses = {(one.tool, one.agent) for one in batch.pauses.get(ACTIVE) or ()}
        self._uses: Counter[str] = Counter()
        self._links: dict[Account, Leaf] = {}
        self._pauses: dict[tuple[str | None, str | None], Leaf] = {}
        """Both hold the last event about each."""
        self._roles: dict[str, list[str]] = {}
        self._disabled: set[str] = set()
        self._revived: dict[tuple[str | None, str], str] = {}

    def add(self, event: Leaf) -> None:
        if (type := event.type) not in _TYPES or event.seq > self._until:
            return
        data = event.data
        if type == "grant_used":
            self._uses[data["id"]] += 1
        elif type in _LINKING:
            self._links[Account(*(data[field] for field in Account._fields))] = event
        elif type in _PAUSING:
            self._pauses[data["tool"], data["agent"]] = event
        elif "roles" in data:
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
        return [*filter(None, found), *self._revived.values(), *self._undone()]

    def _undone(self) -> Iterator[str]:
        for grant, used in self._stored_uses.items():
            if used < self._uses[grant]:
                yield f"The grant {grant} counts fewer uses than the log has."
        for account, event in self._links.items():
            holder = event.data["name"] if event.type == "account_linked" else None
            if self._stored_links.get(account) != holder:
                yield f"A link of {event.data['name']} is not as event {event.seq} left it."
        for pause, event in self._pauses.items():
            if event.type == "paused" and pause not in self._stored_pauses:
                yield f"The pause of event {event.seq} is gone, though nobody resumed."

    def _difference(self, name: str, stored: Principal | None) -> str | None:
        if stored is None:
            return f"The row of {name} is missing, or was changed outside the gateway."
        if [*stored.roles] != self._roles[name]:
            return f"The stored roles of {name} are not the log's."
        if stored.active is (name in self._disabled):
            return f"{name} is {'active' if stored.active else 'disabled'}, but not in the log."
        return None
