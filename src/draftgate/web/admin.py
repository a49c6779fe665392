"""The admins' pages: people, tokens and failed notifications. The gateway says who may."""

import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from draftgate.canonical import JsonObject, fold
from draftgate.errors import InvalidInput, NotFound, PasskeyRefused, PasskeyRequired, Problem
from draftgate.identity.administration import AgentToken, Change, Deed
from draftgate.web.pages import NO_VERB, READ, InboxRoute, page, redirect
from draftgate.web.passkeys import options
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

Shown = Callable[[Visit, Problem], Awaitable[Response]]


@router.api_route("/people", methods=READ)
async def show_people(visit: Visit, name: str = "") -> Response:
    return await (_person(visit, name=name) if name else _people(visit))


@router.post("/people")
async def change_people(visit: Visit) -> Response:
    return await _submit(visit, _people if visit.fields.get("verb") == "add" else _person)


@router.api_route("/tokens", methods=READ)
async def show_tokens(visit: Visit) -> Response:
    return await _tokens(visit)


@router.post("/tokens")
async def change_tokens(visit: Visit) -> Response:
    return await _submit(visit, _tokens)


@router.post("/confirm/options")
async def options_to_confirm(visit: Visit) -> Response:
    async def ask() -> JsonObject:
        visit.check_form_token()
        return await visit.gateway.administration.options_to_confirm(visit.caller, _deed(visit))

    return await options(ask)


@router.api_route("/notices", methods=READ)
async def show_notices(visit: Visit) -> Response:
    return await page(visit, "notices", notices=await visit.gateway.failed_notices(visit.caller))


async def _submit(visit: Visit, again: Shown) -> Response:
    try:
        visit.check_form_token()
        return await _carry_out(visit)
    except (PasskeyRequired, PasskeyRefused) as refusal:
        held = await visit.gateway.passkeys.all(visit.caller.name, by=visit.caller)
        return await page(visit, "confirm", refusal, deed=_deed(visit), has_passkey=bool(held))
    except Problem as refusal:
        return await again(visit, refusal)


async def _carry_out(visit: Visit) -> Response:
    gateway, caller, fields = visit.gateway, visit.caller, visit.fields
    admin, name = gateway.administration, fields.get("name", "").strip()
    if fields.get("verb") == "revoke":
        await admin.revoke_token(caller, fields.get("id", ""))
        return redirect(visit, "/tokens")
    if fields.get("verb") == "remove_passkey":
        await gateway.passkeys.remove(name, fields.get("id", ""), by=caller)
    elif isinstance(deed := _deed(visit), AgentToken):
        return await _tokens(visit, secret=await admin.create_token(caller, deed, visit.passkey))
    else:
        await admin.change(caller, deed, visit.passkey)
    return redirect(visit, f"/people?{urlencode({'name': name, 'saved': 1})}")


def _deed(visit: Visit) -> Deed:
    def typed(field: str) -> str:
        return visit.fields.get(field, "").strip()

    def several(field: str) -> list[str]:
        return re.findall(r"[^\s,\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]+", typed(field))

    name = typed("name")
    match typed("verb"):
        case "add":
            return Change(name, True, several("roles"), typed("email"))
        case "roles":
            return Change(name, roles=several("roles"), shown_roles=several("shown_roles"))
        case "email":
            return Change(name, email=typed("email"))
        case "enable" | "disable" as verb:
            return Change(name, active=verb == "enable")
        case "create":
            return AgentToken(
                name, typed("acts_for") or None, several("tools") or None, typed("lasts") or None
            )
    raise InvalidInput(NO_VERB)


async def _people(visit: Visit, refusal: Problem | None = None) -> Response:
    members = await visit.gateway.administration.members(visit.caller)
    return await page(visit, "people", refusal, members=members)


async def _person(visit: Visit, refusal: Problem | None = None, *, name: str = "") -> Response:
    key = fold(name or visit.fields.get("name", "").strip())
    for member, passkeys in await visit.gateway.administration.members(visit.caller):
        if fold(member.name) == key:
            if visit.fields.get("shown_roles") != " ".join(member.roles):
                visit.fields.pop("roles", None)  # it was typed over roles that no longer hold
            return await page(visit, "person", refusal, member=member, passkeys=passkeys)
    raise NotFound


async def _tokens(
    visit: Visit, refusal: Problem | None = None, *, secret: str | None = None
) -> Response:
    admin, caller = visit.gateway.administration, visit.caller
    members = (member.principal for member in await admin.members(caller))
    return await page(
        visit,
        "tokens",
        refusal,
        tokens=await admin.tokens(caller),
        people=[one.name for one in members if one.kind == "person" and one.active],
        secret=secret,
    )
