"""The routes for proposing, finding and deciding actions."""

from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field, TypeAdapter

from draftgate.api.requests import ApiRequest
from draftgate.api.shapes import (
    NO_NOTE,
    ApproveBody,
    Body,
    Cursor,
    Limit,
    NoteBody,
    Wait,
    new_router,
)
from draftgate.authoring import Description
from draftgate.states import ExecuteMode, Resolution, State
from draftgate.views import ActionView, Page, Preview, ToolView

router = new_router()

_PREVIEW = TypeAdapter(Preview)


class PreviewBody(Body):
    tool: str = Field(description="The tool's name.")
    input: dict[str, Any] = Field(description="The call's arguments, by the tool's input schema.")


class ProposeBody(PreviewBody):
    run_id: str = Field(description="The conversation or job that this call belongs to.")
    call_id: str | None = Field(None, description="Tells two equal calls in one run apart.")
    rationale: str | None = Field(None, description="Shown as the agent's unverified words.")
    execute: ExecuteMode = Field(
        "auto",
        description="Once it is approved, the gateway runs it (`auto`), waits for `/execute` "
        "(`manual`), or lets its agent claim it (`agent`).",
    )
    description: Description | None = Field(
        None,
        description='With `execute: "agent"`, what approvers are shown: a `summary`, and `changes` '
        "of a `field` from `before` to `after`. Its `state` must be the same at the claim.",
    )


class ExecuteBody(Body):
    input: dict[str, Any] = Field(description="The input that was proposed.")
    run_id: str = Field(description="The run that it was proposed in.")


class ResolveBody(Body):
    outcome: Resolution = Field(description="Whether the write had its effect.")
    note: str = Field(description="What the person found in the target.")
    attempt: int | None = Field(
        None,
        description="The `attempt` that the person looked into. If there has been another since, "
        "the request is refused.",
    )


@router.get("/tools")
async def list_tools(request: ApiRequest) -> Page[ToolView]:
    """The tools that the caller can propose, with their input schemas."""
    return Page(await request.gateway.tools(request.caller), None)


@router.post("/previews", response_model=Preview)
async def preview(request: ApiRequest, body: PreviewBody) -> Response:
    """Draft an action and ask policy, without storing or changing anything."""
    shown = await request.gateway.preview(request.caller, body.tool, body.input)
    withheld = {name for name in ("facts", "state", "changes") if getattr(shown, name) is None}
    return Response(_PREVIEW.dump_json(shown, exclude=withheld), media_type="application/json")


@router.post(
    "/actions",
    status_code=201,
    responses={200: {"model": ActionView, "description": "The action that answers this call."}},
)
async def propose(request: ApiRequest, body: ProposeBody, wait: Wait = 0) -> ActionView:
    """Propose an action, or get the one that already answers the same call."""
    return await request.gateway.propose(request.caller, **vars(body), wait=wait)


@router.get("/actions")
async def list_actions(
    request: ApiRequest,
    state: Annotated[
        str | None,
        Query(description="Only those in this state.", json_schema_extra={"enum": [*State]}),
    ] = None,
    tool: Annotated[str | None, Query(description="Only this tool's.")] = None,
    run_id: Annotated[str | None, Query(description="Only this run's.")] = None,
    requester: Annotated[str | None, Query(description="Only this requester's.")] = None,
    search: Annotated[
        str | None, Query(description="Only those that show each of these words. People only.")
    ] = None,
    waiting_for_me: Annotated[
        bool, Query(description="Only those that the caller can approve.")
    ] = False,
    under_review: Annotated[
        bool, Query(description="Only those whose break-glass nobody has reviewed yet.")
    ] = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Page[ActionView]:
    """The actions that the caller may see, newest first."""
    return await request.gateway.actions(
        request.caller,
        state=state or None,
        tool=tool or None,
        run_id=run_id or None,
        requester=requester or None,
        search=search,
        waiting_for_me=waiting_for_me,
        under_review=under_review,
        limit=limit,
        cursor=cursor or None,
    )


@router.get("/actions/{id}")
async def get_action(request: ApiRequest, id: str, wait: Wait = 0) -> ActionView:
    """One action, as it stands."""
    return await request.gateway.get(request.caller, id, wait=wait)


@router.post("/actions/{id}/approve")
async def approve(request: ApiRequest, id: str, body: ApproveBody, wait: Wait = 0) -> ActionView:
    """Vote for exactly this action, which counts once however often it is sent."""
    return await request.gateway.approve(request.caller, id, **vars(body), wait=wait)


@router.post("/actions/{id}/reject")
async def reject(
    request: ApiRequest, id: str, body: NoteBody = NO_NOTE, wait: Wait = 0
) -> ActionView:
    """Reject an action, so that the same request is not put to people again."""
    return await request.gateway.reject(request.caller, id, note=body.note, wait=wait)


@router.post("/actions/{id}/cancel")
async def cancel(
    request: ApiRequest, id: str, body: NoteBody = NO_NOTE, wait: Wait = 0
) -> ActionView:
    """Call off an action that has not run."""
    return await request.gateway.cancel(request.caller, id, note=body.note, wait=wait)


@router.post("/actions/{id}/retry")
async def retry(
    request: ApiRequest, id: str, body: NoteBody = NO_NOTE, wait: Wait = 0
) -> ActionView:
    """Run a failed action again, under the same approval and key."""
    return await request.gateway.retry(request.caller, id, note=body.note, wait=wait)


@router.post("/actions/{id}/reopen")
async def reopen(
    request: ApiRequest, id: str, body: NoteBody = NO_NOTE, wait: Wait = 0
) -> ActionView:
    """Lift a rejection, so that the same request may be proposed again."""
    return await request.gateway.reopen(request.caller, id, note=body.note, wait=wait)


@router.post("/actions/{id}/execute")
async def execute(request: ApiRequest, id: str, body: ExecuteBody, wait: Wait = 0) -> ActionView:
    """Run an approved action, if `input` and `run_id` are the ones that were approved."""
    return await request.gateway.execute(request.caller, id, **vars(body), wait=wait)


@router.post("/actions/{id}/resolve")
async def resolve(request: ApiRequest, id: str, body: ResolveBody, wait: Wait = 0) -> ActionView:
    """Say what became of an action whose outcome is unknown."""
    return await request.gateway.resolve(request.caller, id, **vars(body), wait=wait)


@router.post(
    "/actions/{id}/undo",
    status_code=201,
    responses={200: {"model": ActionView, "description": "The undo that already exists."}},
)
async def undo(
    request: ApiRequest, id: str, body: NoteBody = NO_NOTE, wait: Wait = 0
) -> ActionView:
    """As a person, propose the write that undoes an action, which its own rules then judge."""
    return await request.gateway.undo(request.caller, id, note=body.note, wait=wait)
