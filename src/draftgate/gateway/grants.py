"""Making, using and revoking standing grants, within a transaction."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from draftgate.core import access
from draftgate.core.action import Action, Event, Terms
from draftgate.core.drafts import Drafted
from draftgate.core.grants import Grant, likeness, source_of
from draftgate.core.lint import suggest
from draftgate.core.people import Actor
from draftgate.core.policy import Policy, Verdict
from draftgate.errors import Forbidden, InvalidInput, NotFound
from draftgate.identity.people import current
from draftgate.store.batch import Batch


class Wanted(NamedTuple):
    uses: int
    lasts: timedelta
    vary: tuple[str, ...]


def drawn_up(batch: Batch, action: Action, by: Actor, wanted: Wanted) -> Grant:
    terms = action.terms
    for name in wanted.vary:
        if name not in terms.params:
            raise InvalidInput.at(
                "vary", f"this action has no parameter {name!r}. {suggest(name, terms.params)}"
            )
    versions = (terms.upstream, terms.tool_version, terms.policy_version)
    return Grant(
        action_id=action.id,
        by=by.name,
        likeness=likeness(versions, terms.params, wanted.vary),
        vary=wanted.vary,
        rules=terms.rules,
        uses=wanted.uses,
        created_at=batch.now,
        expires_at=batch.now + wanted.lasts,
    )


def add(batch: Batch, action: Action, grant: Grant) -> None:
    _keep(batch, action.terms, grant)
    limits = {"id": grant.id, "uses": grant.uses, "expires_at": grant.expires_at.isoformat()}
    batch.record([Event("grant_created", grant.by, limits)], action)


def covering(
    batch: Batch, policy: Policy, draft: Drafted, verdict: Verdict, actor: Actor
) -> Grant | None:
    """Of the grants that cover this proposal, the one that ends first."""
    if not verdict.required or not all(need.grants for need in verdict.required):
        return None
    tool, requester = policy.tool, actor.requester.name
    versions = (tool.upstream, tool.version, policy.version)
    starts_at = batch.now + (verdict.delay or timedelta())
    alike = cache(partial(likeness, versions, draft.params))
    covers = (
        grant
        for grant in batch.grants.get(_key(requester, actor.agent, tool.name)) or ()
        if grant.used < grant.uses
        and starts_at < grant.expires_at
        and grant.meets(verdict.required, current(batch, grant.by), requester)
        and grant.likeness == alike(grant.vary)
    )
    return min(covers, key=lambda grant: grant.expires_at, default=None)


def use(batch: Batch, terms: Terms, grant: Grant) -> None:
    _keep(batch, terms, replace(grant, used=grant.used + 1))


def behind(batch: Batch, action: Action) -> Grant | None:
    """The one that authorized this action, as it stands now."""
    used = action.terms.grant
    return _find(batch, action.terms, source_of(used.id)) if used else None


def made_from(batch: Batch, action: Action) -> Grant | None:
    return _find(batch, action.terms, action.id)


def revoke(batch: Batch, actor: Actor, grant_id: str) -> tuple[Grant, Action]:
    action = batch.actions.get(source_of(grant_id))
    grant = made_from(batch, action) if action and access.may_see(actor, action) else None
    if action is None or grant is None:
        raise NotFound("There is no such grant, or it has ended, or you may not see it.")
    if not may_revoke(actor, action):
        batch.record([Event("revoke_refused", actor.name, {"code": Forbidden.code})], action)
        raise Forbidden("Only an approver, the requester in person or an admin may revoke it.")
    return _revoke(batch, grant, action, actor), action


def take_back(batch: Batch, action: Action, actor: Actor) -> None:
    """A grant falls with the approval that made it."""
    grant = made_from(batch, action)
    if grant and (action.rejection or action.replaced_by or grant.by not in action.approvers):
        _revoke(batch, grant, action, actor)


def erase(batch: Batch, action: Action) -> None:
    """A grant goes with the values that it pins."""
    if (grant := made_from(batch, action)) is None:
        return
    key = _key(action.terms.requester, action.terms.agent, action.terms.tool)
    batch.grants.put(key, tuple(one for one in batch.grants.get(key) or () if one != grant) or None)
    if grant.is_live(batch.now):
        batch.record([Event("grant_revoked", None, {"id": grant.id})], action)


def forget_expired(batch: Batch) -> None:
    batch.flush()
    for key, held in batch.grants.all().items():
        if not _unexpired(batch, held):
            batch.grants.put(key, None)


def may_revoke(actor: Actor, action: Action) -> bool:
    standings = (access.is_approver, access.is_requester, access.is_admin)
    return any(has(actor, action) for has in standings)


def visible_to(batch: Batch, actor: Actor) -> Iterator[tuple[Grant, Action]]:
    """Those that have not expired, newest first, each with the action that it was made from."""
    held = [one for some in batch.grants.all().values() for one in _unexpired(batch, some)]
    batch.actions.expect(grant.action_id for grant in held)
    for grant in sorted(held, key=lambda one: (one.created_at, one.id), reverse=True):
        if (action := batch.actions.get(grant.action_id)) and access.may_see(actor, action):
            yield grant, action


def _revoke(batch: Batch, grant: Grant, action: Action, actor: Actor) -> Grant:
    if grant.revoked_by is None:
        _keep(batch, action.terms, grant := replace(grant, revoked_by=actor.name))
        batch.record([Event("grant_revoked", actor.name, {"id": grant.id})], action)
    return grant


def _find(batch: Batch, terms: Terms, action_id: str) -> Grant | None:
    held = batch.grants.get(_key(terms.requester, terms.agent, terms.tool)) or ()
    return next((grant for grant in held if grant.action_id == action_id), None)


def _keep(batch: Batch, terms: Terms, grant: Grant) -> None:
    key = _key(terms.requester, terms.agent, terms.tool)
    others = (one for one in _unexpired(batch, batch.grants.get(key) or ()) if one.id != grant.id)
    batch.grants.put(key, (*others, grant))


def _unexpired(batch: Batch, grants: Sequence[Grant]) -> list[Grant]:
    return [grant for grant in grants if batch.now < grant.expires_at]


def _key(requester: str, agent: str | None, tool: str) -> str:
    return f"{requester} {agent or ''} {tool}"
