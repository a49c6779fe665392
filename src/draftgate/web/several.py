"""The page that shows several actions whole and decides them together, and its results."""

import asyncio

from fastapi import APIRouter, Response

from draftgate.errors import InvalidInput, NotFound, Problem
from draftgate.gateway.methods import several
from draftgate.views import ActionView, Related
from draftgate.web.actions import edits_in
from draftgate.web.pages import NO_VERB, READ, InboxRoute, page
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

_DIGEST = "digest_"
_OUTCOME_WAIT = 1.0  # seconds


@router.api_route("/several", methods=READ)
async def review(visit: Visit) -> Response:
    return await _review(visit, visit.query_params.getlist("id"))


@router.post("/several")
async def decide(visit: Visit) -> Response:
    gateway, caller, fields = visit.gateway, visit.caller, visit.fields
    ids, verb = fields.get("ids", "").split(), fields.get("verb")
    try:
        visit.check_form_token()
        if "leave_out" in fields:  # posted, so that a typed note comes along
            return await _review(visit, [one for one in ids if one != fields["leave_out"]])
        if verb == "approve":
            digests = {one: fields[_DIGEST + one] for one in ids if _DIGEST + one in fields}
            wait = min(_OUTCOME_WAIT, gateway.config.limits.wait.total_seconds())
            results = await gateway.approve_several(caller, digests, note=visit.note, wait=wait)
        elif verb == "reject":
            results = await gateway.reject_several(caller, ids, note=visit.note)
        else:
            raise InvalidInput(NO_VERB)
    except Problem as refusal:
        return await _review(visit, ids, refusal)
    done = [one.action for one in results if one.action]
    refusals = {one.id: one.refusal for one in results if one.refusal}
    rest = await _visible(visit, [one for one in ids if one not in {each.id for each in done}])
    return await page(visit, "several_results", verb=verb, done=done, refusals=refusals, rest=rest)


async def _review(visit: Visit, ids: list[str], refusal: Problem | None = None) -> Response:
    alone = await visit.gateway.why_alone(visit.caller, ids)
    found = [*(await _visible(visit, ids)).values()]
    undecided = [one for one in found if {"approve", "reject"} & {*one.can}]
    return await page(
        visit,
        "several",
        refusal,
        undecided=undecided,
        settled=[one for one in found if not {"approve", "reject"} & {*one.can}],
        edits_of={one.id: await edits_in(visit, one, []) for one in undecided},
        related=Related([], [], []),
        is_together=True,
        is_short=several.is_short,
        why_alone=alone,
    )


async def _visible(visit: Visit, ids: list[str]) -> dict[str, ActionView]:
    caller = visit.caller

    async def get(action_id: str) -> ActionView | None:
        try:
            return await visit.gateway.get(caller, action_id)
        except NotFound:
            return None

    found = await asyncio.gather(*map(get, ids[: several.MOST_AT_ONCE]))
    return {action.id: action for action in found if action}
