"""`[channels.NAME]`: where notices go. `${NAME}` in a credential is filled in on opening."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, ClassVar, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from draftgate.config.sections import Section, Tenants
from draftgate.core.durations import Duration, parse_duration
from draftgate.core.lint import suggest
from draftgate.core.people import DEFAULT_TENANT
from draftgate.core.policy import BY_HAND_RULE, DEFAULT_RULE, REPEAT_RULE
from draftgate.languages import Language
from draftgate.states import LOOPBACK

Topic = Literal["requested", "reminder", "glass_broken", "unknown", "outcome"]

Credential = Annotated[str, Field(min_length=1, repr=False)]
Names = Annotated[list[str], Field(min_length=1)]

SLACK_TEAM = "[TE][A-Z0-9]{2,30}"
_HOST = r"[\w.-]+|([0-9A-Fa-f]*:){2,7}[0-9A-Fa-f.]*(%\w+)?"  # a name, or an IP address


class ChannelSettings(Section):
    edits: ClassVar[bool] = False
    """Whether its messages are brought up to date when votes or the state change."""

    type: str
    """The kind of channel, which decides its other keys."""
    rules: Names | None = None
    """Only actions that one of these rules or budgets decided, by default any."""
    tools: Names | None = None
    """Only actions of these tools, as names or globs, by default any."""
    tenants: Tenants = [DEFAULT_TENANT]
    """The tenants that it serves."""
    notices: list[Topic] = list(get_args(Topic))
    """The kinds of notice that it sends."""
    language: Language = "en"
    """The language of its messages."""
    remind_before: Duration = parse_duration("10m")
    """How long before an action expires its reminder is due."""
    burst: int = Field(default=10, ge=0)
    """How many notices of one kind go out in a minute before the rest are summarised, or 0 for no
    limit."""

    @model_validator(mode="after")
    def _has_no_stray_variable(self) -> Self:
        """Only a credential, which is a field kept out of the `repr`, is filled in."""
        for key, value in self:
            if type(self).model_fields[key].repr and "${" in str(value):
                raise ValueError(f"${{NAME}} is filled in only in credentials. Write {key} out")
        return self


class PostingSettings(ChannelSettings):
    url: Credential
    allow_http: bool = False
    """Whether `url` may be `http://` off localhost, where the network can read each notice."""

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        if "${" not in self.url:
            self.private(self.url)
        return self

    def private(self, url: str) -> str:
        """The URL, filled in, if nobody on the way can read the parameters in a notice."""
        parts = urlsplit(url.strip())
        if parts.scheme == "http" and parts.hostname not in LOOPBACK and not self.allow_http:
            raise ValueError(
                "url must start with https://, for a notice holds an action's parameters. On a "
                "network that you trust, set allow_http = true"
            )
        return url


class SlackWebhookSettings(PostingSettings):
    type: Literal["slack_webhook"]
    url: Credential
    """The URL of Slack's incoming webhook, usually as `${NAME}`."""


class SlackAppSettings(ChannelSettings):
    edits: ClassVar[bool] = True

    type: Literal["slack_app"]
    team: str
    """The workspace's id, as in `T0123ABCD`."""
    channel: str
    """The Slack channel's id, as in `C0123ABCD`."""
    bot_token: Credential
    """The `xoxb-` token, usually as `${NAME}`."""
    app_token: str | None = Field(default=None, repr=False)
    """The `xapp-` token, with which clicks come over Socket Mode, usually as `${NAME}`."""
    signing_secret: str | None = Field(default=None, repr=False)
    """In place of `app_token`, the secret with which clicks come over HTTP."""
    api_url: str = "https://slack.com/api/"
    """Where Slack's Web API is."""
    hooks_url: str = "https://hooks.slack.com"
    """The only host to which the reply to a click may go."""
    # The request's own message shows the outcome.
    notices: list[Topic] = [one for one in get_args(Topic) if one != "outcome"]

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if not re.fullmatch(SLACK_TEAM, self.team):
            raise ValueError("team must be the workspace's id, as in T0123ABCD")
        if not re.fullmatch("[CG][A-Z0-9]{2,30}", self.channel):
            raise ValueError("channel must be the channel's id, as in C0123ABCD, and not its name")
        if bool(self.app_token) == bool(self.signing_secret):
            raise ValueError("give either app_token, for Socket Mode, or signing_secret, for HTTP")
        for url in map(urlsplit, (self.api_url, self.hooks_url)):
            schemes = ("https", "http") if url.hostname in LOOPBACK else ("https",)
            if url.scheme not in schemes or not url.hostname or url.username:
                raise ValueError("api_url and hooks_url must be https:// and then a host")
        return self


class WebhookSettings(PostingSettings):
    type: Literal["webhook"]
    url: Credential
    """Where to post each notice, in which `${NAME}` is filled in."""
    secret: Credential
    """The `whsec_` secret that signs each, or two with a space between, usually as `${NAME}`."""
    burst: int = Field(default=0, ge=0)  # a program wants every notice


class MailSettings(ChannelSettings):
    type: Literal["mail"]
    host: str = Field(min_length=1)
    """The SMTP server."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """Its port, by default 587 for `starttls`, 465 for `tls` and 25 for `none`."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    """How the connection is encrypted, where `none` is only for a relay on localhost."""
    ca_file: str | None = None
    """The certificates to trust, relative to the config's folder, by default the system's."""
    sender: str
    """The address that letters come from, with or without a name."""
    username: str | None = Field(default=None, repr=False)
    """The name to log in with, if the server needs one."""
    password: str | None = Field(default=None, repr=False)
    """Its password, usually as `${NAME}`."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if not re.fullmatch(_HOST, self.host):
            raise ValueError('write host alone, as in "smtp.example.com", and its port as port')
        if self.port == 465 and self.security != "tls":
            raise ValueError('port 465 needs security = "tls"')
        if self.security == "none" and self.host not in LOOPBACK:
            raise ValueError('security = "none" is only for a relay on localhost')
        if (self.username is None) != (self.password is None):
            raise ValueError("give both username and password, or neither")
        return self


class AppriseSettings(ChannelSettings):
    type: Literal["apprise"]
    url: Credential
    """One of Apprise's URLs, in which `${NAME}` is filled in."""


AnyChannel = Annotated[
    SlackWebhookSettings | SlackAppSettings | WebhookSettings | MailSettings | AppriseSettings,
    Field(discriminator="type"),
]
TYPES: dict[str, type[ChannelSettings]] = {
    get_args(one.model_fields["type"].annotation)[0]: one
    for one in get_args(get_args(AnyChannel)[0])
}


def check_rules(channels: Mapping[str, ChannelSettings], rules: Collection[str]) -> None:
    """A misspelt name would leave approvers waiting for notices that never come."""
    rules = [*rules, DEFAULT_RULE, REPEAT_RULE, BY_HAND_RULE]
    for name, channel in channels.items():
        for rule in channel.rules or ():
            if rule not in rules:
                fix = suggest(rule, rules)
                raise ValueError(f'channels.{name}: no rule or budget is named "{rule}". {fix}')
