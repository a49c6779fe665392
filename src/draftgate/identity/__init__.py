"""People and agents, and how they prove who they are."""

from draftgate.identity.administration import Administration, Change
from draftgate.identity.links import Accounts
from draftgate.identity.passkeys import Keyrings, Passkeys
from draftgate.identity.people import People, actor_of, principal_keys
from draftgate.identity.tokens import Tokens

__all__ = [
    "Accounts",
    "Administration",
    "Change",
    "Keyrings",
    "Passkeys",
    "People",
    "Tokens",
    "actor_of",
    "principal_keys",
]
