"""What the nodes share: a config folder, a database, and the people in it."""

from dataclasses import dataclass
from pathlib import Path

from draftgate import Config, Gateway
from torture.kinds import LEASE
from torture.tools import TOOLS

AGENT, ADMIN, APPROVERS = "agent", "admin", ("approver-1", "approver-2", "approver-3")

# An amount picks its rule.
ALLOWED, REVIEWED, HURRIED, TWO_PEOPLE, DENIED = range(0, 5000, 1000)
QUORUMS = {ALLOWED: 0, REVIEWED: 1, HURRIED: 1, TWO_PEOPLE: 2, DENIED: None}
HURRIED_WITHIN = 1  # seconds

_CONFIG = f"""
[limits]
requests_per_hour = 100_000_000

[execution]
lease = "{LEASE * 1000:.0f}ms"
check_after = "200ms"
sweep_every = "200ms"
"""
_RULE = """
[[rules]]
name = "from {least}"
tools = ["*"]
when = "params.amount >= {least} && params.amount < {least} + 1000"
{says}
"""
_REVIEW = 'decision = "review"\napprovers = ["approver"]\n'
_RULES = {
    ALLOWED: 'decision = "allow"',
    REVIEWED: _REVIEW,
    HURRIED: _REVIEW + f'expires_in = "{HURRIED_WITHIN}s"',
    TWO_PEOPLE: _REVIEW + "quorum = 2",
    DENIED: 'decision = "deny"',
}


@dataclass(frozen=True, slots=True)
class Site:
    folder: Path
    database_url: str
    target_port: int

    def gateway(self) -> Gateway:
        rules = (_RULE.format(least=least, says=says) for least, says in _RULES.items())
        environ = {"DRAFTGATE_DATABASE_URL": self.database_url}
        config = Config.parse(_CONFIG + "".join(rules), self.folder / "draftgate.toml", environ)
        return Gateway(config, tools=TOOLS)

    async def enrol(self) -> dict[str, str]:
        """Add everyone, and return their tokens by name."""
        roles = {ADMIN: "admin"} | dict.fromkeys(APPROVERS, "approver")
        async with self.gateway() as gateway:
            tokens = {AGENT: await gateway.tokens.for_agent(AGENT)}
            for name, role in roles.items():
                await gateway.people.add(name, [role])
                tokens[name] = await gateway.tokens.for_person(name)
        return tokens
