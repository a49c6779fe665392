"""A REST API on loopback that keeps each request as it arrived, and can answer badly."""

import asyncio
import inspect
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

TOKEN = "dummy/shop+token=0000"
ALLOW = 'rules = [{name = "free", tools = ["*"], decision = "allow"}]\n'


@dataclass
class Got:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def segments(self):
        return [unquote(one) for one in self.target.partition("?")[0].split("/")[1:]]

    @property
    def query(self):
        return parse_qsl(self.target.partition("?")[2], keep_blank_values=True)

    @property
    def json(self):
        return json.loads(self.body)


def reply(status=200, body=b"", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"content-length": len(body)} | {k.replace("_", "-"): v for k, v in headers.items()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} -\r\n{lines}\r\n".encode() + body


class Last(bytes):
    """These bytes, and then the connection is closed."""


class Rest:
    def __init__(self):
        self.got, self.connections, self.open = [], 0, set()
        self.answer = lambda got: reply(200, {"ok": True})
        """From a request to the bytes of its answer. It may be async."""
        self.all_closed = asyncio.Event()

    @property
    def writes(self):
        return [got for got in self.got if got.method != "GET"]

    def api(self, more=""):
        return f"""
            [http_apis.shop]
            url = "{self.url}/v1"
            headers = {{ Authorization = "Bearer ${{SHOP_TOKEN}}" }}
            {more}
        """

    async def take(self, reader, writer):
        self.connections += 1
        self.open.add(writer)
        self.all_closed.clear()
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            answer = b""
            while not isinstance(answer, Last):
                self.got.append(got := await _read(reader))
                answer = self.answer(got)
                writer.write(answer := await answer if inspect.isawaitable(answer) else answer)
                await writer.drain()
        writer.close()
        self.open.remove(writer)
        if not self.open:
            self.all_closed.set()


async def _read(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("ascii").split("\r\n")[:-2]
    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Got(*first.split(" ")[:2], headers, body)


@asynccontextmanager
async def rest_api(tls=None):
    rest = Rest()
    server = await asyncio.start_server(rest.take, "127.0.0.1", ssl=tls, limit=2**22)
    rest.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield rest
    finally:
        server.close()
        for writer in rest.open:
            writer.close()


def declared(keys, required="id", name="act", **kinds):
    """A tool of the shop's API. Its parameters take any value, unless `kinds` gives a schema."""
    names = required.split()
    fields = ", ".join(f"{k} = {v}" for k, v in (dict.fromkeys(names, "{}") | kinds).items())
    return f"""
        [http_tools.{name}]
        api = "shop"
        input_schema = {{ required = {json.dumps(names)}, properties = {{ {fields} }} }}
        {keys}
    """
