"""The HTTP API: a thin door onto the gateway."""

from draftgate.api import claims, controls, feed, notices, receipts, routes
from draftgate.api.problems import problem_response

ROUTERS = (
    routes.router,
    claims.router,
    controls.router,
    feed.router,
    notices.router,
    receipts.router,
)

__all__ = ["ROUTERS", "problem_response"]
