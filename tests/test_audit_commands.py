"""`draftgate audit`: keys, exports, and verifying across rotations and restores."""

import asyncio
import csv
import io
import json
import os
import random
import subprocess

import pytest
from audited import BY_HAND, head, record, run, saved, verify
from manual import blocks
from terminal import HIDDEN, TRICKS, in_a_terminal
from world import AGENT, FINANCE_2

from draftgate import errors, tool
from draftgate.audit import merkle
from draftgate.audit.checkpoints import read_checkpoint
from draftgate.cli.proving import write


async def exported(world, *words):
    file = await saved(world, "export", "audit", "export", *words)
    key = await saved(world, "key", "audit", "key")
    assert await verify(world, file, "--key", key) == (0, [])
    return [json.loads(line)["event"] for line in file.read_bytes().splitlines()[1:-1]]


async def table(world, *words):
    done = await run(world, "audit", "export", "--format", "csv", *words)
    return [*csv.DictReader(io.StringIO(done.stdout))]


async def test_what_was_signed_before_a_rotation_still_verifies(world):
    await world.approve(await world.refund())
    old_key = await saved(world, "old", "audit", "key")
    kept = await saved(world, "kept", "audit", "checkpoint")
    export = await saved(world, "export", "audit", "export")
    new_key = (await run(world, "audit", "rotate")).stdout.strip()
    await world.approve(await world.refund())
    keys = await saved(world, "keys", "audit", "key")

    assert keys.read_text() == f"{old_key.read_text()}{new_key}\n"
    assert await verify(world, export, "--key", keys, "--checkpoint", kept) == (0, [])
    for key in (keys, new_key):
        assert await verify(world, "--key", key, "--checkpoint", kept) == (0, [])
    assert await verify(world, "--key", old_key) == (1, [("bad_checkpoint", None)])
    kept.write_text(kept.read_text()[:-14] + 'AAAAAAA=\\n"}}\n')
    assert await verify(world, "--checkpoint", kept) == (1, [("bad_checkpoint", None)])


async def test_a_restore_is_explained_and_fails_until_it_is_accepted(world):
    kept = await saved(world, "kept", "audit", "checkpoint")
    size = json.loads(kept.read_text())["data"]["size"]
    await run(world, "db", "backup", backup := world.folder / "backup")
    await run(world, "audit", "rotate")  # so the key of the lost events is lost too
    await record(world, 5)
    lost = await saved(world, "lost", "audit", "checkpoint")
    await world.__aexit__()
    await run(world, "db", "restore", backup, "--replace")
    await run(world, "audit", "checkpoint")

    assert await verify(world, "--checkpoint", kept) == (0, [])
    assert await verify(world, "--checkpoint", lost) == (1, [("restored", size + 1)])
    said = (await run(world, "audit", "verify", "--checkpoint", lost)).stdout
    assert f"events {size + 1} to {size + 6} of the log before it were lost" in said
    accept = ("--checkpoint", lost, "--accept", said.split()[-1].rstrip("."))
    assert await verify(world, *accept) == (0, [])
    await run(world, "db", "restore", backup, "--replace")
    await run(world, "audit", "checkpoint")
    assert await verify(world, *accept) == (1, [("restored", size + 1)])


async def test_each_tenant_is_checked_and_a_pass_says_what_it_does_not_show(world):
    await world.gateway.people.add("clerk", tenant="other")
    theirs = await saved(world, "theirs", "audit", "checkpoint", "--tenant", "other")
    ours = await saved(world, "key", "audit", "key")
    assert "key --tenant other" in (await run(world, "audit", "verify", "--key", ours)).stdout
    world.sql("UPDATE events SET actor = 'x' WHERE tenant = 'other'")
    assert await verify(world) == (1, [("bad_event", 1)])
    said = (await run(world, "audit", "verify", "--tenant", "default")).stdout
    assert "verified" in said and "cut off the end" in said and "this same database" in said
    assert await verify(world, "--tenant", "default", "--checkpoint", theirs) == (2, [])
    assert await verify(world, "--tenant", "nobody") == (2, [])
    with pytest.raises(errors.Unproven, match="no log"):
        await run(world, "audit", "rotate", "--tenant", "nobody")


