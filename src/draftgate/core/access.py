"""Who may see an action, and who may do what to it."""

from collections.abc import Callable, Collection
from dataclasses import replace

from draftgate.core.action import Action
from draftgate.core.commands import (
    Amend,
    Approve,
    ApproveAlike,
    BreakGlass,
    Cancel,
    CloseReview,
    Execute,
    MarkDone,
    Reject,
    Reopen,
    Request,
    Resolve,
    Retry,
    Reveal,
    Take,
    Undo,
    Veto,
    Withdraw,
)
from draftgate.core.people import ADMIN, AUDITOR, Actor
from draftgate.errors import Forbidden, NotFound, Problem, RolesLapsed, SelfApproval

Standing = Callable[[Actor, Action], bool]


def is_owner(actor: Actor, action: Action) -> bool:
    """The requester, or the agent that proposed it while acting for the same person."""
    terms = action.terms
    return actor.requester.name == terms.requester and actor.agent in (None, terms.agent)


def is_proposer(actor: Actor, action: Action) -> bool:
    return is_owner(actor, action) and actor.agent == action.terms.agent


def is_requester(actor: Actor, action: Action) -> bool:
    return actor.agent is None and is_owner(actor, action)


def is_approver(actor: Actor, action: Action) -> bool:
    terms = action.terms
    return actor.agent is None and any(
        need.fits(actor.name, actor.roles, terms.requester) for need in terms.required
    )


def may_vote(actor: Actor, action: Action) -> bool:
    terms = action.terms
    return actor.agent is None and any(
        need.counts(actor.name, actor.roles, terms.requester) for need in terms.required
    )


def has_voted(actor: Actor, action: Action) -> bool:
    return any(vote.by == actor.name for vote in action.votes)


def is_editor(actor: Actor, action: Action) -> bool:
    return any(edit.by == actor.name for edit in action.terms.edits)


def is_on_call(actor: Actor, action: Action) -> bool:
    return any(need.yields_to(actor.roles) for need in action.terms.required)


def is_reviewer(actor: Actor, action: Action) -> bool:
    has_broken = action.glass and action.glass.by == actor.name
    is_party = has_broken or is_owner(actor, action) or is_editor(actor, action)
    return not is_party and (is_approver(actor, action) or is_admin(actor, action))


def is_admin(actor: Actor, action: Action) -> bool:
    return ADMIN in actor.roles


def is_rejecter(actor: Actor, action: Action) -> bool:
    return action.rejection is not None and action.rejection.by == actor.name


def sees_everything(actor: Actor) -> bool:
    return ADMIN in actor.roles or AUDITOR in actor.roles


def may_see(actor: Actor, action: Action) -> bool:
    is_concerned = (
        is_owner(actor, action)
        or is_approver(actor, action)
        or sees_everything(actor)
        or is_on_call(actor, action)
        or is_editor(actor, action)
    )
    return is_concerned and actor.may_use(action.terms.tool)


_ANYONE_CONCERNED = (
    "the requester in person, an approver or an admin",
    (is_requester, is_approver, is_admin),
)
WHO_MAY: dict[type[Request], tuple[str, tuple[Standing, ...]]] = {
    Approve: ("a person whom its rules name", (may_vote,)),
    ApproveAlike: ("a person whom its rules name", (may_vote,)),
    Amend: ("the requester in person or an approver", (is_requester, is_approver)),
    BreakGlass: ("a person with a role that its rules name for that", (is_on_call,)),
    Reveal: ("an approver", (is_approver, is_on_call)),
    CloseReview: ("an approver or an admin who had no part in it", (is_reviewer,)),
    Withdraw: ("a person who has voted", (has_voted,)),
    Veto: ("an approver or an admin", (is_approver, is_admin)),
    Reject: ("an approver or an admin", (is_approver, is_admin)),
    Cancel: ("the requester, its agent or an admin", (is_owner, is_admin)),
    Execute: ("the requester or its agent", (is_owner,)),
    Take: ("the caller that proposed it", (is_proposer,)),
    Retry: ("the requester, its agent or an approver", (is_owner, is_approver)),
    Reopen: ("the person who rejected it, or an admin,", (is_rejecter, is_admin)),
    Resolve: ("an approver or an admin", (is_approver, is_admin)),
    Undo: _ANYONE_CONCERNED,
    MarkDone: _ANYONE_CONCERNED,
}
_DEEDS: dict[type[Request], str] = {
    ApproveAlike: "allow actions like this one",
    BreakGlass: "break the glass",
    Reveal: "see its sensitive values",
    CloseReview: "close this review",
    Withdraw: "take a vote back",
    MarkDone: "mark this action done",
}


def may(actor: Actor, request: type[Request], action: Action) -> bool:
    for standing in WHO_MAY[request][1]:  # noqa: SIM110, for a generator takes twice as long
        if standing(actor, action):
            return True
    return False


def must_sign(actor: Actor, request: type[Request], action: Action) -> bool:
    """Whether it would count for a rule that asks for a passkey, or let its action run again."""
    asking = (need for need in action.terms.required if need.passkey)
    if request is Resolve:
        return any(asking)
    if request is BreakGlass:
        return any(need.yields_to(actor.roles) for need in asking)
    return any(need.counts(actor.name, actor.roles, action.terms.requester) for need in asking)


def unseen(actor: Actor, action: Action) -> Problem:
    """What to tell someone who may not see it."""
    return RolesLapsed() if may_see(_renewed(actor), action) else NotFound()


def lacking(actor: Actor, roles: Collection[str], detail: str) -> Problem:
    """What to tell someone who holds none of these roles."""
    return RolesLapsed() if {*roles} & {*actor.principal.lapsed} else Forbidden(detail)


def _renewed(actor: Actor) -> Actor:
    return replace(actor, principal=actor.principal.renewed())


def refusal(request: Request, action: Action) -> Problem | None:
    """Why this caller may not make this request, if they may not."""
    actor = request.by
    if not may_see(actor, action):
        return unseen(actor, action)
    if may(actor, type(request), action):
        return None
    if may(_renewed(actor), type(request), action):
        return RolesLapsed()
    if isinstance(request, Approve) and actor.agent is None and is_owner(actor, action):
        return SelfApproval()
    if isinstance(request, Approve) and is_editor(actor, action) and is_approver(actor, action):
        return SelfApproval(
            "You changed more than its rules let an approver change, so someone else must approve."
        )
    if isinstance(request, Resolve) and not action.terms.required:
        return Forbidden(
            "A rule allowed this action, so only an admin may resolve it. "
            "`draftgate user add NAME --role admin` makes one."
        )
    deed = _DEEDS.get(type(request), f"{request.verb} this action")
    return Forbidden(f"Only {WHO_MAY[type(request)][0]} may {deed}.")
