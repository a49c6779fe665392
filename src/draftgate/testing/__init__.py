"""Evidence, from your own test suite, that a tool writes once when approved and otherwise never."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from draftgate.authoring import ToolDefinition
from draftgate.config import Config
from draftgate.core.people import Caller
from draftgate.testing.checks import run_checks
from draftgate.testing.report import CheckFailed, Finding, Report, writer_for
from draftgate.testing.scratch import scratch_gateway
from draftgate.testing.trial import Count, Sample, Trial

__all__ = ["CheckFailed", "Finding", "Report", "check_tool", "check_tool_async"]

P = ParamSpec("P")

_CALLER = Caller("test-agent", acts_for="test-requester")


async def check_tool_async(
    tool: ToolDefinition[..., Any] | str,
    input: Mapping[str, Any],
    *,
    count: Count,
    report: str | Path | None = None,
    config: Config | str | Path | None = None,
    changed: Mapping[str, Any] | None = None,
    effects: int = 1,
    settle: float = 0,
    caller: Caller = _CALLER,
    now: datetime | None = None,
) -> Report:
    """Put a tool behind a throwaway gateway, and count what reaches its target. It writes once.

    Args:
        tool: A function marked with `@tool`, or the name of any tool of `config`.
        input: What an agent might send.
        count: Returns how many effects the target holds. It may be async.
        report: A `.md` or `.json` file to write, whether or not the checks pass.
        config: Gives tools, upstreams and their settings, but no rules, database or key.
        changed: Other values for some fields of `input`. By default, some are guessed.
        effects: How far one action moves the count. Negative for a tool that deletes.
        settle: Seconds to wait before each count, for a target that shows a write late.
        caller: The agent, whom it acts for, and their tenant.
        now: Where the gateway's clock starts. By default, at the real time.

    Raises:
        CheckFailed: An `AssertionError` that names the check and the cause.
    """
    __tracebackhide__ = True  # pytest then points at the user's own line
    write = writer_for(report)
    sample = Sample(input, changed, count, effects, settle)
    async with scratch_gateway(tool, config, caller.tenant, now or datetime.now(UTC)) as gateway:
        found, cause = await run_checks(await Trial.begin(gateway, caller, sample))
    write(found)
    if not found.passed:
        raise CheckFailed(found) from cause
    return found


def _blocking(check: Callable[P, Coroutine[Any, Any, Report]]) -> Callable[P, Report]:
    @wraps(check, assigned=["__doc__"])
    def check_tool(*args: P.args, **kwargs: P.kwargs) -> Report:
        __tracebackhide__ = True
        if _is_in_a_loop():
            raise RuntimeError("In an async test, write `await check_tool_async(...)`.")
        # Unlike `asyncio.run`, this leaves the thread's current loop to the test runner.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            try:
                return runner.run(check(*args, **kwargs))
            except CheckFailed as failure:  # the loop's frames would only bury the message
                raise failure.with_traceback(None) from failure.__cause__

    return check_tool


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


check_tool = _blocking(check_tool_async)
