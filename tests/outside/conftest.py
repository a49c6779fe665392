"""Tests with other people's programs. `make test-all` installs those and runs these."""

import pytest

from support.outside import Outside


@pytest.fixture(scope="session")
def outside():
    programs = Outside()
    if not programs.installed:
        pytest.skip("The .outside folder was left out: its programs are not installed")
    return programs
