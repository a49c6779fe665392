"""Masking a view's sensitive values. `core.masking` says how, and what the traps are."""

from collections.abc import Collection

from draftgate.canonical import JsonObject, copy, same
from draftgate.core.action import Action, Terms
from draftgate.core.drafts import Drafted
from draftgate.core.masking import Masks, differing, masks_of
from draftgate.core.people import Actor
from draftgate.states import MASK
from draftgate.views import ActionView, Preview


def mask_action(view: ActionView, action: Action, actor: Actor) -> None:
    terms, params = action.terms, view.params or {}
    own, masks = terms.input_masks, terms.masks_with(action.drift)
    is_withheld = bool(actor.agent) and _has_others_secrets(terms.sensitive, terms.input, terms)
    view.input, view.drift = own.members(view.input), view.drift and masks.changes(view.drift)
    _mask_draft(view, terms.input, view.input, masks, is_withheld)
    view.masked = differing(params, view.params or {})
    view.rationale = (own if actor.agent else masks).value(view.rationale)
    for name in ("observed", "evidence", "diagnosis"):
        setattr(view, name, masks.value(getattr(view, name)))
    # What a tool returns is its own word to the agent, and may have to fit an output schema.
    view.result = view.result if actor.agent else masks.value(view.result)
    for vote in view.approvals:
        vote.note = masks.value(vote.note)
    for note in view.notes:
        note.text = masks.text(note.text)
    if glass := view.break_glass:
        glass.reason = masks.text(glass.reason)
    if edit := view.amendment:
        edit.before, edit.after = masks.members(edit.before), masks.members(edit.after)


def mask_preview(
    view: Preview, names: Collection[str], input: JsonObject, draft: Drafted, actor: Actor
) -> None:
    masks = masks_of(names, input, draft)
    is_withheld = bool(actor.agent) and _has_others_secrets(names, input, draft)
    _mask_draft(view, input, Masks(names, input).members(input), masks, is_withheld)
    view.state = masks.value(view.state)


def _mask_draft(
    view: ActionView | Preview, input: JsonObject, own: JsonObject, masks: Masks, is_withheld: bool
) -> None:
    """`own` is the input, masked with its own secrets."""
    if params := view.params:
        sent = {name: own.get(name) for name, one in params.items() if same(one, input.get(name))}
        made = {name: one for name, one in params.items() if name not in sent}
        shown = copy(sent) | (dict.fromkeys(made, MASK) if is_withheld else masks.members(made))
        view.params = {name: shown[name] for name in params}
    if is_withheld and params is not None:  # they may repeat its guesses
        view.summary, view.scope, view.sends_to = MASK, [], []
    for name in ("summary", "scope", "sends_to", "facts", "error"):
        setattr(view, name, masks.value(getattr(view, name)))
    view.changes = view.changes and masks.changes(view.changes)


def _has_others_secrets(names: Collection[str], input: JsonObject, draft: Drafted | Terms) -> bool:
    """Whether the draft step read any. Whether they equal the caller's must make no difference."""
    state = draft.state if isinstance(draft, Drafted) else draft.observed
    added = {name: one for name, one in draft.params.items() if name not in input}
    before = [{one["field"]: one["before"]} for one in draft.changes]
    return bool(Masks(names, state, draft.facts, added, before).secrets)
