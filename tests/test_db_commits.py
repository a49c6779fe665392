"""Commits that fail, or whose answer is lost on the way."""

import asyncio
import threading
from contextlib import ExitStack, suppress

import psycopg
import pytest
from sqlalchemy import make_url
from sqlalchemy.exc import DataError, OperationalError
from world import World

from draftgate import Config, errors
from draftgate.core.action import Event
from draftgate.core.people import Principal
from draftgate.gateway.pauses import NEW_TENANTS, Pauses
from draftgate.identity.people import enrol
from draftgate.store import Store, schema, transactions
from draftgate.store.batch import Batch
from draftgate.store.statements import insert_all
from support.postgres import Postgres, find_binaries

pytestmark = pytest.mark.both_databases

COMMIT = b"\0COMMIT\0"


class Relay:
    """Passes bytes to PostgreSQL. Each of `cuts` breaks the connection at one COMMIT.

    "before" drops it, "after" drops its answer, and "late" holds it until `delivers` is set.
    """

    def __init__(self, port):
        self.port, self.cuts, self.is_away = port, [], False
        self.on_cut = lambda: None
        self.delivers = asyncio.Event()
        self._links = []

    async def listen(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return self._server.sockets[0].getsockname()[1]

    async def close(self):
        self._server.close()
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def _accept(self, reader, writer):
        if self.is_away:
            writer.close()
        else:
            self._links.append(asyncio.create_task(self._link(reader, writer)))

    async def _link(self, questions, client):
        answers, server = await asyncio.open_connection("127.0.0.1", self.port)
        answering = asyncio.create_task(self._answer(answers, client))
        try:
            while data := await questions.read(65536):
                if self.is_away:
                    return
                if COMMIT in data and self.cuts and (cut := self.cuts.pop(0)):
                    answering.cancel()
                    await asyncio.wait([answering])
                    if cut == "late":
                        client.close()
                        await self.delivers.wait()
                    if cut != "before":
                        server.write(data)
                        assert b"COMMIT" in await answers.read(65536)
                    await asyncio.to_thread(self.on_cut)
                    return
                server.write(data)
        finally:
            answering.cancel()
            client.close()
            server.close()

    async def _answer(self, answers, client):
        with suppress(ConnectionError):
            while data := await answers.read(65536):
                client.write(data)
        if not asyncio.current_task().cancelling():
            client.close()


@pytest.fixture
async def relayed(postgres, tmp_path, monkeypatch):
    url = make_url(postgres.new_schema())
    relay = Relay(url.port)
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", str(url.set(port=await relay.listen())))
    async with World(tmp_path) as world:
        world.relay = relay
        yield world
        relay.is_away = False
    await relay.close()


def fail_next_commit(monkeypatch):
    """Of a transaction that has events. Returns the failures that are still to come."""
    failures = [OperationalError("", None, OSError("disk I/O error"))]
    flush, send, armed = Batch.flush, transactions.send, []

    def flushing(batch):
        armed.extend(batch.recorded)
        flush(batch)

    def sending(connection, sql, *arguments):
        if sql == "COMMIT" and armed and failures:
            raise failures.pop()
        return send(connection, sql, *arguments)

    monkeypatch.setattr(Batch, "flush", flushing)
    monkeypatch.setattr(transactions, "send", sending)
    return failures


class Probe:
    """A job that leaves one event, and counts its runs and what follows its commits."""

    def __init__(self, store):
        self.store, self.runs, self.announced = store, 0, 0

    def write(self, padding=""):
        def job(batch):
            self.runs += 1
            batch.record([Event("probe", data={"padding": padding})])
            batch.follow_ups.append(self._announce)
            return self.runs

        return self.store.write("default", job)

    async def kept(self):
        return await self.ask("SELECT count(*) FROM events WHERE type = 'probe'")

    async def ask(self, question):
        return await self.store.query(lambda link: link.exec_driver_sql(question).scalar())

    async def do(self, statement):
        await self.store.query(lambda link: link.exec_driver_sql(statement))

    def _announce(self):
        self.announced += 1


@pytest.mark.parametrize(
    ("cuts", "runs"),
    [
        (["after"], 1),
        (["before"], 2),
        (["after", "before", "after"], 1),  # finding out is cut off too
        (["before", "after", None, "after"], 2),
    ],
)
async def test_a_commit_whose_answer_is_lost_counts_once(relayed, cuts, runs):
    probe = Probe(relayed.gateway.store)
    relayed.relay.cuts = list(cuts)
    assert await probe.write() == runs
    assert (relayed.relay.cuts, await probe.kept(), probe.announced) == ([], 1, 1)


async def test_a_commit_that_is_still_on_its_way_is_waited_for(relayed):
    probe = Probe(relayed.gateway.store)
    relayed.relay.cuts = ["late"]
    writing = asyncio.create_task(probe.write())
    while not (writing.done() or await probe.ask("SELECT 1 FROM pg_locks WHERE NOT granted")):
        pass
    relayed.relay.delivers.set()
    assert (await writing, await probe.kept(), probe.announced) == (1, 1, 1)


@pytest.mark.parametrize("change", [Pauses.pause, Pauses.resume])
async def test_a_pause_or_resume_of_all_finds_a_tenant_that_is_not_yet_committed(
    postgres, tmp_path, monkeypatch, change
):
    def add_slowly(batch):
        enrol(batch, Principal("first", "person"))
        is_enrolled.set()
        may_commit.wait()

    async def change_and_list():
        await change(Pauses(other), tenant=NEW_TENANTS)
        return await Pauses(other).tenants()

    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", postgres.new_schema())
    one, other = (Store(Config.parse("", tmp_path / "draftgate.toml")) for _ in range(2))
    is_enrolled, may_commit = threading.Event(), threading.Event()
    adding = asyncio.create_task(one.write("late", add_slowly))
    await asyncio.to_thread(is_enrolled.wait)
    changing = asyncio.create_task(change_and_list())
    while not (changing.done() or await Probe(one).ask("SELECT 1 FROM pg_locks WHERE NOT granted")):
        pass
    may_commit.set()
    _, tenants = await asyncio.gather(adding, changing)
    await asyncio.gather(one.close(), other.close())
    assert "late" in tenants


@pytest.mark.parametrize("cut", ["before", "after"])
@pytest.mark.parametrize("commit", range(4))
async def test_an_action_runs_once_whichever_commit_is_cut(relayed, commit, cut):
    relayed.relay.cuts = [None] * commit + [cut]
    done = await relayed.approve(await relayed.refund())
    assert (done.state, len(relayed.shop.writes), relayed.relay.cuts) == ("completed", 1, [])
    story = await relayed.story(done)
    assert len(story) == len(set(story))


@pytest.mark.usefixtures("postgres")
async def test_a_commit_that_a_promoted_standby_never_got_is_made_again(tmp_path, monkeypatch):
    def fail_over():
        primary.stop()
        standby.start()
        standby.promote()
        with psycopg.connect(standby.url, autocommit=True) as connection:
            for _ in range(50):  # other work commits under the lost transaction's id
                connection.execute("SELECT pg_current_xact_id()")
        relay.port = standby.port

    with Postgres(find_binaries()) as primary, ExitStack() as later:
        relay = Relay(primary.port)
        url = make_url(primary.url).set(port=await relay.listen())
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", str(url))
        async with World(tmp_path) as world:
            standby = later.enter_context(Postgres(find_binaries(), standby_of=primary))
            standby.stop()
            probe, relay.cuts, relay.on_cut = Probe(world.gateway.store), ["after"], fail_over
            assert (await probe.write(), await probe.kept(), probe.announced) == (2, 1, 1)
        await relay.close()


async def test_a_database_that_stays_away_is_unavailable(relayed, monkeypatch):
    monkeypatch.setattr("draftgate.store.database.FIND_OUT_WITHIN", 0.3)
    probe, relay = Probe(relayed.gateway.store), relayed.relay
    relay.cuts, relay.on_cut = ["after"], lambda: setattr(relay, "is_away", True)
    with pytest.raises(errors.Unavailable):
        await probe.write()
    relay.is_away = False
    assert (probe.runs, await probe.kept(), probe.announced) == (1, 1, 0)


async def test_a_writer_whose_marker_is_gone_does_not_guess(relayed):
    probe, relay = Probe(relayed.gateway.store), relayed.relay
    relay.cuts = ["after"]
    relay.on_cut = lambda: relayed.sql("DELETE FROM settings WHERE name LIKE 'writer:%'")
    with pytest.raises(errors.Unavailable):
        await probe.write()
    assert (probe.runs, await probe.kept()) == (1, 1)


async def test_markers_of_writers_long_gone_are_cleared_away(relayed):
    probe = Probe(relayed.gateway.store)
    await probe.do("INSERT INTO settings VALUES ('writer:old', '10000 7')")
    async with relayed.node():
        assert await probe.ask("SELECT count(*) FROM settings WHERE name ~ '^writer:'") == 2


async def test_a_value_that_cannot_be_sent_leaves_no_commit_in_doubt(relayed):
    def work(connection):
        insert_all(connection, schema.locks, [("default", "a\0", "act")])

    with pytest.raises(DataError):
        await asyncio.to_thread(relayed.gateway.store.writer.database.run, work, ["default"])


@pytest.mark.parametrize(
    "change", ["DEALLOCATE ALL", "ALTER TABLE locks ALTER action_id TYPE name"]
)
async def test_a_lane_whose_prepared_statements_are_spoilt_starts_afresh(relayed, change):
    store, probe = relayed.gateway.store, Probe(relayed.gateway.store)
    await store.write("default", lambda batch: batch.locks.put("lock", "act"))
    await store.write("default", lambda batch: batch.connection.exec_driver_sql(change).close())
    assert await store.write("default", lambda batch: batch.locks.get("lock")) == "act"
    await probe.write()
    assert await probe.kept() == 1


async def test_what_failed_to_commit_is_never_read(world, monkeypatch):
    probe = Probe(world.gateway.store)
    fail_next_commit(monkeypatch)
    with pytest.raises(errors.Unavailable):
        await probe.write()
    assert [await probe.kept() for _ in range(8)] == [0] * 8  # whichever connection answers
    await probe.write()
    assert (await probe.kept(), probe.announced) == (1, 1)


async def test_a_transaction_that_began_with_an_error_does_not_stay_open(world, monkeypatch):
    probe, send = Probe(world.gateway.store), transactions.send

    def sending(connection, sql, *arguments):
        send(connection, sql, *arguments)
        raise OperationalError("", None, OSError("disk I/O error"))

    with monkeypatch.context() as patched:
        patched.setattr(transactions, "send", sending)
        with pytest.raises(errors.Unavailable):
            await probe.write()
    await probe.write()
    assert (await probe.kept(), probe.announced) == (1, 1)


async def test_a_full_sqlite_file_is_unavailable_until_there_is_room(lone):
    probe = Probe(lone.gateway.store)

    def limit(pages):
        pragma = f"PRAGMA max_page_count = {pages}"
        return probe.store.write(
            "default", lambda batch: batch.connection.exec_driver_sql(pragma).all()
        )

    await limit(1)
    with pytest.raises(errors.Unavailable) as refusal:
        await probe.write("x" * 100_000)
    assert "disk is full" in str(refusal.value.__cause__)
    await limit(1_000_000)
    await probe.write("x" * 100_000)
    assert (await probe.kept(), probe.announced) == (1, 1)


def test_a_sqlite_that_could_update_no_row_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 31, 1))
    with pytest.raises(errors.ConfigError, match=r"3\.33"):
        Store(Config.parse("", tmp_path / "draftgate.toml"))


