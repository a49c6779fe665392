"""Checkpoints go to a file and a webhook, and come back as `verify --checkpoint`."""

import asyncio
import json

import pytest
from aiohttp import web
from audited import BY_HAND, head, record, verify
from receivers import PATH, SIGNING, http_receiver
from standardwebhooks import Webhook
from world import RULES

from draftgate import Config, errors
from draftgate.gateway import sinks

FILE = 'audit.checkpoint_file = "kept/checkpoints"\n'
HOOK = 'audit.checkpoint_url = "${HOOK}"\naudit.checkpoint_secret = "${SIGNING}"\n'


@pytest.fixture
async def receiver(monkeypatch):
    async with http_receiver() as receiver:
        monkeypatch.setenv("HOOK", receiver.url)
        monkeypatch.setenv("SIGNING", SIGNING)
        yield receiver


def sizes(lines):
    return [json.loads(line)["data"]["size"] for line in lines]


async def grow(world, *nodes):
    await record(world, 1)
    size = (await head(world)).size
    for node in nodes or [world.gateway]:
        await node.sinks.send()
    return size


async def test_nodes_send_each_new_checkpoint_once_and_the_last_at_shutdown(receiver, world):
    (file := world.folder / "kept/checkpoints").parent.mkdir()
    await world.restart(config := BY_HAND + FILE + HOOK + RULES)
    async with world.node(config) as second:
        sent = [await grow(world, world.gateway, second), await grow(world, second, world.gateway)]
    await record(world, 1)
    await world.restart(config)
    await world.gateway.sinks.send()
    bodies = [body for body, _ in receiver.got]
    assert sizes(bodies) == [*sent, sent[-1] + 1] and file.read_bytes() == b"".join(bodies)
    for body, headers in receiver.got:
        assert Webhook(SIGNING).verify(body, headers)["type"] == "audit.checkpoint"

    (pretty := world.folder / "pretty").write_text(json.dumps([*map(json.loads, bodies)], indent=2))
    for kept in (file, pretty):
        assert await verify(world, "--checkpoint", kept) == (0, [])
    for table in ("events", "heads", "tiles"):
        world.sql(f"DELETE FROM {table}")
    for kept in (file, pretty):
        assert await verify(world, "--checkpoint", kept) == (1, [("truncated", 1)])


async def test_nodes_that_share_a_file_only_ever_append_whole_lines(world):
    (file := world.folder / "kept/checkpoints").parent.mkdir()
    file.write_bytes(torn := b'{"type":"audit.checkpoint","data":{"checkpoint":"dra')
    await world.restart(config := BY_HAND + FILE + RULES)
    async with world.node(config) as second, world.node(config) as third:
        await asyncio.gather(*(grow(world, node) for node in [world.gateway, second, third] * 4))
    first, *rest = file.read_bytes().splitlines()
    assert first == torn and sizes(rest) == sorted({*sizes(rest), (await head(world)).size})
    assert await verify(world, "--checkpoint", file) == (0, [])
    file.rename(world.folder / "archived")
    await world.gateway.sinks.send()
    assert file.read_bytes().splitlines() == rest[-1:]


async def test_a_sink_that_was_down_is_caught_up(receiver, world, caplog):
    await world.restart(BY_HAND + FILE + HOOK + RULES)
    receiver.answers += (web.Response(status=503), web.Response(status=503))
    await grow(world)
    size = await grow(world)
    assert caplog.text.count("are not reaching") == 2 and PATH not in caplog.text
    (file := world.folder / "kept/checkpoints").parent.mkdir()
    await world.gateway.sinks.send()
    await world.gateway.sinks.send()
    assert sizes(file.read_bytes().splitlines()) == [size]
    assert sizes(body for body, _ in receiver.got) == [size - 1, size, size]
    assert receiver.got[1][1]["webhook-id"] == receiver.got[2][1]["webhook-id"]


async def test_a_webhook_that_hangs_holds_nothing_up(receiver, lone, monkeypatch):
    monkeypatch.setattr(sinks, "_LAST_TRY", 0.2)
    receiver.opened.clear()
    (file := lone.folder / "kept/checkpoints").parent.mkdir()
    await lone.restart('audit.send_every = "20ms"\n' + FILE + HOOK + RULES)
    await receiver.reached.wait()
    async with asyncio.timeout(15):
        assert (await lone.approve(await lone.refund())).state == "completed"
        [(last,)] = lone.sql("SELECT max(seq) FROM events")
        while not file.exists() or f'"size":{last},' not in file.read_text():
            await asyncio.sleep(0.02)
        await lone.restart()


async def test_a_wrong_setting_stops_the_start(lone):
    for wrong in ('checkpoint_url = "https://x.example"', 'checkpoint_file = "${HOME}/x"'):
        with pytest.raises(errors.ConfigError, match="checkpoint_"):
            Config.parse(f"audit.{wrong}")
    with pytest.raises(errors.ConfigError, match="audit: HOOK is not set"):
        await lone.restart(HOOK)
