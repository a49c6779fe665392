"""The figures as a Markdown table, with a column for each database."""

from collections import Counter

from torture.judge import Breach, Violation, needed_a_person, was_unknown
from torture.kinds import KINDS
from torture.records import Evidence
from torture.run import Result
from torture.steps import Step

Column = dict[str, int | str]


def table(columns: list[Column]) -> str:
    heading, *labels = max(columns, key=len)
    rows = [
        [heading, *(_cell(one[heading]) for one in columns)],
        ["---", *("---:" for _ in columns)],
        *([label, *(_cell(one.get(label, "")) for one in columns)] for label in labels),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(value: int | str) -> str:
    return f"{value:,}" if isinstance(value, int) else value


def column(result: Result, violations: list[Violation]) -> Column:
    evidence, faults = result.evidence, result.faults
    breaches = Counter(violation.breach for violation in violations)
    return {
        "": result.database,
        "Nodes": result.nodes,
        "Actions": len(evidence.actions),
        "Writes in the ledger": len(evidence.ledger),
        "Seconds": round(result.seconds),
        "**Faults**": "",
        **dict(sorted(faults.done.items())),
        "Named steps killed at": f"{len(faults.killed_at)} of {len(Step)}",
        "Statements in a cycle": faults.cycle_length,
        "Writes that the target mishandled": result.mischief.total(),
        "Requests that clients sent again": result.repeats,
        "**Violations**": "",
        **{breach.value: breaches[breach] for breach in Breach},
        "**Once `unknown`, and settled without a person**": "",
        **settled_shares(evidence),
    }


def settled_shares(evidence: Evidence) -> dict[str, str]:
    tools = {job.ref: job.tool for job in evidence.jobs}
    doubted = [action for action in evidence.actions if was_unknown(action)]
    totals = Counter(tools[action.ref] for action in doubted)
    settled = Counter(tools[action.ref] for action in doubted if not needed_a_person(action))
    shares = {kind.label: _share(settled[name], totals[name]) for name, kind in KINDS.items()}
    return shares | {"All": _share(settled.total(), totals.total())}


def _share(part: int, whole: int) -> str:
    # Rounded down, so that 100% means all.
    return f"{part:,} of {whole:,} ({100 * part // whole}%)" if whole else "none"
