"""Telling someone, and nobody else, why their click did not count."""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta
from functools import partial

import httpx2
import msgspec

from draftgate import errors
from draftgate.config.notifying import SlackAppSettings
from draftgate.core.people import Account
from draftgate.languages import N_, speaking
from draftgate.languages import gettext as _
from draftgate.notify.channel import Undelivered, guarded
from draftgate.notify.channels.posting import Endpoint
from draftgate.notify.channels.slack_blocks import escape
from draftgate.notify.channels.slack_buttons import OBSTACLES
from draftgate.slack.payloads import Delivery

log = logging.getLogger(__name__)

_TRIES = 3  # a `response_url` takes five
_PAUSE, _LONGEST_PAUSE = timedelta(seconds=1), timedelta(minutes=1)

_NOT_YOURS = N_("You are not one of the people who may decide this request.")
_IS_OVER = N_("This request no longer waits for a decision. The inbox shows what became of it.")
_HAS_EXPIRED = N_("This request has expired, and nothing ran.")
_OTHERWISE = N_("Your click did not count (%(code)s). Open the request in the inbox.")
# By the gateway's reason, or its problem's code. A problem's own text may quote an agent.
_WORDS: dict[str, str] = {
    **{str(why): words for why, words in OBSTACLES.items()},
    "elsewhere": N_("This request cannot be decided from here. Open it in the inbox."),
    "not_linked": N_(
        "Your Slack account is not linked to anyone in draftgate, so your click did not count. "
        "Whoever runs the gateway can link it: member %(member)s in workspace %(team)s."
    ),
    "disabled": N_("Your access to draftgate is disabled, so your click did not count."),
    "has_voted": N_("Your decision is already recorded. It counts once."),
    "has_withdrawn": N_("You have taken your vote back. To vote again, use the updated message."),
    "unknown_message": N_("This button is not valid. Open the request in the inbox."),
    "unknown_action": N_(
        "This gateway does not know that request, so your click did not count. "
        "Tell whoever runs it."
    ),
    "expired": _HAS_EXPIRED,
    "not_pending": _IS_OVER,
    errors.ApprovalExpired.code: _HAS_EXPIRED,
    errors.AlreadyDecided.code: _IS_OVER,
    errors.Forbidden.code: _NOT_YOURS,
    errors.NotFound.code: _NOT_YOURS,
    errors.RolesLapsed.code: N_(
        "The roles from your groups have lapsed, so your click did not count. "
        "Sign in to the inbox again, and then click again."
    ),
    errors.SelfApproval.code: N_(
        "You requested or amended this action, so someone else must approve it."
    ),
    errors.Unavailable.code: N_(
        "The gateway could not confirm your click. Clicking again is safe."
    ),
}


async def tell(
    settings: SlackAppSettings, delivery: Delivery, why: str, stopping: asyncio.Event
) -> None:
    if not _is_on(delivery.response_url, settings.hooks_url):
        log.warning("A click's response_url is not on %s, and is not used.", settings.hooks_url)
        return
    with speaking(settings.language):
        text = _words(why, delivery.click.account)
    # Unless it is told not to, Slack puts the reply in the request's place, for everyone.
    reply = {"text": escape(text), "response_type": "ephemeral", "replace_original": False}
    endpoint = Endpoint(delivery.response_url, lambda status: status < 500 and status != 429)
    post = partial(endpoint.post, msgspec.json.encode(reply))
    try:
        for left in reversed(range(_TRIES)):
            try:
                await guarded(post, settings.language)
                return
            except Undelivered as failure:
                pause = failure.retry_after or _PAUSE
                may_retry = left and not failure.is_final and pause <= _LONGEST_PAUSE
                if not (may_retry and await _outlasts(pause, stopping)):
                    log.warning("The reply to a click in Slack was not delivered. %s", failure)
                    return
    finally:
        await endpoint.close()


def _words(why: str, account: Account) -> str:
    facts = {"code": why, "member": account.subject, "team": account.issuer}
    return _(_WORDS.get(why, _OTHERWISE)) % facts


def _is_on(url: str, origin: str) -> bool:
    """By the parser that will send it. `Endpoint` follows no redirect."""
    try:
        given, ours = httpx2.URL(url), httpx2.URL(origin)
    except (httpx2.InvalidURL, ValueError):
        return False
    return (given.scheme, given.userinfo, given.netloc) == (ours.scheme, b"", ours.netloc)


async def _outlasts(pause: timedelta, stopping: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(stopping.wait(), pause.total_seconds())
    return not stopping.is_set()
