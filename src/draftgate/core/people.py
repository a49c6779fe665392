"""Who is asking: people, agents, and the names that they go by."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple

from draftgate.canonical import fold
from draftgate.display import visible

DEFAULT_TENANT = "default"
ADMIN = "admin"
AUDITOR = "auditor"
COLLECTOR = "collector"  # reads the feed of events, which hold no content
REQUESTER = "requester"  # in a rule's approvers; never a role that someone holds

# A link signs in once and becomes a session, which lives in a browser's cookie. An enrolment
# adds one passkey.
TokenKind = Literal["api", "link", "session", "enrolment"]

_NAME = re.compile(r"\w[\w.@+-]{0,127}")
_EMAIL = re.compile(r"(?=.{,254}$)[\w!#$%&'*+/=?^`{|}~.-]{1,64}@[\w-]+(\.[\w-]+)*")
_TENANT = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")


@dataclass(frozen=True, slots=True)
class Caller:
    """A claim to be someone, made by a token or by the program that embeds the gateway."""

    name: str
    acts_for: str | None = None
    """The person on whose behalf an agent works."""
    tenant: str = DEFAULT_TENANT
    tools: tuple[str, ...] | None = None
    """The only tools that it may use or see the actions of. `*` stands for any text."""


@dataclass(frozen=True, slots=True)
class Principal:
    """A person or an agent. They share one set of names."""

    name: str
    kind: Literal["person", "agent"]
    roles: tuple[str, ...] = ()
    active: bool = True
    email: str | None = None
    from_groups: tuple[str, ...] = ()
    """Those of its roles that last only while the sign-in provider's groups give them."""
    groups_until: datetime | None = None
    """When those lapse, unless a sign-in renews them: the provider does not say who has left."""

    def at(self, now: datetime) -> "Principal":
        """Without the roles that have lapsed by then."""
        if not self.from_groups or (self.groups_until and now < self.groups_until):
            return self
        return replace(self, roles=tuple(one for one in self.roles if one not in self.from_groups))

    @property
    def lapsed(self) -> tuple[str, ...]:
        """The roles that `at` took away."""
        return self.from_groups and tuple(one for one in self.from_groups if one not in self.roles)

    def renewed(self) -> "Principal":
        """As a sign-in would leave them, if they are still in their groups."""
        return replace(self, roles=tuple(sorted({*self.roles, *self.from_groups})))


class Account(NamedTuple):
    """Someone's identity elsewhere."""

    service: Literal["oidc", "slack"]
    issuer: str
    """The provider, or the workspace."""
    subject: str


@dataclass(frozen=True, slots=True)
class Link:
    account: Account
    name: str


@dataclass(frozen=True, slots=True)
class Actor:
    """A caller, as the database knows them at this moment."""

    principal: Principal
    requester: Principal
    """Whom their proposals are for: themselves, unless they are an agent acting for someone."""
    tools: tuple[str, ...] | None = None

    def may_use(self, tool: str) -> bool:
        if self.roles == (COLLECTOR,):  # its token lies in a log system
            return False
        return self.tools is None or re.match(any_of(self.tools), tool) is not None

    @property
    def name(self) -> str:
        return self.principal.name

    @property
    def agent(self) -> str | None:
        return self.principal.name if self.principal.kind == "agent" else None

    @property
    def roles(self) -> tuple[str, ...]:
        return self.principal.roles


def presumed(caller: Caller) -> Actor:
    """Whom the caller claims to be, with no roles. It is enough to draft, and for nothing else."""
    principal = Principal(caller.name, "agent" if caller.acts_for else "person")
    requester = Principal(caller.acts_for, "person") if caller.acts_for else principal
    return Actor(principal, requester, caller.tools)


@dataclass(frozen=True, slots=True, kw_only=True)
class Identified(Caller):
    """A caller whom the database has confirmed for this very request."""

    actor: Actor = field(compare=False)


@dataclass(frozen=True, slots=True)
class Token:
    """What a secret stands for. The secret itself is never stored."""

    id: str
    kind: TokenKind
    name: str
    acts_for: str | None
    created_at: datetime
    expires_at: datetime | None = None
    revoked: bool = False
    tools: tuple[str, ...] | None = None
    delegate: bool = False
    """Whether each request names the person whom the agent acts for."""
    passkey: str | None = None
    """The one whose signature it was issued on."""

    def works(self, now: datetime) -> bool:
        return not self.revoked and (self.expires_at is None or now < self.expires_at)


def any_of(tools: tuple[str, ...]) -> str:
    """A regular expression that Python and PostgreSQL read alike."""
    patterns = (".*".join(map(re.escape, re.split(r"\*+", tool))) for tool in tools)
    return f"^({'|'.join(patterns)})$"


def check_name(name: str) -> str:
    """Returns it composed, so that how its accents were typed makes no difference."""
    name = unicodedata.normalize("NFC", name)
    # In Hindi or Thai a vowel is a mark on a letter, which `\w` does not match.
    marks = {ord(one): "-" for one in name if unicodedata.category(one) in ("Mn", "Mc")}
    if not _NAME.fullmatch(name.translate(marks)):
        raise ValueError(f"{name!r} is not a name: use up to 128 letters, digits and . @ + - _")
    if unseen := [one for one in name if visible(one) != one]:  # it would pass for another name
        raise ValueError(f"{name!r} is not a name: U+{ord(unseen[0]):04X} cannot be seen")
    return name


def check_role(role: str) -> str:
    # Rules compare roles as plain text, so each has one spelling.
    role = check_name(role)
    if fold(role) != role:
        raise ValueError(f"roles are in lower case: write {fold(role)!r}")
    return role


def check_held_role(role: str) -> str:
    if (role := check_role(role)) == REQUESTER:
        raise ValueError(f"{REQUESTER!r} is a word for rules, not a role to hold")
    return role


def check_email(email: str) -> str:
    if not _EMAIL.fullmatch(email):
        raise ValueError(f"{email!r} is not a mail address: write one, as in name@example.com")
    return email


def check_subject(subject: str) -> str:
    if not (isinstance(subject, str) and 0 < len(subject) <= 255 and subject.isprintable()):
        raise ValueError("an account's `sub` is a text of up to 255 characters")
    return subject


def is_same_email(one: str, other: str) -> bool:
    """Only ASCII has no case here: to Unicode, the Kelvin sign is a capital k."""
    return one.encode().lower() == other.encode().lower()


def check_tenant(tenant: str) -> str:
    if not _TENANT.fullmatch(tenant):
        raise ValueError(f"{tenant!r} is not a tenant: use up to 63 of a-z, 0-9 and -")
    return tenant
