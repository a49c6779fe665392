"""Linking people to Slack accounts. It is for the operator alone, and no door leads here.

A person's stored mail address is never looked up: an admin's stolen cookie can change that.
"""

import re
from functools import partial

from draftgate.config import Config
from draftgate.config.notifying import SLACK_TEAM, SlackAppSettings
from draftgate.core.people import Account, check_email, check_tenant
from draftgate.errors import InvalidInput
from draftgate.identity import links
from draftgate.identity.people import checked
from draftgate.notify.channel import guarded
from draftgate.notify.channels import open_channel
from draftgate.store import Store
from draftgate.store.batch import Batch

_MEMBER = re.compile(r"[UW][A-Z0-9]{2,30}")


async def find_account(config: Config, tenant: str, given: str, team: str | None) -> Account:
    """By a member id or a mail address. Without `team`, in the tenant's only workspace."""
    apps = {
        settings.team: name
        for name, settings in config.channels.items()
        if isinstance(settings, SlackAppSettings) and tenant in settings.tenants
    }
    if team is None and len(apps) != 1:
        count = "several Slack workspaces" if apps else "no slack_app channel"
        raise InvalidInput.at("team", f"tenant {tenant} has {count}. Name one with --team")
    if not re.fullmatch(SLACK_TEAM, team := team or next(iter(apps), "")):
        raise InvalidInput.at("team", "give the workspace's id, as in T0123ABCD")
    if _MEMBER.fullmatch(given):
        return Account("slack", team, given)
    if "@" not in given[1:]:
        raise InvalidInput.at("account", "give a member id, as in U0123ABCD, or a mail address")
    if team not in apps:
        raise InvalidInput.at("team", f"tenant {tenant} has no slack_app channel in {team}")
    email, app = checked("account", check_email, given), open_channel(config, apps[team])
    from draftgate.notify.channels.slack_app import SlackApp  # opening it has found the extra

    assert isinstance(app, SlackApp)
    return Account("slack", team, await guarded(partial(app.member_with, email), "en"))


async def unlinked(store: Store, tenant: str) -> list[str]:
    """Those with no Slack account whom the provider added. Each name is a verified address."""

    def job(batch: Batch) -> list[str]:
        held = {(one.name, one.account.service) for one in batch.links.all().values()}
        return [
            one.name
            for one in batch.principals.all().values()
            if one.active and one.name == one.email
            if (one.name, "oidc") in held and (one.name, "slack") not in held
        ]

    return await store.search(checked("tenant", check_tenant, tenant), job)


async def set_account(store: Store, tenant: str, name: str, account: Account | None) -> None:
    """Make it the person's one account in its workspace or, with None, leave them none in any."""
    place = account[:2] if account else ("slack",)
    await store.write(
        checked("tenant", check_tenant, tenant),
        lambda batch: links.keep_only(batch, name, place, account),
    )
