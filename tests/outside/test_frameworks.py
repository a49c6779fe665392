"""One approved refund is one write in every framework, whatever is done to its paused agent."""

import os
import subprocess
import sys

import pytest

from bench import ROOT
from bench.frameworks.__main__ import FRAMEWORKS


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("database")
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_no_ordeal_causes_a_second_or_an_edited_write(name):
    command = [sys.executable, "-m", "bench.frameworks", "--only", name, "--ways", "draftgate"]
    command += ["--database-url", os.environ.get("DRAFTGATE_DATABASE_URL", "")]
    row = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1]
    _, _, *counts = row.strip("| ").split(" | ")
    assert counts == ["1", "1", "1", "1, none edited", "3 of 3"]
