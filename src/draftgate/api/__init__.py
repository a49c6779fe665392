"""The HTTP API: a thin door onto the gateway."""

from draftgate.api import claims, controls, feed, notices, receipts, routes
from draftgate.api.problems import problem_response

_MODULES = (routes, claims, controls, feed, notices, receipts)
ROUTES = [route for module in _MODULES for route in module.router.routes]

__all__ = ["ROUTES", "problem_response"]
