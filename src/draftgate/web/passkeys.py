"""Passkeys in the inbox. Before a form is sent, `passkeys.js` posts it to an `options` route."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from draftgate.canonical import JsonObject
from draftgate.errors import (
    InvalidInput,
    PasskeyRefused,
    Problem,
    SignInRefused,
    Unauthenticated,
)
from draftgate.identity.passkeys import LONGEST_LABEL
from draftgate.languages import N_, gettext
from draftgate.web.pages import NO_VERB, READ, InboxRoute, page, redirect
from draftgate.web.signing_in import destination, enrolment_path, signed_in, turned_away
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

_RELOAD = N_("This page is out of date. Reload it.")


async def options(ask: Callable[[], Awaitable[JsonObject]]) -> Response:
    """What the script gives the browser, or else what it tells the person."""
    try:
        return JSONResponse(await ask())
    except Problem as problem:
        detail = _RELOAD if isinstance(problem, Unauthenticated) else problem.detail
        return JSONResponse({"code": problem.code, "detail": gettext(detail)}, problem.status)


# A person's own


@router.api_route("/passkeys", methods=READ)
async def show(visit: Visit) -> Response:
    return await _listed(visit)


@router.post("/passkeys")
async def change(visit: Visit) -> Response:
    passkeys, caller = visit.gateway.passkeys, visit.caller
    try:
        visit.check_form_token()
        if visit.fields.get("verb") == "add":
            secret = await passkeys.link_to_add(caller, visit.passkey)
            return redirect(visit, enrolment_path(secret, destination(visit, "/passkeys")))
        await passkeys.remove(caller.name, visit.fields.get("remove", ""), by=caller)
    except Problem as refusal:
        return await _listed(visit, refusal)
    return redirect(visit, "/passkeys")


@router.post("/passkeys/{verb}/options")
async def options_to_sign(visit: Visit, verb: str) -> Response:
    async def ask() -> JsonObject:
        visit.check_form_token()
        match verb:
            case "approve" | "break_glass" | "did_not_happen":
                # The digest is the page's, so that the person signs what they were shown.
                return await visit.gateway.passkeys.options_to_decide(
                    visit.caller, verb, visit.digest
                )
            case "add":
                return await visit.gateway.passkeys.options_to_add(visit.caller)
        raise InvalidInput(NO_VERB)

    return await options(ask)


async def _listed(visit: Visit, refusal: Problem | None = None) -> Response:
    held = await visit.gateway.passkeys.all(visit.caller.name, by=visit.caller)
    next = destination(visit, "/passkeys")
    return await page(visit, "passkeys", refusal, passkeys=held, next=next)


# Enrolling


@router.api_route("/signin/enrol/{secret}", methods=READ)
async def offer_enrolment(visit: Visit, secret: str) -> Response:
    return await _enrolment(visit, secret)


@router.post("/signin/enrol/{secret}")
async def enrol(visit: Visit, secret: str) -> Response:
    gateway = visit.gateway
    try:
        invited = await gateway.tokens.authenticate(secret, "enrolment")
        await gateway.passkeys.enrol(secret, visit.passkey, visit.fields.get("label", ""))
    except Problem as refusal:
        return await _enrolment(visit, secret, refusal)
    if visit.person and visit.caller == invited:
        return redirect(visit, destination(visit, "/passkeys"))
    return redirect(visit, f"/signin?{urlencode({'added': 1, 'next': destination(visit)})}")


@router.post("/signin/enrol/{secret}/options")
async def options_to_enrol(visit: Visit, secret: str) -> Response:
    return await options(lambda: visit.gateway.passkeys.options_to_enrol(secret))


async def _enrolment(visit: Visit, secret: str, refusal: Problem | None = None) -> Response:
    try:
        invited = await visit.gateway.tokens.authenticate(secret, "enrolment")
    except Unauthenticated as problem:
        return await page(visit, "spent_link", problem, command="enrol")
    return await page(
        visit, "enrol", refusal, invited=invited, secret=secret, longest_label=LONGEST_LABEL
    )


# Signing in


@router.post("/signin/passkey/answer")
async def sign_in(visit: Visit) -> Response:
    try:
        session = await visit.gateway.passkeys.sign_in(visit.passkey)
    except (PasskeyRefused, SignInRefused) as refusal:
        return await turned_away(visit, refusal)
    return await signed_in(visit, session, destination(visit))


@router.post("/signin/passkey/options")
async def options_to_sign_in(visit: Visit) -> Response:
    return await options(visit.gateway.passkeys.options_to_sign_in)
