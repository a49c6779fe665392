"""A Slack app: it posts requests with buttons, and keeps them up to date. `slack` takes clicks."""

from collections.abc import Callable

from draftgate.config.notifying import SlackAppSettings
from draftgate.core.people import is_same_email
from draftgate.errors import ConfigError
from draftgate.notify import wording
from draftgate.notify.channel import Channel, Message, Undelivered
from draftgate.notify.channels.slack_api import answer_to, web_client
from draftgate.notify.channels.slack_blocks import ALL_SECTIONS, payload
from draftgate.notify.channels.slack_buttons import blocks_of, handle_of

_NOT_A_MEMBER = ("deleted", "is_bot", "is_restricted", "is_ultra_restricted", "is_stranger")


class SlackApp(Channel):
    limit = ALL_SECTIONS

    def __init__(self, name: str, settings: SlackAppSettings, fill: Callable[[str], str]) -> None:
        self.name, self.settings = name, settings

        def credential(key: str, start: str = "") -> str | None:
            if (given := getattr(settings, key)) is None:
                return None
            if not (value := fill(given).strip()) or not value.startswith(start):
                raise ConfigError(
                    f"{key} must start with {start}." if start else f"{key} is empty."
                )
            return value

        self.client = web_client(settings.api_url, credential("bot_token", "xoxb-") or "")
        self.app_token = credential("app_token", "xapp-")
        self.signing_secret = credential("signing_secret")

    async def check(self) -> None:
        """With the wrong `team`, messages are posted, and every click on them is refused."""
        team = (await answer_to(self.client.auth_test()))["team_id"]
        if team != self.settings.team:
            raise Undelivered(
                f"team is {self.settings.team}, but bot_token belongs to workspace {team}."
            )
        if self.app_token:  # the address that this gets goes unused, so no click is lost to it
            opening = self.client.apps_connections_open(app_token=self.app_token)
            await answer_to(opening, "app_token")

    async def send(self, message: Message) -> str:
        room, content = self.settings.channel, payload(message, blocks_of(message, self.name))
        posted = await answer_to(
            self.client.chat_postMessage(channel=room, parse="none", **content)
        )
        return handle_of(posted["channel"], posted["ts"])

    async def update(self, handle: str, message: Message) -> None:
        room, ts = handle.split()
        # An update cannot switch mrkdwn off for `text`, so that holds none of the agent's words.
        text, blocks = wording.link_label(), blocks_of(message, self.name)
        await answer_to(
            self.client.chat_update(channel=room, ts=ts, parse="none", text=text, blocks=blocks)
        )

    async def member_with(self, email: str) -> str:
        """The id of the full member of this workspace who has proved that the address is theirs."""
        user = (await answer_to(self.client.users_lookupByEmail(email=email)))["user"]
        if user.get("team_id") != self.settings.team or any(map(user.get, _NOT_A_MEMBER)):
            why = f"That account is not a full member of workspace {self.settings.team}"
        elif user.get("is_email_confirmed") is not True or not is_same_email(
            user.get("profile", {}).get("email", ""), email
        ):
            why = "Slack has not confirmed that address"
        else:
            return str(user["id"])
        raise Undelivered(f"{why}. If you trust it, link it by its member id.", is_final=True)
