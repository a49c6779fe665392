"""All that a person must read before they authorize an action."""

from collections.abc import Iterator
from datetime import timedelta

from draftgate.diffs import repeated_texts
from draftgate.display import moment, visible
from draftgate.languages import N_
from draftgate.languages import gettext as _
from draftgate.sheet.lines import (
    Fields,
    Line,
    Section,
    Take,
    change_lines,
    edit_lines,
    member_lines,
    sections,
    value_lines,
)
from draftgate.sheet.parameters import parameters
from draftgate.states import Code, State
from draftgate.views import ActionView, RequirementView

RISKS = {"low": N_("low"), "medium": N_("medium"), "high": N_("high")}
_EFFECTS = {"read": N_("read"), "reversible": N_("reversible"), "irreversible": N_("irreversible")}
_BY_AGENT = N_("Its summary, changes and outcome are the agent's own word. Go by the parameters.")
CAUSES: dict[Code | None, str] = {
    Code.STATE_CHANGED: N_("The target changed after this was drafted."),
    Code.TOOL_CHANGED: N_("The tool changed after this was drafted."),
    Code.POLICY_CHANGED: N_("The rules changed after this was drafted."),
}
IN_VAIN = N_(
    "Unless that is undone, it cannot run: approving it writes nothing, and it must be requested "
    "afresh."
)


def brief(action: ActionView, take: Take = list) -> list[Section]:
    """For a message, which is read from the top."""
    fields = {
        _("Warning"): warnings(action),
        **dict(reversed([*essentials(action).items()])),
        _("Needs"): map(needs, action.required),
        _("Over budget"): action.over_budget,
        _("Expires"): [moment(action.expires_at)],
        **rationale(action),
    }
    return [*sections(fields, take)]


def essentials(action: ActionView) -> Fields:
    """The most important comes last."""
    return {
        _("Requester"): [action.requester],
        _("Agent"): [action.agent],
        _("Upstream"): [action.upstream],
        _("Tool"): [
            _("%(tool)s, version %(version)s")
            % {"tool": action.tool, "version": action.tool_version}
        ],
        _("Never"): action.never,
        _("Worst case"): [action.worst_case],
        _("Affected"): [action.affected],
        _("Undoes"): link(action, action.undoes),
        _("Undo"): _undo(action),
        _("By hand"): [_("The gateway never runs this. A person does it.")] * action.by_hand,
        _("Cooling-off"): _cooling_off(action),
        _("Risk"): [
            _("%(risk)s, %(effect)s")
            % {"risk": _(RISKS[action.risk]), "effect": _(_EFFECTS[action.effect])}
        ],
        _("Changes"): change_lines(action.changes or (), are_drafted=True),
        _("Amended"): amendment_lines(action),
        _("Scope"): action.scope or (),
        _("Sends to"): action.sends_to or (),
        _("Masked"): action.masked,
        _("Parameters"): _parameters(action),
        _("Summary"): [action.summary],
        _("Run by the agent"): [_(_BY_AGENT)] * (action.execute == "agent"),
    }


def shown_as_changes(action: ActionView) -> dict[str, str]:
    """Texts that need not be shown again. An agent's diff could fold away any part of one."""
    return {} if action.execute == "agent" else repeated_texts(action.changes or ())


def rationale(action: ActionView) -> Fields:
    label, whose = (_("Reason"), _("note")) if action.undoes else (_("Agent says"), _("unverified"))
    return {label: value_lines(whose, action.rationale) if action.rationale else ()}


def needs(need: RequirementView) -> str:
    words = _("%(rule)s: %(count)s of %(quorum)s from %(roles)s") % {
        "rule": need.rule,
        "count": len(need.votes),
        "quorum": need.quorum,
        "roles": _(" or ").join(need.roles),
    }
    others = _(", not counted for another rule") if need.distinct else ""
    return words + others + (f" ({', '.join(need.votes)})" if need.votes else "")


def link(action: ActionView, other_id: str | None) -> list[str]:
    return [other_id, action.url.removesuffix(action.id) + other_id] if other_id else []


def warnings(action: ActionView) -> Iterator[Line]:
    if action.outdated:
        yield from (Line(_(words), tone="alarm") for words in (CAUSES[action.outdated], IN_VAIN))
    if action.repeats:
        words = _(
            "Likely duplicate. An identical action recently had an unknown outcome or answered "
            "with an error. This one could do it twice. See:"
        )
        yield Line(words, tone="alarm")
        yield from (Line(visible(line)) for line in link(action, action.repeats))
    if action.must_reveal and action.state is State.PENDING:
        words = _("A sensitive value also masks %(names)s. Reveal it in the inbox to approve.")
        yield Line(visible(words % {"names": ", ".join(action.must_reveal)}), tone="alarm")
    if action.erred:
        yield Line(visible(action.error or ""), tone="alarm")


def _parameters(action: ActionView) -> Iterator[str]:
    repeated = shown_as_changes(action)
    for one in parameters(action):
        if one.origin != "dropped":
            yield from member_lines({one.name: one.value}, repeated)


def amendment_lines(action: ActionView) -> Iterator[str | Line]:
    if amendment := action.amendment:
        yield _("by %(names)s") % {"names": ", ".join(amendment.by)}
        yield from edit_lines(amendment.before, amendment.after)


def _cooling_off(action: ActionView) -> Iterator[str]:
    if action.runs_at:
        yield _("until %(time)s") % {"time": moment(action.runs_at)}
    elif action.delay:
        yield _("%(length)s once it is approved") % {"length": timedelta(seconds=action.delay)}


def _undo(action: ActionView) -> list[str]:
    if action.undo_id:
        return [_("was requested as"), *link(action, action.undo_id)]
    if action.effect == "read":
        return []
    return [_("can be undone once it has run") if action.undoable else _("cannot be undone here")]
