"""Whether a gateway could serve here: its config, key, database, tools, and all that it talks to.

Nothing is migrated, written or sent. Upstreams are started, and stopped again.
"""

import os
import shlex
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from draftgate.config import Config
from draftgate.config.variables import Variables
from draftgate.errors import ConfigError, DraftgateError
from draftgate.gateway import Gateway
from draftgate.monitoring.monitor import checked_token, exporting_to
from draftgate.notify.channel import guarded
from draftgate.notify.channels import open_channel
from draftgate.notify.channels.webhook import Webhook
from draftgate.notify.routing import check_tools
from draftgate.states import LOOPBACK
from draftgate.store import system_clock
from draftgate.store.batch import NO_TENANT
from draftgate.store.database import name_of, sqlite_file
from draftgate.store.history import History, open_history
from draftgate.store.key import read_key
from draftgate.vetting.activity import discord


class Check(NamedTuple):
    subject: str
    status: Literal["ok", "warning", "error"]
    detail: str
    """What was found and, unless all is well, how to fix it."""


async def examine(file: Path | None) -> list[Check]:
    try:
        config = Config.load(file)
    except ConfigError as error:
        return [Check("config", "error", line) for line in str(error).splitlines()]
    database = [*_database(config)]
    return [
        Check("config", "ok", f"{config.path} loads."),
        _address(config),
        *_key(config, database),
        *_permissions(config),
        *database,
        *await _tools(config),
        *await _services(config),
        *[await _channel(config, name) for name in config.channels],
    ]


def _address(config: Config) -> Check:
    server = config.server
    is_local = server.host in LOOPBACK and urlsplit(server.url).hostname in LOOPBACK
    if is_local or server.url.startswith("https://"):
        return Check("address", "ok", f"People reach it at {server.url}.")
    fix = "Put a TLS proxy in front, and give its https:// address as server.public_url."
    return Check("address", "warning", f"Tokens and sessions may travel unencrypted. {fix}")


def _key(config: Config, database: list[Check]) -> list[Check]:
    if not os.path.lexists(config.key_file):
        if any(one.status == "error" for one in database):  # it may well have a key elsewhere
            return []
        return [Check("key", "ok", f"A new database will make one at {config.key_file}.")]
    try:
        read_key(config.key_file)
    except ConfigError as error:
        return [Check("key", "error", str(error))]
    return [Check("key", "ok", f"{config.key_file} is a key. Keep a copy on another host.")]


def _permissions(config: Config) -> Iterator[Check]:
    paths = [config.state_folder, config.key_file, config.secrets_file, _sqlite_file(config)]
    for path in filter(None, paths if os.name == "posix" else ()):
        if os.access(path, os.F_OK) and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            fix = f"Run: chmod go-rwx {shlex.quote(str(path))}"
            yield Check("permissions", "error", f"Other accounts have access to {path}. {fix}")


def _sqlite_file(config: Config) -> Path | None:
    try:
        return sqlite_file(config)
    except ConfigError:  # which the check of the database reports
        return None


def _database(config: Config) -> Iterator[Check]:
    try:
        with open_history(config) as history:
            if history is None:
                empty = f"{name_of(config)} is empty. `draftgate serve` will set up a NEW gateway."
                yield Check("database", "ok", empty)
                return
            yield _durability(history)
            if found := discord(config, history):
                yield Check("rules", "warning", " ".join(found))
    except ConfigError as error:
        yield Check("database", "error", str(error))


def _durability(history: History) -> Check:
    with history.batch(NO_TENANT) as batch:
        if batch.connection.dialect.name == "sqlite":
            return Check(
                "database", "ok", f"{history.name} opens, on SQLite {sqlite3.sqlite_version}."
            )
        ask = "SELECT current_setting('server_version'), current_setting('fsync')"
        version, fsync = batch.connection.exec_driver_sql(ask).one()
    if fsync != "on":
        risk = "a power cut can lose the record of a write, which would then be sent again"
        return Check("database", "error", f"With fsync off, {risk}. Set fsync = on in PostgreSQL.")
    return Check("database", "ok", f"{history.name} opens, on PostgreSQL {version}.")


async def _tools(config: Config) -> list[Check]:
    try:
        gateway = Gateway(config)
        async with gateway.inspected() as catalog:
            catalog.http.require_credentials()
            check_tools(config, catalog.versions())
            if not config.names_tools:
                fix = 'Add tools = ["your_module"], or run `draftgate mcp add`.'
                return [Check("tools", "warning", f"The config names none. {fix}")]
            found = f"{len(catalog.every())} load, and the rules fit them."
            more = "`draftgate policy check` looks further."
            return [Check("tools", "ok", f"{found} {more}"), *_upstreams(gateway)]
    except ConfigError as error:
        return [Check("tools", "error", str(error))]


def _upstreams(gateway: Gateway) -> Iterator[Check]:
    for name, link in gateway.upstreams.links.items() if gateway.upstreams else ():
        if link.tools is not None:
            yield Check(f"upstream {name}", "ok", f"It lists {len(link.tools)} tools.")
            continue
        why = link.fault or "it has not answered"
        fix = "Check its command." if link.folder else "Check its URL and headers."
        yield Check(f"upstream {name}", "error", f"It is down: {why.rstrip('.')}. {fix}")


async def _services(config: Config) -> list[Check]:
    """The credentials and extras of the tables that a gateway reads only as it opens."""
    monitoring, sign_in, audit = config.monitoring, config.sign_in, config.audit

    def fill(text: str) -> str:
        return Variables(config).fill(text)

    checks: list[Check] = []

    @contextmanager
    def checking(subject: str, well: str = "Its settings are complete.") -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            checks.append(Check(subject, "error", str(error)))
        else:
            checks.append(Check(subject, "ok", well))

    if monitoring.metrics_token:
        with checking("monitoring.metrics_token"):
            checked_token(fill(monitoring.metrics_token))
    if monitoring.otlp_endpoint:
        with checking("monitoring.otlp_endpoint"):
            await exporting_to(fill(monitoring.otlp_endpoint)).close()
    if sign_in:
        from draftgate.identity.provider import Provider  # which loads Authlib
        from draftgate.identity.single_sign_on import CALLBACK

        redirect = f"Its redirect URI must be {config.server.url}{CALLBACK}"
        with checking("sign_in", f"{sign_in.issuer} answers. {redirect}"):
            fill(sign_in.client_id)
            await Provider(sign_in, fill(sign_in.client_secret or ""), system_clock).check()
    if audit.checkpoint_url and audit.checkpoint_secret:
        with checking("audit.checkpoint_url"):
            await Webhook(fill(audit.checkpoint_url), fill(audit.checkpoint_secret)).close()
    return checks


async def _channel(config: Config, name: str) -> Check:
    subject, test = f"channel {name}", f"`draftgate channel test {name}`"
    try:
        channel = open_channel(config, name)
        try:
            await guarded(channel.check, "en")
        finally:
            await channel.close()
    except DraftgateError as error:
        return Check(subject, "error", str(error))
    return Check(subject, "ok", f"Its settings are complete. {test} sends a notice.")
