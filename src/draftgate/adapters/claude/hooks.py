"""Each hook's event in, and its answer out. Only a claim lets a gated tool start."""

import time
from abc import ABC, abstractmethod
from contextlib import suppress

from draftgate.adapters.claude import outcomes
from draftgate.adapters.claude.calls import call_of, input_of
from draftgate.adapters.claude.holds import Held, Holds, name_of
from draftgate.adapters.claude.tools import OF_ONE_USE, OURS, Free, Json
from draftgate.adapters.wording import told
from draftgate.authoring import Refused
from draftgate.canonical import same
from draftgate.client import Answer, AsyncGate, Hold, Report, ToolCall
from draftgate.client.gate import Connected, NeverSuspending
from draftgate.errors import Unavailable


class Hooks(ABC):
    _kind: type[AsyncGate]

    def __init__(self, client: Connected, holds: Holds, free: Free, wait: float) -> None:
        self._holds, self._free, self._wait = holds, free, wait
        self._gate = self._kind(client, wait=wait, withdraws=True)

    async def answer(self, event: Json) -> Json:
        """An empty answer leaves a call to Claude Code's own permissions."""
        session = event["session_id"]
        match event["hook_event_name"]:
            case "PreToolUse" if self._gates(event):
                await self._catch_up(event)
                return await self._before(event)
            case name if name in OF_ONE_USE:
                if held := self._holds.get(session, event["tool_use_id"]):
                    await self._report(session, held, outcomes.of_use(event))
            case "PostToolBatch":
                await self._catch_up(event)
            case "SessionEnd":
                for held in self._holds.of(session):
                    await self._report(session, held, outcomes.INTERRUPTED)
        return {}

    def _gates(self, event: Json) -> bool:
        return not self._free.covers(event)

    async def _before(self, event: Json) -> Json:
        return await self._verdict(event, await self._wait_for(call_of(event)))

    @abstractmethod
    async def _wait_for(self, call: ToolCall) -> Answer:
        """Claim it, within the hook's time. If the hook is stopped meanwhile, `_withdraw` it."""

    async def _withdraw(self, call: ToolCall) -> None:
        for action in await self._gate.unclaimed(call.run_id):
            if action.call_id == call.call_id:
                await self._gate.give_up(action, "Claude Code stopped waiting for it.")

    async def _verdict(self, event: Json, answer: Answer) -> Json:
        if not (answer.call and answer.hold):
            return deny(why_not(answer))
        try:
            input = input_of(event, answer.call.params)
            self._holds.put(event["session_id"], _held(event, answer.hold))
        except (Refused, OSError) as error:
            await self._gate.report(answer.hold, Report("refused", message=str(error)))
            return deny("\n".join([*answer.remarks, f"FAILED, with no effect: {error}"]))
        output: Json = {} if same(input, event["tool_input"]) else {"updatedInput": input}
        if answer.remarks:
            output["additionalContext"] = "\n".join(answer.remarks)
        return decision("allow", **output)

    async def _catch_up(self, event: Json) -> None:
        """Report on the calls that have ended with no hook of their own, or told to nobody."""
        session, prompt = event["session_id"], _prompt_of(event)
        uses = {one["tool_use_id"]: one for one in event.get("tool_calls", ())}
        for held in self._holds.of(session):
            report = held.report
            if use := uses.get(held.call_id):
                report = report or await outcomes.of_silence(use, event, self._gate.sleep)
            elif None not in (held.prompt, prompt) and held.prompt != prompt:
                report = report or outcomes.INTERRUPTED  # which ends a turn with no event at all
            if report:
                await self._report(session, held, report)

    async def _report(self, session: str, held: Held, report: Report) -> None:
        report = _keep(self._holds, session, held, report)
        if await self._gate.report(Hold(held.action_id, held.key), report):
            self._holds.drop(session, held.call_id)


class CommandHooks(Hooks):
    """For `run_blocking`, in a process that is interrupted when it is stopped or out of time."""

    _kind = NeverSuspending

    async def _wait_for(self, call: ToolCall) -> Answer:
        try:
            return await self._gate.claim(call)
        except KeyboardInterrupt:
            await self._withdraw(call)
            return Answer(call.tool, None, Unavailable())


def keep_outcome(holds: Holds, event: Json) -> None:
    """For a caller that may yet fail to make a client. A later event then sends it."""
    if held := holds.get(event["session_id"], event["tool_use_id"]):
        _keep(holds, event["session_id"], held, outcomes.of_use(event))


def _keep(holds: Holds, session: str, held: Held, report: Report) -> Report:
    """The first word on a call stands, and is kept until the gateway has it."""
    if held.report:
        return Report(*held.report)
    with suppress(OSError):
        holds.put(session, held._replace(report=report))
    return report


def _held(event: Json, hold: Hold) -> Held:
    input = name_of(event["tool_input"])
    return Held(event["tool_use_id"], *hold, input, _prompt_of(event), time.time())


def _prompt_of(event: Json) -> str | None:
    return None if "agent_id" in event else event.get("prompt_id", "")


def decision(verdict: str, **more: object) -> Json:
    output = {"hookEventName": "PreToolUse", "permissionDecision": verdict, **more}
    return {"hookSpecificOutput": output}


def deny(reason: str) -> Json:
    return decision("deny", permissionDecisionReason=OURS + reason)


def why_not(answer: Answer) -> str:
    """For a call that this hook has no claim on."""
    if not answer.has_result:
        return told(answer)
    return (
        f"ALREADY DONE: this {answer.tool} call has run before, and was not run again. Do not "
        f"repeat it. It gave:\n{told(answer)}"
    )
