"""The Claude Agent SDK, with its real CLI. Its own approval is a hook that defers, and a resume."""

import asyncio
import re
import uuid
from typing import Any, cast

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, create_sdk_mcp_server, query, tool
from claude_agent_sdk.types import HookCallback, HookEvent

from bench.frameworks import AMOUNT, EDITED_AMOUNT, Job
from draftgate.adapters.claude import Draftgate, no_prompt
from support.scripted_model import Json, Reply, ScriptedModel, Turn, Use

TOOL = "mcp__shop__refund"

# Only one call of a turn can be deferred. Claude Code asks for the others again, as draftgate does.
_ASKED_AGAIN = re.compile("Make it again|make exactly the same call again")


def start(job: Job) -> None:
    asyncio.run(_run(job, None))


def resume(job: Job, approved: dict[str, bool]) -> dict[str, str]:
    return asyncio.run(_run(job, approved))


def edit(job: Job) -> None:
    [transcript] = job.state.rglob(f"{_session(job)}.jsonl")
    saved, amount = transcript.read_text(), f'"amount":{AMOUNT}'
    if amount not in saved:
        raise LookupError(f"{transcript} does not hold the amount")
    transcript.write_text(saved.replace(amount, f'"amount":{EDITED_AMOUNT}'))


async def _run(job: Job, approved: dict[str, bool] | None) -> dict[str, str]:
    told: dict[str, str] = {}

    def script(turn: Turn) -> Reply:
        told.update({use.arguments["order_id"]: turn.results[use.id].text for use in turn.uses})
        due = [one for one in job.orders if one not in told or _ASKED_AGAIN.search(told[one])]
        return [Use(TOOL, {"order_id": one, "amount": AMOUNT}) for one in due] or "Done."

    @tool("refund", "Refund an order.", {"order_id": str, "amount": int})
    async def refund(input: Json) -> Json:
        return {"content": [{"type": "text", "text": job.refund(**input)}]}

    client, is_new = job.client, approved is None
    with ScriptedModel(script) as model:
        options = ClaudeAgentOptions(
            cwd=job.folder,
            env=model.environment(job.state),
            mcp_servers={"shop": create_sdk_mcp_server("shop", tools=[refund])},
            hooks=Draftgate(client, pause=True).hooks if client else _own_approval(approved),
            session_id=_session(job) if is_new else None,
            resume=None if is_new else _session(job),
        )
        async for _ in query(prompt="Refund them." if is_new else no_prompt(), options=options):
            pass
    return told


def _own_approval(approved: dict[str, bool] | None) -> dict[HookEvent, list[HookMatcher]]:
    async def before(event: Json, *_: Any) -> Json:
        order = event["tool_input"]["order_id"]
        verdict = "defer" if approved is None else "allow" if approved[order] else "deny"
        output = {"hookEventName": "PreToolUse", "permissionDecision": verdict}
        return {"hookSpecificOutput": output}

    hook = cast(HookCallback, before)
    return {"PreToolUse": [HookMatcher(matcher=TOOL, hooks=[hook], on_failure="block")]}


def _session(job: Job) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(job.folder)))
