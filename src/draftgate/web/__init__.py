"""The inbox: server-rendered pages, and a thin door onto the gateway."""

from fastapi import APIRouter

from draftgate.web import (
    actions,
    amending,
    assets,
    grants,
    passkeys,
    pauses,
    preferences,
    routes,
    signing_in,
)

__all__ = ["router"]

router = APIRouter(include_in_schema=False)
for _subject in (
    passkeys,
    signing_in,
    routes,
    actions,
    amending,
    grants,
    pauses,
    assets,
    preferences,
):
    router.include_router(_subject.router)
