"""The benchmark runs and counts. How fast anything is, is never asserted."""

import os
import re
import subprocess
import sys

import pytest

from bench import ROOT, report
from bench.__main__ import PARTS
from bench.roster import CONTESTANTS, Column
from bench.target import RECEIPT, Miscount, check_each_written_once
from bench.trial import keep_busy

pytestmark = pytest.mark.slow


def bench(options):
    done = subprocess.run(
        [sys.executable, "-m", "bench", *options.split()], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_draftgate_is_measured_embedded_and_over_http(database):
    options = f"--only embedded http --databases {database} --callers 4 --runs 1 --seconds 0.1"

    rows = re.findall(r"^\| draftgate, (.+) \| [\d,]+ \|$", bench(options), re.MULTILINE)

    assert rows == ["embedded", "over HTTP"]


@pytest.mark.parametrize("part", sorted({*PARTS} - {"reads"}))  # that one needs outside programs
def test_each_part_gives_a_table(part):
    check_table(part)


def check_table(part):
    printed = bench(f"--only {part} --databases sqlite --runs 1 --seconds 0.01 --scale 0.001")

    assert re.search(rf"^## {part}\n.*^\| --- [^\n]+\n\| [^\n]+ \| [^\n]*\d", printed, re.M | re.S)


def test_the_frameworks_leave_the_users_own_database_alone(tmp_path):
    own = {"DRAFTGATE_DATABASE_URL": f"sqlite:///{tmp_path}/own.db"}
    without_ordeals = "import bench.frameworks.__main__ as m; m.ORDEALS.clear(); m.main()"
    command = [sys.executable, "-c", without_ordeals, "--only", "pydantic_ai"]

    subprocess.run(command, cwd=ROOT, env=os.environ | own, check=True)

    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("written", "complaint"),
    [("a", "1 missing and 0 extra"), ("abb", "0 missing and 1 extra"), ("aa", "1 missing and 1")],
)
def test_a_lost_or_repeated_write_voids_the_trial(written, complaint):
    with pytest.raises(Miscount, match=complaint):
        check_each_written_once(["a", "b"], list(written))


@pytest.mark.parametrize("blocking", [True, False])
async def test_every_cycle_is_counted(blocking):
    seen = []

    def cycle(order):
        seen.append(order)
        return RECEIPT

    async def awaitable_cycle(order):
        return cycle(order)

    orders = await keep_busy(cycle if blocking else awaitable_cycle, callers=3, seconds=0.01)

    assert len(orders) >= 3
    assert sorted(orders) == sorted(seen)


async def test_a_cycle_without_the_tools_result_voids_the_trial():
    with pytest.raises(Miscount, match="denied"):
        await keep_busy(lambda order: "denied", callers=1, seconds=0)


def test_the_ratio_is_to_the_median_of_the_fastest_peer_in_each_column():
    embedded, _, first_peer, second_peer, _ = CONTESTANTS
    one, many = Column("sqlite", 1), Column("sqlite", 64)
    rates = {
        embedded: {one: [90, 100, 900], many: [3000]},
        first_peer: {one: [200, 10, 800], many: [100]},
        second_peer: {one: [50], many: [1000]},
    }

    assert "| draftgate, embedded | 100 (0.50x) | 3,000 (3.00x) |" in report.rates_table(rates)
