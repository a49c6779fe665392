"""`draftgate.testing` as a user with a sound tool meets it."""

import asyncio
import json
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal

import pytest
from bank import DOWN, PAY
from pydantic import BaseModel, Field
from shop import Shop

from draftgate import Caller, Config, Draft, Proposal, tool
from draftgate.errors import InvalidInput, Unavailable, UnknownTool
from draftgate.testing import CheckFailed, check_tool, check_tool_async, checks

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def in_an_empty_folder_with_no_pause(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checks, "REAL_PAUSE", 0)


@pytest.fixture
def shop():
    return Shop()


def refunding(shop):
    return {"tool": shop.tools()[1], "input": shop.order(), "count": lambda: len(shop.writes)}


def results(report):
    return {finding.check: finding.result for finding in report.findings}


def test_a_sound_tool_passes_every_check_and_writes_once(shop, tmp_path):
    report = check_tool(**refunding(shop), changed={"amount": 1}, report="out/refund.json")
    assert [call.params for call in shop.writes] == [{"order_id": "ORDER-1", "amount": 5000}]
    assert results(report) == {check.__name__: "passed" for check in checks.CHECKS}
    written = json.loads((tmp_path / "out/refund.json").read_text())
    assert (written["tool"], written["tool_version"], written["passed"]) == ("refund", "1", True)
    assert [finding["effects"] for finding in written["findings"]] == [0] * 7 + [1, 0]


async def test_an_async_test_keeps_the_tool_and_the_count_on_its_own_loop():
    loop, sent = asyncio.get_running_loop(), []

    @tool
    async def send(to: str):
        sent.append(asyncio.get_running_loop())

    async def count():
        return sent.count(asyncio.get_running_loop())

    report = await check_tool_async(send, {"to": "sales"}, count=count, report="send.md")
    assert sent == [loop]
    assert results(report)["verify_step"] == "not applicable"
    assert Path("send.md").read_text().startswith("# Checks of `send`: passed\n")
    with pytest.raises(RuntimeError, match="await check_tool_async"):
        check_tool(send, {"to": "sales"}, count=count)


def test_the_users_database_and_key_are_never_touched(shop, tmp_path, monkeypatch):
    (tmp_path / "draftgate.toml").write_text("")
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", f"sqlite:///{tmp_path / 'own.db'}")
    monkeypatch.setenv("DRAFTGATE_KEY_FILE", str(tmp_path / "own.key"))
    monkeypatch.setenv("DRAFTGATE_CONFIG", str(tmp_path / "missing.toml"))
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    for config in (None, "draftgate.toml"):
        check_tool(**refunding(shop), changed={"amount": 1}, config=config)
    assert len(shop.writes) == 2
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["draftgate.toml", "temporary"]


def test_a_draft_step_may_use_all_of_its_proposal():
    booked = []

    @tool
    def book(entry: str, stamp: dict):
        booked.append(stamp)

    @book.draft
    def draft_book(entry: str, proposal: Proposal):
        stamp = {name: getattr(proposal, name) for name in proposal.__slots__}
        return Draft({"entry": entry, "stamp": stamp})

    caller, now = Caller("bot", "clerk", "acme"), datetime(2030, 1, 1, tzinfo=UTC)
    check_tool(book, {"entry": "rent"}, count=lambda: len(booked), caller=caller, now=now)
    [stamp] = booked
    assert (stamp["tenant"], stamp["requester"], stamp["agent"]) == ("acme", "clerk", "bot")
    assert stamp["time"].startswith("2030-01-01T00:01")


def test_a_tool_may_delete_and_take_no_input_and_be_called_for_nobody():
    rows = [1, 2, 3]

    @tool
    def purge():
        rows.clear()

    report = check_tool(purge, {}, count=lambda: len(rows), effects=-3, caller=Caller("cron"))
    assert (rows, results(report)["changed_parameters"]) == ([], "not applicable")


def test_a_target_that_shows_a_write_late_is_given_time():
    shown = []

    @tool
    async def send(to: str):
        asyncio.get_running_loop().call_later(0.01, shown.append, to)

    send.verify(lambda call: list(shown))
    send.options["version"] = "1"
    assert check_tool(send, {"to": "sales"}, count=lambda: len(shown), settle=0.03).passed


class Queue(Enum):
    BILLING = "billing"
    SHIPPING = "shipping"


class Line(BaseModel):
    quantity: int = Field(ge=1)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Queue, Queue.BILLING),
        (Literal["a", "b"], "a"),
        (bool, True),
        (date, date(2030, 1, 31)),
        (Decimal, Decimal("9.99")),
        (list[Line], [{"quantity": 1}]),
        (Annotated[str, Field(pattern=r"^\w+@example\.com$")], "sales@example.com"),
    ],
)
def test_changed_input_is_guessed(kind, value):
    written = []

    @tool
    def write(value: kind):
        written.append(value)

    report = check_tool(write, {"value": value}, count=lambda: len(written))
    assert (results(report)["changed_parameters"], len(written)) == ("passed", 1)


