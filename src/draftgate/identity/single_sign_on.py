"""Signing in through the provider: the way there, and the way back.

Nothing is stored in between. The browser keeps a ticket, and the state, the nonce and the PKCE
verifier are MACs of it, so any node can finish what another began.
"""

import logging
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from draftgate.config import Config
from draftgate.config.sign_in import SignIn
from draftgate.config.variables import Variables
from draftgate.core.action import Event
from draftgate.errors import SignInRefused
from draftgate.identity import tokens
from draftgate.identity.admission import Claims, admit
from draftgate.identity.provider import LEEWAY, Attempt, Provider
from draftgate.languages import N_
from draftgate.store import Store
from draftgate.store.batch import Batch

log = logging.getLogger(__name__)

CALLBACK = "/signin/oidc/callback"
LIFETIME = timedelta(minutes=10)

_STALE = N_("That sign-in began in another browser, or too long ago. Try again.")
_DECLINED = N_("The sign-in provider did not let you through.")
_NOT_AFRESH = N_("The provider did not ask who you are again, so it cannot vouch for a passkey.")
_NO_ENROLLING = N_("Here, a first passkey takes a link from whoever runs this gateway.")


class Departure(NamedTuple):
    url: str
    state: str
    ticket: str
    """For this browser alone to keep."""
    lasts: timedelta


class Arrival(NamedTuple):
    session: str
    destination: str
    enrolment: str | None


class _Trip(NamedTuple):
    destination: str
    enrols: bool
    began_at: datetime
    salt: str


class SingleSignOn:
    def __init__(self, store: Store, url: Callable[[], str], config: Config, settings: SignIn):
        with config.blamed("sign_in.client_secret: "):
            secret = settings.client_secret and Variables(config).fill(settings.client_secret)
        with config.blamed("sign_in.client_id: "):
            client_id = Variables(config).fill(settings.client_id)
        settings = settings.model_copy(update={"client_id": client_id})
        self.settings, self._store, self._url = settings, store, url
        self._provider = Provider(settings, secret, store.clock)

    async def begin(self, destination: str, *, enrols: bool = False) -> Departure:
        """If it `enrols`, the person must authenticate afresh, and may then add a passkey."""
        if enrols and not self.settings.enrols_passkeys:
            raise SignInRefused(_NO_ENROLLING)
        trip = _Trip(destination, enrols, self._store.clock(), secrets.token_hex(16))
        ticket = urlsafe_b64encode(msgspec.json.encode(trip)).decode().rstrip("=")
        attempt = self._attempt(ticket)
        url = await self._provider.address(attempt, afresh=enrols)
        return Departure(url, attempt.state, ticket, LIFETIME)

    async def finish(self, ticket: str, answer: Mapping[str, str]) -> Arrival:
        """`answer` is the query with which the provider sent the browser back."""
        if not self._store.key.verifies(answer.get("state"), "state", ticket):
            raise SignInRefused(_STALE)
        trip = msgspec.json.decode(urlsafe_b64decode(ticket + "=="), type=_Trip)
        try:
            return await self._finish(ticket, trip, answer)
        except SignInRefused as problem:
            problem.extra["destination"] = trip.destination  # for the next try
            raise

    async def _finish(self, ticket: str, trip: _Trip, answer: Mapping[str, str]) -> Arrival:
        if self._store.clock() >= trip.began_at + LIFETIME:
            raise SignInRefused(_STALE)
        if "error" in answer or not answer.get("code"):
            log.warning("The provider declined a sign-in: %.64r", answer.get("error"))
            raise SignInRefused(_DECLINED)
        claims = await self._provider.claims(self._attempt(ticket), answer)
        return await self._store.write(
            self.settings.tenant, lambda batch: self._arrive(batch, trip, claims)
        )

    def _arrive(self, batch: Batch, trip: _Trip, claims: Claims) -> Arrival:
        account = claims.account
        try:
            # The browser could have dropped the request to ask again, so only the token tells.
            if (
                trip.enrols
                and (claims.authenticated_at or 0) < (trip.began_at - LEEWAY).timestamp()
            ):
                raise SignInRefused(_NOT_AFRESH)
            name = admit(batch, self.settings, claims).name
        except SignInRefused as problem:
            batch.record(
                [Event("sign_in_refused", data={"code": problem.code, **account._asdict()})]
            )
            raise SignInRefused(problem.detail, subject=account.subject) from None
        session = tokens.issue_to(batch, "session", name, name, issuer=account.issuer)
        if not (trip.enrols and self.settings.enrols_passkeys):
            return Arrival(session, trip.destination, None)
        enrolment = tokens.issue_to(batch, "enrolment", name, name, issuer=account.issuer)
        return Arrival(session, trip.destination, enrolment)

    def _attempt(self, ticket: str) -> Attempt:
        derived = (self._store.key.mac(use, ticket) for use in ("state", "nonce", "verifier"))
        return Attempt(self._url() + CALLBACK, *derived)