async def test_the_database_verifies_while_the_gateway_is_busy(world):
    async def work():
        while True:
            await world.approve(await world.refund())

    working = asyncio.create_task(work())
    try:
        for _ in range(5):
            assert await verify(world) == (0, [])
            assert await exported(world)
    finally:
        working.cancel()
    assert world.shop.writes


async def test_an_export_is_verified_with_nothing_but_a_key(lone, tmp_path_factory):
    await lone.refund(run_id=TRICKS)
    export = (await run(lone, "audit", "export")).stdout_bytes
    key = (await run(lone, "audit", "key")).stdout.strip()
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    command = ["draftgate", "audit", "verify", "-", "--key", key]
    subprocess.run(command, input=export, cwd=elsewhere, check=True, capture_output=True)
    assert key.encode() not in export and [*elsewhere.iterdir()] == []

    file, windows = lone.folder / "export", export.decode().replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        file.write_bytes(windows.encode(encoding))
        assert await verify(lone, file, "--key", key) == (0, [])
    assert await verify(lone, file) == await verify(lone, file, "--key", file) == (2, [])
    file.write_bytes(random.Random(0).randbytes(1000))
    assert await verify(lone, file, "--key", key) == (2, [])

    opening, *lines, _ = export.split(b"\n")[:-1]
    edge = merkle.Edge()
    for line in lines:  # as the manual says that a leaf is found
        edge.append(merkle.leaf_hash(line[len('{"event":') : line.rindex(b',"proof":')]))
    assert edge.root == read_checkpoint(json.loads(opening)["checkpoint"]).root


async def test_an_export_is_filtered_and_still_verifies(world):
    approved = await world.approve(await world.refund(run_id="first"))
    world.clock.advance(days=1)
    rejected = await world.gateway.reject(FINANCE_2, (await world.refund()).id)
    world.clock.advance(days=1)
    mail = await world.propose("mail.send", {"to": "sales"})

    async def chosen(*words):
        found = {one["action_id"] for one in await exported(world, *words)} - {None}
        assert found == {row["action_id"] for row in await table(world, *words)}
        return found

    assert await chosen("--run", "first") == await chosen("--action", approved.id) == {approved.id}
    assert await chosen("--person", "FINANCE-2") == {rejected.id}
    assert await chosen("--person", "clerk", "--tool", "refund") == {approved.id, rejected.id}
    assert await chosen("--since", "2030-01-02", "--until", "2030-01-02") == {rejected.id}
    assert await chosen("--since", "2030-01-03T12:00") == {mail.id}
    assert await chosen("--until", "2030-01-02T13:00+01:00") == {approved.id}
    types = [one["type"] for one in await exported(world, "--person", "finance-2")]
    assert types == ["person_added", *await world.story(rejected)]
    for words in (
        ("--since", "today"),
        ("--person", "nobody"),
        ("--until", "9999-12-31"),
        ("--tool", "REFUND"),
    ):
        with pytest.raises(errors.Problem):
            await run(world, "audit", "export", *words)

    file = await saved(world, "export", "audit", "export", "--run", "first")
    key, lines = ("--key", world.folder / "key"), file.read_bytes().splitlines(keepends=True)
    assert "only a whole log proves it" in (await run(world, "audit", "verify", file, *key)).stdout
    assert await verify(
        world, file, *key, "--checkpoint", await saved(world, "kept", "audit", "checkpoint")
    ) == (2, [])
    for at in range(len(lines)):
        file.write_bytes(b"".join([*lines[:at], *lines[at + 1 :]]))
        assert (await verify(world, file, *key))[0] == (1 if 0 < at < len(lines) - 1 else 2)


