"""One request of the config: checked when it is loaded, and filled in for each call."""

import base64
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import httpx2

from draftgate.canonical import encode
from draftgate.config.http import ApiSettings, LookSettings, WriteSettings
from draftgate.core.lint import suggest
from draftgate.errors import ConfigError
from draftgate.tools.http.addresses import Address
from draftgate.tools.http.credentials import IS_CREDENTIAL, Credentials, is_secret
from draftgate.tools.http.names import Names, Path, at
from draftgate.tools.http.pairs import LONGEST, check_header_name, header, is_header, pairs
from draftgate.tools.http.sending import Answer, NotSent, Sender, check_proxy
from draftgate.tools.http.templates import (
    Fill,
    Template,
    Unfit,
    compiled,
    defined,
    filled,
    templates_in,
)

_WITH_A_BODY = ("POST", "PUT", "PATCH")
_MEDIA = {"json": "application/json", "form": "application/x-www-form-urlencoded"}
_USUAL = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "draftgate"}
_NO_API = ApiSettings(url="")


@dataclass(frozen=True)
class Setting:
    """What the requests of one tool share."""

    apis: Mapping[str, ApiSettings]
    api: str | None
    slashes_in: list[str]
    colons_in: list[str]
    credentials: Credentials
    sender: Sender
    require_credentials: Callable[[], None]


