"""What stands in for each review rule: votes, a broken glass, or a standing grant."""

from collections.abc import Mapping, Sequence

from draftgate.core import quorum
from draftgate.core.action import Action
from draftgate.core.grants import Grant
from draftgate.core.people import Principal
from draftgate.core.quorum import Requirement


def unmet(action: Action) -> list[Requirement]:
    """By the roles that people held when they acted."""
    glass = action.glass
    return _unmet(action, action.terms.required, action.approvers, glass.roles if glass else ())


def unmet_now(
    action: Action,
    required: Sequence[Requirement],
    people: Mapping[str, Principal],
    grant: Grant | None,
) -> list[Requirement]:
    """By the roles that these people, who are still active, hold now."""
    if grant and grant.meets(required, people.get(grant.by), action.terms.requester):
        return []
    voters = {name: people[name].roles for name in action.approvers if name in people}
    breaker = people.get(action.glass.by) if action.glass else None
    return _unmet(action, required, voters, breaker.roles if breaker else ())


def _unmet(
    action: Action,
    required: Sequence[Requirement],
    voters: quorum.Voters,
    breaker_roles: Sequence[str],
) -> list[Requirement]:
    left = [need for need in required if not need.yields_to(breaker_roles)]
    return quorum.unmet(left, voters, action.terms.requester)
