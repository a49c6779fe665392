"""Asks the client for input, in the way of whichever era the connection speaks."""

import json

import mcp_types as types
from mcp import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

# The capability that each kind of request needs, and the answer that it gets.
KINDS = {
    types.ElicitRequest: ("elicitation", types.ElicitResult),
    types.CreateMessageRequest: ("sampling", types.CreateMessageResult),
    types.ListRootsRequest: ("roots", types.ListRootsResult),
}


def form(message, **fields):
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    params = types.ElicitRequestFormParams(message=message, requested_schema=schema)
    return types.ElicitRequest(params=params)


def sample(prompt, max_tokens=100):
    messages = [types.SamplingMessage(role="user", content=types.TextContent(text=prompt))]
    params = types.CreateMessageRequestParams(messages=messages, max_tokens=max_tokens)
    return types.CreateMessageRequest(params=params)


class InputRequired(Exception):
    def __init__(self, requests, answers):
        self.result = types.InputRequiredResult(
            input_requests=requests, request_state=json.dumps(answers)
        )


class Visit:
    """One call of a tool or prompt. On a modern connection it runs again for every round."""

    def __init__(self, ctx, params):
        self.ctx = ctx
        self.arguments = params.arguments or {}
        self.has_state = params.request_state is not None
        self._answers = json.loads(params.request_state or "{}")
        self._offered = params.input_responses or {}

    def can_answer(self, request):
        capability, _ = KINDS[type(request)]
        return getattr(self.ctx.session.client_capabilities, capability, None) is not None

    def require(self, *requests):
        if missing := {KINDS[type(one)][0]: {} for one in requests if not self.can_answer(one)}:
            raise MCPError(
                types.MISSING_REQUIRED_CLIENT_CAPABILITY,
                f"The client lacks {' and '.join(missing)}",
                {"requiredCapabilities": missing},
            )

    async def ask(self, **requests):
        """The answers as plain JSON, in the order of the requests."""
        for key, request in requests.items():
            if key not in self._answers and (answer := await self._answer(key, request)):
                self._answers[key] = answer.model_dump(mode="json", exclude_none=True)
        if unanswered := {key: one for key, one in requests.items() if key not in self._answers}:
            self.require(*unanswered.values())
            raise InputRequired(unanswered, self._answers)
        return [self._answers[key] for key in requests]

    async def _answer(self, key, request):
        _, expected = KINDS[type(request)]
        if self.ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
            offered = self._offered.get(key)
            return offered if isinstance(offered, expected) else None
        self.require(request)
        related = ServerMessageMetadata(related_request_id=self.ctx.request_id)
        return await self.ctx.session.send_request(request, expected, metadata=related)
