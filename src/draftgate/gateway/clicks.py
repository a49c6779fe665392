"""A click in Slack. It becomes a vote, which is judged like any other, only if:

1. it comes from the workspace and the room of a channel that serves the action's tenant;
2. the account is linked, in that tenant, to an active person;
3. that person has not cast this vote already, and the action is pending;
4. they have taken no vote back since the message was drawn, or a redelivery would restore it;
5. the gateway itself posted that message, for that action and digest;
6. Slack can still show the action whole.

A refusal is audited. The event names the account only if the channel serves the action's tenant,
for one tenant learns nothing of another's people.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from draftgate import errors
from draftgate.config.notifying import SlackAppSettings
from draftgate.core.action import Action, Event
from draftgate.core.people import Account, Actor, Caller
from draftgate.core.transitions import as_of
from draftgate.gateway.applying import stored
from draftgate.gateway.gateway import Gateway
from draftgate.gateway.presenting import action_view
from draftgate.identity.links import linked
from draftgate.languages import speaking
from draftgate.notify import wording
from draftgate.notify.audience import ROOM
from draftgate.notify.channels.slack_blocks import ALL_SECTIONS, fitted
from draftgate.notify.channels.slack_buttons import Obstacle, Shown, Verb, handle_of, obstacle
from draftgate.notify.routing import sole_id
from draftgate.states import State
from draftgate.store.batch import Batch

Reason = (
    Literal["elsewhere", "not_linked", "disabled", "has_voted", "has_withdrawn"]
    | Literal["expired", "not_pending", "unknown_action", "unknown_message"]
    | Obstacle
)
_CODES: dict[Reason | None, str] = {
    "not_linked": errors.Unauthenticated.code,
    "disabled": errors.Unauthenticated.code,
    "expired": errors.ApprovalExpired.code,
    "not_pending": errors.AlreadyDecided.code,
    "has_withdrawn": errors.ApprovalMismatch.code,
    "unknown_message": errors.ApprovalMismatch.code,
    "needs_passkey": errors.PasskeyRequired.code,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Click:
    """Slack vouches for all of it but `shown`."""

    verb: Verb
    shown: Shown
    account: Account
    team: str
    room: str
    message_ts: str


class _Finding(NamedTuple):
    name: str | None
    against: Reason | None


async def decide(
    gateway: Gateway, settings: SlackAppSettings | None, click: Click
) -> Reason | None:
    """Why the click is no vote, if so. A vote that is refused raises, as through any door.

    There are no `settings` if the button names no channel of the app that it came through.
    """
    shown = click.shown
    is_served = settings is not None and shown.tenant in settings.tenants
    if not (
        settings and is_served and (click.team, click.room) == (settings.team, settings.channel)
    ):
        if await gateway.store.read(shown.tenant, lambda batch: batch.actions.get(shown.action_id)):
            audit = partial(_audit, click, None, "elsewhere", names_account=is_served)
            await gateway.store.write(shown.tenant, audit)
        return "elsewhere"
    # Beside the writer, for laying out a large action takes time. The vote checks its part again.
    examine = partial(_examine, settings=settings, click=click, url=gateway.url)
    name, against = await gateway.store.search(shown.tenant, examine)
    if name and not against:
        caller = Caller(name, tenant=shown.tenant)
        if click.verb == "approve":
            await gateway.approve(caller, shown.action_id, digest=shown.digest)
        else:
            await gateway.reject(caller, shown.action_id)
    elif against not in ("has_voted", "unknown_action"):  # a repeat leaves no event, at any door
        await gateway.store.write(shown.tenant, partial(_audit, click, name, against))
    return against


def _examine(batch: Batch, settings: SlackAppSettings, click: Click, url: str) -> _Finding:
    shown = click.shown
    if (action := batch.actions.get(shown.action_id)) is None:
        return _Finding(None, "unknown_action")
    action = as_of(action, batch.now)
    if (person := linked(batch, click.account)) is None:
        return _Finding(None, "not_linked")
    found = partial(_Finding, person.name)
    if not person.active:
        return found("disabled")
    if _has_voted(action, click.verb, person.name):
        return found("has_voted")
    if action.state is not State.PENDING:
        return found("expired" if action.state is State.EXPIRED else "not_pending")
    since = [(vote.by, vote.decision) for vote in action.votes[shown.votes :]]
    if (person.name, "withdraw") in since:
        return found("has_withdrawn")
    posted = batch.outbox.get(sole_id(action.id, shown.channel, "posted"))
    ours = [handle for _, handle in posted.handles] if posted else []
    if handle_of(click.room, click.message_ts) not in ours or shown.digest != action.digest:
        return found("unknown_message")
    return found(_obstacle(batch, settings, action, url))


def _has_voted(action: Action, verb: Verb, name: str) -> bool:
    if verb == "reject":
        return action.rejection is not None and action.rejection.by == name
    return name in action.approvers and not action.code


def _obstacle(
    batch: Batch, settings: SlackAppSettings, action: Action, url: str
) -> Obstacle | None:
    """As an update would find it now."""
    view = action_view(action, Actor(ROOM, ROOM), batch.now, url)
    with speaking(settings.language):
        _, is_whole = fitted(wording.about("changed", view, ALL_SECTIONS).sections)
    return obstacle(view, is_whole)


def _audit(
    click: Click, name: str | None, reason: Reason | None, batch: Batch, names_account: bool = True
) -> None:
    code = _CODES.get(reason, errors.Forbidden.code)
    facts = {"code": code, "reason": reason, **(click.account._asdict() if names_account else {})}
    event = Event(f"{click.verb}_refused", name, facts)
    batch.record([event], stored(batch, click.shown.action_id))
