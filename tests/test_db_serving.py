"""Starting a server on a database, and asking whether it is ready."""

import asyncio
import os
import signal
import subprocess
import threading
from pathlib import Path

import httpx2
import pytest
from sqlalchemy import event
from test_cli import cli, in_an_empty_folder, process, serving  # noqa: F401

from draftgate import Gateway

pytestmark = pytest.mark.slow


def test_a_sqlite_file_has_one_server(tmp_path, monkeypatch):
    cli("init")
    (tmp_path / "alias.db").symlink_to(".draftgate/draftgate.db")

    async def embed():
        async with Gateway() as gateway:
            await gateway.people.add("clerk", [])

    with serving() as first:
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", "sqlite:///alias.db")
        second = process("serve", "--port", "0")
        assert second.returncode == 1
        assert f"process {first.pid}. A SQLite file has one server" in second.stderr
        asyncio.run(embed())
        assert "clerk" in cli("user", "list")
    with serving():  # the first was killed, and left nothing in the way
        pass


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_start_up_stops_what_was_started(number):
    os.mkfifo("started")
    mute = '["sh", "-c", "echo $$ > started; exec sleep 60"]'
    Path("draftgate.toml").write_text(f"[upstreams.mute]\ncommand = {mute}\n")
    command = ["draftgate", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        upstream = int(Path("started").read_text())
        server.send_signal(number)
        assert (server.wait(20), server.stderr.read()) == (0, "")
    with pytest.raises(ProcessLookupError):
        os.kill(upstream, 0)


async def test_readiness_follows_the_database(world):
    async with world.served() as url, httpx2.AsyncClient(base_url=url) as http:
        assert (await http.get("/readyz")).json() == {"status": "ok"}
        world.sql("ALTER TABLE rules RENAME TO lost")
        refusal = await http.get("/readyz")
        assert (refusal.status_code, refusal.json()["code"]) == (503, "unavailable")
        assert (await http.get("/healthz")).status_code == 200
        world.sql("ALTER TABLE lost RENAME TO rules")
        assert (await http.get("/readyz")).status_code == 200


async def test_a_silent_database_is_not_ready(lone):
    answers = threading.Event()
    engine = await lone.gateway.store.query(lambda connection: connection.engine)
    async with lone.served() as url, httpx2.AsyncClient(base_url=url) as http:
        event.listen(engine, "checkout", lambda *_: answers.wait(20))
        probes = await asyncio.gather(*(http.get("/readyz") for _ in range(5)))
        answers.set()
    assert {(probe.status_code, probe.json()["detail"]) for probe in probes} == {
        (503, "The database has not answered for 2 seconds.")
    }
