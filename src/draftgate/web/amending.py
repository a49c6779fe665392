"""The form that replaces an action with one that has a person's values."""

import asyncio

from fastapi import APIRouter, Response

from draftgate.core.quorum import Requirement
from draftgate.core.sensitivity import holders, sensitive_names
from draftgate.errors import Problem, Unauthenticated
from draftgate.states import MASK
from draftgate.views import ActionView
from draftgate.web.actions import action_page, to_outcome
from draftgate.web.fields import ROOM, Field, edited, faults_of, fields_of, unsaved
from draftgate.web.pages import READ, InboxRoute, page, redirect
from draftgate.web.visits import Visit


class _AmendingRoute(InboxRoute):
    longest_form = InboxRoute.longest_form + ROOM


router = APIRouter(route_class=_AmendingRoute)


@router.api_route("/actions/{id}/amend", methods=READ)
async def offer_amend(visit: Visit, id: str) -> Response:
    action = await visit.gateway.get(visit.caller, id)
    if "amend" not in action.can:
        return redirect(visit, f"/actions/{action.id}")
    return await _form(visit, action, await _fields(visit, action))


@router.post("/actions/{id}/amend")
async def amend(visit: Visit, id: str) -> Response:
    try:
        return await _amend(visit, id)
    except Unauthenticated as lapse:
        return await page(visit, "signed_out", lapse, unsaved=unsaved(visit.fields))


async def _amend(visit: Visit, id: str) -> Response:
    gateway, caller = visit.gateway, visit.caller
    action = await gateway.get(caller, id)
    fields = await _fields(visit, action)
    try:
        visit.check_form_token()
        input = await asyncio.to_thread(edited, action.input, fields, visit.fields)
        new = await gateway.amend(caller, id, input, digest=visit.digest, note=visit.note)
    except Problem as refusal:
        action = await gateway.get(caller, id)
        if "amend" not in action.can:
            return await action_page(visit, action, refusal, unsaved=unsaved(visit.fields))
        return await _form(visit, action, fields, refusal)
    return await to_outcome(visit, new)


async def _fields(visit: Visit, action: ActionView) -> list[Field]:
    """If the tool has gone there is no schema, and the gateway will say so."""
    tool = visit.gateway.listed_as(action.tenant, action.tool)
    schema = tool.input_schema if tool else {}
    return await asyncio.to_thread(fields_of, schema, action.input, action.params or {})


async def _form(
    visit: Visit, action: ActionView, fields: list[Field], refusal: Problem | None = None
) -> Response:
    tool = visit.gateway.listed_as(action.tenant, action.tool)
    schema = tool.input_schema if tool else {}
    name, roles = visit.caller.name, visit.person.roles if visit.person else ()
    my_rules = [
        need
        for need in action.required
        if Requirement(need.rule, tuple(need.roles)).fits(name, roles, action.requester)
    ]
    return await page(
        visit,
        "amend",
        refusal,
        action=action,
        description=tool.description if tool else "",
        my_rules=my_rules,
        fields=fields,
        mask=MASK,
        sensitive={*action.masked, *holders(sensitive_names((), schema), schema)},
        faults=faults_of(refusal, fields),
    )
