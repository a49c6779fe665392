"""The inbox: server-rendered pages, and a thin door onto the gateway."""

from fastapi import APIRouter

from draftgate.web import (
    actions,
    admin,
    amending,
    assets,
    downloads,
    grants,
    insight,
    passkeys,
    pauses,
    preferences,
    queue,
    runs,
    several,
    signing_in,
)

__all__ = ["router"]

router = APIRouter(include_in_schema=False)
for _subject in (
    passkeys,
    signing_in,
    queue,
    several,
    actions,
    amending,
    runs,
    insight,
    downloads,
    grants,
    pauses,
    admin,
    assets,
    preferences,
):
    router.include_router(_subject.router)
