"""A node whose own clock is hours from the database's."""

import asyncio
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from world import Clock

from draftgate import Config
from draftgate.store import Store

CLOSE = timedelta(minutes=5)  # beside a skew of hours


class Skewed:
    """A schema whose `clock_timestamp` hides PostgreSQL's own, and counts its calls."""

    def __init__(self, url, folder):
        self.url = url + "%2Cpg_catalog"
        self.config = Config.parse("", folder / "x.toml", {"DRAFTGATE_DATABASE_URL": self.url})
        self._ask("CREATE SEQUENCE samples")
        self.set(hours=5)

    def set(self, hours, delay=0):
        self.ahead = timedelta(hours=hours)
        self._ask(
            "CREATE OR REPLACE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql AS $$"
            f"SELECT nextval('samples'), pg_sleep({delay});"
            f"SELECT pg_catalog.clock_timestamp() + interval '{hours} hours' $$"
        )

    def error_of(self, time):
        return abs(time - self.ahead - datetime.now(UTC))

    def samples(self):
        return self._ask("SELECT last_value FROM samples")

    async def sampled(self):
        """Wait until a sample that was asked for from now on has been used."""
        enough = self.samples() + 3
        while await asyncio.to_thread(self.samples) < enough:
            pass

    def _ask(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None


@pytest.fixture
def skewed(postgres, tmp_path):
    return Skewed(postgres.new_schema(), tmp_path)


@pytest.fixture
async def store(skewed, monkeypatch):
    monkeypatch.setattr("draftgate.store.clock.SAMPLE_EVERY", 0.01)
    store = Store(skewed.config)
    yield store
    await store.close()


async def test_jobs_go_by_the_databases_clock_without_asking_it(skewed):
    store, samples = Store(skewed.config), skewed.samples()
    for run in [store.write, store.read, store.search] * 5:
        assert skewed.error_of(await run("default", lambda batch: batch.now)) < CLOSE
    assert skewed.samples() <= samples + 1
    await store.close()


async def test_the_clock_follows_forwards_and_never_steps_back(skewed, store):
    skewed.set(hours=7)
    await skewed.sampled()
    assert skewed.error_of(before := store.clock()) < CLOSE

    skewed.set(hours=-3)
    await skewed.sampled()
    # Real time is read on both sides of each reading, so no delay between them matters.
    asked, first, started = datetime.now(UTC), store.clock(), datetime.now(UTC)
    await skewed.sampled()
    ended, last, answered = datetime.now(UTC), store.clock(), datetime.now(UTC)
    assert before < first and (ended - started) * 0.4 < last - first < (answered - asked) * 0.9


async def test_a_slow_sample_does_not_move_the_clock(skewed, store):
    skewed.set(hours=5, delay=0.4)
    await skewed.sampled()
    assert skewed.error_of(reading := store.clock()) < CLOSE
    # The delay comes before the database reads its clock, so trusting it would put ours ahead.
    assert reading - skewed.ahead - datetime.now(UTC) < timedelta(milliseconds=100)


async def test_a_given_clock_wins_except_in_ids(skewed):
    store = Store(skewed.config, clock := Clock())
    assert store.clock() == await store.write("default", lambda batch: batch.now) == clock.now
    assert skewed.error_of(datetime.fromtimestamp(store.new_id_time() / 1e9, UTC)) < CLOSE
    await store.close()


async def test_id_times_rise_while_the_clock_stands_still(lone, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 1)
    times = [lone.gateway.store.new_id_time() for _ in range(100)]
    assert times == sorted(set(times))
