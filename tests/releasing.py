"""What a release stores, kept for every later one to open.

At a release, copy the last folder's config and tools to `released/VERSION`, and run

    PYTHONPATH=. python tests/releasing.py tests/released/VERSION

It adds the rest, which must never change. The key and the tokens in it guard nothing else.
"""

import asyncio
import json
import runpy
import shutil
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
from authenticator import enrolled
from world import ADMIN, AGENT, FINANCE_1, FINANCE_2, PEOPLE

from draftgate import Caller, Gateway, create_app
from support.postgres import Postgres, find_binaries

WRITTEN_AT = datetime(2027, 1, 1, 12, tzinfo=UTC)
SEEN = ("actions", "grants", "pauses", "runs/run-1/events")


class Site:
    """A release's config and tools, in a working folder."""

    def __init__(self, release, folder):
        self.folder, self.clock = folder, lambda: self.now
        self.now = WRITTEN_AT
        shutil.copy(release / "draftgate.toml", folder)
        self._tools = runpy.run_path(str(release / "tools.py"))
        self.paid = self._tools["pay"].function.__globals__["paid"]

    @asynccontextmanager
    async def opened(self):
        tools = [self._tools["pay"], self._tools["note"]]
        config = self.folder / "draftgate.toml"
        async with Gateway(config, tools=tools, clock=self.clock) as self.gateway:
            yield self.gateway

    async def pay(self, to, amount, *approvers, run_id="run-1", **options):
        input = {"to": to, "amount": amount}
        action = await self.gateway.propose(AGENT, "pay", input, run_id=run_id, **options)
        return await self.approve(action, *approvers)

    async def approve(self, action, *approvers):
        for person in approvers:
            await self.gateway.approve(person, action.id, digest=action.digest, note="Checked ✓")
        await self.gateway.drain()
        return await self.gateway.get(AGENT, action.id)

    async def seen_with(self, token):
        """All that the API shows."""
        async with httpx2.AsyncClient(
            transport=httpx2.ASGITransport(create_app(self.gateway)),
            base_url="http://localhost/v1",
            headers={"Authorization": f"Bearer {token}"},
        ) as http:
            return {path: (await http.get(path)).raise_for_status().json() for path in SEEN}

    def run(self, *words):
        command = [Path(sys.executable).with_name("draftgate"), *map(str, words)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


async def live(site):
    """A bit of everything. Returns the tokens, what they show, and the actions to have receipts."""
    gateway = site.gateway
    for name, roles in PEOPLE.items():
        await gateway.people.add(name, roles)
    tokens = {
        "admin": await gateway.tokens.for_person(ADMIN.name),
        "agent": await gateway.tokens.for_agent(AGENT.name, AGENT.acts_for),
    }
    await gateway.people.add_agent("stranger", tenant="other")
    secret = {"text": "收据", "pin": "4711-0815"}
    await gateway.propose(Caller("stranger", tenant="other"), "note", secret, run_id="run-1")

    await site.pay("slow", "20")
    site.now += timedelta(hours=1)
    await gateway.sweep()

    large = await site.pay("Zoë", "4000.50", FINANCE_2, call_id="call-1", rationale="It is due.")
    await (await enrolled(site, FINANCE_1)).approve(large)
    moving = await site.pay("moving", "20")
    await site.pay("small", "0.10")
    await site.approve(moving, FINANCE_1)
    for payee in ("blocked", "refusing", "doubtful"):
        await site.pay(payee, "5")
    await gateway.reject(FINANCE_1, (await site.pay("rejected", "20")).id, note="No.")
    await gateway.cancel(AGENT, (await site.pay("cancelled", "20")).id)

    one = await site.pay("amended", "30")
    lower = await gateway.amend(FINANCE_1, one.id, one.input | {"amount": "25"}, digest=one.digest)
    await site.approve(lower, FINANCE_1)
    one = await site.pay("urgent", "20")
    await gateway.break_glass(ADMIN, one.id, digest=one.digest, reason="An outage")
    one = await site.pay("regular", "20")
    await gateway.grant(FINANCE_1, one.id, digest=one.digest, uses=1, lasts="1h", vary=["amount"])
    forgotten = await site.pay("forgotten", "5", run_id="run-2")
    await gateway.erasure.erase(await gateway.erasure.plan("action", [forgotten.id]))

    await site.pay("half approved", "2000", FINANCE_1)
    await site.pay("approved", "20", FINANCE_1, execute="manual")
    await gateway.pause(ADMIN, tool="note", note="Not now")
    await site.approve(await gateway.propose(AGENT, "note", secret, run_id="run-1"), FINANCE_1)
    await gateway.seal()
    return {"tokens": tokens, "seen": await site.seen_with(tokens["admin"])}, (large, forgotten)


async def write(release, folder):
    site = Site(release, folder)
    async with site.opened():
        known, with_receipts = await live(site)
    (release / "known.json").write_text(json.dumps(known, separators=(",", ":")) + "\n")
    (release / "log.key").write_text(site.run("audit", "key"))
    (release / "checkpoint").write_text(site.run("audit", "checkpoint"))
    site.run("audit", "export", "--output", release / "export.jsonl")
    for name, action in zip(("signed", "erased"), with_receipts, strict=True):
        site.run("receipt", "create", action.id, "--output", release / f"{name}.receipt.json")
    site.run("receipt", "create", "--about", "amended", "--output", release / "bundle.json")
    site.run("db", "backup", release / "backup")
    for name in ("draftgate.db", "key"):
        shutil.copyfile(folder / ".draftgate" / name, release / name)
    with Postgres(find_binaries()) as server:
        site.run("db", "copy", server.url)
        dump = [find_binaries() / "pg_dump", "--no-owner", "--file", release / "postgresql.sql"]
        subprocess.run([*dump, server.url], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(write(Path(sys.argv[1]).absolute(), Path(folder)))
