"""The world's gateway behind its HTTP API, with a token for everyone."""

from contextlib import asynccontextmanager

import httpx2
from world import AGENT, PEOPLE

from draftgate import create_app


class Api:
    def __init__(self, http, tokens):
        self.http, self.tokens = http, tokens

    async def send(self, who, method, path, headers=(), **options):
        known = {"Authorization": f"Bearer {self.tokens[who]}", "Content-Type": "application/json"}
        return await self.http.request(method, path, headers=known | dict(headers), **options)

    async def propose(self, tool, input, wait=0, **fields):
        body = {"tool": tool, "input": input, "run_id": "run", **fields}
        return await self.send("agent", "POST", f"/v1/actions?wait={wait}", json=body)

    async def decide(self, who, verb, action, wait=10):
        body = {"digest": action["digest"]} if verb == "approve" else {}
        return await self.send(
            who, "POST", f"/v1/actions/{action['id']}/{verb}?wait={wait}", json=body
        )


@asynccontextmanager
async def api_of(world):
    tokens = {name: await world.gateway.tokens.for_person(name) for name in PEOPLE}
    tokens["agent"] = await world.gateway.tokens.for_agent(AGENT.name, AGENT.acts_for)
    transport = httpx2.ASGITransport(create_app(world.gateway))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
        yield Api(http, tokens)


def refusal(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    return response.status_code, response.json()["code"]
