"""What a check reports."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    code: str
    rules: tuple[str, ...]
    """The rules or budgets at fault. None, if it is about the config as a whole."""
    cause: str
    remedy: str
    tools: tuple[str, ...] = ()
    tenant: str | None = None


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first, and as one those that differ only in their tools."""
    tools: dict[Finding, set[str]] = {}
    for finding in findings:
        tools.setdefault(replace(finding, tools=()), set()).update(finding.tools)
    found = (replace(finding, tools=tuple(sorted(names))) for finding, names in tools.items())
    return sorted(found, key=lambda finding: LEVELS.index(finding.level))


def accepting(findings: Iterable[Finding], rules: Collection[str]) -> list[Finding]:
    """With the warnings about these rules, which someone has weighed, as notes."""

    def is_accepted(one: Finding) -> bool:
        return one.level == "warning" and any(name in rules for name in one.rules)

    return merged(replace(one, level="note") if is_accepted(one) else one for one in findings)
