"""Every kind of caller at an app with all its doors, and actions in each state to ask about."""

import hmac
import re
from contextlib import asynccontextmanager, suppress
from hashlib import sha256

import httpx2
import undoable
from authenticator import Authenticator
from chatting import app_channel
from controlled import at_rest
from world import AGENT, CLERK, FINANCE_1, FINANCE_2

from draftgate import Caller, Refused, create_app
from draftgate.errors import Problem
from support.slack_workspace import Workspace

CONFIG = """
monitoring.metrics_token = "the-operators-own-token"
limits.requests_per_hour = 1000000
limits.wait = "50ms"
tool."mail.send" = { mode = "preview_only", tenants = ["default", "acme"] }
agent_tools.credit = {}

[[rules]]
name = "finance"
tools = ["refund", "refund.undo", "mail.send", "credit"]
decision = "review"
approvers = ["finance"]
break_glass = ["finance"]
grants = true
"""
KEY = "k" * 16

# The other tenant's person and agent have the names of the requester and its agent.
PEOPLE = {
    "requester": ("clerk", "default"),
    "approver": ("finance-1", "default"),
    "roleless": ("intern", "default"),
    "auditor": ("auditor", "default"),
    "collector": ("collector", "default"),
    "admin": ("admin", "default"),
    "outsider": ("clerk", "acme"),
}
AGENTS = {"agent": "default", "outside-agent": "acme"}
CALLERS = ("nobody", *AGENTS, *PEOPLE)
OUTSIDE = {"nobody", "outsider", "outside-agent"}
# What only the default tenant has: its orders, mail, runs and people.
_PRIVATE = r"ORDER-\d+|home@example|home-run-\d+|finance-[12]|home-pause"


class Callers:
    def __init__(self, world, app, http):
        self.world, self.gateway, self.app, self._http = world, world.gateway, app, http
        self.tokens, self._sessions, self._passkeys, self.private = {}, {}, {}, set()

    async def enrol(self):
        people, tokens = self.gateway.people, self.gateway.tokens
        await people.set_roles("clerk", [])
        await people.add("collector", ["collector"])
        await people.add("clerk", ["admin", "auditor", "collector", "finance"], tenant="acme")
        await people.add_agent(AGENT.name, tenant="acme")
        for who, tenant in AGENTS.items():
            token = await tokens.for_agent(AGENT.name, AGENT.acts_for, tenant=tenant)
            self.tokens[who] = self._sessions[who] = token  # it has no session, and tries this
        for who, (name, tenant) in PEOPLE.items():
            self.tokens[who] = await tokens.for_person(name, tenant=tenant)
            self._sessions[who] = await tokens.sign_in(await tokens.link(name, tenant=tenant))

    async def enrol_passkeys(self):
        for who, (name, tenant) in PEOPLE.items():
            key = Authenticator(self.world, Caller(name, tenant=tenant))
            self._passkeys[who] = await key.enrol(
                await self.gateway.passkeys.link(name, tenant=tenant)
            )

    async def sign_to_add(self, who):
        """Whoever has no passkey brings the approver's answer."""
        key = self._passkeys.get(who, self._passkeys["approver"])
        return key.get(await self.gateway.passkeys.options_to_add(key.caller))

    async def send(self, who, method, url, headers=(), form=None, **options):
        """With all that the caller has to show: a token, a session and its form's token."""
        headers, session = dict(headers), self._sessions.get(who, "")
        if session:
            cookie = f"draftgate-{sha256(self.gateway.url.encode()).hexdigest()[:8]}={session}"
            headers |= {"Authorization": f"Bearer {self.tokens[who]}", "Cookie": cookie}
        if form is not None:
            token = hmac.new(session.encode(), b"form", sha256).hexdigest()
            options["data"] = form | {"token": token}
        self._http.cookies.clear()
        return await self._http.request(method, url, headers=headers, **options)

    def leaked(self, response):
        """What the answer has of the default tenant that the request did not bring."""
        told = response.text + str(response.headers.multi_items())
        sent = f"{response.request.url} {response.request.content}"
        found = {*re.findall(_PRIVATE, told), *(one for one in self.private if one in told)}
        return {one for one in found if one not in sent}

    async def action(self, state):
        """A new one of the agent's for the requester, with its grant if it is "granted"."""
        world, gateway, grant = self.world, self.gateway, None
        run_id = f"home-run-{len(self.private)}"
        tool, input, execute = "refund", world.shop.order(), "manual"
        if state in ("claimable", "claimed"):
            tool, execute = "credit", "agent"
        elif state == "by hand":
            tool, input, execute = "mail.send", {"to": "home@example", "body": run_id}, "auto"
        action = await world.propose(tool, input, run_id=run_id, execute=execute)
        id, digest = action.id, action.digest

        if state == "rejected":
            await gateway.reject(FINANCE_1, id)
        elif state == "under review":
            await gateway.break_glass(FINANCE_2, id, digest=digest, reason="fire")
        elif state == "granted":
            grant = await gateway.grant(FINANCE_1, id, digest=digest, uses=1, lasts="1h")
        elif state != "pending":
            await world.approve(action, wait=0)

        if state == "claimed":
            await gateway.claim(AGENT, id, key=KEY)
        elif state in ("completed", "failed", "unknown"):
            faults = {"failed": Refused("No."), "unknown": TimeoutError()}
            world.shop.faults = {"write": faults[state]} if state in faults else {}
            with suppress(Problem):
                await gateway.execute(AGENT, id, input, run_id=run_id)
            assert (await at_rest(world, action)).state == state
            world.shop.faults = {}
        self.private |= {id, digest, *([grant.id] if grant else [])}
        return await world.get(action, CLERK), grant


@asynccontextmanager
async def callers_of(world, monkeypatch):
    async with Workspace() as slack:
        for key in ("bot_token", "signing_secret"):
            monkeypatch.setenv(f"{slack.team}_{key}", getattr(slack, key))
        await world.restart(CONFIG + app_channel(slack), undoable.tools(world.shop))
        app = create_app(world.gateway)
        transport = httpx2.ASGITransport(app)
        async with httpx2.AsyncClient(transport=transport, base_url=world.gateway.url) as http:
            callers = Callers(world, app, http)
            await callers.enrol()
            yield callers
        await world.restart()  # so that no notice outlives the workspace
