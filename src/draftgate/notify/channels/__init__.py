"""The kinds of channel. Each is imported only if the config has one."""

from importlib.util import find_spec

from draftgate.config import Config, notifying
from draftgate.config.variables import Variables
from draftgate.errors import ConfigError
from draftgate.notify.channel import Channel

_NEEDS_APPRISE = "Apprise needs its extra. In draftgate's folder, run: pip install '.[apprise]'"
_NEEDS_SLACK = "The Slack app needs its extra. In draftgate's folder, run: pip install '.[slack]'"


def open_channel(config: Config, name: str) -> Channel:
    """Fill in its credentials and check them. Nothing is contacted yet."""
    with config.blamed(f"channels.{name}: "):
        fill = Variables(config).fill
        match settings := config.channels[name]:
            case notifying.SlackWebhookSettings():
                from draftgate.notify.channels.slack_webhook import SlackWebhook

                return SlackWebhook(fill(settings.url))
            case notifying.SlackAppSettings():
                if not (find_spec("slack_sdk") and find_spec("aiohttp")):
                    raise ConfigError(_NEEDS_SLACK)
                from draftgate.notify.channels.slack_app import SlackApp

                return SlackApp(name, settings, fill)
            case notifying.WebhookSettings():
                from draftgate.notify.channels.webhook import Webhook

                return Webhook(fill(settings.url), fill(settings.secret))
            case notifying.MailSettings():
                from draftgate.notify.channels.mail import Mail

                return Mail(settings, fill, config.path.parent)
            case notifying.AppriseSettings():
                if find_spec("apprise") is None:
                    raise ConfigError(_NEEDS_APPRISE)
                from draftgate.notify.channels.apprise import Apprise

                return Apprise(fill(settings.url))
