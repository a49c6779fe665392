"""Rendering pages, and what every answer of the inbox has in common."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from operator import contains
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined

from draftgate import languages
from draftgate.core.grants import source_of
from draftgate.diffs import first_changed_line
from draftgate.display import result_parts, visible
from draftgate.errors import NotFound, Problem, RateLimited, Unauthenticated, Unavailable
from draftgate.gateway.intake import LONGEST_NOTE
from draftgate.languages import N_
from draftgate.sheet import after_last, drift_of, events, glimpse, parameters, shown_as_changes
from draftgate.sheet.essentials import CAUSES, IN_VAIN
from draftgate.tools.faults import report
from draftgate.web import action_wording, assets, changes, lists, markup, wording
from draftgate.web.visits import Visit

READ = ["GET", "HEAD"]
NO_VERB = N_("The form did not say what to do. Use one of the buttons.")

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    # Never the path, which may be a sign-in link. "no-referrer" would also blank a form's Origin.
    "Referrer-Policy": "strict-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}

_templates = Environment(
    loader=PackageLoader("draftgate.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    extensions=["jinja2.ext.i18n"],
)
_templates.policies["ext.i18n.trimmed"] = True
_templates.install_gettext_callables(  # type: ignore[attr-defined]
    languages.gettext, languages.ngettext, newstyle=True
)
_templates.globals.update(
    asset=assets.path,
    languages=languages.NAMES,
    translated=languages.gettext,
    wording=wording,
    action_wording=action_wording,
    event_wording=events,
    longest_note=LONGEST_NOTE,
    causes=CAUSES,
    in_vain=IN_VAIN,
)
_templates.filters.update(
    line=markup.line,
    text=markup.text,
    value=markup.value,
    json=markup.json,
    time=markup.time,
    spelled=markup.spelled,
    laid_out=changes.laid_out,
    after_last=after_last,
    drift_of=drift_of,
    glimpse=glimpse,
    parameters=parameters,
    first_changed_line=first_changed_line,
    with_line_ends=markup.with_line_ends,
    shown_as_changes=shown_as_changes,
    result_parts=result_parts,
    source_of=source_of,
    visible=visible,
)
_templates.tests.update(contains=contains, brief=markup.is_brief)

# Pages beside the tabs that have no lists of their own to count.
_MANAGING = ("grants", "insight", "notices", "pauses", "people", "person", "tokens")

# Large pages take turns. Together they would starve the event loop, and fill the shared threads.
_large_pages = ThreadPoolExecutor(1, "draftgate-pages")


async def page(
    visit: Visit,
    name: str,
    refusal: Problem | None = None,
    *,
    is_large: bool = False,
    **context: Any,
) -> Response:
    """With a refusal it has that status and, if waiting would help, says when to come back."""
    template = _templates.get_template(f"{name}.html")
    context.update(visit=visit, base=visit.base, now=visit.gateway.clock(), refusal=refusal)
    if name in _MANAGING:
        with suppress(Problem):  # the page may hold a secret that is shown only once
            context["counts"] = lists.counts(await lists.first_pages(visit, *lists.COUNTED))
    status = refusal.status if refusal else 200
    if refusal:
        visit.gateway.monitor.refused("inbox", refusal.code)
    # An action can hold megabytes, and the event loop has writes to attend to.
    response = await asyncio.get_running_loop().run_in_executor(
        _large_pages if is_large else None,
        copy_context().run,  # with the language
        lambda: HTMLResponse(template.render(context), status),
    )
    if isinstance(refusal, Unavailable | RateLimited):
        response.headers["Retry-After"] = str(refusal.extra.get("retry_after", 1))
    return response


def redirect(visit: Visit, path: str) -> Response:
    return RedirectResponse(visit.base + path, 303)


async def astray(raw: Request) -> Response | None:
    """For an address that no route takes. None leaves the answer to the API."""

    async def refuse(visit: Visit) -> Response:
        raise NotFound

    path = raw.scope["path"].removeprefix(raw.scope.get("root_path", "").rstrip("/"))
    if path.endswith("/") and (meant := path.strip("/")):
        # Starlette's own redirect trusts the Host header, and knows nothing of `public_url`.
        query = raw.scope["query_string"].decode("latin-1")
        return RedirectResponse(f"{Visit(raw.scope).base}/{quote(meant)}{query and '?'}{query}")
    if "text/html" in raw.headers.get("accept", "") and not path.startswith("/v1/"):
        return await _answer(raw, refuse, LONGEST_NOTE)
    return None


class InboxRoute(APIRoute):
    longest_form = LONGEST_NOTE
    """How many typed characters a form may hold."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        return partial(_answer, handle=handle, longest_form=self.longest_form)


async def _answer(
    raw: Request, handle: Callable[[Visit], Awaitable[Response]], longest_form: int
) -> Response:
    visit = Visit(raw.scope, raw.receive)
    with languages.speaking(visit.language):
        try:
            await visit.admit(longest_form)
            response = await handle(visit)
        except Unauthenticated as problem:
            response = await page(visit, "signed_out", problem)
        except Problem as problem:
            response = await page(visit, "problem", problem)
        except Exception as error:
            report("A page", error)
            broke = Problem(N_("The gateway broke. Its log says where."))
            response = await page(visit, "problem", broke)
    response.headers.update(HEADERS)
    return response