async def test_a_row_answers_the_auditor_and_holds_no_formula_or_secret(lone):
    action = await lone.approve(await lone.refund())
    [row] = await table(lone)
    assert row == row | {
        "requester": "clerk",
        "policy_version": action.policy_version,
        "params": '{"amount": 5000, "order_id": "ORDER-1"}',
        "approved_by": "finance-1",
        "tool_version": "1",
        "idempotency_key": action.idempotency_key,
        "state": "completed",
        "evidence": '{"refund_id": 1}',
    }

    @tool(sensitive=["password"])
    def reset(password: str, text: str):
        return f"set to {password}"

    await lone.restart(BY_HAND, [reset])
    for run_id in ("=1+1", " +1", "-1", "@x", "\t=1", "\r=1", 'a;"=1', "\uff1d1", TRICKS):
        input = {"password": "dummy-secret", "text": ";=1" + "😀" * 40_000}
        await lone.approve(await lone.propose("reset", input, run_id=run_id))
    await run(lone, "audit", "export", "--format", "csv", "-o", file := lone.folder / "all.csv")
    text = file.read_text("utf-8")
    assert text.startswith("\ufeff") and "dummy-secret" not in text
    assert file.stat().st_mode & 0o777 == 0o600
    for delimiter in ",;":
        rows = [*csv.reader(text.split("\n")[:-1], delimiter=delimiter)]
        assert len(rows) == 11
        assert not [cell for row in rows for cell in row if cell.strip(' "')[:1] in {*"=+-@\uff1d"}]
    cells = [cell for row in csv.reader(text.split("\n")) for cell in row]
    assert max(len(cell.encode("utf-16")) for cell in cells) < 2 * 32_767
    assert not HIDDEN.search(text)
    with pytest.raises(errors.ConfigError, match="already exists"):
        await run(lone, "audit", "export", "-o", file)


async def test_a_damaged_log_is_exported_as_it_is_and_not_vouched_for(world):
    await world.gateway.seal()
    world.sql("UPDATE events SET data = 'x' WHERE seq = 3")
    with pytest.raises(errors.Unproven, match="Event 3 was changed"):
        await run(world, "audit", "export", "-o", file := world.folder / "export")
    assert await verify(world, file, "--key", (await head(world)).keys[0]) == (
        1,
        [("bad_event", 3)],
    )


def test_a_file_that_is_cut_short_is_not_left(tmp_path):
    def rows():
        yield b"id,state\r\n"
        raise errors.Unavailable

    with pytest.raises(errors.Unavailable):
        write(rows(), file := tmp_path / "actions.csv")
    assert not file.exists()


@pytest.mark.slow
async def test_a_terminal_gets_a_bar_and_no_tricks_and_a_pipe_may_close(lone, monkeypatch):
    await lone.propose("mail.send", {"to": "sales"}, by=AGENT, run_id=TRICKS)
    await record(lone, 5000)
    await run(lone, "audit", "key")
    monkeypatch.chdir(lone.folder)
    status, screen = await in_a_terminal(b"", "audit", "verify")
    assert status == 0 and "Verifying" in screen and "verified" in screen
    status, screen = await in_a_terminal(b"", "audit", "export", "--tool", "mail.send")
    assert status == 0 and "previewed" in screen and not HIDDEN.search(screen)
    piped = ["bash", "-o", "pipefail", "-c", "draftgate audit export | head -1"]
    done = subprocess.run(piped, capture_output=True, check=True)
    assert done.stderr == b"" and done.stdout.startswith(b'{"format"')


@pytest.mark.slow
async def test_the_manuals_commands_run(lone):
    action = await lone.approve(await lone.refund(run_id="chat-81"))
    await run(lone, "audit", "key")
    script = "".join(blocks("audit", "sh") + blocks("receipts", "sh"))
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=lone.folder,
        env=os.environ | {"ID": action.id},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    shown = [line for page in ("audit", "receipts") for line in blocks(page, "text")[0].split("\n")]
    fixed = [line for line in shown if not any(map(str.isdigit, line[2:])) and "…" not in line]
    assert len(fixed) > 10 and [line for line in fixed if line not in done.stdout] == []
