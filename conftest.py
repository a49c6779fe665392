"""Which tests are slow, and a word at the end of a run on what was left out and how to get it."""

from collections import Counter

import pytest

# Tests that need one of these skip with the reason "NAME was left out: ...".
HOW_TO_GET = {
    "PostgreSQL": "`apt-get install postgresql`, or put the folder that holds initdb on PATH",
    "PgBouncer": "`apt-get install pgbouncer`, or put pgbouncer on PATH",
    "Chromium": "`apt-get install chromium`, or put chromium on PATH",
    "The .outside folder": "`make test-all`",
}
SLOW = (
    "The slow tests: most of those that start processes or a browser, most repeats on PostgreSQL, "
    "and all with outside programs. `make test-all` runs them."
)


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail if any test is skipped")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(config, items):
    for item in items:
        database = item.callspec.params.get("database") if hasattr(item, "callspec") else None
        is_repeat = database == "postgresql" and not item.get_closest_marker("both_databases")
        if is_repeat or item.path.is_relative_to(config.rootpath / "tests/outside"):
            item.add_marker("slow")


def pytest_sessionfinish(session):
    forbidden = session.config.getoption("fail_on_skip") and _skips(session.config)
    if forbidden and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    skips, is_quick = _skips(config), config.getoption("markexpr") == "not slow"
    if skips or is_quick:
        terminalreporter.section("left out", yellow=True)
    if is_quick:
        terminalreporter.line(SLOW)
    for cause, count in sorted(Counter(map(_cause, skips)).items()):
        terminalreporter.line(f"{count} skipped: {cause}")
    if skips and config.getoption("fail_on_skip"):
        terminalreporter.line("This run fails, because --fail-on-skip allows no skip.", red=True)


def _skips(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    return reporter.stats.get("skipped", []) if reporter else []


def _cause(report):
    file, line, reason = report.longrepr
    reason = reason.removeprefix("Skipped: ")
    for name, remedy in HOW_TO_GET.items():
        if reason.startswith(f"{name} was left out"):
            return f"{name} was not found. To include it, run {remedy}."
    return f"{reason} ({file}:{line})"
