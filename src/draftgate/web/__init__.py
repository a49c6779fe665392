"""The inbox: server-rendered pages, and a thin door onto the gateway."""

from draftgate.web.routes import router

__all__ = ["router"]
