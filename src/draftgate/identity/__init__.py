"""People, agents and their tokens."""

from draftgate.identity.people import People, actor_of, principal_keys
from draftgate.identity.tokens import Tokens

__all__ = ["People", "Tokens", "actor_of", "principal_keys"]
