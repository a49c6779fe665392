import pytest
from test_bench import check_table


@pytest.mark.usefixtures("outside")
def test_proxied_calls_are_measured():
    check_table("reads")
