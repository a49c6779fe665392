"""The kinds of channel. Each is imported only if the config has one."""

from draftgate.config import Config, notifying
from draftgate.config.variables import Variables
from draftgate.errors import ConfigError
from draftgate.extras import needed
from draftgate.notify.channel import Channel


def open_channel(config: Config, name: str) -> Channel:
    """Fill in its credentials and check them. Nothing is contacted yet."""
    with config.blamed(f"channels.{name}: "):
        fill = Variables(config).fill
        match settings := config.channels[name]:
            case notifying.SlackWebhookSettings():
                from draftgate.notify.channels.slack_webhook import SlackWebhook

                return SlackWebhook(_private(settings, fill(settings.url)))
            case notifying.SlackAppSettings():
                with needed("slack"):
                    from draftgate.notify.channels.slack_app import SlackApp

                return SlackApp(name, settings, fill)
            case notifying.WebhookSettings():
                from draftgate.notify.channels.webhook import Webhook

                return Webhook(_private(settings, fill(settings.url)), fill(settings.secret))
            case notifying.MailSettings():
                from draftgate.notify.channels.mail import Mail

                return Mail(settings, fill, config.path.parent)
            case notifying.AppriseSettings():
                with needed("apprise"):
                    from draftgate.notify.channels.apprise import Apprise

                return Apprise(fill(settings.url))


def _private(settings: notifying.PostingSettings, url: str) -> str:
    try:
        return settings.private(url)
    except ValueError as error:
        raise ConfigError(f"{error}.") from None
