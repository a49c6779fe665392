"""Secrets that stand for a caller: API tokens, sign-in links, browser sessions and enrolments.

A secret is stored only as a MAC under the gateway's key. Its tenant is part of its text, so that
looking it up never crosses tenants.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from draftgate.canonical import fold
from draftgate.core.action import Event
from draftgate.core.durations import parse_duration
from draftgate.core.people import (
    DEFAULT_TENANT,
    Caller,
    Identified,
    Principal,
    Token,
    TokenKind,
    check_name,
    check_tenant,
)
from draftgate.errors import Forbidden, InvalidInput, NotFound, Unauthenticated
from draftgate.identity.people import actor_of, checked, enrol, known, principal_keys
from draftgate.states import ON_BEHALF_OF
from draftgate.store import Store
from draftgate.store.batch import Batch
from draftgate.store.key import Key

LIFETIMES: dict[TokenKind, timedelta | None] = {
    "api": None,
    "link": timedelta(minutes=15),
    "session": timedelta(hours=12),
    "enrolment": timedelta(minutes=15),
}

_SECRET = re.compile(r"dg_([a-z0-9-]{1,63})_[0-9a-f]{48}")
_TOOL = re.compile(r"[^,?\[\]]{1,256}")
_SPENT_LINK = "This link has been used or has expired. Ask for a new one."
_REFUSALS: dict[TokenKind, str] = {
    "api": "This token is unknown, expired or revoked. `draftgate token create` makes another.",
    "link": _SPENT_LINK,
    "enrolment": _SPENT_LINK,
    "session": "You are signed out. Ask for a new sign-in link.",
}


class Tokens:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def for_person(self, name: str, *, tenant: str = DEFAULT_TENANT) -> str:
        return await self._for_person("api", name, tenant)

    async def link(self, name: str, *, tenant: str = DEFAULT_TENANT) -> str:
        """The secret of a link that signs this person in, once."""
        return await self._for_person("link", name, tenant)

    async def for_agent(
        self,
        name: str,
        acts_for: str | None = None,
        *,
        tenant: str = DEFAULT_TENANT,
        tools: Sequence[str] | None = None,
        expires_in: timedelta | str | None = None,
        delegate: bool = False,
    ) -> str:
        """A token for an agent, which is added if it is new.

        With `delegate`, each request names the person whom it acts for.
        """
        if delegate and acts_for is not None:
            raise InvalidInput.at("delegate", "a token acts for one person, or delegates, not both")
        return await self._store.write(
            checked("tenant", check_tenant, tenant),
            lambda batch: issue_to_agent(batch, name, acts_for, tools, expires_in, delegate),
        )

    async def authenticate(
        self, secret: str, kind: TokenKind = "api", on_behalf_of: str | None = None
    ) -> Caller:
        """Whom a secret stands for. Each use case then checks that they are still active."""
        tenant, key = self._locate(secret, kind)
        token = await self._store.read(tenant, lambda batch: _live(batch, key, kind), tokens=[key])
        return _caller(token, tenant, on_behalf_of)

    async def authenticate_agent(self, secret: str, on_behalf_of: str | None = None) -> Identified:
        """The active agent that a secret stands for."""
        tenant, key = self._locate(secret, "api")

        def job(batch: Batch) -> Identified:
            caller = _caller(_live(batch, key, "api"), tenant, on_behalf_of)
            batch.principals.expect(principal_keys(caller))
            actor = actor_of(batch, caller)
            if actor.agent is None:
                raise Forbidden(
                    "This is a person's token, with which an agent could approve. "
                    "`draftgate token create --agent NAME --for USER` makes one for the agent."
                )
            return Identified(caller.name, caller.acts_for, tenant, caller.tools, actor=actor)

        return await self._store.read(tenant, job, tokens=[key])

    async def sign_in(self, link: str) -> str:
        """Use up a link, and return the secret of a new session."""

        def job(batch: Batch) -> str:
            name = redeemable(batch, link, "link").name
            use_up(batch, link, "link")
            return issue_to(batch, "session", name)

        return await self._store.write(tenant_of(link, "link"), job)

    async def sign_out(self, session: str) -> None:
        tenant, key = self._locate(session, "session")
        await self._store.write(
            tenant, lambda batch: _revoke(batch, key, _live(batch, key, "session"), "signed_out")
        )

    async def all(self, *, tenant: str = DEFAULT_TENANT) -> list[Token]:
        """Every API token, and the links and sessions that still work, newest first."""
        return await self._store.search(tenant, listed)

    async def revoke(self, token_id: str, *, tenant: str = DEFAULT_TENANT) -> Token:
        return await self._store.write(
            checked("tenant", check_tenant, tenant), lambda batch: revoke(batch, token_id)
        )

    async def _for_person(self, kind: TokenKind, name: str, tenant: str) -> str:
        return await self._store.write(
            checked("tenant", check_tenant, tenant), lambda batch: issue_to(batch, kind, name)
        )

    def _locate(self, secret: str, kind: TokenKind) -> tuple[str, str]:
        return tenant_of(secret, kind), _key_of(self._store.key, secret, kind)


def tenant_of(secret: str, kind: TokenKind) -> str:
    if not (parts := _SECRET.fullmatch(secret)):
        raise Unauthenticated(_REFUSALS[kind])
    return parts[1]


def issue_to(batch: Batch, kind: TokenKind, name: str, by: str | None = None, **why: str) -> str:
    """A new secret for an active person. `why` says, in its event, what vouched for them."""
    token = _new(batch, kind, _active_person(batch, name).name)
    return _issue(batch, replace(token, passkey=why.get("passkey")), by, **why)


def issue_to_agent(
    batch: Batch,
    name: str,
    acts_for: str | None,
    tools: Sequence[str] | None,
    expires_in: timedelta | str | None,
    delegate: bool = False,
    by: str | None = None,
) -> str:
    only = None if tools is None else checked("tools", _check_tools, tools)
    lifetime = None if expires_in is None else checked("expires_in", parse_duration, expires_in)
    person = None if acts_for is None else _active_person(batch, acts_for).name
    existing = batch.principals.get(fold(checked("name", check_name, name)))
    agent = enrol(batch, Principal(existing.name if existing else name, "agent"), by)
    token = _new(batch, "api", agent.name, lifetime)
    return _issue(batch, replace(token, acts_for=person, tools=only, delegate=delegate), by)


def listed(batch: Batch) -> list[Token]:
    tokens = batch.tokens.all().values()
    kept = [token for token in tokens if token.kind == "api" or token.works(batch.now)]
    return sorted(kept, key=lambda token: token.created_at, reverse=True)


def revoke(batch: Batch, token_id: str, by: str | None = None) -> Token:
    batch.flush()
    for key, token in batch.tokens.all().items():
        if token.id == token_id:
            return _revoke(batch, key, token, "token_revoked", by)
    raise NotFound("There is no token with that id. `draftgate token list` shows them.")


def revoke_vouched_by(batch: Batch, passkey: str, by: str | None) -> None:
    batch.flush()
    for key, token in batch.tokens.all().items():
        if token.passkey == passkey and token.works(batch.now):
            _revoke(batch, key, token, "token_revoked", by)


def forget_spent(batch: Batch) -> None:
    """Links and sessions would pile up. Their events stay."""
    batch.flush()
    for key, token in batch.tokens.all().items():
        if token.kind != "api" and not token.works(batch.now):
            batch.tokens.put(key, None)


def redeemable(batch: Batch, secret: str, kind: TokenKind) -> Token:
    """A link that still works, for someone who is still active."""
    token = _live(batch, _key_of(batch.key, secret, kind), kind)
    person = batch.principals.get(fold(token.name))
    if person is None or not person.active:
        raise Unauthenticated(_REFUSALS[kind])
    return token


def use_up(batch: Batch, secret: str, kind: TokenKind) -> None:
    key = _key_of(batch.key, secret, kind)
    _revoke(batch, key, _live(batch, key, kind), "link_used")


def _issue(batch: Batch, token: Token, by: str | None = None, **why: str) -> str:
    secret = f"dg_{batch.tenant}_{secrets.token_hex(24)}"
    batch.tokens.add(_key_of(batch.key, secret, token.kind), token)
    facts = ("id", "kind", "name", "acts_for", "tools", "delegate", "expires_at")
    batch.record([Event("token_created", by, {name: getattr(token, name) for name in facts} | why)])
    return secret


def _key_of(key: Key, secret: str, kind: TokenKind) -> str:
    return key.mac("secret", kind, secret)


def _new(batch: Batch, kind: TokenKind, name: str, lifetime: timedelta | None = None) -> Token:
    lifetime = lifetime or LIFETIMES[kind]
    expires_at = batch.now + lifetime if lifetime else None
    return Token(f"tok_{secrets.token_hex(6)}", kind, name, None, batch.now, expires_at)


def _caller(token: Token, tenant: str, on_behalf_of: str | None) -> Caller:
    if on_behalf_of is not None and not token.delegate:
        raise Forbidden(f"Only a token made with --delegate may send {ON_BEHALF_OF}.")
    if on_behalf_of is None and token.delegate:
        # As its own requester, the agent would let the person whom it serves approve.
        raise Forbidden(
            f"This token delegates. Name the person whom it acts for in {ON_BEHALF_OF}."
        )
    if on_behalf_of is not None:
        checked(ON_BEHALF_OF, check_name, on_behalf_of)
    return Caller(token.name, on_behalf_of or token.acts_for, tenant, token.tools)


def _check_tools(tools: Sequence[str]) -> tuple[str, ...]:
    given = (tools,) if isinstance(tools, str) else tuple(tools)
    if not given or not all(_TOOL.fullmatch(tool) and tool.isprintable() for tool in given):
        raise ValueError("give each tool's name apart, with * as the only wildcard")
    return given


def _active_person(batch: Batch, name: str) -> Principal:
    person = known(batch, name)
    if person.kind != "person" or not person.active:
        raise InvalidInput.at(
            "name", f"{person.name} is {'an agent' if person.active else 'disabled'}."
        )
    return person


def _live(batch: Batch, key: str, kind: TokenKind) -> Token:
    token = batch.tokens.get(key)
    if token is None or not token.works(batch.now):
        raise Unauthenticated(_REFUSALS[kind])
    return token


def _revoke(batch: Batch, key: str, token: Token, event: str, by: str | None = None) -> Token:
    revoked = replace(token, revoked=True)
    batch.tokens.put(key, revoked)
    batch.record([Event(event, by, {"id": token.id, "name": token.name})])
    return revoked
