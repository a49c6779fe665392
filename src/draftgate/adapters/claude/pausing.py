"""The SDK's hooks, which can also pause a run, and call the gateway's own tools.

Claude Code keeps one deferred call for a session, and drops any other of that turn. So the others
are proposed too, for people to decide together, and the model is told to make them again. Such a
call has a new id, and takes up the open action of the same run that has the same input.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from dataclasses import replace

from draftgate.adapters.claude.calls import call_of
from draftgate.adapters.claude.holds import InMemory
from draftgate.adapters.claude.hooks import Hooks, decision, deny, why_not
from draftgate.adapters.claude.timing import DEFAULT_WAIT, GRACE
from draftgate.adapters.claude.tools import Free, Json
from draftgate.adapters.wording import told
from draftgate.canonical import same
from draftgate.client import Answer, AsyncGate, ToolCall
from draftgate.client.gate import Connected
from draftgate.errors import Problem, Unavailable
from draftgate.views import ToolView

_AGAIN = "If it is still wanted, make exactly the same call again now. That asks nobody twice."
_PUT_OFF = (
    f"NOT RUN YET: an earlier call had to wait for approval, and this one follows it. {_AGAIN}"
)


class SdkHooks(Hooks):
    _kind = AsyncGate

    def __init__(
        self,
        client: Connected,
        free: Free,
        offered: Mapping[str, ToolView],
        wait: float,
        pause: bool,
    ) -> None:
        super().__init__(client, InMemory(), free, DEFAULT_WAIT if pause else wait)
        self._client, self._offered, self._pause, self._pause_after = client, offered, pause, wait
        self._deferred: dict[str, ToolCall] = {}  # by session
        self._taken: dict[str, set[str | None]] = defaultdict(set)  # calls' ids, by session
        self._in_place: set[str | None] = set()
        self._answers: list[tuple[str, Answer]] = []

    async def answer(self, event: Json) -> Json:
        match event["hook_event_name"]:
            case "UserPromptSubmit" if call := self._deferred.pop(event["session_id"], None):
                words = await self._about_dropped(call)
                output = {"hookEventName": "UserPromptSubmit", "additionalContext": words}
                return {"hookSpecificOutput": output}
            case "Stop":
                await self._withdraw_orphans(event["session_id"])
        return await super().answer(event)

    def take_answer(self, name: str, input: Json) -> Answer | None:
        """For an offered tool's handler. That is given no ids, so the hook has made the call."""
        keys = [key for key, _ in self._answers]
        key = _key(name, input)
        return self._answers.pop(keys.index(key))[1] if key in keys else None

    def _gates(self, event: Json) -> bool:
        return event["tool_name"] in self._offered or super()._gates(event)

    async def _before(self, event: Json) -> Json:
        call = call_of(event)
        if offered := self._offered.get(call.tool):
            call = replace(call, tool=offered.name, by_agent=False)
        # A subagent cannot be resumed, and the gateway answers a read afresh each time.
        if self._pause and "agent_id" not in event and not (offered and offered.effect == "read"):
            return await self._pass_or_pause(event, call)
        self._in_place.add(call.call_id)
        try:
            return await self._verdict(event, await self._wait_for(call))
        finally:
            self._in_place.discard(call.call_id)

    async def _wait_for(self, call: ToolCall) -> Answer:
        try:
            return await _in_time(call, self._gate.claim(call), self._wait)
        except asyncio.CancelledError:
            await asyncio.shield(self._withdraw(call))
            raise

    async def _verdict(self, event: Json, answer: Answer) -> Json:
        if event["tool_name"] not in self._offered:
            return await super()._verdict(event, answer)
        if not answer.has_result:
            return deny(told(answer))
        self._answers.append((_key(event["tool_name"], event["tool_input"]), answer))
        return decision("allow")

    async def _pass_or_pause(self, event: Json, use: ToolCall) -> Json:
        session, wait = use.run_id, self._pause_after
        if self._deferred.get(session, use).call_id != use.call_id:
            return await self._put_off(use)
        self._deferred.pop(session, None)
        call = await self._take_up(await self._where_proposed(use))
        answer = await _in_time(call, AsyncGate(self._client, wait=wait).claim(call), wait)
        if not answer.is_waiting:
            return await self._verdict(event, answer)
        self._taken[session].discard(call.call_id)
        is_first = self._deferred.setdefault(session, use) is use  # some tools run side by side
        return decision("defer") if is_first else deny(_PUT_OFF)

    async def _put_off(self, use: ToolCall) -> Json:
        if use.by_agent:  # one of the gateway's would run out of turn, as soon as it is approved
            call = await self._take_up(use)
            answer = await _in_time(call, AsyncGate(self._client, wait=0).ask(call), 0)
            if not answer.is_waiting:
                return deny(why_not(answer))
            self._taken[use.run_id].discard(call.call_id)
        return deny(_PUT_OFF)

    async def _where_proposed(self, call: ToolCall) -> ToolCall:
        """A resumed shell is back in its first folder, whatever `cd` came before the pause."""
        with suppress(Problem):
            for one in await self._gate.actions(call.run_id) if call.tool == "Bash" else ():
                if one.call_id == call.call_id:
                    first = one.input | (one.amendment.before if one.amendment else {})
                    return replace(call, input={**dict(call.input), "cwd": first.get("cwd")})
        return call

    async def _take_up(self, call: ToolCall) -> ToolCall:
        """Under the id of the call that it repeats, if that still has an open action."""
        gate, taken = self._gate, self._taken[call.run_id]
        alike = [
            one.call_id
            for one in (await gate.unclaimed(call.run_id) if call.by_agent else ())
            if one.tool == call.tool and same(one.input, call.input) and one.call_id not in taken
        ]
        if alike and call.call_id not in alike:
            with suppress(Problem):
                # A replay has an action of its own, and must not spend a later call's approval.
                # An erased one has lost its call's id, and so may be that.
                earlier = await gate.actions(call.run_id)
                if not any(one.call_id == call.call_id or one.erased_at for one in earlier):
                    call = replace(call, call_id=alike[0])
        taken.add(call.call_id)
        return call

    async def _about_dropped(self, call: ToolCall) -> str:
        """A new prompt ends a pause, and the model is shown an internal error for that call."""
        lead = f"draftgate: whatever its result says, your last {call.tool} call was waiting."
        if call.by_agent:
            return f"{lead} It has not run. {_AGAIN}"
        gate = AsyncGate(self._client, wait=0, withdraws=True)
        return f"{lead}\n{told(await _in_time(call, gate.ask(call), 0))}"

    async def _withdraw_orphans(self, session: str) -> None:
        """The model has finished without making these again, so nobody would claim them."""
        self._deferred.pop(session, None)
        spared = self._taken.pop(session, set())
        for action in await self._gate.unclaimed(session):
            if action.call_id not in spared | self._in_place:
                await self._gate.give_up(action, "The agent finished without it.")


async def _in_time(call: ToolCall, answer: Awaitable[Answer], wait: float) -> Answer:
    """A gateway that hangs must not outlast the hook."""
    try:
        return await asyncio.wait_for(answer, wait + GRACE)
    except TimeoutError:
        return Answer(call.tool, None, Unavailable())


def _key(name: str, input: Json) -> str:
    return json.dumps([name, input], sort_keys=True)
