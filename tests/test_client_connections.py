"""How the clients reach a gateway: over kept connections, through a proxy, and with TLS."""

import asyncio
import gc
import ssl
import sys
import weakref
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

NO_TOOLS = b'{"items":[],"next":null}'


class Listener:
    """Answers every request with no tools, and notes each connection's requests."""

    def __init__(self):
        self.connections, self.hung_up = [], asyncio.Event()

    async def answer(self, reader, writer):
        self.connections.append(requests := [])
        with closing(writer), suppress(asyncio.IncompleteReadError, OSError):
            while True:
                requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 24\r\n\r\n" + NO_TOOLS)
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
                assert await AsyncGate(client).tools() == []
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
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=gateway")
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    return file


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_token_goes_only_to_a_certificate_that_is_trusted(tmp_path, blocking):
    async def tools(**options):
        with Client(f"https://{gateway.address}", "token", retry_for=0, **options) as client:
            return await (
                asyncio.to_thread(client.tools) if blocking else AsyncGate(client).tools()
            )

    file = self_signed(tmp_path / "gateway.pem")
    serving, trusting = (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context())
    serving.load_cert_chain(file)
    trusting.load_verify_locations(file)
    async with listening(ssl=serving) as gateway:
        with pytest.raises(errors.Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            await tools()
        assert not any(gateway.connections)
        assert await tools(verify=trusting) == []
