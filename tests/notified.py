"""Channels for tests of the outbox, which keep what they are given."""

import asyncio
import json
from typing import ClassVar

from world import ADMIN, PEOPLE, RULES

from draftgate.config.notifying import SlackWebhookSettings
from draftgate.notify import Channel, notifier


class Recorder(Channel):
    def __init__(self):
        self.sent, self.updated, self.faults = [], [], []
        self.reached, self.opened = asyncio.Event(), asyncio.Event()
        self.opened.set()

    async def send(self, message):
        await self._pass()
        self.sent.append(message)
        return f"handle-{len(self.sent)}"

    async def update(self, handle, message):
        await self._pass()
        self.updated.append((handle, message))

    async def _pass(self):
        self.reached.set()
        await self.opened.wait()
        if self.faults:
            raise self.faults.pop(0)

    def hold(self):
        self.reached.clear()
        self.opened.clear()

    def take(self):
        """The titles of what was sent since the last time."""
        titles, self.sent = [message.title for message in self.sent], []
        return titles


class Personal(Recorder):
    is_personal: ClassVar[bool] = True

    def take(self):
        told, self.sent = sorted((one.kind, one.to.name) for one in self.sent), []
        return told


class Channels:
    """Every node's channel of one name is the same recorder, as they would share a server."""

    def __init__(self, world, monkeypatch):
        self.world, self._monkeypatch, self._recorders = world, monkeypatch, {}
        monkeypatch.setattr(notifier, "open_channel", lambda config, name: self._recorders[name])

    async def open(self, *, rules=RULES, tools=None, edits=False, **channels):
        """One channel for each keyword, with these settings. `people` is a personal one."""
        self._monkeypatch.setattr(SlackWebhookSettings, "edits", edits)
        self._recorders = {
            name: (Personal if name == "people" else Recorder)() for name in channels
        }
        self.config = rules + "".join(
            f'[channels.{name}]\ntype = "slack_webhook"\nurl = "unused"\n{settings}\n'
            for name, settings in channels.items()
        )
        await self.world.restart(self.config, tools)
        recorders = [*self._recorders.values()]
        return recorders if len(recorders) > 1 else recorders[0]


async def deliver(world, **later):
    world.clock.advance(**later)
    await world.gateway.sweep()
    await world.gateway.notifier.deliver()


def rows(world):
    return sorted(kind for (kind,) in world.sql("SELECT kind FROM outbox"))


async def failures(world):
    return await world.gateway.failed_notices(ADMIN)


async def give_addresses(world, *names):
    for name in names or PEOPLE:
        await world.gateway.people.set_email(name, f"{name}@example.com")


def channel(kind, name="out", **settings):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    return f'\n[channels.{name}]\ntype = "{kind}"\n{"".join(lines)}'
