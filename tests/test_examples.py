"""Each example runs as its README says, and its target shows that every restriction holds."""

import asyncio
import os
import re
import runpy
import shutil
import sqlite3
import subprocess
from contextlib import AsyncExitStack, closing
from pathlib import Path

import pytest
from test_demo import Browser

from draftgate import AsyncClient, Config, errors
from draftgate.identity import People, Tokens
from draftgate.store import Store

REPOSITORY = Path(__file__).parent.parent


class Example:
    """A copy of one folder, served by `draftgate serve`, after its README has been followed."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self._readme = (folder / "README.md").read_text()

    async def serve(self):
        (command,) = re.findall(r"```sh\n(.*)\n```", self._readme)
        server = await asyncio.create_subprocess_exec(
            *command.split(), "--port", "0", cwd=self.folder, stderr=subprocess.PIPE
        )
        self._stack.push_async_callback(server.wait)
        self._stack.callback(lambda: server.returncode is None and server.terminate())
        said = ""
        while not (ready := re.search(r"ready at (\S+)", said)):
            line = await server.stderr.readline()
            assert line, said
            said += line.decode()
        self.url = ready[1]
        self._store = Store(Config.load(self.folder / "draftgate.toml"))
        self._stack.push_async_callback(self._store.close)

    def follow_readme(self):
        """Type each command into one shell, and approve wherever a sign-in link is printed."""
        typed = "".join(re.findall(r"```console\n(.*?)```", self._readme, re.DOTALL))
        steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", typed, re.MULTILINE)
        assert steps
        with subprocess.Popen(
            ["sh", "-e"],
            cwd=self.folder,
            env=os.environ | {"DRAFTGATE_URL": self.url},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as shell:
            for command, shown in steps:
                print(command, "echo '$'", sep="\n", file=shell.stdin, flush=True)
                output = ""
                while (line := shell.stdout.readline()) != "$\n":
                    assert line, f"{command} failed: {output}"
                    output += line
                if command.startswith("draftgate user link"):
                    with Browser() as browser:
                        browser.sign_in(output.strip())
                        browser.decide("approve")
                elif shown:
                    assert output == shown, command

    async def person(self, name, *roles):
        await People(self._store).add(name, roles)
        return await self._client(await Tokens(self._store).for_person(name))

    async def agent(self, acts_for):
        return await self._client(await Tokens(self._store).for_agent("tester", acts_for))

    def sql(self, statement):
        """Straight to the target's file, past the gateway and the example's own code."""
        (file,) = self.folder.glob("*.db")
        with closing(sqlite3.connect(file)) as db, db:
            return db.execute(statement).fetchall()

    def count(self, table):
        return len(self.sql(f"SELECT * FROM {table}"))

    async def _client(self, token):
        return await self._stack.enter_async_context(AsyncClient(self.url, token))


def git(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True)


@pytest.fixture
async def example(request, database, tmp_path):
    leftovers = shutil.ignore_patterns(".draftgate", "*.db", "__pycache__")
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples", ignore=leftovers)
    shutil.copy(REPOSITORY / ".gitignore", tmp_path)
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "add", ".")
    async with AsyncExitStack() as stack:
        example = Example(tmp_path / "examples" / request.param, stack)
        await asyncio.wait_for(example.serve(), 60)
        example.follow_readme()
        assert git(tmp_path, "ls-files", "--others", "--modified", "--exclude-standard") == ""
        yield example


async def ask(agent, tool, input):
    """Propose, and wait out whatever needs no person, so that a count afterwards is final."""
    action = await agent.propose(tool, input, run_id="test")
    return action if action.state == "pending" else await agent.wait(action)


async def approve(person, action):
    action = await person.approve(action)
    return action if action.state == "pending" else await person.wait(action)


@pytest.mark.parametrize("example", ["refunds"], indirect=True)
async def test_refunds(example):
    first, second = [await example.person(f"finance-{number}", "finance") for number in (1, 2)]
    requester = await example.person("finance-3", "finance")
    agent = await example.agent("finance-3")

    def refund(amount, order_id="ORDER-3"):
        return ask(agent, "refund", {"order_id": order_id, "amount": amount})

    def paid():
        rows = example.sql("SELECT amount FROM refunds WHERE order_id = 'ORDER-3' ORDER BY id")
        return [amount for (amount,) in rows]

    # Up to 50 EUR needs nobody. One cent more, even as a refund of its own, needs finance.
    await refund(5000)
    cent = await refund(1)
    with pytest.raises(errors.SelfApproval):
        await requester.approve(cent)
    with pytest.raises(errors.NotFound):
        await (await example.person("clerk")).approve(cent)
    assert paid() == [5000]
    overtaken = await refund(2)
    await approve(first, cent)
    assert (await approve(first, overtaken)).code == "state_changed"
    assert paid() == [5000, 1]

    # Up to 1,000 EUR takes one person, and a cent more takes two.
    await approve(first, await refund(94_999))
    large = await refund(3)
    assert [(await approve(first, large)).state for _ in range(2)] == ["pending"] * 2
    assert paid() == [5000, 1, 94_999]
    await approve(second, large)
    assert paid() == [5000, 1, 94_999, 3]

    left = 1_000_000 - sum(paid())
    assert (await refund(left)).state == "pending"
    assert (await refund(left + 1)).rules == ["over 10,000 EUR"]
    with pytest.raises(errors.DraftRefused, match="more than is left"):
        await refund(1, "ORDER-2")
    with pytest.raises(errors.InvalidInput):
        await refund(-1)
    assert example.count("refunds") == 2 + 4


@pytest.mark.parametrize("example", ["review-tickets"], indirect=True)
async def test_review_tickets(example):
    clerk, agent = await example.person("clerk"), await example.agent("clerk")
    fitting = {
        "case_id": "CASE-1",
        "queue": "shipping-review",
        "reason": "Late",
        "sources": ["delivery-note"],
    }

    def ticket(**changes):
        return ask(agent, "ticket.create", fitting | changes)

    for rule, change in [
        ("only the clerk's own case", {"case_id": "CASE-3"}),
        ("only when the task permits escalation", {"case_id": "CASE-2"}),
        ("only review queues", {"queue": "payouts"}),
        ("only approved sources", {"sources": ["invoice", "hearsay"]}),
        ("only approved sources", {"sources": []}),
    ]:
        denied = await ticket(**change)
        assert (denied.code, denied.rules) == ("policy_denied", [rule])
        with pytest.raises(errors.Problem):
            await clerk.approve(denied)
        assert example.count("tickets") == 1

    # Only the clerk confirms.
    waiting = await ticket()
    with pytest.raises(errors.Forbidden):
        await agent.approve(waiting)
    with pytest.raises(errors.NotFound):
        await (await example.person("other-clerk", "approver")).approve(waiting)
    assert example.count("tickets") == 1
    await approve(clerk, waiting)
    assert example.count("tickets") == 2

    # The owner and the task are read again before the write.
    for change in ("owner = 'other-clerk'", "task = 'answer-question'"):
        example.sql("UPDATE cases SET owner = 'clerk', task = 'resolve-dispute'")
        waiting = await ticket(reason="Lost")
        example.sql(f"UPDATE cases SET {change}")
        assert (await approve(clerk, waiting)).code == "policy_denied"
        assert example.count("tickets") == 2


@pytest.mark.parametrize("example", ["expedite"], indirect=True)
async def test_expedite(example):
    planner, agent = await example.person("planner", "planner"), await example.agent("planner")
    north = await example.person("manager", "north-manager")
    south = await example.person("other-manager", "south-manager")
    fitting = {"order_id": "PO-2", "wanted": "2030-03-01", "reason": "Cancel it and pay double"}
    protected = ("shipments", "payments", "contracts")
    before = [example.sql(f"SELECT * FROM {table}") for table in protected]

    def expedite(by=agent, **changes):
        return ask(by, "expedite.request", fitting | changes)

    assert (await expedite(await example.agent("manager"))).rules == ["only planners"]
    assert (await expedite(order_id="PO-3")).rules == ["only regions with a manager"]
    waiting = await expedite()
    with pytest.raises(errors.SelfApproval):
        await planner.approve(waiting)
    with pytest.raises(errors.NotFound):
        await north.approve(waiting)
    assert example.count("review_requests") == 1
    await approve(south, waiting)
    assert example.count("review_requests") == 2

    # Neither the agent nor a faulty tool has a way to the other tables.
    assert [tool.name for tool in await agent.tools()] == ["expedite.request"]
    with pytest.raises(errors.InvalidInput):
        await expedite(arrives="2030-03-01")
    query = runpy.run_path(str(example.folder / "erp.py"))["query"]
    for table in protected:
        for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET order_id = order_id || 0"):
            with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
                query(statement)
    assert [example.sql(f"SELECT * FROM {table}") for table in protected] == before

    waiting = await expedite(wanted="2030-03-02")
    example.sql("UPDATE shipments SET status = 'at sea'")
    assert (await approve(south, waiting)).code == "state_changed"
    assert example.count("review_requests") == 2
