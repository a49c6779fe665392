"""A receipt: one action's events with their proofs, and the contents whose digests they hold.

It is verified with the log's public key alone. Each step trusts only what earlier ones have proven:

1. The checkpoint is signed by a given key.
2. Each event is in the tree of that checkpoint.
3. The events are this action's, in order, from its proposal on.
4. The terms hash to the digest that was proposed, and that each vote was for.
5. The policy's text hashes to the version that it was proposed under.
6. Each passkey's signature is true, and is its voter's word on this digest.
7. The result and the evidence hash to the last digests that the events give for them.
8. The log's key vouches for the whole, so that nothing has been left out since it was made.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from draftgate.audit import merkle
from draftgate.audit.checkpoints import PublicKey, is_vouched, open_checkpoint
from draftgate.audit.formats import RECEIPT, as_json
from draftgate.audit.leaves import PROPOSED, VOTES, Leaf, Story, read_leaf
from draftgate.canonical import JsonObject, digest, encode
from draftgate.core.outcomes import PARTS, salted
from draftgate.core.passkeys import Signature
from draftgate.errors import Unproven

GLASS_BROKEN = "glass_broken"

_PROOF_FORMAT = "c2sp.org/tlog-proof@v1"
_PROOF = re.compile(
    rf"{re.escape(_PROOF_FORMAT)}\nindex (0|[1-9][0-9]{{0,18}})\n"
    r"((?:[A-Za-z0-9+/]{43}=\n)*)\n(.*)",
    re.DOTALL,
)


class Proven(Struct, frozen=True, forbid_unknown_fields=True):
    leaf: str
    proof: str


class Vouched(Struct, frozen=True, forbid_unknown_fields=True):
    """A file whose `statement` signs all its other members."""

    @property
    def digest(self) -> str:
        return digest(encode(replace(self, statement=msgspec.UNSET)))

    def file(self) -> bytes:
        return as_json(self, indent=2)


class Receipt(Vouched, frozen=True, kw_only=True):
    """Whatever is hashed is a string, so that a program which rewrites JSON leaves it as it is."""

    format: str = RECEIPT
    action_id: str
    as_of: datetime
    withheld: Literal["erased", "sensitive"] | None
    """Why it has no terms, result or evidence."""
    terms: str | None
    policy: str
    result: str | None
    evidence: str | None
    signatures: list[dict[str, str]]
    events: list[Proven]
    statement: str = ""


def tlog_proof(index: int, hashes: Sequence[bytes], checkpoint: str) -> str:
    path = "".join(f"{b64encode(one).decode()}\n" for one in hashes)
    return f"{_PROOF_FORMAT}\nindex {index}\n{path}\n{checkpoint}"


class Step(NamedTuple):
    number: int
    holds: bool
    says: str


class Checklist:
    """Once every step holds, its attributes are what the receipt proves."""

    def __init__(self, receipt: Receipt, keys: Collection[PublicKey]) -> None:
        self.receipt, self._keys = receipt, keys
        self.terms: JsonObject | None = None
        self.sites: dict[int, str] = {}
        """For each event that a passkey signed, the origin of the page that it signed on."""

    def steps(self) -> Iterator[Step]:
        """They end at the first that fails."""
        checks: list[Callable[[], str]] = [
            *(self._signed, self._included, self._of_this_action, self._terms, self._policy),
            *(self._passkeys, self._outcome, self._whole),
        ]
        for number, check in enumerate(checks, 1):
            try:
                yield Step(number, True, check())
            except Unproven as fault:
                yield Step(number, False, str(fault))
                return

    def _signed(self) -> str:  # 1
        found = [_PROOF.fullmatch(one.proof) for one in self.receipt.events]
        self._proofs = [*filter(None, found)]
        _require(found and all(found), f"Each event must have a {_PROOF_FORMAT} proof.")
        notes = {proof[3] for proof in self._proofs}
        _require(len(notes) == 1, "The proofs are not all for one checkpoint.")
        self.checkpoint = open_checkpoint(notes.pop(), self._keys)
        origin, size, _ = self.checkpoint
        return f"Your key signed the checkpoint of {origin} at {size:,} events."

    def _included(self) -> str:  # 2
        _, size, root = self.checkpoint
        self.events: list[Leaf] = []
        for place, (one, proof) in enumerate(zip(self.receipt.events, self._proofs, strict=True)):
            index, path, leaf = int(proof[1]), proof[2].split(), one.leaf.encode()
            is_in = merkle.includes(
                root, size, index, merkle.leaf_hash(leaf), [*map(b64decode, path)]
            )
            if not (is_in and (event := read_leaf(leaf))):
                raise Unproven(f"events[{place}] is not in the log, or its proof is false.")
            self.events.append(event)
        return f"Each of the {len(self.events):,} events is in that log."

    def _of_this_action(self) -> str:  # 3
        action_id, last = self.receipt.action_id, 0
        for event in self.events:
            is_its = event.action_id == action_id
            _require(is_its, f"Event {event.seq} is in the log, but is not this action's.")
            _require(event.seq > last, f"Event {event.seq} is repeated or out of order.")
            last = event.seq
        self.proposal, self.story = self.events[0], Story(self.events)
        _require(self.proposal.type == PROPOSED, "The action's proposal is left out.")
        return f"They are all of action {action_id}, in order, from its proposal on."

    def _terms(self) -> str:  # 4
        proposed, text = self.proposal.data["digest"], self.receipt.terms
        for event in self.events:
            if event.type in (*VOTES, GLASS_BROKEN, "policy_allowed"):
                is_for_it = event.data["digest"] == proposed
                _require(is_for_it, f"Event {event.seq} authorizes other terms.")
        _require((text is None) is bool(self.receipt.withheld), "`withheld` is not true of it.")
        if text is None:
            return "Each approval is of the digest that was proposed. The terms are withheld."
        _require(digest(text.encode()) == proposed, "These are not the terms that were proposed.")
        self.terms = msgspec.json.decode(text)
        return "The terms are those that were proposed, and each approval is of them."

    def _policy(self) -> str:  # 5
        is_its = digest(self.receipt.policy.encode()) == self.proposal.data["policy_version"]
        _require(is_its, "This is not the text of the policy that it was proposed under.")
        return "The policy's text is that of the version that it was proposed under."

    def _passkeys(self) -> str:  # 6
        signed = [event for event in self.events if "signature" in event.data]
        given = [digest(encode(one)) for one in self.receipt.signatures]
        are_its = given == [event.data["signature"] for event in signed]
        _require(are_its, "The passkey signatures are not those that the log records.")
        if not signed:
            return "There is no passkey's signature to check."
        from draftgate.audit.assertions import verify_again  # its library is slow to load

        for event, fields in zip(signed, self.receipt.signatures, strict=True):
            purpose = "break_glass" if event.type == GLASS_BROKEN else "approve"
            said = [purpose, event.tenant, event.actor, event.data["digest"]]
            site = verify_again(Signature(**fields), event.data["passkey"], said)
            if site is None:
                raise Unproven(f"The passkey of {event.actor} did not sign this decision.")
            self.sites[event.seq] = site
        return f"Passkeys signed this digest for {', '.join(str(one.actor) for one in signed)}."

    def _outcome(self) -> str:  # 7
        held = [part for part in PARTS if getattr(self.receipt, part) is not None]
        for part in held:
            content = getattr(self.receipt, part).encode()
            found = self.terms and salted(self.terms["salt"], content)
            is_its = found and found == self.story.digests.get(part)
            _require(is_its, f"This is not the {part} that the log records.")
        if not held:
            return "It states no result or evidence."
        return f"The {' and the '.join(held)} {'are' if held[1:] else 'is'} as the log records."

    def _whole(self) -> str:  # 8
        receipt, origin = self.receipt, self.checkpoint.origin
        _require(
            is_vouched(receipt.statement, self._keys, origin, RECEIPT, receipt.digest),
            "This is not the receipt that the gateway made: something is left out or changed.",
        )
        return "The gateway signed that these are all of the action's events so far."


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise Unproven(fault)
