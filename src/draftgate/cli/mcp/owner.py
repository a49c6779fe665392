"""The person who runs `mcp add` or `hook install`, and the agent that acts for them."""

import getpass
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_config_path

from draftgate import private
from draftgate.canonical import fold
from draftgate.cli.presence import Presence
from draftgate.config import FILE_NAME, Config
from draftgate.core.people import ADMIN, DEFAULT_TENANT
from draftgate.errors import ConfigError, Unauthenticated
from draftgate.identity import People, Tokens
from draftgate.states import LOOPBACK
from draftgate.store import Store

_ROLES = ("approver", ADMIN)  # only an admin resolves an action that a rule allowed


@dataclass(frozen=True)
class Enrolment:
    token: str
    is_first: bool
    is_alone: bool
    """Whether nothing shows that other people use this gateway."""
    report: str

    def save(self, config: Path) -> None:
        private.replace(Presence(config).token_file, f"{self.token}\n")


def owner_name() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        name = ""
    return re.sub(r"[^\w.@+-]", "-", name).lstrip(".@+-")[:100] or "owner"


def token_command(config: Path | None) -> str:
    named = f" --config {shlex.quote(str(config))}" if config else ""
    return f"export DRAFTGATE_TOKEN=$(draftgate token create --user {owner_name()}{named})"


def own_command() -> list[str]:
    """What starts this draftgate from any folder, with any PATH."""
    script = Path(sys.argv[0]).absolute()
    if script.stem == "draftgate" and script.is_file():
        return [str(script)]
    return [sys.executable, "-P", "-m", "draftgate.cli"]


def own_config() -> Path:
    return user_config_path("draftgate") / FILE_NAME


async def enrol(store: Store, config: Config) -> Enrolment | None:
    """Make the agent's token, unless the saved one works. Among others, nobody gains a role."""
    people, tokens, name = People(store), Tokens(store), owner_name()
    presence = Presence(config.path)
    with suppress(FileNotFoundError, ConfigError, Unauthenticated):
        await tokens.authenticate(presence.token())
        return None

    persons = {fold(one.name) for one in await people.all() if one.kind == "person"}
    is_alone = persons <= {fold(name)} and not _looks_shared(config)
    report, agent = "", f"{name}-agent"
    if fold(name) not in persons:
        person = await people.add(name, _ROLES if is_alone else ())
        roles = f"the roles {' and '.join(person.roles)}" if person.roles else "no role"
        report = f"Added you as {name}, with {roles}. "
    token = await tokens.for_agent(agent, name)
    report += f"Made a token for {agent}, which acts for {name}."
    return Enrolment(token, not presence.token_file.exists(), is_alone, report)


def _looks_shared(config: Config) -> bool:
    tenants = [one.tenants or [] for one in config.tool.values()]
    tenants += [one.tenants for one in config.upstreams.values()]
    return bool(
        # A fresh clone of a team's project has an empty database too.
        ((config.tools or config.rules) and config.path.resolve() != own_config().resolve())
        or config.server.public_url
        or config.server.host not in LOOPBACK
        or config.environ.get("DRAFTGATE_DATABASE_URL")
        or {DEFAULT_TENANT}.union(*tenants) != {DEFAULT_TENANT}
    )
