"""What the routes share: their router, common query parameters, and closed bodies."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from draftgate.api.problems import DOCUMENTED
from draftgate.api.requests import ApiRoute

Wait = Annotated[
    float,
    Query(description="Seconds to hold the answer while the action is pending or running."),
]
Limit = Annotated[int, Query(description="The most items in a page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the previous page.")]


def new_router() -> APIRouter:
    return APIRouter(
        prefix="/v1",
        route_class=ApiRoute,
        responses=DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
    )


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NoteBody(Body):
    note: str | None = Field(
        default=None, description="A remark, which others who see this can read."
    )


class DigestBody(Body):
    digest: str = Field(description="The digest of the action that the person was shown.")


class ApproveBody(NoteBody, DigestBody):
    pass


NO_NOTE = NoteBody()
