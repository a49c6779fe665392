"""`draftgate db backup`, `restore` and `upgrade`."""

import asyncio
import resource
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from controlled import paid, refund, rules, swept
from typer.testing import CliRunner
from world import ADMIN, AGENT, FINANCE_1, World

from draftgate import Refused, errors
from draftgate.cli.commands import app
from draftgate.gateway.nodes import Nodes
from draftgate.gateway.pauses import Pauses
from draftgate.store import backups, copying, schema
from draftgate.store.clock import time_of

HISTORY = ("actions", "events", "calls", "locks", "principals", "tokens", "allowances")


@pytest.fixture(autouse=True)
def in_a_folder_with_a_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "draftgate.toml").touch()


def cli(*words):
    """What the command tells the operator."""
    with ThreadPoolExecutor(1) as thread:  # some commands start an event loop
        result = thread.submit(CliRunner().invoke, app, words, catch_exceptions=False).result()
    assert result.exit_code == 0, result.output
    return result.stderr


def refused(*words):
    with pytest.raises(errors.ConfigError) as refusal:
        cli(*words)
    return str(refusal.value)


def history(world):
    """All but the events that a restore adds."""
    rows = {table: world.sql(f"SELECT * FROM {table} ORDER BY 1, 2") for table in HISTORY}
    return rows | {
        "events": [one for one in rows["events"] if one.type not in ("log_restored", "paused")]
    }


def in_backup(statement):
    with closing(sqlite3.connect("backup", isolation_level=None)) as backup:
        return backup.execute(statement).fetchall()


async def stop(world):
    await world.__aexit__()


async def test_a_backup_is_of_one_moment_while_writes_go_on(world, monkeypatch):
    await world.refund(100, wait=10)
    before, loop, copy_table = history(world), asyncio.get_running_loop(), copying._copy_table

    def write_between_tables(*arguments):
        copy_table(*arguments)
        asyncio.run_coroutine_threadsafe(world.refund(100, wait=10), loop).result(20)

    monkeypatch.setattr(copying, "_copy_table", write_between_tables)
    assert "holds no key" in await asyncio.to_thread(cli, "db", "backup", "backup")
    assert {table: in_backup(f"SELECT * FROM {table} ORDER BY 1, 2") for table in before} == before
    assert len(world.shop.writes) > len(HISTORY)


async def test_a_backup_is_private_replaces_nothing_and_is_never_served(world, monkeypatch):
    cli("db", "backup", "backup")
    file, key = world.folder / "backup", world.gateway.config.key_file.read_text().strip()
    written = file.read_bytes()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert key.encode() not in written and bytes.fromhex(key) not in written
    assert "already exists" in refused("db", "backup", "backup")
    assert "cannot be written" in refused("db", "backup", "no such folder/backup")
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", "sqlite:///backup")
    assert "is a backup" in refused("user", "list")
    assert file.read_bytes() == written


