"""Checkpoints as C2SP signed notes (c2sp.org/tlog-checkpoint, c2sp.org/signed-note), in Ed25519."""

import re
from base64 import b64decode, b64encode
from collections.abc import Collection
from hashlib import sha256
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from draftgate.errors import Unproven

_ED25519 = b"\x01"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_NAME = r"[^\s+\x00-\x1f]+"
_KEY = re.compile(rf"({_NAME})\+([0-9a-f]{{8}})\+([A-Za-z0-9+/]{{44}})")
_SIGNATURE = re.compile(rf"— ({_NAME}) ({_BASE64})")
_BODY = re.compile(r"([^\x00-\x1f]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:.+\n)*")
_MOST_SIGNATURES = 100


class UnknownSigner(Unproven):
    pass


class PublicKey(NamedTuple):
    name: str
    material: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if found := _KEY.fullmatch(text):
            key = cls(found[1], b64decode(found[3])[1:])
            if str(key) == text:  # and so its kind and its id are right
                return key
        raise Unproven("That is not a public key. `draftgate audit key` prints them.")

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + _ED25519 + self.material).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.material).decode()}"


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    @property
    def tenant(self) -> str:
        return self.origin.rpartition("/")[2]


class Signer:
    """Its name is the origin of all that it signs."""

    def __init__(self, origin: str, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(origin, self._private.public_key().public_bytes_raw())

    def sign(self, size: int, root: bytes) -> str:
        return self._note(f"{self.public.name}\n{size}\n{b64encode(root).decode()}\n")

    def vouch(self, format: str, digest: str) -> str:
        """Say that a receipt or an export is as it was made, which no inclusion proof can."""
        return self._note(_statement(format, digest))

    def _note(self, body: str) -> str:
        signature = self.public.id + self._private.sign(body.encode())
        return f"{body}\n— {self.public.name} {b64encode(signature).decode()}\n"


def open_checkpoint(note: str, keys: Collection[PublicKey]) -> Checkpoint:
    """What a note says, if one of these keys signed it for its own log."""
    _, signers = _open_note(note, keys)
    checkpoint = read_checkpoint(note)
    if not signers:
        theirs = ", ".join(sorted({key.name for key in keys}))
        raise UnknownSigner(
            f"None of the keys signed it. It says that it is of {checkpoint.origin}, and the keys "
            f"are of {theirs}. Each tenant has its own, and a new one after a rotation or a "
            f"restore: ask the operator for `draftgate audit key --tenant {checkpoint.tenant}`."
        )
    if checkpoint.origin not in signers:
        raise Unproven("The checkpoint is signed with another log's key.")
    return checkpoint


def read_checkpoint(note: str) -> Checkpoint:
    """What a note says, whoever signed it."""
    if not (found := _BODY.fullmatch(note.rpartition("\n\n")[0] + "\n")):
        raise Unproven("The signed note is not a checkpoint.")
    return Checkpoint(found[1], int(found[2]), b64decode(found[3]))


def is_vouched(note: str, keys: Collection[PublicKey], origin: str, format: str, of: str) -> bool:
    """Whether this is what that log's `Signer.vouch` gives for the digest `of`."""
    try:
        return _open_note(note, keys) == (_statement(format, of), {origin})
    except Unproven:
        return False


def _statement(format: str, digest: str) -> str:
    """With two lines, it cannot pass for a checkpoint."""
    return f"{format}\n{digest}\n"


def _open_note(note: str, keys: Collection[PublicKey]) -> tuple[str, set[str]]:
    """Its text, and the names of the keys that signed it. Unknown signers are ignored."""
    text, _, rest = note.rpartition("\n\n")
    *lines, end = rest.split("\n")
    signatures = [found for line in lines if (found := _SIGNATURE.fullmatch(line))]
    if end or not text or not 0 < len(signatures) == len(lines) <= _MOST_SIGNATURES:
        raise Unproven("The checkpoint is not a signed note.")
    body, known, signers = f"{text}\n", {(key.name, key.id): key for key in keys}, set()
    for name, signature in ((one[1], b64decode(one[2])) for one in signatures):
        if key := known.get((name, signature[:4])):
            try:
                public = Ed25519PublicKey.from_public_bytes(key.material)
                public.verify(signature[4:], body.encode(errors="surrogatepass"))
            except InvalidSignature:
                raise Unproven("The checkpoint's signature is false.") from None
            signers.add(name)
    return body, signers
