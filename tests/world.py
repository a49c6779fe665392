"""A real gateway on a real database, with a clock that tests move and a shop that counts writes."""

import asyncio
import os
from collections import namedtuple
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from itertools import count

import uvicorn
from shop import Shop
from sqlalchemy import create_engine, make_url, text

from draftgate import Caller, Config, Gateway, create_app
from support.postgres import free_port

RULES = """
[[rules]]
name = "only the clerk's own orders"
tools = ["refund"]
when = "facts.owner != requester.name"
decision = "deny"

[[rules]]
name = "small refunds"
tools = ["refund"]
when = "params.amount <= 500"
decision = "allow"

[[rules]]
name = "refunds"
tools = ["refund"]
when = "params.amount > 500"
decision = "review"
approvers = ["finance"]

[[rules]]
name = "large refunds"
tools = ["refund"]
when = "params.amount > 100000"
decision = "review"
approvers = ["finance"]
quorum = 2
"""
# Nothing is swept unless a test calls `gateway.sweep()`.
SETTINGS = 'execution.sweep_every = "1d"\n'

PEOPLE = {
    "clerk": ["finance", "approver"],  # holds the roles, yet is the requester
    "finance-1": ["finance", "approver"],
    "finance-2": ["finance"],
    "intern": [],
    "auditor": ["auditor"],
    "admin": ["admin"],
}
AGENT = Caller("helpdesk", acts_for="clerk")
CLERK, FINANCE_1, FINANCE_2, INTERN, AUDITOR, ADMIN = map(Caller, PEOPLE)


class Clock:
    def __init__(self):
        self.now = datetime(2030, 1, 1, 12, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


class World:
    def __init__(self, folder):
        self.folder, self.clock, self.shop = folder, Clock(), Shop()
        self._runs = count(1)
        self._open = AsyncExitStack()

    async def __aenter__(self):
        await self.restart()
        for name, roles in PEOPLE.items():
            await self.gateway.people.add(name, roles)
        await self.gateway.people.add_agent(AGENT.name)
        return self

    async def __aexit__(self, *_):
        self.shop.let_go()
        await self._open.aclose()

    def node(self, config=RULES, tools=None):
        """Another gateway on the same database, not yet open."""
        parsed = Config.parse(SETTINGS + config, self.folder / "draftgate.toml")
        return Gateway(parsed, tools=tools or self.shop.tools(), clock=self.clock)

    async def restart(self, config=RULES, tools=None):
        await self._open.aclose()
        self.gateway = await self._open.enter_async_context(self.node(config, tools))

    async def propose(self, tool, input, by=AGENT, **options):
        options.setdefault("run_id", f"run-{next(self._runs)}")
        return await self.gateway.propose(by, tool, input, **options)

    async def refund(self, amount=5000, **options):
        return await self.propose("refund", self.shop.order(amount), **options)

    async def approve(self, action, by=FINANCE_1, wait=10):
        return await self.gateway.approve(by, action.id, digest=action.digest, wait=wait)

    async def execute(self, action, **changes):
        input = action.input | changes
        return await self.gateway.execute(AGENT, action.id, input, run_id=action.run_id, wait=10)

    async def get(self, action, by=AGENT, wait=0):
        return await self.gateway.get(by, action.id, wait=wait)

    async def story(self, action):
        """The types of the action's events, in order."""
        page = await self.gateway.events(ADMIN, action.run_id, action_id=action.id)
        return [event.type for event in page.items]

    def sql(self, statement, **values):
        """Go behind the gateway's back."""
        url = make_url(self.gateway.config.database_url)
        if "DRAFTGATE_DATABASE_URL" in os.environ:
            url = url.set(drivername="postgresql+psycopg")
        engine = create_engine(url)
        try:
            with engine.begin() as connection:
                result = connection.execute(text(statement), values)
                if not result.returns_rows:
                    return result.rowcount
                # SQLAlchemy's own rows print long values cut short, which would hide a leak.
                row = namedtuple("Row", result.keys(), rename=True)
                return [row(*values) for values in result]
        finally:
            engine.dispose()

    @asynccontextmanager
    async def served(self, app=None):
        """Serve the gateway's app on loopback, on the test's own event loop, and yield its URL."""
        port = free_port()
        app = app or create_app(self.gateway)
        config = uvicorn.Config(app, port=port, log_config=None, access_log=False, lifespan="off")
        server = _Server(config)
        serving = asyncio.create_task(server.serve())
        await server.ready.wait()
        self.gateway.url = f"http://localhost:{port}"
        try:
            yield self.gateway.url
        finally:
            server.should_exit = server.force_exit = True
            await serving


class _Server(uvicorn.Server):
    def __init__(self, config):
        super().__init__(config)
        self.ready = asyncio.Event()

    async def startup(self, sockets=None):
        await super().startup(sockets)
        self.ready.set()
