"""Signing in, with a link or through the provider, and signing out."""

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlencode

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from draftgate.errors import NotFound, Problem, SignInRefused, Unauthenticated
from draftgate.web.pages import READ, InboxRoute, page, redirect
from draftgate.web.visits import Visit

if TYPE_CHECKING:
    from draftgate.identity.single_sign_on import SingleSignOn

router = APIRouter(route_class=InboxRoute)

_A_PATH = re.compile(r"/(?!/)[!-\[\]-~]{0,1000}")  # a browser reads a backslash as a slash


def destination(visit: Visit, usual: str = "/") -> str:
    """The page that was asked for, if it is one of the inbox's."""
    asked = visit.fields.get("next") or visit.query_params.get("next", "")
    climbs = {".", ".."} & {*unquote(re.split("[?#]", asked)[0]).split("/")}
    return asked if _A_PATH.fullmatch(asked) and not climbs else usual


async def signed_in(visit: Visit, session: str, path: str) -> Response:
    response = redirect(visit, path)
    await visit.start_session(session, response)
    return response


async def turned_away(visit: Visit, refusal: Problem) -> Response:
    return await page(visit, "signed_out", refusal, next=destination(visit))


def enrolment_path(secret: str, then: str) -> str:
    return f"/signin/enrol/{secret}?{urlencode({'next': then})}"


@router.api_route("/signin", methods=READ)
async def offer_ways_in(visit: Visit, added: str = "") -> Response:
    if visit.person and not added:
        return redirect(visit, destination(visit))
    return await page(visit, "signed_out", next=destination(visit), added=bool(added))


@router.post("/signout")
async def sign_out(visit: Visit) -> Response:
    response = redirect(visit, "/")
    if visit.person:
        visit.check_form_token()
    await visit.end_session(response)
    return response


# Through the provider


@router.api_route("/signin/oidc", methods=READ)
async def depart(visit: Visit, enrol: str = "") -> Response:
    """Reached by a link, because the CSP lets no form lead to another site. It stores nothing."""
    try:
        departure = await _provider(visit).begin(destination(visit), enrols=bool(enrol))
    except SignInRefused as refusal:
        return await turned_away(visit, refusal)
    response = RedirectResponse(departure.url, 303)
    lasts = int(departure.lasts.total_seconds())
    response.set_cookie(value=departure.ticket, max_age=lasts, **_ticket(visit, departure.state))
    return response


@router.get("/signin/oidc/callback")
async def arrive(visit: Visit, state: str = "") -> Response:
    cookie = _ticket(visit, state)
    ticket = visit.cookies.get(cookie["key"], "")
    try:
        session, path, enrolment = await _provider(visit).finish(ticket, visit.query_params)
    except SignInRefused as refusal:
        path = refusal.extra.get("destination", "/")
        response = await page(visit, "signed_out", refusal, next=path)
    else:
        path = enrolment_path(enrolment, path) if enrolment else path
        response = await signed_in(visit, session, path)
    response.delete_cookie(**cookie)
    return response


def _provider(visit: Visit) -> "SingleSignOn":
    if visit.gateway.single_sign_on is None:
        raise NotFound
    return visit.gateway.single_sign_on


def _ticket(visit: Visit, state: str) -> dict[str, Any]:
    """Each sign-in has a cookie of its own, so that two tabs do not spoil each other's."""
    return visit.cookie | {"key": f"{visit.cookie['key']}-{re.sub('[^0-9a-f]', '', state)[:12]}"}


# With a link


@router.api_route("/signin/{link}", methods=READ)
async def offer_sign_in(visit: Visit, link: str) -> Response:
    """Only a button, because mail scanners open every link."""
    try:
        invited = await visit.gateway.tokens.authenticate(link, "link")
    except Unauthenticated as problem:
        return await page(visit, "spent_link", problem, command="link")
    return await page(visit, "sign_in", invited=invited)


@router.post("/signin/{link}")
async def sign_in(visit: Visit, link: str) -> Response:
    try:
        session = await visit.gateway.tokens.sign_in(link)
    except Unauthenticated as problem:
        return await page(visit, "spent_link", problem, command="link")
    return await signed_in(visit, session, destination(visit))
