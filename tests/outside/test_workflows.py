"""The decorator in DBOS steps and Temporal activities, with the code of docs/workflows.md."""

import asyncio
import subprocess
from functools import partial

import pytest
from gated import gated
from hosted import KILLED, hosted, kill, lapse
from manual import blocks

from support.outside import FOLDER
from support.postgres import free_port

[CONFIG] = blocks("workflows", "toml")
DBOS, ACTIVITIES, WORKFLOWS = blocks("workflows", "python")
TEMPORAL = FOLDER / "temporal/bin/temporal"


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    """The address of a development server."""
    if not TEMPORAL.exists():
        pytest.skip("Temporal was not found: `make test-all` needs it or micromamba on PATH")
    port, home = free_port(), tmp_path_factory.mktemp("temporal")
    command = [TEMPORAL, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
    environment = {"HOME": str(home), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any(f":{port}" in line for line in server.stdout)  # said once it is ready
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture
async def site(lone):
    async with gated(lone, CONFIG) as site:
        yield site


@pytest.fixture(params=["dbos", "temporal"])
async def engine(request, site, tmp_path):
    """Its timers are cut short. `engine.work(account=...)` starts a worker."""
    async with hosted("adk", f"run_{request.param}.py", tmp_path) as host:
        orders = {}
        if request.param == "dbos":
            host.write(DBOS, {"sleep(300)": "sleep(0.1)"})
        else:
            orders = {"server": request.getfixturevalue("temporal"), "workflow": tmp_path.name}
            host.write(ACTIVITIES, module="activities")
            host.write(WORKFLOWS, {"minutes=": "seconds="}, module="workflows")
        host.work = partial(host.start, site.url, site.token, **orders)
        yield host


async def tried_again(site, monkeypatch):
    """Waits for a further try, which shows that the first has ended and been recorded."""
    propose, tried = site.gateway.propose, asyncio.Event()

    async def noticed(*args, **kwargs):
        tried.set()
        return await propose(*args, **kwargs)

    monkeypatch.setattr(site.gateway, "propose", noticed)
    await asyncio.wait_for(tried.wait(), 60)


async def test_a_workflow_waits_for_days_and_outlives_its_worker(site, engine, monkeypatch):
    first = await engine.work(account="A")
    [action] = await site.pending()
    await tried_again(site, monkeypatch)
    await kill(first)
    site.world.clock.advance(days=3)
    await site.amend(action, amount=50)
    assert engine.writes == []
    assert (await engine.finish(await engine.work(account="A")))["result"]["credited"] == 50
    assert engine.writes == [("A", 50)]


async def test_a_worker_killed_just_after_the_write_does_not_write_again(site, engine):
    first = await engine.work(account="fatal")
    await site.approve(*await site.pending())
    assert await first.wait() == KILLED
    await lapse(site)
    assert (await engine.finish(await engine.work(account="fatal")))["code"] == "result_unknown"
    assert engine.writes == [("fatal", 500)]


async def test_a_step_whose_result_the_engine_lost_gets_the_stored_one(site, engine, monkeypatch):
    report = site.gateway.report

    async def unheard(*args, **kwargs):
        action = await report(*args, **kwargs)
        await kill(first)
        return action

    monkeypatch.setattr(site.gateway, "report", unheard)
    first = await engine.work(account="A")
    await site.approve(*await site.pending())
    assert await first.wait() == KILLED
    found = await engine.finish(await engine.work(account="A"))
    assert found["result"] == {"credited": 500, "by_process": first.pid}
    assert engine.writes == [("A", 500)]


async def test_a_rejection_ends_the_workflow_with_its_note(site, engine):
    worker = await engine.work(account="A")
    await site.reject(*await site.pending(), note="Offer a voucher")
    found = await engine.finish(worker)
    assert found["code"] == "approval_denied" and "Offer a voucher" in found["detail"]
    assert engine.writes == []


async def test_an_expiry_ends_the_workflow_and_nobody_is_asked_afresh(site, engine):
    worker = await engine.work(account="A")
    await site.pending()
    site.world.clock.advance(days=8)
    assert (await engine.finish(worker))["code"] == "approval_expired"
    assert (len(await site.actions()), engine.writes) == (1, [])
