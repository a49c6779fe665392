"""How the clients reach a gateway: over kept connections, through a proxy, and with TLS."""

import asyncio
import gc
import ssl
import sys
import weakref
from base64 import b64encode
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from draftgate import AsyncClient, Client, errors
from draftgate.client import AsyncGate
from draftgate.client.connections import Route

HOSTS = ("127.0.0.1", "127.0.0.2")  # only the second is reached through a proxy
NOTHING = b'{"items":[],"next":null}'


class Listener:
    """Answers every request with an empty list, and notes each connection's requests."""

    def __init__(self):
        self.connections, self.writers, self.hung_up = [], [], asyncio.Event()
        self.drops = 0

    async def answer(self, reader, writer):
        self.connections.append(requests := [])
        self.writers.append(writer)
        with closing(writer), suppress(asyncio.IncompleteReadError, OSError):
            while True:
                requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
                if self.drops:
                    self.drops -= 1
                    break
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 24\r\n\r\n" + NOTHING)
        self.hung_up.set()


@asynccontextmanager
async def listening(host="127.0.0.1", **options):
    listener = Listener()
    async with await asyncio.start_server(listener.answer, host, 0, **options) as server:
        listener.address = f"{host}:{server.sockets[0].getsockname()[1]}"
        yield listener


async def test_gated_calls_on_one_loop_share_a_connection_until_the_client_closes():
    async with listening() as gateway:
        with Client(f"http://{gateway.address}", "token") as client:
            for _ in range(3):
                assert await AsyncGate(client).actions("run") == []
        await asyncio.wait_for(gateway.hung_up.wait(), 30)
    assert [len(requests) for requests in gateway.connections] == [3]


async def test_each_loop_has_its_own_connection_which_ends_with_it():
    async with listening() as gateway, AsyncClient(f"http://{gateway.address}", "token") as client:
        for _ in range(2):
            gateway.hung_up.clear()
            assert await asyncio.to_thread(asyncio.run, client.tools()) == []
            await asyncio.wait_for(gateway.hung_up.wait(), 30)
    assert [len(requests) for requests in gateway.connections] == [1, 1]


@pytest.mark.filterwarnings("ignore")  # of all that such a program leaves open
async def test_a_loop_that_is_dropped_unclosed_is_not_kept():
    def ask():
        loop = asyncio.new_event_loop()
        loop.run_until_complete(client.tools())
        return weakref.ref(loop)

    async with listening() as gateway, AsyncClient(f"http://{gateway.address}", "token") as client:
        dropped = await asyncio.to_thread(ask)
        await client.tools()
        gc.collect()
        assert dropped() is None


FORKING = """
import os, sys
from draftgate import Client

client = Client(sys.argv[1], "token")
client.tools()
if os.fork():
    os.wait()
client.tools()
"""


async def test_a_forked_process_never_shares_its_parents_connection():
    async with listening() as gateway:
        url = f"http://{gateway.address}"
        program = await asyncio.create_subprocess_exec(sys.executable, "-c", FORKING, url)
        assert await program.wait() == 0
    assert [len(requests) for requests in gateway.connections] == [2, 1]


@pytest.mark.parametrize(
    ("host", "exempt", "is_direct"),
    [
        ("127.0.0.2", "localhost, 127.0.0.0/8", True),
        ("127.0.0.2", "127.0.1.0/24,::/0", False),
        ("[fd00::1]", "fd00::1", True),
        ("gate.corp.test", "*.corp.test", True),
        ("gate.corp.test", "localhost,*", True),
        ("gate.corp.test", "*.orp.test,127.0.0.0/8", False),
    ],
)
def test_no_proxy_takes_networks_and_wildcards(monkeypatch, host, exempt, is_direct):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", exempt)
    route = Route(f"http://{host}:8000", None)  # which connects to nothing
    assert (route.pool_settings["proxy"] is None) == is_direct


async def test_a_proxy_is_used_with_its_login_unless_the_gateway_is_exempt(monkeypatch):
    async with listening() as proxy, listening("127.0.0.2") as gateway:
        url = f"http://{gateway.address}/baseépath"
        monkeypatch.setenv("http_proxy", f"http://me:p%40ss@{proxy.address}")
        for exempt in ("", "127.0.0.2"):
            monkeypatch.setenv("no_proxy", exempt)
            monkeypatch.setenv("NO_PROXY", exempt)
            async with AsyncClient(url, "token") as client:
                await client.tools()
    [[proxied]], [[direct]] = proxy.connections, gateway.connections
    assert proxied.startswith(f"GET http://{gateway.address}/base%C3%A9path/v1/tools ")
    assert "Proxy-Authorization: Basic bWU6cEBzcw==" in proxied and "Proxy" not in direct


