"""Servers on loopback that take notices: one for HTTP, and a real one for mail."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from ipaddress import ip_address

from aiohttp import web
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PATH = "/hook/dummyPathToken0000"
PASSWORD = "dummy-smtp-password"
SIGNING = "whsec_ZHVtbXktZHVtbXktZHVtbXktZHVtbXktZHVtbXk="


class Receiver:
    def __init__(self):
        self.got, self.answers = [], []
        self.reached, self.opened = asyncio.Event(), asyncio.Event()
        self.opened.set()

    async def take(self, request):
        self.got.append((await request.read(), dict(request.headers)))
        self.reached.set()
        await self.opened.wait()
        return self.answers.pop(0) if self.answers else web.Response(text="ok")


@asynccontextmanager
async def http_receiver():
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/{path:.*}", receiver.take)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    receiver.place = f"127.0.0.1:{runner.addresses[0][1]}"
    receiver.url = f"http://{receiver.place}{PATH}"
    try:
        yield receiver
    finally:
        receiver.opened.set()
        await runner.cleanup()


class Mailbox:
    def __init__(self):
        self.raw, self.recipients = [], []
        self.refusals = {}
        """For an address, what its next RCPT commands are answered."""
        self.reached, self.opened = asyncio.Event(), asyncio.Event()
        self.opened.set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.refusals.get(address):
            return self.refusals[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.raw.append(envelope.content)
        self.recipients += envelope.rcpt_tos
        self.reached.set()
        await self.opened.wait()
        return "250 OK"

    @property
    def letters(self):
        return [message_from_bytes(raw, policy=policy.default) for raw in self.raw]


@asynccontextmanager
async def smtp_server(folder, security="starttls", certified="127.0.0.1"):
    """It wants a login, and its certificate is in `ca.pem`."""
    mailbox, tls = Mailbox(), _certificate(folder, certified)

    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password.decode() == PASSWORD, handled=False)

    options = {"auth_require_tls": False}
    if security == "starttls":
        options = {"tls_context": tls, "require_starttls": True, "auth_required": True}
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(mailbox, hostname="localhost", authenticator=check, **options),
        "127.0.0.1",
        ssl=tls if security == "tls" else None,
    )
    mailbox.config = f"""
        [channels.mail]
        type = "mail"
        host = "127.0.0.1"
        port = {server.sockets[0].getsockname()[1]}
        security = "{security}"
        ca_file = "ca.pem"
        sender = "Approvals <gate@example.com>"
        username = "gate"
        password = "${{SMTP_PASSWORD}}"
    """
    try:
        yield mailbox
    finally:
        server.close()


def _certificate(folder, address):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return context