async def test_a_backup_that_does_not_fit_leaves_no_file(world):
    await world.propose("mail.send", {"to": "sales", "body": "x" * 500_000})
    done = subprocess.run(
        ["draftgate", "db", "backup", "backup"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )
    assert (done.returncode, done.stderr) == (1, "Error: No backup was written: disk I/O error\n")
    assert {path.name for path in world.folder.iterdir()} == {".draftgate", "draftgate.toml"}


def test_a_backup_whose_database_goes_away_leaves_no_file(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", postgres.new_schema())
    cli("user", "add", "clerk")
    read = copying._read
    dying = "SELECT pg_terminate_backend(pg_backend_pid())"
    monkeypatch.setattr(copying, "_read", lambda source, query: read(source, dying))
    assert refused("db", "backup", "backup").startswith("No backup was written")
    assert {path.name for path in tmp_path.iterdir()} == {".draftgate", "draftgate.toml"}


async def test_nothing_that_was_open_in_a_backup_runs_again(world):
    world.clock.now = (await world.gateway.store.query(time_of)).replace(microsecond=0)
    done = await world.refund(100, wait=10)
    pending, manual = await world.refund(), await world.refund(100, execute="manual")
    mail = await world.propose("mail.send", {"to": "sales"})
    world.shop.faults["write"] = Refused("not now")
    failed = await world.refund(100, wait=10)
    world.shop.faults.clear()
    writing = world.shop.hold("write")
    executing = await world.refund(100)
    await writing.reached.wait()
    cli("db", "backup", "backup")

    writing.opened.set()
    await world.approve(pending)
    await world.approve(mail)
    await world.execute(manual)
    await world.gateway.retry(AGENT, failed.id, wait=10)
    later = await world.refund(100, wait=10)
    await stop(world)
    assert len(world.shop.writes) == 7

    told = cli("db", "restore", "backup", "--replace")
    assert "5 actions may have run since" in told and "revocations are undone" in told
    await world.restart()
    doubted = [pending, manual, failed, executing, mail]
    assert [(await world.get(one)).state for one in doubted] == ["unknown"] * 5
    assert (await world.get(done)).state == "completed"
    with pytest.raises(errors.NotFound):
        await world.get(later)
    for again in (
        world.approve(mail),
        world.execute(manual),
        world.gateway.retry(AGENT, failed.id),
    ):
        await asyncio.gather(again, return_exceptions=True)

    world.clock.advance(minutes=5)
    await world.gateway.sweep()
    await world.gateway.drain()
    assert [(await world.get(one)).state for one in doubted] == ["completed"] * 4 + ["unknown"]
    settled = await world.gateway.resolve(ADMIN, mail.id, outcome="happened", note="in Sent")
    assert (settled.state, len(world.shop.writes)) == ("executed", 7)


async def test_a_backup_of_either_database_fills_a_new_one_of_the_other(
    world, database, postgres, monkeypatch
):
    await world.refund(100, wait=10)
    await world.gateway.people.add("clerk", [], tenant="other")
    before = history(world)
    cli("db", "backup", "backup")
    await stop(world)
    if database == "sqlite":
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", postgres.new_schema())
    else:
        monkeypatch.delenv("DRAFTGATE_DATABASE_URL")
    assert "never serve that one" in cli("db", "restore", "backup")
    await world.restart()
    assert history(world) == before
    held = await refund(world, 100)
    assert (held.state, held.paused) == ("approved", True)
    cli("resume")
    assert (await swept(world, held)).state == "completed"


async def test_a_restore_pauses_a_tenant_that_its_backup_lacks(world):
    cli("db", "backup", "backup")
    await world.gateway.people.add("clerk", tenant="late")
    await stop(world)
    cli("db", "restore", "backup", "--replace")
    await world.restart()
    await world.gateway.people.add("clerk", tenant="late")
    pauses = Pauses(world.gateway.store)
    assert [one.note for one in await pauses.all(tenant="late")] == ["The database was restored."]
    cli("resume")
    assert "Nothing is paused" in cli("pauses")


async def test_a_refused_or_broken_restore_changes_nothing(world, monkeypatch):
    await world.refund()
    cli("db", "backup", "backup")
    await world.refund()
    before, restore = history(world), ("db", "restore", "backup", "--replace")
    assert "Pass --replace" in refused(*restore[:-1])
    assert "The node node_" in refused(*restore)
    await stop(world)

    with monkeypatch.context() as patch:
        patch.setenv("DRAFTGATE_KEY_FILE", "other.key")
        assert "a key that is not at" in refused(*restore)
        (world.folder / "other.key").write_text("ab" * 32)
        assert "The backup belongs to another key" in refused(*restore)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("draftgate.gateway.restoring.apply", lambda *_: 1 / 0)
        cli(*restore)

    whole = (world.folder / "backup").read_bytes()
    for content in (b"", b"some notes\n" * 100):
        (world.folder / "other").write_bytes(content)
        assert "is not a backup" in refused("db", "restore", "other", "--replace")
    assert "There is no file" in refused("db", "restore", "nothing", "--replace")
    for content in (
        whole[: len(whole) // 2],
        whole.replace(b"finance-1", b"finance-9", 1),
        whole.replace(b"CREATE TABLE", b"CREATE T\xc1BLE", 1),
    ):
        (world.folder / "other").write_bytes(content)
        assert "is damaged: its checksum" in refused("db", "restore", "other", "--replace")
    in_backup("UPDATE alembic_version SET version_num = '9999'")
    backups._stamp(world.folder / "backup")
    assert "newer draftgate" in refused(*restore)
    assert history(world) == before


async def test_a_restore_leaves_another_keys_database_alone(database, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DRAFTGATE_DATABASE_URL", "sqlite:///first.db")
        cli("db", "upgrade")
        cli("db", "backup", "backup")
    with monkeypatch.context() as patch:
        patch.setenv("DRAFTGATE_KEY_FILE", "other.key")
        cli("user", "add", "clerk")
    assert "left alone" in refused("db", "restore", "backup", "--replace")


async def test_a_silent_node_holds_up_a_restore_until_it_is_known_to_have_stopped(tmp_path):
    world = World(tmp_path)
    world.clock.now = world.clock.now.replace(year=2020)  # its last heartbeat is long ago
    async with world:
        cli("db", "backup", "backup")
        [node] = await Nodes(world.gateway.store).all()
        assert f"node stopped {node.id}" in refused("db", "restore", "backup", "--replace")
        cli("node", "stopped", node.id)
        cli("db", "restore", "backup", "--replace")


def test_a_killed_node_does_not_hold_up_a_restore():
    code = "import asyncio, os, draftgate\n"
    code += "async def main(): await draftgate.Gateway().__aenter__(); os._exit(0)\n"
    subprocess.run([sys.executable, "-c", code + "asyncio.run(main())"], check=True)
    cli("db", "backup", "backup")
    cli("db", "restore", "backup")


def test_upgrade_says_what_it_did(database):
    assert refused("db", "backup", "backup").startswith(("There is no", "The database is empty"))
    assert f"was created at revision {schema.REVISION}" in cli("db", "upgrade")
    assert f"is already at revision {schema.REVISION}" in cli("db", "upgrade")


async def test_every_command_refuses_a_newer_database(world):
    cli("db", "backup", "backup")
    await stop(world)
    world.sql("UPDATE alembic_version SET version_num = '9999'")
    for command in ("db upgrade", "db backup new", "db restore backup --replace", "user list"):
        assert "revision 9999, which this draftgate does not know" in refused(*command.split())


async def test_a_grant_that_may_have_been_used_or_revoked_does_not_come_back(world):
    await world.restart(config := rules("grants = true"))
    first = await refund(world, 500)
    await world.gateway.grant(
        FINANCE_1, first.id, digest=first.digest, uses=1, lasts="1h", vary=["order_id"]
    )
    await world.gateway.drain()
    cli("db", "backup", "backup")
    assert (await refund(world, 500)).grant_id
    await stop(world)
    cli("db", "restore", "backup", "--replace")
    await world.restart(config)
    assert (await refund(world, 500)).state == "pending"
    assert paid(world) == [500, 500]


def test_only_a_command_that_adds_sets_up_the_database_of_a_url(postgres, tmp_path, monkeypatch):
    for url in (postgres.new_schema(), f"sqlite:///{tmp_path}/other.db"):
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
        for words in (["user", "list"], ["pause"], ["db", "backup", "backup"]):
            assert "There is no " in refused(*words)
        assert "Set up a new draftgate database" in cli("user", "add", "clerk")
