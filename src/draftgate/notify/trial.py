"""A test notice, sent at once and past the outbox, so that its sender sees what goes wrong."""

import secrets
from functools import partial

from draftgate.config import Config
from draftgate.core.lint import suggest
from draftgate.core.people import Principal
from draftgate.errors import InvalidInput, NotFound
from draftgate.languages import speaking
from draftgate.notify import wording
from draftgate.notify.channel import Message, guarded
from draftgate.notify.channels import open_channel
from draftgate.store import system_clock


async def send_trial(
    config: Config, name: str, tenant: str, person: Principal | None, url: str
) -> None:
    """Raises `Undelivered` if it does not arrive."""
    if (settings := config.channels.get(name)) is None:
        raise NotFound(f"No channel is named {name!r}. {suggest(name, config.channels)}")
    channel = open_channel(config, name)
    try:
        if channel.is_personal and person is None:
            raise InvalidInput.at("to", "this channel writes to people. Name one with --to")
        if channel.is_personal and person and not channel.reaches(person):
            raise InvalidInput.at("to", f"{person.name} has no address in this channel")
        with speaking(settings.language):
            title, sections = wording.trial(name, tenant)
        message = Message(
            id=f"msg_{secrets.token_hex(16)}",
            kind="test",
            tenant=tenant,
            at=system_clock(),
            to=person if channel.is_personal else None,
            title=title,
            sections=sections,
            url=f"{url}/",
        )
        await guarded(channel.check, settings.language)
        await guarded(partial(channel.send, message), settings.language, channel.patience)
    finally:
        await channel.close()
