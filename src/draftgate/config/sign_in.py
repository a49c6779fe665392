"""`[sign_in]`: an OpenID Connect provider."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from draftgate.config.sections import Section
from draftgate.core.durations import Duration, parse_duration
from draftgate.core.people import DEFAULT_TENANT, check_held_role, check_tenant
from draftgate.states import LOOPBACK


def check_secure(url: str) -> str:
    parts = urlsplit(url)
    is_local = parts.scheme == "http" and parts.hostname in LOOPBACK
    if not (is_local or (parts.scheme == "https" and parts.hostname)):
        raise ValueError(f"{url!r} must start with https://")
    return url


def _check_issuer(url: str) -> str:
    if "/.well-known/" in url or any(sign in url for sign in "?# "):
        raise ValueError("give the issuer alone, exactly as the provider's tokens name it")
    return check_secure(url)


def _check_variable(secret: str) -> str:
    if not (secret.startswith("${") and secret.endswith("}")):
        raise ValueError('keep it out of this file: write "${NAME}", and set that variable')
    return secret


class SignIn(Section):
    issuer: Annotated[str, AfterValidator(_check_issuer)]
    """The provider, exactly as its tokens name it."""
    client_id: str = Field(min_length=1)
    """The gateway's id at the provider."""
    client_secret: Annotated[str, AfterValidator(_check_variable)] | None = None
    """Its secret, always as `${NAME}`, and left out for a public client."""
    label: str | None = Field(default=None, min_length=1, max_length=40)
    """The provider's name, on the button."""
    scopes: list[str] = ["email"]
    """The scopes to ask for besides `openid`."""
    tenant: Annotated[str, AfterValidator(check_tenant)] = DEFAULT_TENANT
    """The one tenant that it serves."""
    groups_claim: str = Field(default="groups", min_length=1)
    """The claim that lists a person's groups, or a path such as `realm_access.roles`."""
    groups: dict[str, list[Annotated[str, AfterValidator(check_held_role)]]] = {}
    """The roles that each group gives."""
    roles_last: Duration = parse_duration("7d")
    """How long the roles from groups last after a sign-in, unless another renews them."""
    adds_people: bool = False
    """Whether a member of a listed group is added on signing in."""
    enrols_passkeys: bool = True
    """Whether a fresh authentication at the provider lets a person add a passkey."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.adds_people and not any(self.groups.values()):
            raise ValueError("adds_people adds only members of [sign_in.groups]. Name a group")
        return self
