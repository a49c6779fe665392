"""What a receipt or a bundle comes to, in plain words: the verdict first, and the checks last."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from draftgate.audit.answers import answer
from draftgate.audit.bundles import Bundle, read_receipts
from draftgate.audit.checkpoints import PublicKey
from draftgate.audit.formats import Unreadable
from draftgate.audit.receipts import Checklist, Receipt, Step
from draftgate.canonical import JsonObject
from draftgate.display import counted, moment
from draftgate.errors import Unproven
from draftgate.sheet.lines import Fields, as_json, member_lines

WITHHELD = {
    "erased": "Its content has been erased.",
    "sensitive": "Its content is withheld, for it has sensitive values.",
}
_OUTCOMES = {
    "confirmed": "It ran, and the target system confirmed it.",
    "done but not confirmed": "It is recorded as done. The target system has not confirmed it.",
    "read only": "It is a read, which changes nothing.",
    "not started": "It has not run, and still may.",
    "executing": "It has started, and its outcome is not known yet.",
    "unknown": "It may or may not have happened.",
    "failed": "It was tried, and is recorded as not having happened.",
    "rejected": "A person rejected it. It did not run.",
    "denied": "The gateway denied it. It did not run.",
    "expired": "It expired. It did not run.",
    "cancelled": "It was cancelled. It did not run.",
    "invalidated": "It went out of date. It did not run.",
}
_PROVEN = "The holder of your key recorded all this, and nobody else has changed it since."
_NOT_SHOWN = (
    "What happened later, and what was done in the target system without the gateway.",
    "That the log was not rewritten with the gateway's key. Check it against what you kept:",
    "  draftgate audit verify LOG --key KEY --checkpoint KEPT --checkpoint THIS_FILE",
)


class Checked(NamedTuple):
    steps: list[Step]
    proves: JsonObject


class Verdict(NamedTuple):
    fault: str | None
    bundle: Bundle | None
    receipts: list[Checked]

    @property
    def members(self) -> JsonObject:
        shown = ("about", "as_of", "searched", "erased")
        return {
            "ok": not self.fault,
            "fault": self.fault,
            "bundle": self.bundle and {name: getattr(self.bundle, name) for name in shown},
            "receipts": [
                {"steps": [step._asdict() for step in steps], "proves": proves}
                for steps, proves in self.receipts
            ],
        }


def judge(file: bytes, keys: Collection[PublicKey]) -> Verdict:
    """If any part fails, it proves nothing."""
    try:
        if isinstance(found := read_receipts(file), Bundle):
            found.require_whole(keys)
            return Verdict(None, found, [_checked(one, keys) for one in found.receipts])
        return Verdict(None, None, [_checked(found, keys)])
    except Unreadable:
        raise
    except Unproven as fault:
        return Verdict(str(fault), None, [])


def _checked(receipt: Receipt, keys: Collection[PublicKey]) -> Checked:
    steps = [*(checklist := Checklist(receipt, keys)).steps()]
    if not steps[-1].holds:
        raise Unproven(steps[-1].says)
    return Checked(steps, answer(checklist))


def told(name: str, verdict: Verdict) -> Iterator[Fields]:
    """A paragraph at a time."""
    if verdict.fault:
        yield {"FAILED": [f"Do not rely on {name}.", verdict.fault]}
        return
    bundle, actions = verdict.bundle, [one.proves for one in verdict.receipts]
    decisions = (
        decision
        for one in actions
        for decision in (*one["approvals"], one["break_glass"], one["rejection"])
    )
    is_unsigned = any(one and not one["site"] for one in decisions)
    searched = counted(bundle.searched if bundle else 0, "action")
    yield {
        "Verified": _overview(bundle, actions) if bundle else _headline(actions[0]),
        "Proven": [_PROVEN],
        "On trust": [
            "These rest on the gateway's word:",
            "- That it recorded truly what it sent, and what the target system answered.",
            "- Who holds each name, role and passkey.",
            "- Who decided without a passkey. The operator can make anyone's token."
            if is_unsigned
            else None,
            f"- That no other of its {searched} names it." if bundle else None,
        ],
        "Not shown": [*(_unsearched(bundle) if bundle else _others(actions[0])), *_NOT_SHOWN],
    }
    for steps, action in verdict.receipts:
        checks = [] if bundle else [f"{step.number}. {step.says}" for step in steps]
        yield {**_fields(action), "Checks": checks}


def _headline(action: JsonObject) -> list[str]:
    return [_OUTCOMES[action["outcome"]], action["summary"] or WITHHELD[action["withheld"]]]


def _overview(bundle: Bundle, actions: list[JsonObject]) -> Iterator[str]:
    counts = Counter(one["outcome"] for one in actions)
    outcomes = ", ".join(f"{counts[word]} {word}" for word in _OUTCOMES if counts[word])
    found = f"{bundle.about} has {counted(len(actions), 'action')}"
    yield f"{found}, as of {moment(bundle.as_of)}: {outcomes}."
    yield "They are those that name it, with their replacements and undos."
    for number, one in enumerate(actions, 1):
        yield f"{number}. {one['outcome'].capitalize()}: {one['summary'] or one['tool']}"


def _unsearched(bundle: Bundle) -> Iterator[str]:
    if bundle.erased:
        yield f"Whether it was named by {counted(bundle.erased, 'erased action')}."
    yield "Any actions that were lost in a restore from a backup."
    yield "Actions that spell it otherwise, or have it only in a sensitive value."
    yield "It was sought only in summaries, input, parameters, scopes and recipients."


def _others(action: JsonObject) -> Iterator[str]:
    scope = ", ".join(action["scope"] or ()) or "the same thing"
    yield f"Other actions on {scope}. `draftgate receipt fetch --about` gets them all."


def _fields(proven: JsonObject) -> Fields:
    def said(name: str, form: str = "{}") -> str | None:
        return None if proven[name] is None else form.format(proven[name])

    def value(name: str) -> list[str]:
        return [] if proven[name] is None else [as_json(proven[name])]

    is_through = proven["proposed_by"] != proven["requester"]
    ending = [said("state"), said("code", "({})"), said("state_since", "since {}")]
    return {
        "Action": [proven["action_id"], WITHHELD.get(proven["withheld"])],
        "Summary": [proven["summary"]],
        "Outcome": [_OUTCOMES[proven["outcome"]]],
        "State": [" ".join(filter(None, ending)), said("state_set_by", "set by {}")],
        "Tenant": [proven["tenant"]],
        "Run": [proven["run_id"]],
        "Requester": [proven["requester"]],
        "Proposed": [proven["proposed_at"], said("proposed_by", "by {}") if is_through else None],
        "Replaces": [proven["replaces"]],
        "Tool": [f"{proven['tool']}, version {proven['tool_version']}"],
        "Parameters": member_lines(proven["params"] or {}),
        "Scope": proven["scope"] or [],
        "Policy": [proven["policy_version"]],
        "Decision": [proven["decision"], *(f"by rule {as_json(one)}" for one in proven["rules"])],
        "Required": [*map(_requirement, proven["required"] or ())],
        "Approved by": _people(*proven["approvals"]),
        "Withdrawn by": proven["withdrawn_by"],
        "Grant of": [proven["granted_by"]],
        "Glass broken": _people(proven["break_glass"]),
        "Rejected by": _people(proven["rejection"]),
        "Uses": [said("maximum_uses", "at most {}")],
        "Expires": [proven["expires_at"]],
        "Writes sent": [said("writes_requested"), said("idempotency_key", "idempotency key {}")],
        "Confirmed": [proven["confirmed_at"]],
        "Replaced by": [proven["replaced_by"]],
        "Result": value("result"),
        "Evidence": value("evidence"),
        "Undo asked": [proven["undo_id"]],
        "As of": [proven["as_of"]],
        "Digest": [proven["digest"]],
    }


def _requirement(one: JsonObject) -> str:
    return f"{one.get('quorum', 1)} from {' or '.join(one['roles'])}, by {as_json(one['rule'])}"


def _people(*decisions: JsonObject | None) -> Iterator[str]:
    for one in filter(None, decisions):
        roles = f" ({', '.join(one['roles'])})" if one["roles"] else ""
        signed = f", with passkey {one['passkey']} on {one['site']}" if one["site"] else ""
        yield f"{one['by']}{roles} at {one['at']}{signed}"
