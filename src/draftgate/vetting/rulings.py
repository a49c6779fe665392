"""What policy made of a call, in a form that can be compared and shown."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, Self

from draftgate.canonical import JsonObject
from draftgate.contract.spelling import spell_duration
from draftgate.core.action import Action
from draftgate.core.policy import Verdict
from draftgate.core.quorum import Requirement
from draftgate.states import Decision

_OF_WHOM = ("quorum", "distinct")
# Taken from the record, so that a key which rules gain is compared too.
EXTRAS = tuple(
    key
    for key in Requirement.__struct_fields__
    if key not in ("rule", "roles", "authors", *_OF_WHOM)
)
_OF_A_REQUIREMENT = (*_OF_WHOM, *EXTRAS)
_OF_A_CALL = ("expires_in", "delay", "use_within", "over_budget", "by_hand")
_PLAIN = Requirement("", ())


@dataclass(frozen=True, slots=True)
class Ruling:
    decision: Decision | Literal["refuse"]
    """`refuse` is for a tool that is not served, which gives no action at all."""
    rules: tuple[str, ...] = ()
    required: tuple[Requirement, ...] = ()
    expires_in: timedelta | None = None
    delay: timedelta | None = None
    use_within: timedelta | None = None
    over_budget: tuple[str, ...] = ()
    by_hand: bool = False
    error: str | None = None

    @classmethod
    def of(cls, judged: Verdict | Action, by_hand: bool = False) -> Self:
        if isinstance(judged, Verdict):
            it: Any = judged
            lifetime = judged.lifetime
        else:
            it = judged.terms
            lifetime, by_hand = it.expires_at - it.created_at, it.by_hand
        if it.decision == "deny":
            return cls("deny", it.rules, error=judged.error)
        times = (lifetime, it.delay, it.use_within)
        return cls(it.decision, it.rules, it.required, *times, it.over_budget, by_hand)

    def changes_to(self, new: "Ruling") -> list[str]:
        """What is different for anyone. The names and the order of rules are not."""
        if self.decision != new.decision:
            return ["decision"]
        has_others = self._approvers() != new._approvers()
        return [
            *(["approvers"] if has_others else []),
            *(
                key
                for key in _OF_A_REQUIREMENT
                if self._asked(key, has_others) != new._asked(key, has_others)
            ),
            *(key for key in _OF_A_CALL if _unordered(self, key) != _unordered(new, key)),
        ]

    def as_json(self) -> JsonObject:
        required = [
            {key: getattr(need, key) for key in ("rule", "roles", *_OF_A_REQUIREMENT)}
            for need in self.required
        ]
        shown = {key: getattr(self, key) for key in ("decision", "rules", *_OF_A_CALL, "error")}
        return {
            key: spell_duration(value) if isinstance(value, timedelta) else value
            for key, value in shown.items()
        } | {"required": required}

    def _approvers(self) -> set[frozenset[str]]:
        return {frozenset(need.roles) for need in self.required}

    def _asked(self, key: str, of_anyone: bool) -> list[tuple[list[str], Any]]:
        return sorted(
            ([] if of_anyone else sorted(need.roles), _unordered(need, key))
            for need in self.required
            if getattr(need, key) != getattr(_PLAIN, key)
        )


def _unordered(owner: object, key: str) -> Any:
    value = getattr(owner, key)
    return sorted(value) if isinstance(value, tuple) else value
