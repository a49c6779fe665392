"""The kinds of tool, and the times that they and the target agree on."""

from dataclasses import dataclass

LEASE = 1.0
TIMEOUT = 1.0
SETTLES_WITHIN = 1.0


@dataclass(frozen=True, slots=True)
class Kind:
    label: str
    verifies: bool = False
    settles: bool = False
    idempotent: bool = False

    @property
    def drafts(self) -> bool:
        return self.verifies or self.idempotent


KINDS = {
    "bare": Kind("Bare"),
    "verified": Kind("Verify step", verifies=True),
    "settling": Kind("Verify step, `settles_within`", verifies=True, settles=True),
    "keyed": Kind("Idempotent", idempotent=True),
    "keyed_verified": Kind("Idempotent, verify step", verifies=True, idempotent=True),
    "keyed_settling": Kind(
        "Idempotent, verify step, `settles_within`", verifies=True, settles=True, idempotent=True
    ),
}
