"""Runs a page's code in its framework's own environment, under one of the programs in `hosts/`."""

import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from support.outside import FOLDER

HOSTS = Path(__file__).parent / "hosts"
KILLED = -signal.SIGKILL
IMPATIENT = {"Client()": "Client(retry_for=0, request_timeout=0.2)"}

_NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
}


def credit(account, amount=500):
    """A model's call. `hosts/ledger.py` names the accounts on which a write goes wrong."""
    return {"name": "credit", "args": {"account": account, "amount": amount}}


def edited(code, edits):
    for old, new in edits.items():
        assert old in code
        code = code.replace(old, new)
    return code


class Host:
    def __init__(self, environment, program, folder):
        if not (FOLDER / f"installed-{environment}").exists():
            pytest.skip(f"The .outside folder was left out: {environment} is not installed")
        self._command = FOLDER / environment / "bin/python", HOSTS / program
        self.folder = folder / "host"
        self.folder.mkdir()
        self._started = []

    def write(self, code, edits=None, module="app"):
        (self.folder / f"{module}.py").write_text(edited(code, edits or {}))

    async def start(self, url, token, **orders):
        environment = _NO_TELEMETRY | {
            "DRAFTGATE_URL": url,
            "DRAFTGATE_TOKEN": token,
            "HOME": str(self.folder),
            "PATH": os.defpath,
            "PYTHONPATH": str(self.folder),
        }
        process = await asyncio.create_subprocess_exec(
            *self._command,
            json.dumps(orders),
            cwd=self.folder,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
        )
        self._started.append(process)
        return process

    async def finish(self, process):
        """What the program found."""
        assert await process.wait() == 0
        file = self.folder / "found.json"
        found = json.loads(file.read_text())
        file.unlink()
        return found

    async def run(self, url, token, **orders):
        return await self.finish(await self.start(url, token, **orders))

    @property
    def writes(self):
        file = self.folder / "ledger.jsonl"
        lines = file.read_text().splitlines() if file.exists() else []
        return [tuple(json.loads(line)) for line in lines]

    async def close(self):
        for process in self._started:
            if process.returncode is None:
                await kill(process)


@asynccontextmanager
async def hosted(environment, program, folder):
    host = Host(environment, program, folder)
    try:
        yield host
    finally:
        await host.close()


async def kill(process):
    process.kill()
    await process.wait()


async def lapse(site):
    """Let the lease of a dead process run out."""
    site.world.clock.advance(minutes=5)
    await site.gateway.sweep()
