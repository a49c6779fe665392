"""Whose votes count towards which review rule."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations

from msgspec import Struct

from draftgate.core.people import REQUESTER

Voters = Mapping[str, Collection[str]]  # each person's roles


class Requirement(Struct, frozen=True, omit_defaults=True):
    """What one review rule asks for: `quorum` people who each hold any of `roles`."""

    rule: str
    roles: tuple[str, ...]
    quorum: int = 1
    distinct: bool = False
    """Whether its voters count for no other rule."""
    may_lower: tuple[str, ...] = ()
    may_edit: tuple[str, ...] = ()
    break_glass: tuple[str, ...] = ()
    grants: bool = False
    authors: tuple[str, ...] = ()
    """Editors who changed more than it lets them, and so do not count."""
    passkey: bool = False
    """Whether only a signed vote, or a signed break-glass, counts."""

    def counts(self, name: str, roles: Collection[str], requester: str) -> bool:
        return name not in self.authors and self.fits(name, roles, requester)

    def yields_to(self, roles: Collection[str]) -> bool:
        """Whether someone with these roles may break the glass."""
        return bool(self.break_glass) and _overlap(self.break_glass, roles)

    def fits(self, name: str, roles: Collection[str], requester: str) -> bool:
        if name == requester:
            return REQUESTER in self.roles
        return _overlap(self.roles, roles)


def _overlap(roles: Collection[str], others: Collection[str]) -> bool:
    return not {*roles}.isdisjoint(others)


def count(
    required: Sequence[Requirement], voters: Voters, requester: str, unsigned: Collection[str] = ()
) -> list[list[str]]:
    """Who counts towards each requirement, shared out so that as many votes count as can."""
    fitting = [
        [
            name
            for name, roles in voters.items()
            if need.counts(name, roles, requester) and not (need.passkey and name in unsigned)
        ]
        for need in required
    ]
    if not any(need.distinct for need in required):
        return fitting

    def counted(share: list[list[str]]) -> int:
        return sum(
            min(len(names), need.quorum) for names, need in zip(share, required, strict=True)
        )

    ceiling, best = counted(fitting), [list[str]() for _ in required]
    for share in _shares(required, fitting, 0):
        best = max(best, share, key=counted)
        if counted(best) == ceiling:
            break
    return best


def unmet(
    required: Sequence[Requirement], voters: Voters, requester: str, unsigned: Collection[str] = ()
) -> list[Requirement]:
    share = count(required, voters, requester, unsigned)
    return [need for need, names in zip(required, share, strict=True) if len(names) < need.quorum]


def _shares(
    required: Sequence[Requirement], free: list[list[str]], index: int
) -> Iterator[list[list[str]]]:
    """Every way to give the distinct requirements, from `index` on, voters of their own."""
    if index == len(required):
        yield free
    elif not required[index].distinct:
        yield from _shares(required, free, index + 1)
    else:
        for taken in combinations(free[index], min(required[index].quorum, len(free[index]))):
            rest = [[name for name in names if name not in taken] for names in free]
            rest[index] = list(taken)
            yield from _shares(required, rest, index + 1)
