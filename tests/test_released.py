"""What each release stored opens whole, and still means the same. `releasing.py` wrote it."""

import json
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
from releasing import Site
from world import ADMIN, AGENT, FINANCE_1, FINANCE_2

from draftgate import errors
from support.postgres import find_binaries

pytestmark = pytest.mark.slow

RELEASES = sorted(one.parent for one in Path(__file__).parent.glob("released/*/known.json"))


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def known(release):
    return json.loads((release / "known.json").read_text())


@pytest.fixture
def empty(release, tmp_path):
    """With the release's key and no database, a minute after its last write."""
    site = Site(release, tmp_path)
    site.now += timedelta(minutes=61)
    (tmp_path / ".draftgate").mkdir(mode=0o700)
    put(release / "key", site)
    return site


@pytest.fixture
def site(release, empty, database, request, monkeypatch):
    if database == "sqlite":
        put(release / "draftgate.db", empty)
    else:
        url = request.getfixturevalue("postgres").new_database()
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
        load = [find_binaries() / "psql", "-qvON_ERROR_STOP=1", "-f", release / "postgresql.sql"]
        subprocess.run([*load, url], check=True)
    return empty


def put(file, site):
    Path(shutil.copy(file, site.folder / ".draftgate")).chmod(0o600)


def only_what_is_in(old, new):
    """A later release may add members."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: only_what_is_in(old[name], new[name]) for name in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [*map(only_what_is_in, old, new)]
    return new


def test_there_is_a_release_with_an_action_in_each_state_that_lasts():
    known = json.loads((RELEASES[0] / "known.json").read_text())
    assert {one["state"] for one in known["seen"]["actions"]["items"]} == {
        *("pending", "approved", "completed", "failed", "unknown"),
        *("denied", "expired", "cancelled", "invalidated"),
    }


async def test_the_database_shows_what_it_did_and_its_log_verifies(site, known, release):
    async with site.opened():
        seen = await site.seen_with(known["tokens"]["admin"])
    assert only_what_is_in(known["seen"], seen) == known["seen"]
    kept = ("--key", release / "log.key", "--checkpoint", release / "checkpoint")
    site.run("audit", "verify", "--tenant", "default", *kept)
    site.run("audit", "verify", "--tenant", "other")


async def test_nothing_that_has_run_runs_again_and_what_was_open_goes_on(site, known):
    async with site.opened() as gateway:
        assert (await gateway.tokens.authenticate(known["tokens"]["agent"])).acts_for == "clerk"
        assert (await site.pay("Zoë", "4000.50", call_id="call-1")).state == "completed"
        assert (await site.pay("small", "0.10")).state == "completed"
        assert (await site.pay("forgotten", "5", run_id="run-2")).erased_at
        assert (await site.pay("rejected", "20", run_id="run-3")).code == "approval_denied"
        assert (await site.pay("Zoë", "1000")).code == "policy_denied"  # by the budget
        with pytest.raises(errors.ResultUnknown):
            await site.pay("doubtful", "5", run_id="run-3")
        assert site.paid == []

        half = await site.pay("half approved", "2000", FINANCE_1)
        assert half.state == "pending"
        assert (await site.approve(half, FINANCE_2)).state == "completed"
        ready = await site.pay("approved", "20", execute="manual")
        await gateway.execute(AGENT, ready.id, ready.input, run_id="run-1", wait=10)
        granted = [(await site.pay("regular", amount)).state for amount in ("21", "22")]
        assert (granted, len(site.paid)) == (["completed", "pending"], 3)

        [held] = (await gateway.actions(ADMIN, tool="note")).items
        await gateway.resume(ADMIN, tool="note")
        await gateway.sweep()
        assert (await gateway.get(AGENT, held.id, wait=10)).result == "收据"


async def test_the_backup_restores(empty, database, known, release):
    empty.run("db", "restore", release / "backup")
    async with empty.opened():
        seen = await empty.seen_with(known["tokens"]["admin"])
    digests = [[one["digest"] for one in by["actions"]["items"]] for by in (seen, known["seen"])]
    assert digests[0] == digests[1]


def test_the_export_and_the_receipts_verify(release, tmp_path):
    run, key = Site(release, tmp_path).run, ("--key", release / "log.key")
    run("audit", "verify", release / "export.jsonl", *key, "--checkpoint", release / "checkpoint")
    assert "4000.50" in run("receipt", "verify", release / "signed.receipt.json", *key)
    assert "erased" in run("receipt", "verify", release / "erased.receipt.json", *key)
    assert "Pay 25 € to amended" in run("receipt", "verify", release / "bundle.json", *key)
