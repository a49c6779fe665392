"""An example as its reader has it: copied, served by `draftgate serve`, and typed into."""

import asyncio
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from reader import shell

from draftgate import AsyncClient, Config
from draftgate.identity import People, Tokens
from draftgate.store import Store

REPOSITORY = Path(__file__).parent.parent


class Example:
    """A copy of one folder, in a repository of its own."""

    def __init__(self, name, root, stack):
        leftovers = shutil.ignore_patterns(".draftgate", "*.db", "__pycache__")
        shutil.copytree(REPOSITORY / "examples", root / "examples", ignore=leftovers)
        shutil.copy(REPOSITORY / ".gitignore", root)
        git(root, "init", "--quiet")
        git(root, "add", ".")
        self.folder, self._stack = root / "examples" / name, stack
        self._readme = (self.folder / "README.md").read_text()

    def blocks(self, language):
        return re.findall(rf"```{language}\n(.*?)```", self._readme, re.DOTALL)

    async def start(self, command, **environment):
        """Run a server on a free port. Returns its URL, and the process."""
        server = await asyncio.create_subprocess_exec(
            *command.split(),
            *("--port", "0"),
            cwd=self.folder,
            env=os.environ | environment,
            stderr=subprocess.PIPE,
        )
        self._stack.push_async_callback(server.communicate)
        self._stack.callback(lambda: server.returncode is None and server.terminate())
        said = ""
        while not (ready := re.search(r"ready at (\S+)", said)):
            line = await asyncio.wait_for(server.stderr.readline(), 60)
            assert line, said
            said += line.decode()
        return ready[1], server

    async def serve(self, **environment):
        """The README's last `sh` block ends with the command."""
        self.url, _ = await self.start(self.blocks("sh")[-1].splitlines()[-1], **environment)
        self._store = Store(Config.load(self.folder / "draftgate.toml"))
        self._stack.push_async_callback(self._store.close)
        self.tokens = Tokens(self._store)

    def follow_readme(self):
        """Type each command into one shell, and approve wherever a sign-in link is printed."""
        with shell(self.folder, self.url) as type_in:
            type_in("".join(self.blocks("console")))
        assert git(self.folder, "ls-files", "--others", "--modified", "--exclude-standard") == ""

    async def person(self, name, *roles):
        await People(self._store).add(name, roles)
        return await self._client(await self.tokens.for_person(name))

    async def agent(self, acts_for):
        return await self._client(await self.tokens.for_agent("tester", acts_for))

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


async def ask(agent, tool, input):
    """Propose, and wait out whatever needs no person, so that a count afterwards is final."""
    action = await agent.propose(tool, input, run_id="test")
    return action if action.state == "pending" else await agent.wait(action)


async def approve(person, action):
    action = await person.approve(action)
    return action if action.state == "pending" else await person.wait(action)