class Request:
    def __init__(
        self,
        stated: LookSettings | WriteSettings,
        setting: Setting,
        names: Names,
        in_headers: Names | None = None,
    ) -> None:
        """`in_headers` is for headers that may use more names than the rest."""
        self._setting, self._names = setting, names
        self._proxy: str | None = None
        self.method, api_name = stated.method, stated.api or setting.api
        if api_name and api_name not in setting.apis:
            with at("api"):
                hint = suggest(api_name, setting.apis)
                raise ConfigError(f"there is no [http_apis.{api_name}]. {hint}")
        self.api = api = setting.apis[api_name] if api_name else _NO_API
        self._encoding = stated.encoding or api.encoding
        with at("url"):
            base = api.url if api_name else None
            self._address = Address(
                base, stated.url, names, setting.credentials, setting.slashes_in, setting.colons_in
            )
        with at("query"):
            self._query = compiled(api.query | stated.query, names, is_sent=True)
        with at("headers"):
            self._headers = _headers([api.headers, stated.headers], in_headers or names)
            if self.method in _WITH_A_BODY or stated.body is not None:
                self._check_content_type()
        with at("body"):
            self._body = self._compiled_body(stated.body)
        self._login = self._of_the_api("basic_auth", api.basic_auth and vars(api.basic_auth))
        self._via = self._of_the_api("proxy", api.proxy)
        if self._login and "authorization" in self._headers:
            raise ConfigError("give either basic_auth or an Authorization header.")

    # While it is loaded

    def carry_key_in(self, name: str) -> None:
        check_header_name(name)
        if name.lower() in self._headers:
            raise ConfigError(f"{name} is under `headers` too. Remove one.")
        self._headers[name.lower()] = Template.of("call", "idempotency_key")

    def send_every_parameter(self) -> None:
        """Approvers are shown them all. Those that have no place go in the body, or the query."""
        paths = self.paths
        unplaced = [name for name in self._names.parameters if ("params", name) not in paths]
        if not unplaced or ("params",) in paths:
            return
        if self._body is not None:
            raise ConfigError(
                f"the parameter {unplaced[0]!r} would be shown to approvers, and not sent. Put "
                f"{{{unplaced[0]}}} in the request, or take it out of the schema."
            )
        if self.method in _WITH_A_BODY:
            self._body = {name: Template.of("params", name) for name in unplaced}
        elif taken := self._query.keys() & unplaced:
            raise ConfigError(f"query.{min(taken)} leaves no place for the parameter of that name.")
        else:
            self._query |= {name: Template.of("params", name) for name in unplaced}

    @property
    def paths(self) -> set[Path]:
        """Of the fields that it sends."""
        return {field.path for template in self._templates for field in template.fields}

    @property
    def definition(self) -> list[Any]:
        """All that decides what is sent and where, but for credentials."""
        tables = (
            {key: defined(one) for key, one in table.items() if not _is_credential(key, one)}
            for table in (self._query, self._headers)
        )
        settings = {
            variable.written: self._setting.credentials.fill(variable)
            for key, template in _keyed("", [self._query, self._headers, self._body])
            for variable in template.variables
            if not (is_secret(variable) or IS_CREDENTIAL.search(key))
        }
        body = [self._encoding, defined(self._body)]
        return [self.method, self._address.definition, *tables, *body, settings]

    def require_credentials(self) -> None:
        """Read them, refuse what could never be sent, and have them hidden from now on."""
        credentials = self._setting.credentials
        for template in self._templates:
            for variable in template.variables:
                credentials.fill(variable)
        for name, template in self._headers.items():
            if not is_header(text := template.text(lambda _: "x", credentials.fill)):
                raise ConfigError(f"header {name} must be one line of ASCII, with no space around.")
            if _is_credential(name, template):
                credentials.keep_header(text)
        for key, template in _keyed("", [self._query, self._body]):
            if _is_credential(key, template):
                credentials.keep(template.value({}, credentials.fill), bool(template.variables))
        if self._login:
            credentials.keep_header(self._authorization(credentials.fill))
        if self._via:
            self._proxy = self._via.value({}, credentials.fill)
            credentials.keep(self._proxy)
            check_proxy(self._proxy)

    # For each call

    def try_out(self, values: Mapping[str, Any]) -> None:
        """Raise `Unfit` now for what could not be sent later."""
        self._filled(values, lambda _: "x")

    async def send(self, values: Mapping[str, Any], timeout: float) -> Answer:
        """Once. Raises `Unfit` or `NotSent` if nothing went out, and else at worst `NoAnswer`."""
        credentials, sender = self._setting.credentials, self._setting.sender
        try:
            self._setting.require_credentials()
        except ConfigError as error:  # only outside an open gateway, as in `policy explain`
            raise NotSent(str(error)) from None
        url, headers, body = self._filled(values, credentials.fill)
        content = None
        if self._body is not None:
            content = encode(body) if self._encoding == "json" else urlencode(body).encode()
            headers.setdefault("content-type", _MEDIA[self._encoding])
        request = httpx2.Request(self.method, url, headers=_USUAL | headers, content=content)
        return await sender.send(request, self._proxy, timeout)

    def _filled(self, values: Mapping[str, Any], fill: Fill) -> tuple[str, dict[str, str], Any]:
        url = self._address.filled(values, fill)
        if query := pairs(self._query, values, fill):
            url += "?" + urlencode(query, quote_via=quote)
        if len(url) > LONGEST:
            raise Unfit(("params",), f"it makes a URL of over {LONGEST} characters")
        texts = {name: header(one, values, fill) for name, one in self._headers.items()}
        headers = {name: text for name, text in texts.items() if text is not None}
        if self._login:
            headers["authorization"] = self._authorization(fill)
        if isinstance(self._body, Template) and self._body.whole:
            self._body.whole.required(values)
        is_form = self._body is not None and self._encoding == "form"
        return url, headers, (pairs if is_form else filled)(self._body, values, fill)

    def _authorization(self, fill: Fill) -> str:
        login = filled(self._login, {}, fill)
        return "Basic " + base64.b64encode(f"{login['user']}:{login['password']}".encode()).decode()

    def _check_content_type(self) -> None:
        """Read as a form, the JSON `{"note": "&amount=9&"}` has an amount."""
        if (stated := self._headers.get("content-type")) is None:
            return
        if stated.fields or stated.variables:
            raise ConfigError("Content-Type cannot hold a field or a variable.")
        meant = "form" if _MEDIA["form"] in stated.value({}).lower() else "json"
        if meant != self._encoding:
            raise ConfigError(f'Content-Type does not fit the body. Set encoding = "{meant}".')

    def _compiled_body(self, source: Any) -> Any:
        if source is None:
            return None
        if self.method in ("GET", "HEAD"):
            raise ConfigError(f"servers ignore the body of a {self.method}. Use `query`.")
        body = compiled(source, self._names, is_sent=True)
        if isinstance(body, Template) and body.whole:
            body.require_all(self._names)
        elif not isinstance(body, dict) and (
            self._encoding == "form" or not isinstance(body, list)
        ):
            raise ConfigError('write a table, as in { note = "{note}" }, or one field alone.')
        return body

    def _of_the_api(self, key: str, source: Any) -> Any:
        with at(key):
            tree = compiled(source, self._names, is_sent=True)
            if any(template.fields for template in templates_in(tree)):
                raise ConfigError("it cannot hold a field. Write a variable as ${NAME}.")
        return tree

    @property
    def _templates(self) -> list[Template]:
        return [*templates_in([self._address.path, self._query, self._headers, self._body])]


def _headers(tables: list[dict[str, str]], names: Names) -> dict[str, Template]:
    headers = {}
    for name, text in (item for table in tables for item in table.items()):
        with at(name):
            check_header_name(name)
            headers[name.lower()] = Template.read(text, names, is_sent=True)
    return headers


def _keyed(key: str, tree: Any) -> Iterator[tuple[str, Template]]:
    """Each template, with the key that it is sent under."""
    if isinstance(tree, Template):
        yield key, tree
    elif isinstance(tree, dict):
        for name, member in tree.items():
            yield from _keyed(name, member)
    elif isinstance(tree, list):
        for item in tree:
            yield from _keyed(key, item)


def _is_credential(key: str, member: Any) -> bool:
    """Even if it was written into the config."""
    return isinstance(member, Template) and not member.fields and bool(IS_CREDENTIAL.search(key))
