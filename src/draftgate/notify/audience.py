"""Whether a notice still holds when its turn comes, and whom it concerns."""

from collections.abc import Iterable

from draftgate.core import access
from draftgate.core.action import Action
from draftgate.core.people import Actor, Principal
from draftgate.states import State
from draftgate.store.outbox import Notice

# Whoever reads a shared channel. It holds no role, and nobody can have its name.
ROOM = Principal("", "person")


def still_holds(notice: Notice, action: Action) -> bool:
    match notice.kind:
        case "requested" | "reminder":
            return action.state is State.PENDING
        case "unknown":
            return action.state is State.UNKNOWN and action.attempt == notice.attempt
        case "outcome":
            return action.state is notice.state  # a later one has a notice of its own
    return True


def may_be_told(person: Principal | None, action: Action) -> bool:
    if person is None or person is ROOM:
        return person is ROOM
    return person.active and access.may_see(Actor(person, person), action)


def concerned(notice: Notice, action: Action, everyone: Iterable[Principal]) -> list[Principal]:
    """By the roles that they hold now."""
    able = [
        Actor(one, one) for one in everyone if one.kind == "person" and may_be_told(one, action)
    ]

    def having(standing: access.Standing) -> list[Principal]:
        return [one.principal for one in able if standing(one, action)]

    match notice.kind:
        case "requested" | "reminder":
            return [one for one in having(access.may_vote) if one.name not in action.approvers]
        case "outcome":
            return having(access.is_requester)
        case "glass_broken":
            breaker = action.glass and action.glass.by
            approvers = [one for one in having(access.is_approver) if one.name != breaker]
            return approvers or having(access.is_reviewer)
    return having(access.is_approver) or having(access.is_admin)
