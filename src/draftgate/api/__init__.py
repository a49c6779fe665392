"""The HTTP API: a thin door onto the gateway."""

from draftgate.api import actions, claims, controls, records
from draftgate.api.problems import problem_response

_MODULES = (actions, claims, controls, records)
ROUTES = [route for module in _MODULES for route in module.router.routes]

__all__ = ["ROUTES", "problem_response"]
