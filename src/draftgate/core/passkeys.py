"""A person's passkeys."""

from msgspec import Struct


class Keyring(Struct, frozen=True):
    pass
