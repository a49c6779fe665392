"""A real gateway in front of one real server and its pack."""

import json
from contextlib import asynccontextmanager
from itertools import count

import pytest

from draftgate import Caller, Config, Gateway
from draftgate.errors import DraftRefused

AGENT, REVIEWER = Caller("coder"), Caller("reviewer")


class Gate:
    def __init__(self, gateway):
        self.gateway, self._runs = gateway, count()

    async def send(self, tool, **input):
        run_id = f"run-{next(self._runs)}"
        return await self.gateway.propose(AGENT, tool, input, run_id=run_id)

    async def read(self, tool, **input):
        """The answer to a call that needed nobody."""
        action = await self.gateway.get(AGENT, (await self.send(tool, **input)).id, wait=30)
        assert (action.effect, action.approvals) == ("read", [])
        return action.result["content"][0]["text"]

    async def propose(self, tool, **input):
        """A waiting action, as its approver sees it."""
        action = await self.send(tool, **input)
        assert action.state == "pending"
        return await self.gateway.get(REVIEWER, action.id)

    async def approve(self, action):
        return await self.gateway.approve(REVIEWER, action.id, digest=action.digest, wait=60)

    async def complete(self, action):
        done = await self.approve(action)
        assert done.state == "completed", (done.error, done.evidence, done.result)
        return done

    async def do(self, tool, **input):
        return await self.complete(await self.propose(tool, **input))

    async def is_invalidated(self, action):
        done = await self.approve(action)
        return (done.state, done.code) == ("invalidated", "state_changed")

    async def refusal(self, tool, **input):
        with pytest.raises(DraftRefused) as refused:
            await self.send(tool, **input)
        return str(refused.value)


def changes(action):
    return {change["field"]: (change["before"], change["after"]) for change in action.changes}


@asynccontextmanager
async def gated(folder, pack, server, *, top="", more="", **options):
    """The config, and so the state folder, is in `folder`. `server` is a command or a URL."""
    file = folder / "draftgate.toml"
    key = "url" if isinstance(server, str) else "command"
    upstream = f'[upstreams.server]\n{key} = {json.dumps(server)}\npack = "{pack}"'
    file.write_text(f"{top}\n{upstream}\n{more}\n")
    async with Gateway(Config.parse(file.read_text(), file), **options) as gateway:
        await gateway.people.add(REVIEWER.name, ["approver"])
        await gateway.people.add_agent(AGENT.name)
        yield Gate(gateway)
