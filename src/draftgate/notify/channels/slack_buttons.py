"""Approve and Reject in Slack: when a message has them, and what they carry."""

import re
from typing import Literal, NamedTuple, Self

from draftgate.canonical import encode
from draftgate.languages import N_
from draftgate.languages import gettext as _
from draftgate.notify.channel import Message
from draftgate.notify.channels.slack_blocks import Block, layout, plain_text
from draftgate.states import MASK, State
from draftgate.views import ActionView

Verb = Literal["approve", "reject"]
Obstacle = Literal["needs_passkey", "is_sensitive", "is_too_long"]

OBSTACLES: dict[Obstacle, str] = {
    "needs_passkey": N_("This request needs a passkey, so it is decided only in the inbox."),
    "is_sensitive": N_("This request has sensitive values, so it is decided only in the inbox."),
    "is_too_long": N_("This request is too long for Slack, so it is decided only in the inbox."),
}
_VALUE = re.compile(r"([\w-]{1,64}) ([\w-]{1,63}) (\w{1,64}) ([\w:]{1,128}) (\d{1,9})", re.ASCII)


class Shown(NamedTuple):
    """What a message showed. It comes back as its button's value, and is only a claim."""

    channel: str
    """By its name in the config."""
    tenant: str
    action_id: str
    digest: str
    votes: int
    """How many had been cast or taken back."""

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def parse(cls, value: str) -> Self | None:
        found = _VALUE.fullmatch(value)
        return cls(found[1], found[2], found[3], found[4], int(found[5])) if found else None


def handle_of(room: str, ts: str) -> str:
    """What the outbox knows a message by."""
    return f"{room} {ts}"


def obstacle(action: ActionView, is_whole: bool) -> Obstacle | None:
    """Why Slack cannot decide it. This is asked for each post and update, and on each click."""
    if any(need.passkey for need in action.required):
        return "needs_passkey"
    # A draft step may drop a sensitive field, and its value still be masked in what is shown.
    drafted = [action.input, action.summary, action.changes, action.scope, action.sends_to]
    if action.masked or action.must_reveal or MASK.encode() in encode(drafted):
        return "is_sensitive"
    return None if is_whole else "is_too_long"


def blocks_of(message: Message, channel: str) -> list[Block]:
    (blocks, is_whole), action = layout(message), message.action
    if action is None or action.state is not State.PENDING:
        return blocks
    if why := obstacle(action, is_whole):
        return [*blocks, {"type": "context", "elements": [plain_text(_(OBSTACLES[why]))]}]
    shown = Shown(channel, action.tenant, action.id, action.digest, len(action.approvals))
    buttons = [
        _button("approve", _("Approve"), "primary", shown),
        _button("reject", _("Reject"), "danger", shown),
    ]
    # Without `expand`, Slack may fold the end of a section behind "see more".
    unfolded = (one | {"expand": True} if one["type"] == "section" else one for one in blocks)
    return [*unfolded, {"type": "actions", "elements": buttons}]


def _button(verb: Verb, label: str, style: str, shown: Shown) -> Block:
    return {
        "type": "button",
        "action_id": verb,
        "text": plain_text(label),
        "style": style,
        "value": str(shown),
    }