def test_changed_input_that_cannot_be_guessed_is_asked_for():
    closed = []

    @tool
    def close(country: Annotated[str, Field(pattern="^(FR|DE)$")]):
        closed.append(country)

    def check(**options):
        return check_tool(close, {"country": "FR"}, count=lambda: len(closed), **options)

    with pytest.raises(CheckFailed, match=r"could be guessed.*changed="):
        check()
    with pytest.raises(CheckFailed, match=r"does not take `changed`\. input\.country"):
        check(changed={"country": "XX"})
    with pytest.raises(CheckFailed, match="the same parameters"):
        check(changed={"country": "FR"})
    assert closed == []
    assert check(changed={"country": "DE"}).passed
    assert closed == ["FR"]


def test_a_tool_of_a_config_is_checked_whatever_its_rules_say(tmp_path):
    shutil.copytree(EXAMPLES / "refunds", "site", ignore=shutil.ignore_patterns("*.db", ".*"))
    with Path("site/draftgate.toml").open("a") as file:  # none of this stands in the way
        file.write('[tool.refund]\nmode = "disabled"\n')
        file.write('[[budgets]]\ntools = ["refund"]\nmax = 0\nwindow = "1d"\nexceeded = "deny"\n')
        file.write('[upstreams.other]\ncommand = ["${NOT_SET}"]\n[tool.other]\nrisk = "low"\n')
    script = """
import sys, shop
from draftgate.testing import check_tool
count = lambda: len(shop.query("SELECT * FROM refunds"))
allowed = {"order_id": "ORDER-1", "amount": 100}
report = check_tool("refund", allowed, count=count, config="draftgate.toml")
print(report.passed, count(), "pytest" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd="site", text=True)
    assert printed == "True 1 False\n"
    assert not (tmp_path / "site/.draftgate").exists()


def test_an_upstreams_tool_is_checked_with_the_configs_secrets(bank, tmp_path):
    more = 'prefix = "bank_"\nenv = { TOKEN = "${BANK_TOKEN}" }\ntenants = ["acme"]'
    config = Config.parse(bank.config(more) + DOWN + '[tool.x_pay]\nrisk = "low"\n')
    config.state_folder.mkdir()
    config.secrets_file.write_text('BANK_TOKEN = "not-a-real-token"')
    report = check_tool("bank_pay", PAY, count=lambda: len(bank.ledger), config=config)
    assert bank.ledger == [{"tool": "pay", "amount": 5, "notify": True}]
    assert report.tool_version.startswith("sha256:")
    assert [*config.state_folder.iterdir()] == [config.secrets_file]


def test_an_upstream_that_answers_with_an_error_does_not_pass(bank):
    input, config = PAY | {"then": "fail"}, Config.parse(bank.config())
    with pytest.raises(CheckFailed, match="answered with an error") as failed:
        check_tool("pay", input, count=lambda: len(bank.ledger), config=config)
    assert "The bank timed out." in str(failed.value.__cause__)


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        ({"tool": len}, TypeError, "Mark it with @tool"),
        ({"tool": "refund"}, ValueError, "config="),
        ({"tool": "refnud", "config": Config()}, UnknownTool, "no tool named 'refnud'"),
        ({"tool": "x_pay", "config": Config.parse(DOWN)}, Unavailable, "upstream down"),
        ({"tool": Shop().tools()[0]}, ValueError, "only reads"),
        ({"input": ["ORDER-1"]}, InvalidInput, "must be an object"),
        ({"count": 0}, TypeError, "must be a function"),
        ({"effects": 0}, ValueError, "other than 0"),
        ({"now": datetime.fromisoformat("2030-01-01")}, ValueError, "time zone"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_earlier_report(shop, mistake, error, words):
    (report := Path("refund.md")).write_text("passed")
    with pytest.raises(error, match=words):
        check_tool(**refunding(shop) | mistake, report=report)
    assert (shop.writes, report.exists()) == ([], False)


def test_an_undo_is_not_checked(tmp_path):
    (tmp_path / "undone_tools.py").write_text(
        "from draftgate import tool\n@tool\ndef book(): ...\n@book.undo\ndef unbook(): ...\n"
    )
    with pytest.raises(ValueError, match="is an undo"):
        check_tool("book.undo", {}, count=int, config=Config.parse('tools = ["undone_tools"]'))


def test_a_report_of_another_kind_is_refused_and_left_alone(shop):
    (notes := Path("notes.txt")).write_text("mine")
    with pytest.raises(ValueError, match=r"\.md or \.json"):
        check_tool(**refunding(shop), report=notes)
    assert (shop.writes, notes.read_text()) == ([], "mine")
