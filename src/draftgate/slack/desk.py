"""What both ways in share: handing a click to the gateway, and knowing when to acknowledge it."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from draftgate.errors import Problem, Unavailable
from draftgate.gateway import Gateway
from draftgate.gateway.clicks import Click, decide
from draftgate.slack import payloads, replies
from draftgate.tools.faults import report

if TYPE_CHECKING:
    from draftgate.notify.channels.slack_app import SlackApp

log = logging.getLogger(__name__)

Apps = dict[str, "SlackApp"]
"""The channels that one credential speaks for, by name."""

ACKNOWLEDGE_WITHIN = 1.5  # seconds. Slack allows 3, with the network's share.
_GRACE = 5  # seconds for clicks that are under way when the gateway stops
_REMEMBERED = 10_000  # clicks


class Desk:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._working: set[asyncio.Task[None]] = set()
        # It only spares a second reply and event. The gateway counts no vote twice without it.
        self._seen: OrderedDict[tuple[Click, str], None] = OrderedDict()

    def apps_by(self, credential: Callable[["SlackApp"], str | None]) -> dict[str, Apps]:
        from draftgate.notify.channels.slack_app import SlackApp

        grouped: dict[str, Apps] = {}
        for name, channel in self._gateway.notifier.channels.items():
            if isinstance(channel, SlackApp) and (key := credential(channel)):
                grouped.setdefault(key, {})[name] = channel
        return grouped

    async def take(self, payload: Any, apps: Apps) -> asyncio.Task[None] | None:
        """Return when it is time to acknowledge: after the commit, unless that is slow.

        The task ends when the click is decided and any refusal is told.
        """
        delivery = payloads.read(payload)
        if delivery is None or not self._is_new(delivery):
            return None
        decided = asyncio.get_running_loop().create_future()
        self._working.add(task := asyncio.create_task(self._work(delivery, apps, decided)))
        task.add_done_callback(self._working.discard)
        await asyncio.wait([decided], timeout=ACKNOWLEDGE_WITHIN)
        return task

    async def close(self) -> None:
        try:
            if self._working:
                await asyncio.wait(self._working, timeout=_GRACE)
        finally:
            for task in self._working:
                task.cancel()
            await asyncio.gather(*self._working, return_exceptions=True)

    def _is_new(self, delivery: payloads.Delivery) -> bool:
        if delivery.key in self._seen:
            return False
        self._seen[delivery.key] = None
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return True

    async def _work(
        self, delivery: payloads.Delivery, apps: Apps, decided: asyncio.Future[None]
    ) -> None:
        why: str | None
        click = delivery.click
        app = apps.get(click.shown.channel)
        try:
            why = await decide(self._gateway, app.settings if app else None, click)
        except Problem as refusal:
            why = refusal.code
            self._gateway.monitor.refused("slack", why)
        except Exception as error:
            report("A click in Slack", error)
            why = Unavailable.code
        decided.set_result(None)
        if why == Unavailable.code:
            self._seen.pop(delivery.key, None)
        if why == "elsewhere":
            log.warning("A click from %s in %s was for another channel.", click.room, click.team)
        if why == "unknown_action":
            log.warning(
                "A click in Slack was for an action that this database does not hold. Does "
                "another gateway use this Slack app, or does this node lack DRAFTGATE_DATABASE_URL?"
            )
        if why:
            settings = (app or next(iter(apps.values()))).settings
            await replies.tell(settings, delivery, why, self._gateway.stopping)
