"""What the nodes share: a config folder, a database, and the people in it."""

import json
import os
import subprocess
import sys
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

    @property
    def _file(self) -> Path:
        return self.folder / "draftgate.toml"

    @property
    def _environ(self) -> dict[str, str]:
        return {"DRAFTGATE_DATABASE_URL": self.database_url}

    def gateway(self) -> Gateway:
        return Gateway(Config.parse(self._file.read_text(), self._file, self._environ), tools=TOOLS)

    async def enrol(self) -> dict[str, str]:
        """Write the config and add everyone. Returns their tokens by name."""
        rules = (_RULE.format(least=least, says=says) for least, says in _RULES.items())
        self._file.write_text(_CONFIG + "".join(rules))
        roles = {ADMIN: "admin"} | dict.fromkeys(APPROVERS, "approver")
        async with self.gateway() as gateway:
            tokens = {AGENT: await gateway.tokens.for_agent(AGENT)}
            for name, role in roles.items():
                await gateway.people.add(name, [role])
                tokens[name] = await gateway.tokens.for_person(name)
        return tokens

    def audit(self) -> list[str]:
        """What `audit verify` finds wrong with the sealed log, or with the rows that it covers."""
        command = [sys.executable, "-m", "draftgate.cli", "audit", "verify", "--json"]
        others = {name: value for name, value in os.environ.items() if "DRAFTGATE" not in name}
        done = subprocess.run(
            command, cwd=self.folder, env=others | self._environ, capture_output=True, text=True
        )
        if not done.stdout:
            return [done.stderr]
        return [
            fault["detail"] for log in json.loads(done.stdout)["logs"] for fault in log["faults"]
        ]
