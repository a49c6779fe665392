"""A browser's request: who is signed in, and whether a form came from a page shown to them."""

import hmac
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from ipaddress import ip_address
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from fastapi import Request, Response

from draftgate.bodies import read_body
from draftgate.core.access import sees_everything
from draftgate.core.people import ADMIN, Actor, Caller
from draftgate.errors import Forbidden, Unauthenticated
from draftgate.gateway import Gateway
from draftgate.identity.tokens import LIFETIMES
from draftgate.languages import NAMES, Language
from draftgate.languages import gettext as _
from draftgate.views import PauseView

THEMES = ("system", "light", "dark")

_A_YEAR = 365 * 24 * 60 * 60
_ACCEPTED = re.compile(r"(?:^|,)\s*(en|zh)\b[\w-]*\s*(?:;\s*q=([01](?:\.\d*)?))?", re.IGNORECASE)


class Visit(Request):
    person: Actor | None = None
    """Who is signed in."""
    fields: dict[str, str]
    """The posted form."""
    pauses: Sequence[PauseView] = ()
    """For the banner on every page."""
    _caller: Caller | None = None

    async def admit(self, longest_form: int) -> None:
        self.fields = {}
        self._check_host()
        # The form comes first, so that any later fault can hand a typed note back.
        if self.method == "POST":
            self._check_origin()
            self.fields = await self._read_form(longest_form)
        with suppress(Unauthenticated):
            caller = await self.gateway.tokens.authenticate(self._session, "session")
            self.person, self._caller = await self.gateway.identify(caller), caller
            self.pauses = await self.gateway.pauses(caller)

    @property
    def gateway(self) -> Gateway:
        gateway: Gateway = self.app.state.gateway
        return gateway

    @property
    def caller(self) -> Caller:
        if self._caller is None:
            raise Unauthenticated
        return self._caller

    @property
    def is_admin(self) -> bool:
        """Only chooses which forms to offer. The gateway judges what they send."""
        return self.person is not None and ADMIN in self.person.roles

    @property
    def sees_everything(self) -> bool:
        """Likewise, only chooses which links to offer."""
        return self.person is not None and sees_everything(self.person)

    @property
    def down_upstreams(self) -> list[str]:
        """Those of an admin's tenant that this node cannot reach."""
        if not (self.is_admin and self.gateway.upstreams):
            return []
        tenant, links = self.caller.tenant, self.gateway.upstreams.links.values()
        return [link.name for link in links if link.fault and tenant in link.settings.tenants]

    @cached_property
    def base(self) -> str:
        """The path under which the browser sees the inbox. A proxy may have stripped it."""
        return urlsplit(self.gateway.url).path or self.scope.get("root_path", "").rstrip("/")

    @property
    def note(self) -> str:
        return self.fields.get("note", "").replace("\r\n", "\n")

    @property
    def digest(self) -> str:
        return self.fields.get("digest", "")

    @property
    def passkey(self) -> str:
        """A passkey's answer, which `passkeys.js` adds to the form."""
        return self.fields.get("passkey", "")

    def number(self, name: str) -> int | None:
        typed = self.fields.get(name, "").strip()
        return int(typed) if re.fullmatch("[0-9]{1,9}", typed) else None

    @property
    def here(self) -> str:
        """The page to come back to, below `base`."""
        if self.method == "POST":
            return "/"
        path = self.scope["path"].removeprefix(self.scope.get("root_path", "").rstrip("/"))
        query = self.scope["query_string"].decode("latin-1")
        return quote(path) + (f"?{query}" if query else "")

    # Preferences

    @cached_property
    def language(self) -> Language:
        """The one chosen in the inbox, or else the one that the browser likes best."""
        for language in NAMES:
            if language == self.cookies.get("draftgate-language"):
                return language
        offers = _ACCEPTED.findall(self.headers.get("accept-language", ""))
        tag, weight = max(offers, key=lambda offer: float(offer[1] or 1), default=("en", ""))
        return "zh-Hans" if tag.lower() == "zh" and float(weight or 1) else "en"

    @property
    def theme(self) -> str:
        chosen = self.cookies.get("draftgate-theme")
        return chosen if chosen in THEMES else "system"

    def remember(self, preference: str, choice: str, response: Response) -> None:
        cookie: dict[str, Any] = self.cookie | {"key": f"draftgate-{preference}"}
        response.set_cookie(value=choice, max_age=_A_YEAR, **cookie)

    # Forms

    @property
    def form_token(self) -> str:
        """Ties a form to one session, so that it never acts for whoever signs in next."""
        return hmac.new(self._session.encode(), b"form", sha256).hexdigest()

    def check_form_token(self) -> None:
        name = self.caller.name
        if not hmac.compare_digest(self.fields.get("token", "").encode(), self.form_token.encode()):
            words = _(
                "That page was opened under another sign-in, and you are now %(name)s. "
                "To go on as %(name)s, do it again."
            )
            raise Forbidden(words % {"name": name})

    def _check_host(self) -> None:
        """Refuse a name that someone else may have pointed at this address (DNS rebinding)."""
        name = re.sub(r":\d*$", "", self.headers.get("host", "")).strip("[]").lower()
        with suppress(ValueError):
            ip_address(name)  # no DNS stands behind it, and it is what many proxies send
            return
        if name not in ("localhost", urlsplit(self.gateway.url).hostname):
            raise Forbidden(
                _(
                    "The inbox is not served under this host name. Whoever runs it must set "
                    "public_url, and have any proxy pass the Host header on."
                )
            )

    def _check_origin(self) -> None:
        """Refuse another site's form. This alone guards signing in, which has no session yet."""
        if site := self.headers.get("sec-fetch-site"):
            ours = site in ("same-origin", "none")
        elif origin := self.headers.get("origin"):  # over plain HTTP, browsers send only this
            hosts = (self.headers.get("host"), urlsplit(self.gateway.url).netloc)
            ours = origin.partition("://")[2] in hosts
        else:
            ours = True  # not a browser
        if not ours:
            raise Forbidden(_("That form was sent from another site. Use the inbox's own pages."))

    async def _read_form(self, longest: int) -> dict[str, str]:
        refusal = _("That form is too large. Go back, and shorten what you typed.")
        # A typed character is at most four bytes, each percent-encoded. The rest is small.
        body = await read_body(self, 12 * longest + 1024, refusal)
        return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))

    # The session

    async def start_session(self, session: str, response: Response) -> None:
        await self._revoke_session()
        lifetime = LIFETIMES["session"]
        seconds = int(lifetime.total_seconds()) if lifetime else None
        response.set_cookie(value=session, max_age=seconds, **self.cookie)

    async def end_session(self, response: Response) -> None:
        await self._revoke_session()
        response.delete_cookie(**self.cookie)

    async def _revoke_session(self) -> None:
        with suppress(Unauthenticated):
            await self.gateway.tokens.sign_out(self._session)

    @property
    def _session(self) -> str:
        return self.cookies.get(self.cookie["key"], "")

    @cached_property
    def cookie(self) -> dict[str, Any]:
        """The name and attributes of the session's."""
        url = self.gateway.url
        secure = url.startswith("https:") or self.scope["scheme"] == "https"
        # A browser takes a __Host- cookie from no sibling domain, but only for the path "/".
        prefix = "__Host-" if secure and not self.base else ""
        return {
            # Browsers share cookies between ports, so each gateway's has a name of its own.
            "key": f"{prefix}draftgate-{sha256(url.encode()).hexdigest()[:8]}",
            "path": self.base or "/",
            "secure": secure,
            "httponly": True,
            "samesite": "lax",  # under "strict", a link in a mail would arrive signed out
        }
