"""Making a standing grant in two steps, and the page that lists and revokes grants."""

from datetime import timedelta

from fastapi import APIRouter, Response

from draftgate.errors import Problem
from draftgate.views import ActionView
from draftgate.web.actions import action_page, to_outcome
from draftgate.web.pages import READ, InboxRoute, page, redirect
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

_USES, _LASTS = 5, timedelta(hours=1)
_LIFETIMES = [timedelta(hours=hours) for hours in (0.25, 1, 8, 24, 7 * 24)]


@router.api_route("/actions/{id}/grant", methods=READ)
async def offer_grant(visit: Visit, id: str) -> Response:
    action = await visit.gateway.get(visit.caller, id)
    if "grant" not in action.can:
        return redirect(visit, f"/actions/{action.id}")
    return await _limits_form(visit, action)


@router.post("/actions/{id}/grant")
async def grant(visit: Visit, id: str) -> Response:
    """Only the page that states the scope has the button that makes the grant."""
    gateway, caller, verb = visit.gateway, visit.caller, visit.fields.get("verb")
    action = await gateway.get(caller, id)
    try:
        visit.check_form_token()
        if verb == "change" and "grant" in action.can:
            return await _limits_form(visit, action)
        scope = await gateway.grant(
            caller,
            id,
            digest=visit.digest,
            uses=visit.number("uses") or 0,
            lasts=visit.fields.get("lasts", ""),
            vary=[name for key, name in _parameters(action).items() if key in visit.fields],
            note=visit.note,
            dry_run=verb != "grant",
        )
    except Problem as refusal:
        action = await gateway.get(caller, id)
        if "grant" not in action.can:
            return await action_page(visit, action, refusal)
        return await _limits_form(visit, action, refusal)
    if verb == "grant" or "grant" not in action.can:
        return await to_outcome(visit, await gateway.get(caller, id))
    return await action_page(
        visit, action, template="grant_scope", grant=scope, parameters=_parameters(action)
    )


@router.api_route("/grants", methods=READ)
async def show_grants(visit: Visit) -> Response:
    return await _list(visit)


@router.post("/grants")
async def revoke(visit: Visit) -> Response:
    try:
        visit.check_form_token()
        revoked = await visit.gateway.revoke_grant(visit.caller, visit.fields.get("grant", ""))
    except Problem as refusal:
        return await _list(visit, refusal)
    return redirect(visit, f"/grants#{revoked.id}")


async def _list(visit: Visit, refusal: Problem | None = None) -> Response:
    return await page(visit, "grants", refusal, grants=await visit.gateway.grants(visit.caller))


async def _limits_form(
    visit: Visit, action: ActionView, refusal: Problem | None = None
) -> Response:
    limits = visit.gateway.config.limits
    lifetimes = sorted({min(one, limits.grant_lasts) for one in _LIFETIMES})
    return await page(
        visit,
        "grant_limits",
        refusal,
        action=action,
        parameters=_parameters(action),
        uses=visit.fields.get("uses", min(_USES, limits.grant_uses)),
        most_uses=limits.grant_uses,
        lasts=visit.fields.get("lasts", _spelled(min(_LASTS, limits.grant_lasts))),
        lifetimes={_spelled(one): one for one in lifetimes},
    )


def _parameters(action: ActionView) -> dict[str, str]:
    """Their names, by their checkboxes'. A browser might not send a name back as it is."""
    return {f"vary_{index}": name for index, name in enumerate(sorted(action.params or {}))}


def _spelled(lifetime: timedelta) -> str:
    return f"{int(lifetime.total_seconds())}s"
