import asyncio
import stat
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from test_db_commits import fail_next_commit
from world import ADMIN, World

from draftgate import errors
from draftgate.core.action import Event
from draftgate.store import schema
from draftgate.store.turns import FileTurn
from support.postgres import Postgres, find_binaries

pytestmark = pytest.mark.both_databases


async def test_migrations_build_exactly_the_schema(world):
    def differences(connection):
        context = MigrationContext.configure(connection)
        return context.get_current_revision(), compare_metadata(context, schema.metadata)

    assert await world.gateway.store.query(differences) == (schema.REVISION, [])


async def test_nodes_that_start_together_make_one_schema_and_one_key(database, tmp_path):
    nodes = [World(tmp_path).node() for _ in range(4)]
    await asyncio.gather(*(node.__aenter__() for node in nodes))
    assert len({node.store.key.fingerprint for node in nodes}) == 1
    await asyncio.gather(*(node.__aexit__() for node in nodes))


async def test_a_newer_database_is_refused_also_by_a_node_that_is_running(world):
    action = await world.refund()
    world.sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(errors.Unavailable, match="newer draftgate"):
        await world.approve(action)
    assert world.shop.writes == []
    with pytest.raises(errors.Unavailable, match="newer draftgate"):
        await world.gateway.check_ready()
    with pytest.raises(errors.ConfigError, match="newer draftgate"):
        await world.restart()


@pytest.mark.parametrize(
    ("content", "cause"),
    [("ab" * 32, "another key"), (None, "a key that is not at"), ("x", "not a key")],
)
async def test_a_process_with_another_key_refuses_to_start(world, monkeypatch, content, cause):
    key_file = world.folder / "other.key"
    if content:
        key_file.write_text(content)
    monkeypatch.setenv("DRAFTGATE_KEY_FILE", str(key_file))
    with pytest.raises(errors.ConfigError, match=cause):
        await world.restart()
    assert key_file.exists() == bool(content)


async def test_state_is_private_and_ignored_by_git(world):
    folder = world.gateway.config.state_folder
    assert (folder / ".gitignore").read_text() == "*\n"
    for path in {folder, *folder.iterdir()} - {folder / ".gitignore"}:
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path


async def test_commits_are_durable_whatever_the_server_prefers(world, database, monkeypatch):
    question, answer = "PRAGMA synchronous", 2
    if database == "postgresql":
        url = world.gateway.config.database_url + "%20-csynchronous_commit%3Doff"
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
        await world.restart()
        question, answer = "SHOW synchronous_commit", "on"
    ask = world.gateway.store.write(
        "default", lambda batch: batch.connection.exec_driver_sql(question).scalar()
    )
    assert await ask == answer


async def test_waiting_jobs_share_a_commit_and_a_broken_one_fails_alone(world):
    store = world.gateway.store

    def job(number):
        def run(batch):
            batch.record([Event("probe", data={"n": number})])
            if number == 1:
                raise errors.Forbidden
            return 1 / (number - 5), batch

        return store.write("default", run)

    batches = await asyncio.gather(job(2), job(3), job(4))
    assert len({id(batch) for _, batch in batches}) == 1

    results = await asyncio.gather(job(0), job(1), job(5), job(6), return_exceptions=True)
    assert [*map(type, results)] == [tuple, errors.Forbidden, ZeroDivisionError, tuple]
    kept = world.sql("SELECT data FROM events WHERE type = 'probe' ORDER BY seq")
    assert [row.data for row in kept] == [f'{{"n":{number}}}' for number in (2, 3, 4, 0, 1, 6)]


async def test_a_state_change_and_its_events_commit_together(world):
    action = await world.refund()
    world.sql("ALTER TABLE events RENAME TO gone")
    with pytest.raises(Exception, match=r"events|database"):
        await world.approve(action)
    world.sql("ALTER TABLE gone RENAME TO events")
    assert (await world.get(action)).state == "pending"
    assert world.shop.writes == []


async def test_an_outcome_is_kept_until_the_database_takes_it(world, monkeypatch):
    verifying = world.shop.hold("verify")
    action = await world.refund(100)
    await verifying.reached.wait()
    failures = fail_next_commit(monkeypatch)
    verifying.opened.set()
    assert (await world.get(action, wait=10)).state == "completed"
    assert (failures, len(world.shop.writes)) == ([], 1)


@pytest.mark.usefixtures("postgres")
async def test_an_unreachable_database_leads_to_no_write(tmp_path, monkeypatch):
    with Postgres(find_binaries()) as server:
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", server.url)
        async with World(tmp_path) as world:
            action = await world.refund()
            redrafting = world.shop.hold("draft")
            await world.approve(action, wait=0)
            await redrafting.reached.wait()
            server.stop()
            try:
                redrafting.opened.set()
                for _ in range(2):
                    with pytest.raises(errors.Unavailable):
                        await world.gateway.cancel(ADMIN, action.id)
                assert world.shop.writes == []
            finally:
                server.start()
            await world.gateway.drain()  # the attempt reports that it sent nothing
            world.clock.advance(seconds=30)
            await world.gateway.sweep()
            assert (await world.get(action, wait=10)).state == "completed"
            assert len(world.shop.writes) == 1


@pytest.mark.parametrize("url", ["mysql://x/y", "nonsense", "sqlite://"])
async def test_an_unusable_database_url_says_what_is_expected(tmp_path, monkeypatch, url):
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
    with pytest.raises(errors.ConfigError, match="must look like postgresql://"):
        await World(tmp_path).restart()


async def test_a_key_that_cannot_be_made_is_a_config_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DRAFTGATE_KEY_FILE", str(tmp_path / "file" / "key"))
    with pytest.raises(errors.ConfigError, match=r"key file .* cannot be made"):
        await World(tmp_path).node().__aenter__()


def test_a_writer_waits_only_so_long_for_its_own_process(tmp_path):
    with closing(FileTurn(tmp_path / "lock", 0.01)) as turn, turn, pytest.raises(TimeoutError):
        turn.__enter__()
