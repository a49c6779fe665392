"""A contract as a page. Whatever a tool, an upstream or the config wrote goes into code."""

from collections.abc import Iterator

from draftgate.canonical import JsonObject
from draftgate.contract.authority import Authority
from draftgate.contract.document import Contract
from draftgate.contract.life import Life, Move
from draftgate.contract.markdown import block, code, codes, json_block, page, table
from draftgate.display import exact_json

_UNSTATED = "Not stated"
_BY_AGENT = (
    "The agent, with its own credentials. The gateway gives one claim for each approval, but "
    "cannot stop an agent that does not ask, and takes its word for the outcome."
)
_MODES = {
    "enabled": "It runs once it is authorized.",
    "preview_only": "The gateway never sends a write. Every one needs a person's approval, "
    "whatever a rule allows, and is then done by hand.",
    "disabled": "It is switched off.",
}
_SCHEMAS = {
    "input": "What a caller sends",
    "params": "What rules see, people approve and the tool gets",
    "output": "What the upstream says that it returns",
}
# Each is explained only in a contract that has it.
_KEYS = {
    "approvers": "A quorum of different people, each with one of these roles. The requester "
    "counts only where `requester` is listed, and an agent never does.",
    "distinct": "Its approvers count for no other rule.",
    "passkey": "Each approval, and a break-glass, is a WebAuthn signature over the action's "
    "digest. No token, chat click or grant counts, and an amended action still needs one.",
    "may_lower": "An approver may lower these parameters, and still approve.",
    "may_edit": "An approver may change these parameters, and still approve.",
    "break_glass": "These roles may skip its approvers, with a reason. Someone else reviews that.",
    "grants": "An approver may allow like actions in advance, which then ask nobody.",
    "delay": "An authorized action waits this long, and can be stopped meanwhile.",
    "use_within": "A decision lapses this long after it is made.",
    "unless_reviewed": "The budget names nobody itself, so it asks these approvers only if nothing "
    "else asks someone other than the requester.",
    "requests_per_hour": "How often one requester may ask a person.",
    "grant_uses": "The most uses that one grant may have.",
    "grant_lasts": "The longest that one grant may last.",
    "review_within": "Nobody breaks the glass again while their review has been open this long.",
}


def as_markdown(contract: Contract) -> str:
    return page(
        f"# Contract of {code(contract.tool)}",
        block(contract.description) if contract.description else "",
        "What the tool says of itself is its author's word. The rest is what the gateway enforces.",
        table(("Subject", "Terms"), _summary(contract)),
        "## Who may request and approve",
        *_authority(contract.authority),
        "## What voids an approval",
        "An approval covers one exact action, for one use. Until that starts, a vote can be taken "
        "back, and each of these voids the approval.",
        table(
            ("Code", "When"), ((code(one), when) for one, when in contract.life.voided_by.items())
        ),
        "## States and effects",
        *_life(contract.life),
        "## Execution",
        table(
            ("Setting", "Value"),
            ((code(key), code(exact_json(one))) for key, one in contract.execution.items()),
        ),
        "## Schemas",
        *(f"{_SCHEMAS[name]}:\n\n{json_block(one)}" for name, one in contract.schemas.items()),
    )


def _summary(contract: Contract) -> Iterator[tuple[str, str]]:
    yield (
        "Version",
        code(contract.version) if contract.version else "None until the gateway has a key",
    )
    yield "Policy version", code(contract.policy_version)
    if contract.upstream and contract.definition_digest:
        yield "Upstream", code(contract.upstream)
        yield "Its definition there", code(contract.definition_digest)
    if contract.by_agent:
        yield "Run by", _BY_AGENT
    if contract.undoes:
        yield "Undoes", code(contract.undoes)
    yield "Effect", f"{contract.effect}, {contract.risk} risk"
    if contract.reads_with:
        yield "Only reads, and by default asks nobody, with", code(exact_json(contract.reads_with))
    yield "Who is affected", code(contract.affected) if contract.affected else _UNSTATED
    yield "Worst case", code(contract.worst_case) if contract.worst_case else _UNSTATED
    yield "It never", codes(contract.never) or _UNSTATED
    undo = f" See {code(contract.undo)}." if contract.undo else ""
    yield "Reversibility", contract.reversibility + undo
    yield "Runs with nobody asked", _unasked(contract.authority)


def _unasked(authority: Authority) -> str:
    ways = [f"rule {code(name)}" for name in authority.allowed_unasked_by]
    if "grant_uses" in authority.limits:
        ways.append("a standing grant")
    return f"Under {' or '.join(ways)}" if ways else "Never"


def _authority(authority: Authority) -> Iterator[str]:
    rules = [(one, code(one["when"]) if one["when"] else "Always") for one in authority.rules]
    if authority.otherwise:
        rules.append((authority.otherwise, "No other rule matches" if rules else "Always"))
    yield table(
        ("Subject", "Terms"),
        [
            ("Mode", f"{code(authority.mode)}. {_MODES[authority.mode]}"),
            ("Tenants", codes(authority.tenants) or "None"),
            ("Who may request", authority.who_may_request),
            ("Expires", f"After {authority.expires_in}, unless a rule sets `expires_in`"),
            ("Limits", _settings(authority.limits)),
        ],
    )
    yield (
        "The strictest matching rule wins: deny, then review, then allow. Every matching review "
        "rule must be met, and one that cannot be evaluated denies."
    )
    yield table(
        ("Rule", "When", "Decision", "Terms"),
        (
            (code(rule["name"]), when, rule["decision"], _settings(rule, "when", "decision"))
            for rule, when in rules
        ),
    )
    if budgets := authority.budgets:
        yield "A budget adds up `sum` over its `window`, apart for each value of `per`."
        yield table(
            ("Budget", "Beyond `max`", "Terms"),
            ((code(one["name"]), one["exceeded"], _settings(one, "exceeded")) for one in budgets),
        )
    used = set(authority.limits).union(*(rule for rule, _ in rules), *budgets)
    yield "\n".join(f"- `{key}`: {meaning}" for key, meaning in _KEYS.items() if key in used)


def _life(life: Life) -> Iterator[str]:
    yield "A preview has no effect. An action begins as `pending`, `approved` or `denied`."
    effects = ((code(state), effect) for state, effect in life.effects.items())
    yield table(("State", "Effect in the target"), effects)
    yield table(
        ("In", "When", "It may become"),
        (
            (
                "Any state" if move.states == [*life.effects] else codes(move.states),
                _cause(move),
                codes(move.leads_to) or "No other state",
            )
            for move in life.moves
        ),
    )


def _cause(move: Move) -> str:
    return f"{code(move.request)}, by {move.cause}" if move.request else move.cause


def _settings(keys: JsonObject, *shown: str) -> str:
    return codes(
        f"{key} = {exact_json(value)}"
        for key, value in keys.items()
        if key not in ("name", *shown) and value is not None
    )
