"""A gateway with a Slack app, and people who click in it."""

from contextlib import AsyncExitStack

import httpx2
from notified import channel, deliver
from world import ADMIN, PEOPLE, RULES

from draftgate import create_app, slack
from draftgate.core.people import Account
from draftgate.gateway.slack_links import set_account
from draftgate.notify.channels.slack_buttons import Shown
from draftgate.slack.desk import Desk
from support.slack_workspace import Workspace

BYSTANDER = "U0BYSTANDER"


def member(name):
    return f"U0{name.upper().replace('-', '')}"


def app_channel(workspace, way="http", name="chat", **settings):
    """Its credentials are variables, which `Chat.install` sets."""
    key = "signing_secret" if way == "http" else "app_token"
    usual = {
        "team": workspace.team,
        "channel": workspace.rooms[0],
        "api_url": f"{workspace.url}/api/",
        "hooks_url": workspace.url,
        **{one: f"${{{workspace.team}_{one}}}" for one in ("bot_token", key)},
    }
    return channel("slack_app", name, **usual | settings)


class Chat:
    def __init__(self, world, stack, monkeypatch):
        self.world, self._stack, self._monkeypatch = world, stack, monkeypatch
        self._desks, self._listening, self.way = [], AsyncExitStack(), "http"
        start = Desk.__init__

        def noted(desk, gateway):
            start(desk, gateway)
            self._desks.append(desk)

        monkeypatch.setattr(Desk, "__init__", noted)

    async def install(self, *names):
        workspace = await self._stack.enter_async_context(Workspace(*names))
        for key in ("bot_token", "app_token", "signing_secret"):
            self._monkeypatch.setenv(f"{workspace.team}_{key}", getattr(workspace, key))
        return workspace

    async def open(self, rules=RULES, tools=None, more="", **settings):
        await self.stop_listening()
        self.config = rules + app_channel(self.slack, self.way, **settings) + more
        await self.world.restart(self.config, tools)
        await self._listening.enter_async_context(slack.listening(self.world.gateway))
        self.http = await self.client_of(self.world.gateway)
        for name in PEOPLE:
            await self.link(name)

    async def stop_listening(self, left=0):
        await self._listening.aclose()
        await self.slack.until(lambda: len(self.slack.sockets) == left)

    async def client_of(self, gateway):
        transport = httpx2.ASGITransport(create_app(gateway))
        client = httpx2.AsyncClient(transport=transport, base_url=gateway.url)
        return await self._stack.enter_async_context(client)

    async def link(self, name, tenant="default", workspace=None):
        account = Account("slack", (workspace or self.slack).team, member(name))
        await set_account(self.world.gateway.store, tenant, name, account)

    async def message(self):
        """The latest one, once all that is owed has been sent."""
        await self.world.gateway.drain()
        await deliver(self.world)
        assert self.slack.refused == []
        return self.slack.messages[-1]

    async def post(self, payload, workspace=None, age=0, http=None):
        at = int(self.world.clock().timestamp()) - age
        body, headers = (workspace or self.slack).signed(payload, at)
        return await (http or self.http).post("/slack/clicks", content=body, headers=headers)

    async def send(self, payload, workspace=None):
        """Returns what the person is told, if anything."""
        workspace = workspace or self.slack
        before = len(workspace.replies)
        if self.way == "http":
            assert (await self.post(payload, workspace)).status_code == 200
        else:
            await workspace.push(payload)
        await self.settle()
        if not workspace.replies[before:]:
            return None
        [(told, reply)] = workspace.replies[before:]
        assert told == payload["user"]["id"]
        assert (reply["response_type"], reply["replace_original"]) == ("ephemeral", False)
        return reply["text"]

    async def settle(self):
        for desk in self._desks:
            await desk.close()
        await self.world.gateway.drain()

    async def click(self, message, verb, name, value=None):
        who = name if name == BYSTANDER else member(name)
        return await self.send(self.slack.click(message, verb, who, value))

    async def refusals(self, action):
        page = await self.world.gateway.events(ADMIN, action.run_id, action_id=action.id)
        refused = (one for one in page.items if one.type.endswith("_refused"))
        return [(one.actor, one.data.get("reason") or one.data["code"]) for one in refused]


def value_for(action, name="chat", **changes):
    """What its button would carry."""
    return str(Shown(name, action.tenant, action.id, action.digest, 0)._replace(**changes))
