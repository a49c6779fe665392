"""WebAuthn's two ceremonies, through its library. Import this only once a passkey is used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from ipaddress import ip_address
from urllib.parse import urlsplit

import webauthn
from webauthn import helpers
from webauthn.helpers import base64url_to_bytes, bytes_to_base64url, structs

from draftgate.canonical import JsonObject
from draftgate.core.passkeys import Passkey, Signature, passkey_id
from draftgate.errors import PasskeyRefused
from draftgate.identity.challenges import LIFETIME
from draftgate.languages import N_

_VERIFIED = structs.UserVerificationRequirement.REQUIRED
_TIMEOUT = int(LIFETIME.total_seconds() * 1000)
_LONGEST_ANSWER = 32_000  # characters; an assertion is stored with its vote
_USUAL_PORTS = {"http": 80, "https": 443}

_NO_SITE = N_("Passkeys need HTTPS and a host name, or localhost. Set public_url in [server].")
_UNSOUND = N_(
    "The passkey's answer could not be verified. It must check your PIN, face or fingerprint, "
    "on the inbox's own address."
)


class Site:
    """The relying party, from the inbox's URL and never from a request's headers."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.id = (parts.hostname or "").encode("idna").decode()
        is_local = self.id.rpartition(".")[2] == "localhost"
        if _is_address(self.id) or not (parts.scheme == "https" or is_local):
            raise PasskeyRefused(_NO_SITE)
        port = "" if parts.port in (None, _USUAL_PORTS[parts.scheme]) else f":{parts.port}"
        self.origin = f"{parts.scheme}://{self.id}{port}"

    def options_to_create(
        self, challenge: bytes, handle: str, name: str, held: Sequence[Passkey]
    ) -> JsonObject:
        options = webauthn.generate_registration_options(
            rp_id=self.id,
            rp_name="draftgate",
            user_name=name,
            user_id=base64url_to_bytes(handle),
            challenge=challenge,
            timeout=_TIMEOUT,
            authenticator_selection=structs.AuthenticatorSelectionCriteria(
                resident_key=structs.ResidentKeyRequirement.PREFERRED, user_verification=_VERIFIED
            ),
            exclude_credentials=_described(held),
        )
        return helpers.options_to_json_dict(options)

    def options_to_sign(self, challenge: bytes, held: Sequence[Passkey]) -> JsonObject:
        options = webauthn.generate_authentication_options(
            rp_id=self.id,
            challenge=challenge,
            timeout=_TIMEOUT,
            allow_credentials=_described(held),
            user_verification=_VERIFIED,
        )
        return helpers.options_to_json_dict(options)


class Registration:
    """A browser's answer to `options_to_create`."""

    def __init__(self, answer: str) -> None:
        with _refusing():
            self._credential = helpers.parse_registration_credential_json(_bounded(answer))
            self.challenge = _challenge_in(self._credential.response.client_data_json)

    def verify(self, site: Site, label: str, now: datetime) -> Passkey:
        """The caller has checked `challenge`."""
        with _refusing():
            made = webauthn.verify_registration_response(
                credential=self._credential,
                expected_challenge=self.challenge,
                expected_rp_id=site.id,
                expected_origin=site.origin,
                require_user_verification=True,
            )
        return Passkey(
            id=passkey_id(made.credential_public_key),
            label=label,
            credential_id=bytes_to_base64url(made.credential_id),
            public_key=bytes_to_base64url(made.credential_public_key),
            sign_count=made.sign_count,
            created_at=now,
        )


class Assertion:
    """A browser's answer to `options_to_sign`."""

    def __init__(self, answer: str) -> None:
        with _refusing():
            self._credential = helpers.parse_authentication_credential_json(_bounded(answer))
            response = self._credential.response
            self.challenge = _challenge_in(response.client_data_json)
            self.credential_id = bytes_to_base64url(self._credential.raw_id)
            self.handle = bytes_to_base64url(response.user_handle or b"")

    def verify(self, site: Site, passkey: Passkey) -> tuple[Signature, int]:
        """It, and the passkey's new count. The caller has checked `challenge`."""
        with _refusing():
            verified = webauthn.verify_authentication_response(
                credential=self._credential,
                expected_challenge=self.challenge,
                expected_rp_id=site.id,
                expected_origin=site.origin,
                credential_public_key=base64url_to_bytes(passkey.public_key),
                credential_current_sign_count=passkey.sign_count,
                require_user_verification=True,
            )
        response = self._credential.response
        signature = Signature(
            passkey=passkey.id,
            credential_id=passkey.credential_id,
            public_key=passkey.public_key,
            client_data=bytes_to_base64url(response.client_data_json),
            authenticator_data=bytes_to_base64url(response.authenticator_data),
            signature=bytes_to_base64url(response.signature),
        )
        return signature, verified.new_sign_count


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Exception:  # malformed input also gets out of the library as built-in errors
        raise PasskeyRefused(_UNSOUND) from None


def _bounded(answer: str) -> str:
    if len(answer) > _LONGEST_ANSWER:
        raise ValueError("too long")
    return answer


def _challenge_in(client_data: bytes) -> bytes:
    said = helpers.parse_client_data_json(client_data)
    if said.cross_origin:  # the library reads this, and leaves the judging to its caller
        raise ValueError("it was signed in another site's frame")
    return said.challenge


def _described(held: Sequence[Passkey]) -> list[structs.PublicKeyCredentialDescriptor]:
    ids = (base64url_to_bytes(passkey.credential_id) for passkey in held)
    return [structs.PublicKeyCredentialDescriptor(id=one) for one in ids]


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
