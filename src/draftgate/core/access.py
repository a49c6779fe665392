"""Who may see an action, and who may do what to it."""

from collections.abc import Callable

from draftgate.core.action import Action
from draftgate.core.commands import (
    Approve,
    Cancel,
    Execute,
    Reject,
    Reopen,
    Request,
    Resolve,
    Retry,
    Undo,
)
from draftgate.core.people import ADMIN, AUDITOR, Actor
from draftgate.errors import Forbidden, NotFound, Problem, SelfApproval

Standing = Callable[[Actor, Action], bool]


def is_owner(actor: Actor, action: Action) -> bool:
    """The requester, or the agent that proposed it while acting for the same person."""
    terms = action.terms
    return actor.requester.name == terms.requester and actor.agent in (None, terms.agent)


def is_requester(actor: Actor, action: Action) -> bool:
    return actor.agent is None and is_owner(actor, action)


def is_approver(actor: Actor, action: Action) -> bool:
    terms = action.terms
    return actor.agent is None and any(
        need.fits(actor.name, actor.roles, terms.requester) for need in terms.required
    )


def is_admin(actor: Actor, action: Action) -> bool:
    return ADMIN in actor.roles


def is_rejecter(actor: Actor, action: Action) -> bool:
    return action.rejection is not None and action.rejection.by == actor.name


def sees_everything(actor: Actor) -> bool:
    return ADMIN in actor.roles or AUDITOR in actor.roles


def may_see(actor: Actor, action: Action) -> bool:
    return is_owner(actor, action) or is_approver(actor, action) or sees_everything(actor)


WHO_MAY: dict[type[Request], tuple[str, tuple[Standing, ...]]] = {
    Approve: ("a person whom its rules name", (is_approver,)),
    Reject: ("an approver or an admin", (is_approver, is_admin)),
    Cancel: ("the requester, its agent or an admin", (is_owner, is_admin)),
    Execute: ("the requester or its agent", (is_owner,)),
    Retry: ("the requester, its agent or an approver", (is_owner, is_approver)),
    Reopen: ("the person who rejected it, or an admin,", (is_rejecter, is_admin)),
    Resolve: ("an approver or an admin", (is_approver, is_admin)),
    Undo: (
        "the requester in person, an approver or an admin",
        (is_requester, is_approver, is_admin),
    ),
}


def may(actor: Actor, request: type[Request], action: Action) -> bool:
    return any(standing(actor, action) for standing in WHO_MAY[request][1])


def refusal(request: Request, action: Action) -> Problem | None:
    """Why this caller may not make this request, if they may not."""
    actor = request.by
    if not may_see(actor, action):
        return NotFound()
    if may(actor, type(request), action):
        return None
    if isinstance(request, Approve) and actor.agent is None and is_owner(actor, action):
        return SelfApproval()
    if isinstance(request, Resolve) and not action.terms.required:
        return Forbidden(
            "A rule allowed this action, so only an admin may resolve it. "
            "`draftgate user add NAME --role admin` makes one."
        )
    return Forbidden(f"Only {WHO_MAY[type(request)][0]} may {request.verb} this action.")
