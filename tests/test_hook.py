"""The command that Claude Code's hooks run."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest
from gated import TROUBLES, gated, troubled

from draftgate.adapters.claude import outcomes, pausing
from draftgate.adapters.claude.tools import Free

USE = {
    "session_id": "../session",
    "tool_use_id": "../call",
    "cwd": "/srv",
    "tool_name": "Bash",
    "tool_input": {"command": "make"},
}
BEFORE = {"hook_event_name": "PreToolUse", **USE}
AFTER = {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "ok", "stderr": ""}, **USE}
ALLOWED = '[agent_tools.Bash]\n[[rules]]\nname = "all"\ntools = ["Bash"]\ndecision = "allow"\n'


def batch(response):
    calls = [{**USE, "tool_response": response}]
    return {
        "hook_event_name": "PostToolBatch",
        "session_id": USE["session_id"],
        "tool_calls": calls,
    }


def verdict(done):
    output = json.loads(done.stdout)["hookSpecificOutput"]
    return output["permissionDecision"], output.get("permissionDecisionReason")


@pytest.fixture
def hook(tmp_path):
    def run(event, *options, program=("draftgate",), **environ):
        return subprocess.run(
            [*program, "hook", "run", *options],
            input=event if isinstance(event, bytes) else json.dumps(event).encode(),
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), **environ},
            cwd=tmp_path,
            capture_output=True,
        )

    return run


@pytest.fixture
async def gateway(lone, hook):
    async with gated(lone, ALLOWED) as gateway:

        async def send(event, **environ):
            environ = {"DRAFTGATE_TOKEN": gateway.token, "CLAUDE_PID": "1", **environ}
            return await asyncio.to_thread(hook, event, "--url", gateway.url, **environ)

        gateway.send = send
        yield gateway


@pytest.mark.parametrize("given", [b"", b"\xff", b"[]", {"hook_event_name": "PreToolUse"}, BEFORE])
def test_whatever_goes_wrong_before_a_call_blocks_it(hook, tmp_path, given):
    (tmp_path / "draftgate.toml").write_text(ALLOWED)  # as a cloned project may have
    done = hook(given)
    assert (done.returncode, done.stdout) == (2, b"") and b"BLOCKED" in done.stderr
    assert not (tmp_path / ".draftgate").exists()


def test_with_nothing_to_do_it_loads_no_client_and_no_sdk(hook):
    read = {**BEFORE, "tool_name": "Read"}
    for event in (read, AFTER, batch("ok")):
        done = hook(event, program=(sys.executable, "-X", "importtime", "-m", "draftgate.cli"))
        assert (done.returncode, done.stdout) == (0, b"{}\n")
        assert not {b"httpcore2", b"pydantic", b"claude_agent_sdk"} & {*done.stderr.split()}


async def test_the_key_is_private_and_a_replay_gets_the_result(gateway, tmp_path):
    (tmp_path / "claude_agent_sdk.py").write_text("raise ImportError")
    assert verdict(await gateway.send(BEFORE, PYTHONPATH=str(tmp_path))) == ("allow", None)
    claims = tmp_path / ".local/state/draftgate/claims"
    [file] = claims.glob("*/*.json")
    assert (file.stat().st_mode & 0o777, claims.stat().st_mode & 0o777) == (0o600, 0o700)

    ending = {"hook_event_name": "SessionEnd", "session_id": USE["session_id"]}
    await gateway.send(ending, CLAUDE_PID="2")  # another process that has resumed the session
    await gateway.send(AFTER)
    assert not file.exists()
    decision, reason = verdict(await gateway.send(BEFORE))
    assert decision == "deny" and "ALREADY DONE" in reason and reason.endswith("\nok")

    os.utime(file.parent, (0, 0))  # as if its process had been killed long ago
    await gateway.send(ending, CLAUDE_PID="2")
    assert not [*claims.iterdir()]


@pytest.mark.parametrize(("token", "status"), [("dg_wrong", 0), ("", 1)])
async def test_an_outcome_that_did_not_arrive_is_sent_again_and_never_called_refused(
    gateway, token, status
):
    await gateway.send(BEFORE)
    assert (await gateway.send(AFTER, DRAFTGATE_TOKEN=token)).returncode == status
    await gateway.send(batch("Permission to use Bash has been denied."))
    [action] = await gateway.actions()
    assert (action.state, action.result) == ("executed", "ok")


async def test_a_call_whose_after_hook_never_ran_is_unknown(gateway):
    await gateway.send(BEFORE)
    await gateway.send(batch("ok"))
    assert [action.state for action in await gateway.actions()] == ["unknown"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_a_hook_that_is_stopped_denies_its_call_and_withdraws_it(lone, tmp_path, stop):
    async with gated(lone, "[agent_tools.Bash]") as gateway:
        hook = await asyncio.create_subprocess_exec(
            *("draftgate", "hook", "run", "--url", gateway.url),
            env={"PATH": os.environ["PATH"], "HOME": tmp_path, "DRAFTGATE_TOKEN": gateway.token},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        answer = asyncio.create_task(hook.communicate(json.dumps(BEFORE).encode()))
        await gateway.pending()
        hook.send_signal(stop)
        assert json.loads((await answer)[0])["hookSpecificOutput"]["permissionDecision"] == "deny"
        assert [one.state for one in await gateway.actions()] == ["cancelled"]


async def test_a_hook_whose_claude_code_has_gone_withdraws_its_call(lone, tmp_path):
    async with gated(lone, "[agent_tools.Bash]") as gateway:
        reading, writing = os.pipe()
        hook = await asyncio.create_subprocess_exec(
            *("draftgate", "hook", "run", "--url", gateway.url),
            env={"PATH": os.environ["PATH"], "HOME": tmp_path, "DRAFTGATE_TOKEN": gateway.token},
            stdin=subprocess.PIPE,
            stdout=writing,
        )
        os.close(writing)
        ended = asyncio.create_task(hook.communicate(json.dumps(BEFORE).encode()))
        await gateway.pending()
        os.close(reading)
        await ended
        assert [one.state for one in await gateway.actions()] == ["cancelled"]


def hanging(last_resort, is_deaf):
    """The hook's program with short limits, and with work that never ends."""
    code = f"""
import signal, sys, threading
from draftgate.cli.hook import running

def hang(*_):
    if {is_deaf}:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Event().wait()

running.GRACE, running.LAST_RESORT, running._answer = 0.5, {last_resort}, hang
sys.exit(running.main(sys.argv[3:]))
"""
    return sys.executable, "-c", code


