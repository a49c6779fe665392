"""A run's story in words: the answers to an auditor's questions, for a page or a terminal."""

from collections.abc import Iterator

from draftgate.display import moment, result_parts, visible
from draftgate.languages import gettext as _
from draftgate.sheet import events, reasons
from draftgate.sheet.essentials import amendment_lines
from draftgate.sheet.lines import Fields, Line, as_json, member_lines, quoted_lines, value_lines
from draftgate.states import ATTEMPTED, State
from draftgate.views import ActionView, Chapter, EventView, Step, Story


def title(chapter: Chapter) -> str:
    if action := chapter.action:
        return action.tool if action.erased_at else action.summary or action.tool
    if chapter.action_id:
        return _("The record of this action was removed outside the gateway")
    return events.event(chapter.steps[0].event)


def relations(action: ActionView) -> dict[str, str]:
    """The ids of the run's other actions that it has to do with."""
    named = {
        _("Replaces"): action.replaces,
        _("Replaced by"): action.replaced_by,
        _("Undoes"): action.undoes,
        _("Undo"): action.undo_id,
    }
    return {label: action_id for label, action_id in named.items() if action_id}


def answers(chapter: Chapter) -> Fields:
    happened = [step.event for step in chapter.steps]
    action = chapter.action
    if action is None or not action.policy_version:  # the terms of an altered record are a blank
        return _as_proposed(happened[0])
    return {
        _("Requested"): [_requested(action.agent, action.requester)],
        _("Policy"): [_rules(action.rules), action.policy_version],
        _("Erased"): [_erased(action)],
        _("Parameters"): member_lines(action.params),
        _("Amended"): amendment_lines(action),
        _("Scope"): action.scope or (),
        _("Sends to"): action.sends_to or (),
        _("Digest"): [action.digest],
        _("Decision"): _decision(action, happened),
        _("Tool"): _tool(action, happened),
        _("Result"): result_lines(action),
        _("Target held"): _target(action, happened),
        _("Error"): [None if action.replaced_by else reasons.translated(action.error or "")],
    }


def remarks(step: Step, story: Story) -> list[str]:
    """What follows a step's words and codes."""
    said = [step.event.actor] if step.event.actor else []
    if step.last:
        times = {"count": f"{step.times:,}", "time": moment(step.last.at)}
        said.append(_("%(count)s times, until %(time)s") % times)
    if (step.last or step.event).seq > story.sealed:
        said.append(_("not sealed yet"))
    return said


def is_sealed(story: Story) -> bool:
    steps = (step for chapter in story.chapters for step in chapter.steps)
    return all((step.last or step.event).seq <= story.sealed for step in steps)


def sealing(story: Story, covers_all: bool) -> str:
    if story.sealed_at is None:
        return _("Nothing in the log is sealed yet.")
    words = (
        _("The log was sealed up to event %(number)s at %(time)s, which covers every event here.")
        if covers_all
        else _("The log was sealed up to event %(number)s at %(time)s. Some here are later.")
    )
    return words % {"number": story.sealed, "time": moment(story.sealed_at)}


def result_lines(action: ActionView) -> Iterator[str]:
    for label, value, is_text in result_parts(action):
        if is_text:
            yield from quoted_lines(label.lower(), value)
        else:
            yield from value_lines(label.lower(), value) if action.upstream else [as_json(value)]


def _as_proposed(first: EventView) -> Fields:
    """All that can be said without a record."""
    said = first.data.get
    agent = None if said("replaces") else first.actor  # a replacement's is its editor
    return {
        _("Requested"): [_requested(agent, said("requester"))],
        _("Policy"): [_rules(said("rules")), said("policy_version")],
        _("Tool"): [said("tool")],
    }


def _rules(names: list[str] | None) -> str | None:
    return _("Decided by: %(rules)s") % {"rules": ", ".join(names)} if names else None


def _requested(agent: str | None, requester: str | None) -> str | None:
    names = {"agent": agent, "name": requester}
    if agent and requester and agent != requester:
        return _("by the agent %(agent)s for %(name)s") % names
    return requester and _("by %(name)s") % names


def _erased(action: ActionView) -> str | None:
    words = _("%(time)s. Its parameters, notes and results are gone.")
    return words % {"time": moment(action.erased_at)} if action.erased_at else None


def _decision(action: ActionView, happened: list[EventView]) -> Iterator[str | Line]:
    roles = {one.actor: one.data["roles"] for one in happened if "roles" in one.data}
    for vote in action.approvals:
        parts = [events.deed(vote.decision) % {"name": vote.by}, moment(vote.at)]
        if vote.decision == "approve" and vote.by in roles:
            parts.append(_("holding %(roles)s") % {"roles": ", ".join(roles[vote.by]) or "—"})
        if vote.signature:
            parts.append(_("Signed with a passkey"))
        yield " · ".join(parts)
        yield from _said(vote.note)
    if glass := action.break_glass:
        yield f"{_('Break-glass by %(name)s') % {'name': glass.by}} · {moment(glass.at)}"
        yield from _said(glass.reason)
    if action.grant_id:
        words = _("Allowed by the standing grant %(grant)s, which %(name)s made")
        yield words % {"grant": action.grant_id, "name": action.granted_by}
    elif not any(one.type == "approval_requested" for one in happened) and not action.approvals:
        yield _("Nobody was asked.")
    elif not (action.approvals or glass or action.replaced_by):
        yield _("Nobody has decided.")
    for note in action.notes:
        yield f"{events.deed(note.verb) % {'name': note.by}} · {moment(note.at)}"
        yield from _said(note.text)


def _said(note: str | None) -> list[Line]:
    """Quoted, so that it cannot pose as another person's decision."""
    return [Line(visible(line), "  > ", "  > ") for line in note.split("\n")] if note else []


def _tool(action: ActionView, happened: list[EventView]) -> Iterator[str]:
    yield _("%(tool)s, version %(version)s") % {"tool": action.tool, "version": action.tool_version}
    if action.by_hand:
        yield _("The gateway never runs this. A person does it.")
    elif action.state in ATTEMPTED or any(one.type == "policy_allowed" for one in happened):
        yield _("Idempotency key: %(key)s") % {"key": action.idempotency_key}
    else:
        yield _("It has not run.")
    if action.execute == "agent":
        yield _("Run by the agent")


def _target(action: ActionView, happened: list[EventView]) -> Iterator[str]:
    if action.state is State.UNKNOWN:
        yield _("Outcome unknown")
    elif action.state is State.EXECUTED and action.effect != "read":
        yield _("The gateway has not checked the target.")
    elif action.state is State.COMPLETED:
        yield _("Found in the target")
    if isinstance(action.evidence, dict):
        yield from member_lines(action.evidence)
    elif action.evidence is not None:
        yield as_json(action.evidence)
    for latest in [one for one in happened if one.type == "reconciled"][-1:]:
        yield " · ".join([events.event(latest), moment(latest.at), *events.codes(latest)])
