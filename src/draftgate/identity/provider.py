"""Speaking OpenID Connect to a provider. Import this only where one is configured."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from draftgate.canonical import JsonObject
from draftgate.config.sign_in import SignIn, check_secure
from draftgate.core.people import Account, check_subject
from draftgate.errors import ConfigError, SignInRefused
from draftgate.identity.admission import Claims
from draftgate.languages import N_
from draftgate.store import Clock

log = logging.getLogger(__name__)

# Whatever the provider offers: never "none", and never one keyed with the client's secret.
ALGORITHMS = ["RS256", "PS256", "ES256"]
LEEWAY = timedelta(minutes=1)

_DISCOVERY_LASTS = timedelta(minutes=10)
_TIMEOUT = 10  # seconds
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_FAULTS = (httpx2.HTTPError, httpx2.InvalidURL, AuthlibBaseError, JoseError)
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError)
_FAILED = N_("The sign-in provider gave no usable answer. The gateway's log says why.")


class Attempt(NamedTuple):
    """What ties the provider's answer to one browser's request."""

    redirect_uri: str
    state: str
    nonce: str
    verifier: str


class Provider:
    def __init__(self, settings: SignIn, secret: str | None, clock: Clock) -> None:
        self._settings, self._secret, self._clock = settings, secret, clock
        self._discovered: tuple[datetime, JsonObject] | None = None

    async def check(self) -> None:
        """Raise `ConfigError` unless it is there, calls itself by the issuer, and has keys."""
        try:
            KeySet.import_key_set(await _get((await self._metadata())["jwks_uri"]))
        except (*_FAULTS, *_MALFORMED) as error:
            why = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            raise ConfigError(
                f"No usable provider is at {self._settings.issuer} ({why}). Check issuer."
            ) from None

    async def address(self, attempt: Attempt, afresh: bool) -> str:
        """Where to send the browser. `afresh` asks it to disregard a session that it has."""
        with _failing(f"Finding the provider {self._settings.issuer}"):
            metadata = await self._metadata()
            async with self._client(metadata, attempt) as client:
                url, _ = client.create_authorization_url(
                    metadata["authorization_endpoint"],
                    state=attempt.state,
                    code_verifier=attempt.verifier,
                    nonce=attempt.nonce,
                    **({"prompt": "login", "max_age": "0"} if afresh else {}),
                )
            return url

    async def claims(self, attempt: Attempt, answer: Mapping[str, str]) -> Claims:
        """Redeem the code in the query with which the browser came back."""
        issuer = self._settings.issuer
        with _failing("Redeeming a code"):
            metadata = await self._metadata()
            names_itself = metadata.get("authorization_response_iss_parameter_supported") is True
            if answer.get("iss", None if names_itself else issuer) != issuer:  # RFC 9207
                raise ValueError("the answer names another issuer")
            async with self._client(metadata, attempt) as client:
                token = await client.fetch_token(
                    metadata["token_endpoint"],
                    grant_type="authorization_code",
                    code=answer["code"],
                    code_verifier=attempt.verifier,
                )
            signed = self._verified(token, await _get(metadata["jwks_uri"]), attempt)
            sources = [signed, *await self._user_info(metadata, token, signed)]
            # An address counts as verified only by the word that came with it.
            mailed = next((one for one in sources if "email_verified" in one), {})
            email = mailed.get("email") if mailed.get("email_verified") is True else None
            groups = next((found for one in sources if (found := self._groups_in(one))), [])
            return Claims(
                Account("oidc", issuer, signed["sub"]),
                email if isinstance(email, str) else None,
                [group for group in groups if isinstance(group, str)],
                signed.get("auth_time"),
            )

    def _verified(self, token: Mapping[str, Any], keys: Any, attempt: Attempt) -> JsonObject:
        registry = JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
        decoded = jwt.decode(token["id_token"], KeySet.import_key_set(keys), registry=registry)
        expected = {
            "client_id": self._settings.client_id,
            "nonce": attempt.nonce,
            "access_token": token["access_token"],
        }
        claims = CodeIDToken(decoded.claims, decoded.header, params=expected)
        claims.validate(int(self._clock().timestamp()), int(LEEWAY.total_seconds()))
        if claims["iss"] != self._settings.issuer:
            raise ValueError("the ID token names another issuer")
        check_subject(claims["sub"])
        return claims

    async def _user_info(
        self, metadata: JsonObject, token: Mapping[str, Any], signed: JsonObject
    ) -> list[JsonObject]:
        """Some providers keep the ID token small, and say the rest only here."""
        has_groups = not self._settings.groups or self._groups_in(signed) is not None
        if ("email_verified" in signed and has_groups) or "userinfo_endpoint" not in metadata:
            return []
        bearer = {"Authorization": f"Bearer {token['access_token']}"}
        try:
            info = await _get(check_secure(metadata["userinfo_endpoint"]), bearer)
        except httpx2.HTTPError as error:
            if not has_groups:
                raise
            log.warning("The provider's user info failed: %s", type(error).__name__)
            return []  # an account that is linked needs no address
        if info["sub"] != signed["sub"]:
            raise ValueError("the user info is about someone else")
        return [info]

    def _groups_in(self, claims: JsonObject) -> list[Any] | None:
        """A name with dots is a claim's whole name, such as a URL, or else a path."""
        name = self._settings.groups_claim
        found: Any = claims
        for step in [name] if name in claims else name.split("."):
            found = found.get(step) if isinstance(found, dict) else None
        return [found] if isinstance(found, str) else found if isinstance(found, list) else None

    async def _metadata(self) -> JsonObject:
        now, issuer = self._clock(), self._settings.issuer
        if self._discovered is None or now >= self._discovered[0] + _DISCOVERY_LASTS:
            metadata = await _get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            if metadata["issuer"] != issuer:
                raise ValueError(f"it calls itself {metadata['issuer']!r}, and not {issuer!r}")
            for endpoint in _ENDPOINTS:
                check_secure(metadata[endpoint])
            self._discovered = now, metadata
        return self._discovered[1]

    def _client(self, metadata: JsonObject, attempt: Attempt) -> AsyncOAuth2Client:
        basic = "client_secret_basic"
        offered = metadata.get("token_endpoint_auth_methods_supported", [basic])
        method = basic if basic in offered else "client_secret_post"
        return AsyncOAuth2Client(
            self._settings.client_id,
            self._secret,
            token_endpoint_auth_method=method if self._secret else "none",
            scope=list(dict.fromkeys(["openid", *self._settings.scopes])),
            redirect_uri=attempt.redirect_uri,
            code_challenge_method="S256",
            timeout=_TIMEOUT,
        )


async def _get(url: str, headers: Mapping[str, str] | None = None) -> Any:
    async with httpx2.AsyncClient(timeout=_TIMEOUT) as http:
        return (await http.get(url, headers=headers)).raise_for_status().json()


@contextmanager
def _failing(doing: str) -> Iterator[None]:
    try:
        yield
    except (*_FAULTS, *_MALFORMED) as error:
        # A provider's description may quote the code, so the log gets only its name for the error.
        why = error.error if isinstance(error, AuthlibBaseError) else str(error)
        log.warning("%s failed: %s: %.200r", doing, type(error).__name__, why)
        raise SignInRefused(_FAILED) from None
