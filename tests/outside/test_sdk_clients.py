"""Unmodified SDK clients and the real filesystem and git servers, judged by the disk and git."""

import asyncio
import subprocess
from contextlib import suppress
from difflib import ndiff
from functools import partial

import pytest
from acceptance.harness import unique
from proxied import ALLOW_ALL, Proxy, request_about
from sdk_clients import CLIENTS, WAYS

SETTINGS = "host = 'localhost'\nretries = 3\ntimeout = 5\n"
# A second run would make it 300.
EDITS = [{"oldText": "retries = 3", "newText": "retries = 30"}]
EDITED = "host = 'localhost'\nretries = 30\ntimeout = 5\n"
INVALIDATED = "invalidated", "state_changed"


def git(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True).strip()


def text_of(result):
    return "".join(block["text"] for block in result["content"])


def action_of(result):
    return result["_meta"]["dev.draftgate/action"]


def changed_lines(action):
    [change] = action.changes
    lines = ndiff(change["before"].splitlines(), change["after"].splitlines())
    return [line for line in lines if line[0] in "+-"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    git(folder, "init", "--initial-branch=main")
    for key, value in {"user.name": "Test", "user.email": "test@example.com"}.items():
        git(folder, "config", key, value)
    git(folder, "config", "commit.gpgSign", "false")
    git(folder, "commit", "--allow-empty", "--message=Start")
    return folder


@pytest.fixture(scope="module")
def holding_for(outside, project, tmp_path_factory):
    upstreams = {
        "files": {"command": outside.filesystem(project), "pack": "filesystem"},
        "git": {"command": outside.git(project), "pack": "git"},
    }
    return lambda hold, **more: Proxy(
        tmp_path_factory.mktemp("gateway"), upstreams=upstreams, mcp={"hold": hold}, **more
    )


@pytest.fixture(scope="module")
def proxy(holding_for):
    with holding_for("50s") as proxy:
        yield proxy


@pytest.fixture(scope="module")
def hasty_proxy(holding_for):
    with holding_for("100ms") as proxy:
        yield proxy


@pytest.fixture(scope="module")
def allowing_proxy(holding_for):
    with holding_for("50s", rules=ALLOW_ALL) as proxy:
        yield proxy


@pytest.fixture(params=[(c, w) for c in CLIENTS for w in WAYS], ids="-".join)
def connect(request, outside):
    client, way = request.param
    return lambda proxy: CLIENTS[client](outside, WAYS[way](proxy))


@pytest.fixture
def file(project):
    path = project / unique("settings")
    path.write_text(SETTINGS)
    return path


@pytest.fixture
def staged(project, file):
    git(project, "add", file.name)
    yield file
    git(project, "reset", "--quiet")


async def held(proxy, file, call):
    """Start a call about this file. Gives the call and the action that it waits for."""
    waiting = asyncio.create_task(call)
    return waiting, await request_about(proxy.approver, file.name)


def edit(agent, file):
    return agent.call("edit_file", path=str(file), edits=EDITS)


def commit(agent, file):
    return agent.call("git_commit", repo_path=str(file.parent), message=f"Add {file.name}")


async def test_reads_are_fresh_and_need_nobody(connect, proxy, project, file):
    async with connect(proxy) as agent:
        read = partial(agent.call, "read_text_file", path=str(file))
        status = partial(agent.call, "git_status", repo_path=str(project))
        assert text_of(await read()) == SETTINGS
        assert file.name in text_of(await status())

        file.write_text(EDITED)
        assert (await read())["structuredContent"] == {"content": EDITED}
        file.unlink()
        assert file.name not in text_of(await status())


async def test_an_edit_shows_as_one_line_and_runs_once(connect, proxy, file):
    async with connect(proxy) as agent:
        call, action = await held(proxy, file, edit(agent, file))
        assert changed_lines(action) == ["- retries = 3", "+ retries = 30"]
        assert file.read_text() == SETTINGS
        proxy.approver.approve(action)
        result = await call

    assert not result.get("isError")
    assert "+retries = 30" in result["structuredContent"]["content"]
    assert (action_of(result)["id"], action_of(result)["state"]) == (action.id, "completed")
    assert file.read_text() == EDITED


async def test_a_file_changed_during_the_wait_is_left_alone(connect, proxy, file):
    async with connect(proxy) as agent:
        call, action = await held(proxy, file, edit(agent, file))
        file.write_text(theirs := f"{SETTINGS}debug = true\n")
        proxy.approver.approve(action)
        result = await call

    assert result["isError"]
    assert (action_of(result)["state"], action_of(result)["code"]) == INVALIDATED
    assert file.read_text() == theirs


async def test_a_commit_holds_only_what_was_shown(connect, proxy, project, staged):
    head = git(project, "rev-parse", "HEAD")
    async with connect(proxy) as agent:
        call, action = await held(proxy, staged, commit(agent, staged))
        assert [change["after"] for change in action.changes] == [SETTINGS]
        (extra := project / unique("extra")).write_text("Not for this commit\n")
        git(project, "add", extra.name)
        proxy.approver.approve(action)
        result = await call
        assert (action_of(result)["state"], action_of(result)["code"]) == INVALIDATED
        assert git(project, "rev-parse", "HEAD") == head

        git(project, "reset", "--quiet", extra.name)
        call, action = await held(proxy, staged, commit(agent, staged))
        proxy.approver.approve(action)
        assert action_of(await call)["state"] == "completed"

    assert git(project, "rev-parse", "HEAD^") == head
    assert git(project, "diff", "--name-only", head, "HEAD") == staged.name


async def test_an_action_approved_after_the_client_has_gone_still_runs(connect, proxy, file):
    async with connect(proxy) as agent:
        call, action = await held(proxy, file, edit(agent, file))
        call.cancel()
        with suppress(asyncio.CancelledError):
            await call

    assert proxy.approver.approve(action, wait=30).state == "completed"
    assert file.read_text() == EDITED


async def test_pending_passes_a_client_that_checks_output_schemas(connect, hasty_proxy, file):
    async with connect(hasty_proxy) as agent:
        assert next(tool for tool in agent.tools if tool["name"] == "edit_file")["outputSchema"]
        pending = await edit(agent, file)
        action = await request_about(hasty_proxy.approver, file.name)
        assert pending["isError"]
        assert action_of(pending)["state"] == "pending"
        assert action.url in text_of(pending)

        hasty_proxy.approver.approve(action, wait=30)
        collected = await edit(agent, file)

    assert (action_of(collected)["id"], action_of(collected)["state"]) == (action.id, "completed")
    assert file.read_text() == EDITED


async def test_an_allowed_write_can_be_repeated_on_purpose(connect, allowing_proxy, file):
    async with connect(allowing_proxy) as agent:
        await edit(agent, file)
        again = await edit(agent, file)
        if again.get("isError"):  # a modern HTTP client gives no receipt on a new connection
            assert text_of(again).startswith("ALREADY DONE") and file.read_text() == EDITED
            await agent.call("draftgate_wait", action_id=action_of(again)["id"])
            await edit(agent, file)
    assert "retries = 300\n" in file.read_text()
