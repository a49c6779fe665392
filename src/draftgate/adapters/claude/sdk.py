"""draftgate for the Claude Agent SDK."""

from collections.abc import AsyncIterator, Collection, Iterable
from typing import Any, cast

from draftgate.adapters.claude.pausing import SdkHooks
from draftgate.adapters.claude.timing import DEFAULT_WAIT, HOOK_TIMEOUT, checked_wait
from draftgate.adapters.claude.tools import AFTER_USE, SERVER, Free, Json
from draftgate.adapters.common import Waiting, by_portable_name, waiting_for
from draftgate.adapters.wording import told
from draftgate.client import AsyncGate, Client
from draftgate.client.gate import Connected
from draftgate.extras import needed
from draftgate.views import ToolView

with needed("claude"):
    from claude_agent_sdk import (
        HookMatcher,
        McpServerConfig,
        ResultMessage,
        SdkMcpTool,
        create_sdk_mcp_server,
    )
    from claude_agent_sdk.types import HookCallback, HookEvent

_PREFIX = f"mcp__{SERVER}__"
_FOR_PAUSING = ("UserPromptSubmit", "Stop")
_NO_HOOKS = "NOT RUN: this tool needs the same Draftgate's `hooks` in the options. Tell the user."


class Draftgate:
    """Gates every tool that can write or run code, but those named in `free`.

    `offer` takes `client.tools()`, or some of them. A call waits in place for up to `wait`
    seconds, and is then withdrawn. With `pause` the run ends instead, by default at once, until it
    is resumed with `no_prompt()`.
    """

    def __init__(
        self,
        client: Connected | None = None,
        *,
        free: Collection[str] = (),
        offer: Iterable[ToolView] = (),
        wait: float | None = None,
        pause: bool = False,
    ) -> None:
        wait = (0 if pause else DEFAULT_WAIT) if wait is None else checked_wait(wait)
        self._client = client or Client()
        self._offered = {_PREFIX + name: tool for name, tool in by_portable_name(offer).items()}
        self._hooks = SdkHooks(self._client, Free(free), self._offered, wait, pause)
        self._timeout = max(wait, DEFAULT_WAIT) + HOOK_TIMEOUT
        self._others = AFTER_USE + _FOR_PAUSING if pause else AFTER_USE

    @property
    def hooks(self) -> dict[HookEvent, list[HookMatcher]]:
        """For `ClaudeAgentOptions(hooks=...)`."""

        async def hook(event: Json, *_: object) -> Json:
            return await self._hooks.answer(event)

        ours = [cast(HookCallback, hook)]
        hooks = {name: [HookMatcher(hooks=ours, timeout=HOOK_TIMEOUT)] for name in self._others}
        hooks["PreToolUse"] = [HookMatcher(hooks=ours, timeout=self._timeout, on_failure="block")]
        # The SDK passes on any event, though its type lists only some.
        return cast(dict[HookEvent, list[HookMatcher]], hooks)

    @property
    def mcp_servers(self) -> dict[str, McpServerConfig]:
        """The offered tools, for `ClaudeAgentOptions(mcp_servers=...)`, beside `hooks`."""
        tools = [self._as_native(name, tool) for name, tool in self._offered.items()]
        return {SERVER: create_sdk_mcp_server(SERVER, tools=tools)}

    async def waiting(self, result: ResultMessage) -> list[Waiting]:
        """What a run has paused for, given its last message."""
        if result.deferred_tool_use is None:
            return []
        return [*map(waiting_for, await AsyncGate(self._client).unclaimed(result.session_id))]

    def _as_native(self, name: str, tool: ToolView) -> SdkMcpTool[Any]:
        async def handler(input: Json) -> Json:
            answer = self._hooks.take_answer(name, input)
            text, is_error = (told(answer), answer.is_error) if answer else (_NO_HOOKS, True)
            return {"content": [{"type": "text", "text": text}], "is_error": is_error}

        # Without these two, the SDK would take the schema for a table of Python types.
        schema = {"type": "object", "properties": {}, **tool.input_schema}
        return SdkMcpTool(name.removeprefix(_PREFIX), tool.description, schema, handler)


async def no_prompt() -> AsyncIterator[Json]:
    """The prompt to resume with. Any text would be a further turn of the model's."""
    return
    yield