async def test_a_damaged_sqlite_file_is_unavailable(lone):
    action = await lone.refund()
    lone.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    await lone.gateway.store.query(lambda link: link.engine.dispose())
    (lone.gateway.config.state_folder / "draftgate.db").write_bytes(b"no database" * 1000)
    with pytest.raises(errors.Unavailable):
        await lone.get(action)


@pytest.mark.parametrize("when", ["NOT DEFERRABLE", "INITIALLY DEFERRED"])
@pytest.mark.parametrize(
    "code", ["disk_full", "read_only_sql_transaction", "insufficient_privilege"]
)
async def test_a_postgresql_that_refuses_to_write_is_unavailable(relayed, code, when):
    probe = Probe(relayed.gateway.store)
    await probe.do(
        f"CREATE FUNCTION fail() RETURNS trigger AS 'BEGIN RAISE {code}; END' LANGUAGE plpgsql;"
        f"CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON events {when} "
        "FOR EACH ROW EXECUTE FUNCTION fail()"
    )
    with pytest.raises(errors.Unavailable):
        await probe.write()
    assert (await probe.kept(), probe.announced) == (0, 0)


async def test_the_backlog_counts_the_jobs_that_wait(lone):
    writer = lone.gateway.store.writer
    before = writer.backlog
    jobs = [writer.submit("default", lambda batch: None, {}) for _ in range(3)]
    assert writer.backlog == before + 3
    await asyncio.gather(*jobs)
    assert writer.backlog == 0
