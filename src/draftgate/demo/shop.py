"""Starting the simulated shop and ticket desk, and talking to it."""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal, get_args

import httpx2

from draftgate.errors import ConfigError

Record = dict[str, Any]
Written = Literal["ticket", "refund", "mail"]
Kind = Literal["case", "order"] | Written


class Shop:
    def __init__(self, http: httpx2.AsyncClient) -> None:
        self._http = http
        self.loses_replies = False
        """Whether the shop stores a write and then answers with an error."""

    async def find(self, kind: Kind, **fields: str) -> list[Record]:
        # Values travel as query parameters, so that an id such as "../refund" stays data.
        response = await self._http.get(f"/{kind}", params=fields)
        found: list[Record] = response.raise_for_status().json()
        return found

    async def create(self, kind: Written, fields: Record) -> Record:
        response = await self._http.post(
            f"/{kind}", json=fields, params={"lose_reply": self.loses_replies}
        )
        created: Record = response.raise_for_status().json()
        return created

    async def delete(self, kind: Written, key: str) -> None:
        (await self._http.delete(f"/{kind}", params={"key": key})).raise_for_status()

    async def counts(self) -> Counter[Written]:
        """How many records of each kind have been written, by anyone."""
        return Counter({kind: len(await self.find(kind)) for kind in get_args(Written)})


@asynccontextmanager
async def open_shop() -> AsyncIterator[Shop]:
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",  # keeps the demo's other modules off its import path
        Path(__file__).with_name("service.py"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,  # Ctrl-C must not stop it before a running write has finished
    )
    try:
        port = await process.stdout.readline() if process.stdout else b""
        if not port:
            raise ConfigError("The demo's shop did not start.")
        url = f"http://127.0.0.1:{int(port)}"
        async with httpx2.AsyncClient(base_url=url, timeout=30, trust_env=False) as http:
            yield Shop(http)
    finally:
        if process.stdin:
            process.stdin.close()
        await process.wait()
