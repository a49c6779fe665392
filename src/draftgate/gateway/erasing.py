"""Erasing the actions that an operator picks, or that retention no longer keeps.

`core.erasing` says what is left of each, and `remnants` what goes with it.
"""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Literal, NamedTuple

from draftgate.core.action import Action
from draftgate.core.commands import Erase
from draftgate.core.erasing import obstacle
from draftgate.core.people import DEFAULT_TENANT
from draftgate.core.transitions import as_of
from draftgate.errors import InvalidInput, NotFound, Unavailable
from draftgate.gateway import grants, scans
from draftgate.gateway.applying import apply, stored
from draftgate.identity.people import known
from draftgate.states import State
from draftgate.store import Store, ledgers, searches, sifting, wiping
from draftgate.store.batch import Batch

log = logging.getLogger(__name__)

By = Literal["action", "scope", "requester"]

_MOST_NAMED = 200  # scopes or requesters, each a term of one query
# Wiping holds writers up. So retention waits this many times as long as it took, or a day.
_WIPE_PAUSE, _LONGEST_WIPE_PAUSE = 1000, 24 * 3600


class Left(NamedTuple):
    id: str
    state: State
    why: str


@dataclass(slots=True)
class Report:
    """What an erasure has done or, as a plan, would do."""

    tenant: str
    by: By
    erased: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)
    """Of all that it names, those that were not picked but repeat the content of one that was."""
    already_erased: list[str] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    grants: list[str] = field(default_factory=list)
    """Those that end, because they were made from an erased action."""


class _Seen(NamedTuple):
    id: str
    fate: Literal["erased", "already erased"] | Left
    grant: str | None
    kin: list[str]