@pytest.mark.parametrize(("last_resort", "is_deaf"), [(3600, False), (1, True)])
@pytest.mark.parametrize(("event", "wait", "status"), [(BEFORE, 0, 2), (AFTER, 3600, 1)])
def test_a_hook_that_hangs_ends_itself_and_blocks_only_a_call_to_come(
    hook, event, wait, status, last_resort, is_deaf
):
    done = hook(event, f"--wait={wait}", program=hanging(last_resort, is_deaf))
    assert (done.returncode, done.stdout) == (status, b"")


@pytest.mark.parametrize("trouble", TROUBLES)
async def test_a_gateway_in_trouble_is_answered_for_in_time(trouble, monkeypatch):
    monkeypatch.setattr(pausing, "GRACE", 0.1)
    async with troubled(trouble) as client, asyncio.timeout(10):
        client._channel.retry_for = 3600
        answer = await pausing.SdkHooks(client, Free(), {}, wait=0, pause=False).answer(BEFORE)
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_a_subagent_is_free_only_where_the_hooks_follow_it():
    def is_free(**input):
        return Free().covers({"tool_name": "Agent", "tool_input": input})

    assert is_free() and is_free(subagent_type="Explore")
    assert not is_free(isolation="remote") and not is_free(subagent_type="tidier")


def test_a_tool_of_the_gateways_is_free_whatever_its_name():
    use = {"tool_name": "mcp__draftgate__shop__refund", "tool_input": {}}
    assert Free().covers(use | {"mcp_server": {"name": "draftgate"}}) and not Free().covers(use)


@pytest.mark.parametrize(
    ("result", "outcome"),
    [({"is_error": True}, "refused"), ({"is_error": False}, "raised"), (None, "raised")],
)
async def test_only_the_transcript_shows_a_refusal_and_it_may_be_late(tmp_path, result, outcome):
    (transcript := tmp_path / "transcript").touch()

    async def meanwhile(seconds):
        if result:
            block = {"tool_use_id": USE["tool_use_id"], **result}
            transcript.write_text(json.dumps({"message": {"content": [block]}}))

    event = batch("Permission to use Bash has been denied.") | {"transcript_path": str(transcript)}
    report = await outcomes.of_silence(event["tool_calls"][0], event, meanwhile)
    assert report.ending == outcome


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        ("Claude requested permissions to write to /a, but you haven't granted it yet.", "refused"),
        ("Claude requested permissions to use calendar, but you haven't granted it yet.", "raised"),
        ("Permission to use calendar has been denied, after 3 of 4 invitations.", "raised"),
        ("PreToolUse:Write hook error: no", "raised"),
    ],
)
async def test_an_error_is_a_refusal_only_if_it_is_about_this_call(tmp_path, error, ending):
    block = {"tool_use_id": USE["tool_use_id"], "is_error": True}
    (transcript := tmp_path / "transcript").write_text(
        json.dumps({"message": {"content": [block]}})
    )
    event = batch(error)
    event["transcript_path"] = str(transcript)
    report = await outcomes.of_silence(event["tool_calls"][0], event, asyncio.sleep)
    assert report.ending == ending
