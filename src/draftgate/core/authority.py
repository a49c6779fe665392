"""What stands in for each review rule: votes, a broken glass, or a standing grant."""

from collections.abc import Collection, Mapping, Sequence

from draftgate.core import quorum
from draftgate.core.action import Action, BrokenGlass, Vote
from draftgate.core.grants import Grant
from draftgate.core.people import Actor, Principal
from draftgate.core.quorum import Requirement


def unmet(action: Action) -> list[Requirement]:
    """By the roles that people held when they acted."""
    glass = action.glass
    return _unmet(action, action.terms.required, action.approvers, glass.roles if glass else ())


def is_voted_through(action: Action) -> bool:
    """Whether people approved it, with no rule, grant or glass standing in for any of them."""
    return bool(action.approvers) and not _unmet(
        action, action.terms.required, action.approvers, ()
    )


def is_enough_alone(actor: Actor, action: Action) -> bool:
    return not quorum.unmet(
        action.terms.required, {actor.name: actor.roles}, action.terms.requester
    )


def unbreakable(actor: Actor, action: Action) -> list[Requirement]:
    """What would still be unmet if this person broke the glass."""
    left = [need for need in action.terms.required if not need.yields_to(actor.roles)]
    return quorum.unmet(left, action.approvers, action.terms.requester, action.unsigned)


def unmet_now(
    action: Action,
    required: Sequence[Requirement],
    people: Mapping[str, Principal],
    grant: Grant | None,
    passkeys: Mapping[str, Collection[str]],
) -> list[Requirement]:
    """By the roles and the passkeys that these people, who are still active, hold now."""
    if grant and grant.meets(required, people.get(grant.by), action.terms.requester):
        return []

    def stands(deed: Vote | BrokenGlass) -> bool:
        # A passkey is removed when it is lost, so what it signed counts for no rule at all.
        is_disowned = deed.signature and deed.signature.passkey not in passkeys.get(deed.by, ())
        return deed.by in people and not is_disowned

    voters = {vote.by: people[vote.by].roles for vote in action.approvals if stands(vote)}
    glass = action.glass
    breaker_roles = people[glass.by].roles if glass and stands(glass) else ()
    return _unmet(action, required, voters, breaker_roles)


def _unmet(
    action: Action,
    required: Sequence[Requirement],
    voters: quorum.Voters,
    breaker_roles: Sequence[str],
) -> list[Requirement]:
    is_signed = bool(action.glass and action.glass.signature)
    left = [
        need
        for need in required
        if not need.yields_to(breaker_roles) or (need.passkey and not is_signed)
    ]
    return quorum.unmet(left, voters, action.terms.requester, action.unsigned)