class Erasure:
    """For an operator, who has the database: nothing here asks for a role."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._wipe_after = 0.0

    async def plan(self, by: By, named: Collection[str], tenant: str = DEFAULT_TENANT) -> Report:
        """What erasing these actions, scopes or requesters would do. Nothing is changed."""
        if tenant not in (tenants := await self._store.query(searches.tenants)):
            raise NotFound(f"Nobody is in tenant {tenant!r}. Tenants: {', '.join(tenants)}.")
        if not named or not all(named):
            raise InvalidInput.at(by, "it must not be empty")
        if by != "action" and len(named) > _MOST_NAMED:
            raise InvalidInput.at(by, f"name at most {_MOST_NAMED} at a time")
        picked = [*dict.fromkeys(named)] if by == "action" else await self._pick(tenant, by, named)
        report = await self._walk(Report(tenant, by), picked, None)
        found = {*report.erased, *report.already_erased, *(one.id for one in report.left)}
        if missing := next((one for one in picked if one not in found), None):
            raise NotFound(f"Tenant {tenant} has no action {missing!r}. Check it and the tenant.")
        return report

    async def erase(self, plan: Report) -> Report:
        """Carry a plan out, taking in any copy that has been made since. `wipe` must follow."""
        # Copies go first. If this is cut short, what was picked still leads to the rest.
        ids = [*reversed(plan.erased), *(one.id for one in plan.left), *plan.already_erased]
        report = await self._walk(Report(plan.tenant, plan.by), ids, Erase(plan.by))
        report.copies += plan.copies
        return report

    async def wipe(self) -> None:
        """Get the erased bytes out of SQLite's files. It raises `Unavailable` if they may stay."""
        await self._store.wipe()

    async def retain(self, erase_after: timedelta | None) -> None:
        """A running gateway's round: erase what is old, and finish what erasures had to leave."""
        now = self._store.clock()
        if erase_after:
            await self._erase_older(now - erase_after)
        await self._tidy_ledgers(now)
        if (started := time.monotonic()) >= self._wipe_after:
            try:
                await self.wipe()
            except Unavailable as error:
                log.warning("%s It will be tried again.", error)
            pause = min((time.monotonic() - started) * _WIPE_PAUSE, _LONGEST_WIPE_PAUSE)
            self._wipe_after = time.monotonic() + pause

    async def _pick(self, tenant: str, by: By, named: Collection[str]) -> list[str]:
        store, picked = self._store, list[str]()
        if by == "requester":
            names = await store.read(tenant, lambda batch: [known(batch, n).name for n in named])
            query = partial(sifting.requested_by, names=names)
            async for portion in scans.portions(store, tenant, query):
                picked += portion
            return picked
        query = partial(sifting.mentioning, texts=named)
        async for portion in scans.portions(store, tenant, query):
            picked += await store.search(tenant, partial(_in_scope, [*portion], {*named}))
        return picked

    async def _walk(self, report: Report, ids: Sequence[str], command: Erase | None) -> Report:
        """Look at these actions and their kin and, given a command, erase them."""
        store, tenant = self._store, report.tenant
        run = store.write if command else store.search
        known_ids, waiting = {*ids}, deque(ids)
        while some := [waiting.popleft() for _ in range(min(sifting.AT_ONCE, len(waiting)))]:
            sizes = await store.search(tenant, partial(sifting.with_ids, ids=some))
            for portion in sifting.in_portions(sizes):
                for seen in await run(tenant, partial(_visit, portion, command)):
                    _note(report, seen)
                    new = [one for one in seen.kin if one not in known_ids]
                    known_ids.update(new)
                    waiting += new
                    report.copies += new
        return report

    async def _erase_older(self, before: datetime) -> None:
        store, after, command = self._store, (-1, ""), Erase("retention", before)
        while old := await store.query(partial(sifting.at_rest, before=before, after=after)):
            by_tenant: dict[str, sifting.Sizes] = defaultdict(dict)
            for _, action_id, tenant, size in old:
                by_tenant[tenant][action_id] = size
            for tenant, sizes in by_tenant.items():
                for portion in sifting.in_portions(sizes):
                    await store.write(tenant, partial(_visit, portion, command))
            after = old[-1][:2]

    async def _tidy_ledgers(self, now: datetime) -> None:
        def forget(keys: list[str], batch: Batch) -> None:
            batch.ledgers.expect(keys)
            for key in keys:
                batch.ledgers.forget(key, batch.now)
            wiping.owe(batch.connection)

        for tenant, keys in (await self._store.query(partial(ledgers.due, now=now))).items():
            for start in range(0, len(keys), sifting.AT_ONCE):
                some = keys[start : start + sifting.AT_ONCE]
                await self._store.write(tenant, partial(forget, some))


def _in_scope(ids: list[str], scopes: set[str], batch: Batch) -> list[str]:
    """An altered record has no scope to trust, so that it mentions one must do."""
    mentioning = (one for one in scans.load(batch, ids) if not one.erased_at)
    return [one.id for one in mentioning if one.altered or scopes & {*one.terms.scope}]


def _visit(ids: list[str], command: Erase | None, batch: Batch) -> list[_Seen]:
    batch.calls.load_naming(ids)
    seen = [_look(batch, as_of(action, batch.now)) for action in scans.load(batch, ids)]
    if command:
        for one in seen:  # each is read afresh, for an undo that expires changes its original
            apply(batch, stored(batch, one.id), command)
    return seen


def _look(batch: Batch, action: Action) -> _Seen:
    terms = action.terms
    links = (terms.replaces, action.replaced_by, terms.undoes)
    kin = [*filter(None, links), *batch.copies_of(action.id)]
    if action.erased_at:
        return _Seen(action.id, "already erased", None, kin)
    if why := obstacle(action, batch.now):
        return _Seen(action.id, Left(action.id, action.state, why), None, kin)
    grant = grants.made_from(batch, action) if action.has_made_grant else None
    return _Seen(action.id, "erased", grant.id if grant and grant.is_live(batch.now) else None, kin)


def _note(report: Report, seen: _Seen) -> None:
    if isinstance(seen.fate, Left):
        report.left.append(seen.fate)
    else:
        (report.erased if seen.fate == "erased" else report.already_erased).append(seen.id)
    if seen.grant:
        report.grants.append(seen.grant)
