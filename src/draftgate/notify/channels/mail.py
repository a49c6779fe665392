"""Mail over SMTP: plain text, one letter to each person, with a link that decides nothing."""

import smtplib
import socket
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from email import policy
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from pathlib import Path

from draftgate.config.notifying import MailSettings
from draftgate.core.people import Principal
from draftgate.display import spell
from draftgate.errors import ConfigError
from draftgate.languages import spoken
from draftgate.notify import wording
from draftgate.notify.channel import TIMEOUT, Message, Undelivered
from draftgate.notify.channels.blocking import BlockingChannel

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
# Seconds. A server may check a letter for this long (RFC 5321, 4.5.3.2.6), and then deliver it
# although the sender has given up.
_ACCEPTING = 600
_STEP = TIMEOUT / 2  # seconds for each answer before the letter, and after it
_SEVEN_BITS = policy.SMTP.clone(cte_type="7bit")  # which every relay carries unchanged


class Mail(BlockingChannel):
    is_personal = True
    patience = _ACCEPTING

    def __init__(self, settings: MailSettings, fill: Callable[[str], str], folder: Path) -> None:
        super().__init__()
        self._server: smtplib.SMTP | None = None
        self._is_closed = False
        self._host, self._security = settings.host, settings.security
        self._port = settings.port or _PORTS[settings.security]
        self._login = [fill(one) for one in (settings.username, settings.password) if one]
        if not all(one.isascii() for one in self._login):
            raise ConfigError("username and password must be ASCII.")
        name, address = parseaddr(settings.sender)
        if (sender := _address(address, name)) is None:
            raise ConfigError('sender must be an address, as in "Approvals <gate@example.com>".')
        self._sender = sender
        try:
            ca_file = settings.ca_file and folder / settings.ca_file
            self._tls = ssl.create_default_context(cafile=ca_file)
        except OSError:
            raise ConfigError(f"ca_file: {ca_file} is missing, or holds no certificate.") from None

    def reaches(self, person: Principal) -> bool:
        return person.email is not None

    async def close(self) -> None:
        """Hang up, or a thread that waits for the server would keep the process from ending."""
        self._is_closed = True
        if line := self._server and self._server.sock:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
        await super().close()

    def _send(self, message: Message) -> None:
        person = message.to
        if (to := _address(person.email) if person and person.email else None) is None:
            whose = person.name if person else "the recipient"
            raise Undelivered(f"The address of {whose} cannot be used.", is_final=True)
        letter = self._letter(message, to)
        try:
            with closing(self._connect()) as server:
                self._server = server
                self._sign_in(server)
                _allow(server, _STEP if self._is_closed else _ACCEPTING)
                server.send_message(letter, self._sender.addr_spec, [to.addr_spec])
                with suppress(OSError):  # the letter has been taken
                    _allow(server, _STEP)
                    server.quit()
        except OSError as error:  # which smtplib's errors are too
            raise _explained(error, person.name if person else "") from None

    def _connect(self) -> smtplib.SMTP:
        # Naming ourselves spares a lookup of this host, which can hang.
        place = self._host, self._port, self._sender.domain
        if self._security == "tls":
            return smtplib.SMTP_SSL(*place, timeout=_STEP, context=self._tls)
        return smtplib.SMTP(*place, timeout=_STEP)

    def _sign_in(self, server: smtplib.SMTP) -> None:
        if self._security == "starttls":
            server.starttls(context=self._tls)  # raises if it is not offered
        if self._login:
            server.login(*self._login)

    def _letter(self, message: Message, to: Address) -> EmailMessage:
        letter = EmailMessage(_SEVEN_BITS)
        letter["From"], letter["To"] = self._sender, to
        # `=?` would start an encoded word, which can hide anything, a line break too.
        letter["Subject"] = message.title.replace("=?", f"={spell('?')}")
        letter["Date"] = formatdate(usegmt=True)
        letter["Message-ID"] = f"<{message.id}@{self._sender.domain}>"
        letter["Auto-Submitted"] = "auto-generated"
        letter.set_content(wording.plain(message.sections, message.url, self.limit))
        letter["Content-Language"] = spoken()
        return letter


def _allow(server: smtplib.SMTP, seconds: float) -> None:
    if server.sock:
        server.sock.settimeout(seconds)


def _address(text: str, name: str = "") -> Address | None:
    """Exactly one address, written plainly and in ASCII, which every server takes."""
    try:
        address = Address(name, addr_spec=text)
    except (ValueError, IndexError, AttributeError, MessageError):
        return None
    return address if address.domain and address.addr_spec == text and text.isascii() else None


def _explained(error: OSError, name: str) -> Undelivered:
    """Only a server's code is kept, for its words can quote the letter or the login."""
    match error:
        case smtplib.SMTPRecipientsRefused():
            [(code, _)] = error.recipients.values()
            return _refusal(code, name)
        case smtplib.SMTPDataError():
            return _refusal(error.smtp_code, name)
        case smtplib.SMTPAuthenticationError():
            reason = f"The mail server refused the username or password ({error.smtp_code})."
        case smtplib.SMTPResponseException():
            reason = f"The mail server answered {error.smtp_code}."
        case smtplib.SMTPNotSupportedError():
            reason = "The mail server does not offer the STARTTLS or the login that is asked for."
        case ssl.SSLCertVerificationError():
            reason = f"The mail server's certificate is not trusted: {error.verify_message}"
        case _:
            reason = f"The connection to the mail server failed ({type(error).__name__})."
    return Undelivered(reason, is_outage=True)


def _refusal(code: int, name: str) -> Undelivered:
    reason = f"The mail server answered {code} to the letter for {name}."
    return Undelivered(reason, is_final=code >= 500, is_outage=code == 421)
