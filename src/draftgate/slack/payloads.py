"""Reading a click from Slack's `block_actions` payload."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from draftgate.core.people import Account
from draftgate.gateway.clicks import Click
from draftgate.notify.channels.slack_buttons import Shown, Verb

# Both may end up in the audit log.
_Id = Annotated[str, msgspec.Meta(pattern=r"\A[A-Z0-9]{2,32}\Z")]
_Time = Annotated[str, msgspec.Meta(pattern=r"\A[0-9.]{1,32}\Z")]


class Delivery(NamedTuple):
    click: Click
    clicked_at: str
    response_url: str

    @property
    def key(self) -> tuple[Click, str]:
        """The same if Slack delivers one click twice."""
        return self.click, self.clicked_at


class _Team(msgspec.Struct):
    id: _Id


class _User(msgspec.Struct):
    id: _Id
    team_id: _Id | None = None
    """In a shared channel, it may be another than the message's."""


class _Container(msgspec.Struct):
    type: Literal["message"]
    channel_id: _Id
    message_ts: _Time


class _Button(msgspec.Struct):
    action_id: Verb
    value: str
    action_ts: _Time


class _Payload(msgspec.Struct):
    type: Literal["block_actions"]
    team: _Team
    user: _User
    container: _Container
    actions: tuple[_Button]
    response_url: str = ""


def read(payload: Any) -> Delivery | None:
    """None if it is not a click on a button like ours."""
    try:
        given = msgspec.convert(payload, _Payload)
    except msgspec.ValidationError:
        return None
    (button,), user = given.actions, given.user
    if (shown := Shown.parse(button.value)) is None:
        return None
    click = Click(
        verb=button.action_id,
        shown=shown,
        account=Account("slack", user.team_id or given.team.id, user.id),
        team=given.team.id,
        room=given.container.channel_id,
        message_ts=given.container.message_ts,
    )
    return Delivery(click, button.action_ts, given.response_url)
