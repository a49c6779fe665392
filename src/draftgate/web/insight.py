"""The insight page, and its words for figures."""

from datetime import datetime
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from draftgate.audit.insight import STAMP_SAMPLE, STAMP_SECONDS, Counting
from draftgate.languages import N_, spoken
from draftgate.languages import gettext as _
from draftgate.web import plots
from draftgate.web.pages import READ, InboxRoute, page
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

PATIENCE = 3.0  # seconds; after that the page says how far the counting has come
MOST_ROWS = 100

_PERIODS = {
    "24h": (N_("24 hours"), N_("By hour, in UTC")),
    "7d": (N_("7 days"), N_("By day, in UTC")),
    "30d": (N_("30 days"), N_("By day, in UTC")),
    "13w": (N_("13 weeks"), N_("By week, in UTC")),
}
_UNITS = (
    (1, 100, N_("%(number)s s")),
    (60, 100, N_("%(number)s min")),
    (3600, 48, N_("%(number)s h")),
)


@router.api_route("/insight", methods=READ)
async def show_insight(
    visit: Visit, period: str = "30d", tool: str = "", rule: str = ""
) -> Response:
    chosen = {"period": period, "tool": tool, "rule": rule}

    def address(**changes: str) -> str:
        query = {name: value for name, value in (chosen | changes).items() if value}
        return f"{visit.base}/insight?{urlencode(query)}"

    found = await visit.gateway.insight(
        visit.caller, period, tool=tool or None, rule=rule or None, wait=PATIENCE
    )
    response = await page(
        visit,
        "insight",
        found=found,
        is_counting=isinstance(found, Counting),
        chosen=chosen,
        address=address,
        periods=_PERIODS,
        stamp={"sample": STAMP_SAMPLE, "seconds": STAMP_SECONDS},
        most_rows=MOST_ROWS,
        plots=plots,
        number="{:,}".format,
        percent=percent,
        duration=duration,
        when=_hour if period == "24h" else _day,
    )
    if isinstance(found, Counting):
        response.headers["Refresh"] = "0"
    return response


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return "—"
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "—"
    for unit, most, words in _UNITS:
        # A whole number of the next unit reads better in that.
        if seconds < most * unit and not (seconds and seconds % (60 * unit) == 0):
            return _(words) % {"number": _rounded(seconds / unit)}
    return _("%(days)s days") % {"days": _rounded(seconds / (24 * 3600))}


def _rounded(number: float) -> str:
    return f"{round(number, 1 if number < 10 else None):g}"


def _hour(start: datetime) -> str:
    return f"{start:%H:%M}"


def _day(start: datetime) -> str:
    return f"{start.day} {start:%b}" if spoken() == "en" else f"{start:%m-%d}"
