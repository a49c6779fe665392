"""Findings, explanations and differences as lines for a person, which are yet to be escaped."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from draftgate.canonical import JsonObject
from draftgate.display import exact_json
from draftgate.vetting.findings import LEVELS, Finding
from draftgate.vetting.rulings import EXTRAS
from draftgate.vetting.wording import listed, quoted, spell_need

_LONGEST_VALUE = 200
_SKIPPED = {
    "record_altered": "changed or removed outside the gateway",
    "erased": "erased, so they count in no budget here",
    "upstream_unheard": "their upstream did not answer",
}


def findings_page(findings: Sequence[Finding]) -> Iterator[str]:
    for one in findings:
        about = [
            *([quoted(one.rules)] if one.rules else []),
            *([f"for {listed(one.tools)}"] if one.tools else []),
            *([f"in tenant {one.tenant}"] if one.tenant else []),
        ]
        yield " ".join([f"{one.level} [{one.code}]", *about])
        yield from (f"  {line}" for line in one.cause.splitlines())
        yield f"  Fix: {one.remedy}"
        yield ""
    counts = Counter(one.level for one in findings)
    totals = [f"{n} {level}{'s' * (n != 1)}" for level in LEVELS if (n := counts[level])]
    yield f"{listed(totals)}." if totals else "Nothing was found."


def explanation_page(found: JsonObject) -> Iterator[str]:
    ruling, agent = found["ruling"], found["agent"]
    through = f" through {agent}" if agent not in (None, found["requester"]) else ""
    yield (
        f"{found['tool']} ({found['risk']} risk, {found['effect']}) "
        f"for {found['requester']}{through}, in tenant {found['tenant']}"
    )
    yield f"Decision: {_decision(ruling)}"
    if ruling["error"]:
        yield f"  {ruling['error']}"
    for need in ruling["required"]:
        eligible = "" if need["eligible"] is None else f": {listed(need['eligible'])} can approve"
        yield f'  "{need["rule"]}" needs {_need(need)}{eligible}'
        yield from (f"    {key}: {_plainly(need[key])}" for key in EXTRAS if need[key])
    for key in ("expires_in", "delay", "use_within", "by_hand"):
        if ruling[key]:
            yield f"  {key}: {_plainly(ruling[key])}"
    if action := found.get("action"):
        approved = f", approved by {listed(action['approved_by'])}" if action["approved_by"] else ""
        yield f"{action['id']} is {action['state']}{approved}."
        if action["changed"]:
            yield f"  Then and now: {_change(action['changed'], action['recorded'], ruling)}"
    yield from (f"Note: {note}" for note in found["notes"])

    if not any(rule["matched"] is not False for rule in found["rules"]):
        default = "is allowed" if found["effect"] == "read" else "goes to the default approvers"
        yield ""
        yield f"No rule matches. By default, a call of this tool {default}."
    for rule in found["rules"]:
        yield ""
        yield f'Rule "{rule["name"]}" ({rule["decision"]}): {_outcome(rule)}'
        yield f"  when {' '.join(rule['when'].split())}" if rule["when"] else "  always"
        yield from _values(rule)
    for budget in found["budgets"]:
        per = f" per {budget['per']}" if budget["per"] else ""
        yield ""
        yield f'Budget "{budget["name"]}" ({budget["exceeded"]}): {_standing(budget)}'
        yield f"  sum of {budget['sum']}{per}, at most {budget['max']} in {budget['window']}"
        yield from _values(budget)


def difference_line(found: JsonObject) -> str:
    tool = found["tool"] + (" (since changed)" if found["tool_changed"] else "")
    change = _change(found["changed"], found["was"], found["would_be"])
    columns = (found["id"], f"{found['at']:%Y-%m-%d %H:%M:%S}", found["tenant"], tool)
    return "  ".join((*columns, found["requester"], change))


def summary_page(summary: JsonObject) -> Iterator[str]:
    yield f"{summary['different']:,} of {summary['compared']:,} actions would differ."
    for change, count in summary["changes"].items():
        yield f"{count:>9,}  {change}"
    for why, count in summary["skipped"].items():
        yield f"{count:>9,}  left out: {_SKIPPED[why]}"


def _change(changed: Sequence[str], was: JsonObject, now: JsonObject) -> str:
    if changed == ["decision"]:
        asked = f", needing {_needs(now)}" if now["required"] else ""
        # A rule that could not be evaluated denies, and that is seldom what was meant.
        is_plain = not now["error"] or now["error"].startswith("Denied by")
        why = "" if is_plain else f": {now['error']}"
        return f"{was['decision']} -> {_decision(now)}{asked}{why}"
    parts = []
    if {"approvers", "quorum", "distinct"}.intersection(changed):
        parts.append(f"{_needs(was)} -> {_needs(now)}")
    for key in changed:
        if key in was or key in EXTRAS:
            parts.append(f"{key} {_plainly(_setting(was, key))} -> {_plainly(_setting(now, key))}")
    return "; ".join(parts)


def _setting(ruling: JsonObject, key: str) -> Any:
    if key in ruling:
        return ruling[key]
    return [_plainly(need[key]) for need in ruling["required"] if need[key]]


def _decision(ruling: JsonObject) -> str:
    return str(ruling["decision"]) + (f" by {quoted(ruling['rules'])}" if ruling["rules"] else "")


def _need(need: JsonObject) -> str:
    return spell_need(need["roles"], need["quorum"], need["distinct"])


def _needs(ruling: JsonObject) -> str:
    return listed(map(_need, ruling["required"]))


def _plainly(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(value) or "none"
    return "yes" if value is True else str(value or "none")


def _outcome(rule: JsonObject) -> str:
    if rule["error"]:
        return f"cannot be evaluated ({rule['error']}), which denies"
    if not rule["matched"]:
        return "does not match"
    return "matches, and decides" if rule["decided"] else "matches, but is overruled"


def _standing(budget: JsonObject) -> str:
    if budget["error"]:
        return f"cannot be evaluated ({budget['error']}), which denies"
    if budget["taken"] is None:
        return f"not consulted; this call is {budget['amount']}"
    total = f"{budget['taken']} taken, and this call is {budget['amount']}"
    return f"{'exceeded' if budget['is_over'] else 'within it'}: {total}"


def _values(clause: JsonObject) -> Iterator[str]:
    for path, value in clause["values"].items():
        text = exact_json(value)
        cut = "... (--json has it all)" if len(text) > _LONGEST_VALUE else ""
        yield f"    {path} = {text[:_LONGEST_VALUE]}{cut}"
    yield from (f"    {path} is absent" for path in clause["absent"])
