"""What a notice says. All content comes from a masked view, through the shared display model."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from draftgate.core.people import DEFAULT_TENANT
from draftgate.display import moment, visible
from draftgate.languages import N_
from draftgate.languages import gettext as _
from draftgate.sheet import Line, Section, brief, reasons
from draftgate.sheet.lines import Fields, sections
from draftgate.states import Code, State
from draftgate.views import ActionView

LISTED = 10  # actions in a summary
_TITLE, _LONG_LINE, _STUMP = 140, 300, 60  # characters

_HEADLINES = {
    State.PENDING: N_("Approval needed"),
    State.APPROVED: N_("Approved, not yet run"),
    State.EXECUTING: N_("Approved and running"),
    State.EXECUTED: N_("Done, not verified"),
    State.COMPLETED: N_("Done and verified"),
    State.FAILED: N_("Failed, nothing happened"),
    State.UNKNOWN: N_("Outcome unknown, a person must check"),
    State.DENIED: N_("Denied, nothing ran"),
    State.EXPIRED: N_("Expired, nothing ran"),
    State.CANCELLED: N_("Cancelled, nothing ran"),
    State.INVALIDATED: N_("No longer valid, nothing ran"),
}
_SUMMARIES = {
    "requested": N_("%(count)s actions need approval"),
    "reminder": N_("%(count)s requests expire soon"),
    "glass_broken": N_("The glass was broken for %(count)s actions"),
    "unknown": N_("%(count)s actions have an unknown outcome"),
    "outcome": N_("%(count)s requests have an outcome"),
}


class Words(NamedTuple):
    title: str
    sections: list[Section]


def about(kind: str, action: ActionView, limit: int) -> Words:
    """A section ends early only once it is longer than `limit`, so `fitted` finds it cut."""
    take = partial(_just_past, limit)
    shown = brief(action, take)
    if kind == "outcome":  # nothing is left to decide
        kept = (
            _("Warning"),
            _("Summary"),
            _("Parameters"),
            _("Amended"),
            _("By hand"),
            _("Requester"),
        )
        shown = [one for one in shown if one.label in kept]
    elif action.state is not State.PENDING:
        shown = [one for one in shown if one.label not in (_("Needs"), _("Expires"))]
    story = sections({**_tenant(action.tenant), **_story(action)}, take)
    return Words(_title(kind, action), [*story, *shown])


def summary(kind: str, tenant: str, count: int, listed: Sequence[ActionView]) -> Words:
    lines = [line for one in listed for line in (_summary_of(one, kind == "outcome"), one.url)]
    label = _("The first of them") if count > len(listed) else _("They are")
    fields = {**_tenant(tenant), label: lines}
    return Words(_(_SUMMARIES[kind]) % {"count": count}, [*sections(fields)])


def lapsed(tenant: str) -> Words:
    """It shows nothing of the action, for the reader may have left."""
    title = _("A request needs you, but your roles have lapsed. Sign in again to see it")
    return Words(title, [*sections(_tenant(tenant))])


def trial(channel: str, tenant: str) -> Words:
    fields = {**_tenant(tenant), _("Notification channel"): [channel]}
    return Words(_("This is a test notice from draftgate"), [*sections(fields)])


def link_label() -> str:
    return _("Open in the inbox")


def cut_warning() -> str:
    return _("This message is cut short. The inbox shows everything.")


def fitted(
    given: Sequence[Section], total: int, each: int, size: Callable[[str], int] = len
) -> tuple[list[str], bool]:
    """A text for each section, and whether they are whole.

    Room is shared out, so that a long section never pushes out a short one that follows it.
    """
    texts = [_text(section) for section in given]
    result, left = list(texts), total
    for done, index in enumerate(sorted(range(len(texts)), key=lambda at: size(texts[at]))):
        room = min(each, left // (len(texts) - done))
        if size(texts[index]) > room:
            is_one_line = len(given[index].lines) == 1
            shorter = _text(given[index], room if is_one_line else _LONG_LINE)
            result[index] = cut(shorter, room, size)
        left -= size(result[index])
    return result, result == texts


def plain(given: Sequence[Section], url: str, limit: int, size: Callable[[str], int] = len) -> str:
    """The link comes first, so that it is never mistaken for one that an agent wrote."""
    link = f"{link_label()}: {url}"
    room = limit - size(f"{link}\n\n\n{cut_warning()}") - len(given)
    texts, is_whole = fitted(given, room, room, size)
    if not is_whole:  # a few sections that can be read are worth more than many stumps
        texts = fitted(given[: max(0, room // _STUMP)], room, room, size)[0]
    return "\n".join([link, "", *texts, *([] if is_whole else ["", cut_warning()])])


def cut(text: str, room: int, size: Callable[[str], int] = len) -> str:
    if len(text) <= room and size(text) <= room:
        return text
    room -= size("…")
    for index, character in enumerate(text):
        if (room := room - size(character)) < 0:
            return f"{text[:index]}…"
    return text


def _just_past(limit: int, lines: Iterable[Line]) -> list[Line]:
    """A long line counts as `fitted` would shorten it, so that those after it are still seen."""
    taken, left = [], limit
    for line in lines:
        taken.append(line._replace(text=line.text[: limit + 1]))
        if (left := left - min(len(str(line)), _LONG_LINE) - len("\n")) < 0:
            break
    return taken


def _tenant(name: str) -> Fields:
    return {_("Tenant"): [None if name == DEFAULT_TENANT else name]}


def _text(section: Section, longest: int | None = None) -> str:
    """Only a label starts a line, so content cannot pose as one."""
    lines = [cut(str(line), longest) if longest else str(line) for line in section.lines]
    return (" " if len(lines) == 1 else "\n  ").join([f"{section.label}:", *lines])


def _title(kind: str, action: ActionView) -> str:
    if kind == "glass_broken":
        headline = _("Glass broken, approvers skipped")
    elif kind == "reminder":
        headline = _("Expires soon")
    else:
        headline = _headline(action)
    return cut(visible(_joined(headline, _summary_of(action))), _TITLE)


def _headline(action: ActionView) -> str:
    if action.erred and action.state is State.EXECUTED:
        return _("Answered with an error")
    if action.code is Code.AMENDED:
        return _("Replaced by an amendment")
    if action.amendment and action.state is State.PENDING:
        return _("Amended, approval needed")
    return _(_HEADLINES[action.state])


def _summary_of(action: ActionView, has_state: bool = False) -> str:
    text = cut(action.summary or action.tool, _LONG_LINE)
    return _joined(_headline(action), text) if has_state else text


def _joined(label: str, text: str) -> str:
    return _("%(label)s: %(text)s") % {"label": label, "text": text}


def _story(action: ActionView) -> Fields:
    """What has happened to it since it was proposed."""
    last = {vote.by: vote for vote in action.approvals}.values()

    def votes(decision: str) -> list[str]:
        cast = (vote for vote in last if vote.decision == decision)
        return [_joined(vote.by, vote.note) if vote.note else vote.by for vote in cast]

    glass = action.break_glass
    error = None if action.erred else action.error  # which is a warning then
    is_open = glass is not None and glass.closed_by is None
    return {
        _("Glass broken by"): [_joined(glass.by, glass.reason) if glass else None],
        _("Review due"): [moment(glass.review_by) if glass and is_open else None],
        _("Approved by"): votes("approve"),
        _("Rejected by"): votes("reject"),
        _("What went wrong"): [error and reasons.translated(error)],
    }
