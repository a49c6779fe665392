"""The HTTP API: a thin door onto the gateway."""

from draftgate.api.problems import problem_response
from draftgate.api.routes import router

__all__ = ["problem_response", "router"]
