"""`draftgate hook run`: one event on standard input, and its answer on standard output.

Unless told otherwise, Claude Code lets a call through on any exit code but 2. This starts several
times for each call, so it imports the client only once it has work for it.
"""

import argparse
import json
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_config_path, user_state_path

from draftgate.adapters.claude.holds import OnDisk
from draftgate.adapters.claude.timing import DEFAULT_WAIT, GRACE, LAST_RESORT, checked_wait
from draftgate.adapters.claude.tools import AFTER_USE, OF_ONE_USE, OURS, Free, Json
from draftgate.cli.starting import lasting
from draftgate.errors import ConfigError, DraftgateError

if TYPE_CHECKING:
    from draftgate.client import Client

AFTER = (*AFTER_USE, "SessionEnd")

_BLOCK, _COMPLAIN = 2, 1
_RETRY_FOR, _REQUEST_TIMEOUT = 3, 15  # seconds. Someone is watching, and would rather be told.
_SIDE_BY_SIDE = 30  # seconds within which two hooks for one call have both started


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("draftgate hook run")
    parser.add_argument("--free", action="append", default=[])
    parser.add_argument("--wait", type=int, default=DEFAULT_WAIT)
    parser.add_argument("--url")
    # Never the working folder's, which may be any project that the agent has come upon.
    own = user_config_path("draftgate") / "draftgate.toml"
    parser.add_argument("--config", type=Path, default=own)
    options = parser.parse_args(arguments)
    return _answer_stdin(options.url or options.config, options.free, options.wait)


def _answer_stdin(place: str | Path, free: list[str], wait: float) -> int:
    is_after = False
    try:
        event = json.loads(sys.stdin.buffer.read())
        is_after = event["hook_event_name"] in AFTER
        if not (is_after or event["hook_event_name"] == "PreToolUse"):
            raise ConfigError("`draftgate hook run` does not handle that event.")
        wait = 0 if is_after else checked_wait(wait)  # only the first hook waits for a person
        _watch(wait, _COMPLAIN if is_after else _BLOCK)
        print(json.dumps(_answer(event, place, Free(free), wait)), flush=True)
    except BaseException as error:
        # Another exception's text may quote the call.
        cause = str(error) if isinstance(error, DraftgateError) else f"{type(error).__name__}."
        if is_after:  # where exit code 2 would stop the agent, and undo nothing
            print(f"{OURS}A call's outcome is not recorded: {cause}", file=sys.stderr)
            return _COMPLAIN
        advice = "Do not do it another way. Tell the user."
        print(f"{OURS}BLOCKED, because the hook failed: {cause} {advice}", file=sys.stderr)
        return _BLOCK
    return 0


def _answer(event: Json, place: str | Path, free: Free, wait: float) -> Json:
    # Two processes may resume one session, and neither knows how the other's call has ended.
    gateway = place if isinstance(place, str) else place.resolve()
    owner = f"{os.environ.get('CLAUDE_PID')} {gateway}"
    holds, session = OnDisk(user_state_path("draftgate") / "claims", owner), event["session_id"]
    if event["hook_event_name"] in AFTER:
        try:
            return _ask(event, place, holds, free, wait) if holds.of(session) else {}
        finally:
            if event["hook_event_name"] == "SessionEnd":
                holds.clear(session)
    if free.covers(event):
        return {}

    from filelock import FileLock

    # Settings of two scopes may each have this hook. The second would wait on the first's claim.
    with FileLock(holds.lock_file(session, event["tool_use_id"])):
        held = holds.get(session, event["tool_use_id"])
        if held and held.is_about_to_run(event["tool_input"], within=_SIDE_BY_SIDE):
            return {}
        return _ask(event, place, holds, free, wait)


def _ask(event: Json, place: str | Path, holds: OnDisk, free: Free, wait: float) -> Json:
    with lasting():
        import logging

        from draftgate.adapters.claude.hooks import CommandHooks, keep_outcome
        from draftgate.client.channel import run_blocking

    if event["hook_event_name"] in OF_ONE_USE:
        keep_outcome(holds, event)
    logging.disable()  # standard error is shown to the model
    with _connect(place) as client:
        return run_blocking(CommandHooks(client, holds, free, wait).answer(event))


def _connect(place: str | Path) -> "Client":
    from draftgate.cli import background
    from draftgate.cli.presence import Presence
    from draftgate.client import Client

    url, token = place, None
    if isinstance(url, Path):  # whose agent is the saved one: DRAFTGATE_TOKEN may be a person's
        try:
            token = Presence(url).token()
        except FileNotFoundError:
            raise ConfigError(
                f"{url} has no agent yet. `draftgate hook install` adds one."
            ) from None
        url = background.ensure(url.absolute()).url
    return Client(url, token, retry_for=_RETRY_FOR, request_timeout=_REQUEST_TIMEOUT)


def _watch(wait: float, status: int) -> None:
    """Interrupt the hook if Claude Code stops waiting or time is up, and end it in any case."""

    def watch() -> None:
        deadline = time.monotonic() + wait + LAST_RESORT
        if hasattr(select, "poll"):
            (reader := select.poll()).register(sys.stdout, 0)  # wakes when nobody is left to read
            reader.poll((wait + GRACE) * 1000)
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(max(0, deadline - time.monotonic()))
        os._exit(status)

    def interrupt(*_: object) -> None:
        on_stop(lambda *_: None)  # a second signal must not cut the withdrawal short
        raise KeyboardInterrupt

    def on_stop(handler: Callable[..., None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, handler)

    on_stop(interrupt)
    threading.Thread(target=watch, daemon=True).start()