def self_signed(file):
    """A server's context, and that of a client that trusts it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=gateway")
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address(one)) for one in HOSTS])
    day = timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(file)
    return serving, ssl.create_default_context(cafile=file)


@pytest.fixture(params=["blocking", "async"])
def ask(request):
    """Makes one request over a client's connections of either kind."""

    async def blocking(client):
        return (await asyncio.to_thread(client.actions)).items

    return blocking if request.param == "blocking" else lambda one: AsyncGate(one).actions("run")


async def test_a_token_goes_only_to_a_certificate_that_is_trusted(tmp_path, ask):
    serving, trusting = self_signed(tmp_path / "gateway.pem")
    async with listening(ssl=serving) as gateway:
        url = f"https://{gateway.address}"
        with (
            Client(url, "token", retry_for=0) as client,
            pytest.raises(errors.Unavailable, match="CERTIFICATE_VERIFY_FAILED"),
        ):
            await ask(client)
        assert not any(gateway.connections)
        with Client(url, "token", verify=trusting) as client:
            assert await ask(client) == []


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_kept_connection_that_has_died_costs_no_request(tmp_path, ask, scheme):
    serving, trusting = self_signed(tmp_path / "gateway.pem")
    async with listening(ssl=serving if scheme == "https" else None) as gateway:
        url = f"{scheme}://{gateway.address}"
        with Client(url, "token", retry_for=0, verify=trusting) as client:
            await ask(client)
            gateway.writers[0].transport.abort()
            await asyncio.wait_for(gateway.hung_up.wait(), 30)
            assert await ask(client) == []
    assert [len(requests) for requests in gateway.connections] == [1, 1]


async def test_a_request_whose_kept_connection_dies_under_it_is_sent_again(ask):
    async with listening() as gateway:
        with Client(f"http://{gateway.address}", "token") as client:
            await ask(client)
            gateway.drops = 1
            assert await ask(client) == []
    assert [len(requests) for requests in gateway.connections] == [2, 1]


class Tunnel:
    """A proxy that leads only to one listener, and notes all that a client says to it."""

    def __init__(self, gateway, scheme):
        self.heard, self._target = b"", gateway.address.split(":")
        self._greet = self._socks if scheme == "socks5" else self._connect

    async def answer(self, reader, writer):
        with closing(writer):
            await self._greet(reader, writer)
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            await asyncio.gather(self._pass(reader, far_writer), self._pass(far_reader, writer))

    async def _connect(self, reader, writer):
        self.heard += await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")

    async def _socks(self, reader, writer):
        for reply in (b"\5\2", b"\1\0", b"\5\0\0\1" + bytes(6)):  # method, login, connection
            self.heard += await reader.read(4096)
            writer.write(reply)

    async def _pass(self, reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(4096):
                self.heard += data
                writer.write(data)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_a_proxy_gets_its_login_and_never_the_token(tmp_path, monkeypatch, ask, scheme):
    login = "pässword".encode()
    if scheme == "socks5":
        pytest.importorskip("socksio")
    else:
        login = b64encode(b"me:" + login)
    serving, _ = self_signed(file := tmp_path / "gateway.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    monkeypatch.setenv("no_proxy", "localhost")
    async with listening("127.0.0.2", ssl=serving) as gateway:
        tunnel, tls = Tunnel(gateway, scheme), serving if scheme == "https" else None
        async with await asyncio.start_server(tunnel.answer, "127.0.0.1", 0, ssl=tls) as proxy:
            port = proxy.sockets[0].getsockname()[1]
            monkeypatch.setenv("https_proxy", f"{scheme}://me:p%C3%A4ssword@127.0.0.1:{port}")
            with Client(f"https://{gateway.address}", "the-token", retry_for=0) as client:
                assert await ask(client) == await ask(client) == []
            await asyncio.wait_for(gateway.hung_up.wait(), 30)
    [[request, _]] = gateway.connections
    assert "Bearer the-token" in request and "Proxy" not in request
    assert login in tunnel.heard and b"the-token" not in tunnel.heard


@pytest.mark.parametrize(
    "proxy",
    ["socks5://127.0.0.1:1", "ftp://127.0.0.1:1", "http://me:se/cret@127.0.0.1:1", "http://"],
)
def test_a_proxy_that_cannot_be_used_is_refused_before_any_request(monkeypatch, proxy):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("https_proxy", proxy)
    monkeypatch.setenv("no_proxy", "localhost")
    with pytest.raises(errors.ConfigError, match="HTTPS_PROXY"):
        Client("https://127.0.0.2", "token")
