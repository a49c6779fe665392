"""Verifying a stored passkey signature again, with nothing of the gateway's."""

import json
from collections.abc import Sequence
from urllib.parse import urlsplit

import webauthn
from webauthn.helpers import base64url_to_bytes, parse_client_data_json

from draftgate.core.passkeys import Signature, passkey_id


def verify_again(signed: Signature, passkey: str, statement: Sequence[object]) -> str | None:
    """The origin of the page on which this passkey signed this statement, if it did."""
    response = {
        "clientDataJSON": signed.client_data,
        "authenticatorData": signed.authenticator_data,
        "signature": signed.signature,
    }
    ids = dict.fromkeys(("id", "rawId"), signed.credential_id)
    try:
        public_key = base64url_to_bytes(signed.public_key)
        client = parse_client_data_json(base64url_to_bytes(signed.client_data))
        webauthn.verify_authentication_response(
            credential={**ids, "type": "public-key", "response": response},
            expected_challenge=client.challenge,
            expected_rp_id=urlsplit(client.origin).hostname or "",
            expected_origin=client.origin,
            credential_public_key=public_key,
            credential_current_sign_count=0,
            require_user_verification=True,
        )
        said = json.loads(client.challenge)[: len(statement)]
    except Exception:  # malformed input also gets out of the library as built-in errors
        return None
    return client.origin if said == [*statement] and passkey_id(public_key) == passkey else None
