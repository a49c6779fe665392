import socket
from contextlib import AsyncExitStack

import pytest
from chatting import Chat

from draftgate.states import LOOPBACK


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """No name but loopback's resolves, and no proxy is set, so the real Slack is out of reach."""
    resolve, strays = socket.getaddrinfo, []

    def guarded(host, *more, **options):
        if (host.decode() if isinstance(host, bytes) else host) not in LOOPBACK:
            strays.append(host)
            raise socket.gaierror("tests stay on loopback")
        return resolve(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    yield
    assert strays == []


@pytest.fixture
async def chat(world, monkeypatch):
    async with AsyncExitStack() as stack:
        chat = Chat(world, stack, monkeypatch)
        chat.slack = await chat.install()
        yield chat
        await chat.stop_listening()


@pytest.fixture(params=["http", "socket"])
def each_way(request, chat):
    chat.way = request.param
