"""`draftgate demo` as a user meets it: in a pipe, and on a terminal with a browser beside it."""

import fcntl
import logging
import os
import pty
import re
import select
import signal
import socket
import subprocess
import termios
import time
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from reader import Browser

from draftgate import Call, Config, Gateway, Mismatch, Refused, demo
from draftgate.demo import stage
from draftgate.demo.links import Links
from draftgate.demo.shop import Shop, open_shop
from draftgate.demo.tools import tools

pytestmark = pytest.mark.slow


class Terminal:
    """The demo on an 80-column pseudo-terminal."""

    def __init__(self):
        self._screen, device = pty.openpty()
        termios.tcsetwinsize(device, (24, 80))
        self.process = subprocess.Popen(
            ["draftgate", "demo", "--port", "0"],
            stdin=device,
            stdout=device,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        os.close(device)
        self._bytes, self._seen = b"", 0

    @property
    def text(self):
        return re.sub(r"\x1b\[[\d;]*m|\r", "", self._bytes.decode(errors="ignore"))

    def expect(self, pattern):
        """Read on until the pattern appears, after whatever was last expected."""
        deadline = time.monotonic() + 30
        while not (found := re.compile(pattern).search(self.text, self._seen)):
            left = max(0, deadline - time.monotonic())
            assert select.select([self._screen], [], [], left)[0], f"no {pattern} in {self.text}"
            self._bytes += os.read(self._screen, 4096)
        self._seen = found.end()
        return found

    def links(self):
        """The next list of whose turn it is."""
        listed = self.expect(r"(?s)Open a link.*?\n\n")[0]
        return dict(re.findall(r"  ([\w-]+).*\n  (http\S+)", listed))

    def press_ctrl_c(self):
        os.write(self._screen, b"\x03")

    def ending(self):
        """The shop shares the demo's standard error, so this returns only once both have ended."""
        complaints = self.process.communicate(timeout=30)[1].decode()
        return self.process.returncode, complaints

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._screen)


@pytest.fixture
def home(tmp_path, monkeypatch, caplog):
    """The working and temporary folder, where settings also place the user's own files."""
    caplog.set_level(logging.NOTSET, "draftgate.client")  # put back after the demo has quietened it
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    for name, value in {
        "TMPDIR": tmp_path,
        "DRAFTGATE_CONFIG": tmp_path / "draftgate.toml",
        "DRAFTGATE_DATABASE_URL": f"sqlite:///{tmp_path / 'own.db'}",
        "DRAFTGATE_KEY_FILE": tmp_path / "key",
        "DRAFTGATE_URL": "not a URL",
        "DRAFTGATE_TOKEN": "not a token",
    }.items():
        monkeypatch.setenv(name, str(value))
    return tmp_path


@pytest.fixture
def terminal(home):
    terminal = Terminal()
    yield terminal
    terminal.close()


def rows(output):
    cells = (re.split(r"\s{2,}", line.strip()) for line in output.splitlines())
    return [tuple(row) for row in cells if len(row) == 5]


@pytest.mark.parametrize("options", [["--check"], []], ids=["check", "no terminal"])
def test_it_plays_every_part_and_leaves_nothing(home, options):
    done = subprocess.run(
        ["draftgate", "demo", "--port", "0", *options],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert rows(done.stdout) == [
        ("Ticket: preview", "needs review", "0", "0 tickets", "ok"),
        ("Ticket: approved, exact match", "completed", "1", "1 ticket", "ok"),
        ("Ticket: queue changed", "approval_mismatch", "0", "1 ticket", "ok"),
        ("Ticket: ten replays", "same ticket", "0", "1 ticket", "ok"),
        ("Ticket: no approval", "approval_required", "0", "1 ticket", "ok"),
        ("Ticket: approval expired", "approval_expired", "0", "1 ticket", "ok"),
        ("Ticket: rejected", "approval_denied", "0", "1 ticket", "ok"),
        ("Small refund: allowed by rule", "completed", "1", "1 refund", "ok"),
        ("Large refund: one approval", "approval_required", "0", "1 refund", "ok"),
        ("Large refund: two approvals", "completed", "1", "2 refunds", "ok"),
        ("Mail: approved", "completed", "1", "1 mail", "ok"),
        ("Ticket: reply lost", "result_unknown", "1", "2 tickets", "ok"),
        ("Ticket: found by the gateway", "completed", "0", "2 tickets", "ok"),
        ("Undo: asked by the agent", "forbidden", "0", "2 tickets", "ok"),
        ("Undo: asked by the clerk", "completed", "-1", "1 ticket", "ok"),
    ]
    assert list(home.iterdir()) == []


def test_the_check_fails_on_a_write_that_the_gateway_does_not_know_of(home, monkeypatch, capsys):
    create = Shop.create

    async def also_refund(shop, kind, fields):
        if kind == "mail":
            await create(shop, "refund", {})
        return await create(shop, kind, fields)

    monkeypatch.setattr(Shop, "create", also_refund)
    assert demo.main(check=True, port=0) == 1
    output = capsys.readouterr().out
    assert [row for row in rows(output) if row[-1] != "ok"] == [
        ("Mail: approved", "completed", "2", "1 mail", "WRONG")
    ]
    assert "Mail: approved: added 1 refund, not 0." in output


def test_the_check_fails_when_one_person_can_release_a_large_refund(home, monkeypatch, capsys):
    lax = home / "lax.toml"
    lax.write_text(stage.RULES.read_text().replace("quorum = 2", "quorum = 1"))
    monkeypatch.setattr(stage, "RULES", lax)
    assert demo.main(check=True, port=0) == 1
    wrong = ("Large refund: one approval", "completed", "1", "2 refunds", "WRONG")
    assert wrong in rows(capsys.readouterr().out)


def test_a_port_in_use_is_explained(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = ["draftgate", "demo", "--port", str(taken.getsockname()[1])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "Choose another --port" in done.stderr
    assert list(home.iterdir()) == []


def test_approving_everything_through_the_printed_links(terminal, home):
    terminal.expect(r"Small refund +Wrote and verified REFUND-1\. The shop holds 1 refund\.")
    with Browser() as browser:
        for name, narration in [
            ("finance-2", r"finance-2 approved \(1 of 2\)"),
            ("support", r"Wrote and verified MAIL-1\. The shop holds 1 mail\."),
            ("finance-1", r"Wrote and verified REFUND-2\. The shop holds 2 refunds\."),
            ("clerk", r"Wrote and verified TICKET-1\. The shop holds 1 ticket\."),
        ]:
            browser.sign_in(terminal.links()[name])
            browser.decide("approve")
            terminal.expect(narration)
        terminal.expect(r"The shop holds 1 ticket, 2 refunds, 1 mail\.")
    terminal.press_ctrl_c()
    terminal.expect("The demo has stopped")
    assert terminal.ending() == (0, "")
    assert list(home.iterdir()) == []
    assert max(len(line) for line in terminal.text.splitlines() if "/signin/" not in line) <= 80


def test_rejecting_everything_and_coming_back_to_a_person(terminal):
    first = terminal.links()
    with Browser() as browser:
        browser.sign_in(first["clerk"])
        browser.sign_in(first["finance-1"])
        fresh = terminal.links()["clerk"]
        assert fresh != first["clerk"]

        browser.decide("reject", note="Not [bold]ours\u202e")
        terminal.expect(r'finance-1 rejected it: "Not \[bold\]ours⟨U\+202E⟩"')
        terminal.expect(r"Denied, so nothing was sent\. The shop holds 1 refund\.")
        assert terminal.links() == {"clerk": fresh, "support": first["support"]}
        for link in (fresh, first["support"]):
            browser.sign_in(link)
            browser.decide("reject", note="No")
    terminal.expect(r"The shop holds 0 tickets, 1 refund, 0 mails\.")
    terminal.process.terminate()
    assert terminal.ending() == (0, "")


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
def test_the_shop_ends_however_the_demo_does(terminal, home, ending):
    terminal.links()
    terminal.process.send_signal(ending)
    if ending is signal.SIGKILL:
        assert terminal.ending() == (-ending, "")
    else:
        assert terminal.ending() == (0, "")
        assert list(home.iterdir()) == []


async def test_a_link_that_expires_is_replaced(tmp_path):
    clock = stage.Clock()
    async with Gateway(Config.parse("", tmp_path / "draftgate.toml"), clock=clock) as gateway:
        await gateway.people.add("clerk")
        links = Links(gateway)
        assert [await links.renew(["clerk"]) for _ in range(2)] == [True, False]
        clock.skip_to(datetime.now(UTC) + timedelta(minutes=16))
        assert await links.renew(["clerk"])
        assert await gateway.tokens.sign_in(links.get("clerk").rpartition("/")[2])


def refund_call(**changes):
    params = {"order_id": "ORDER-1", "amount": 1990, "currency": "EUR"} | changes
    return Call("act_1", "key-1", "refund", params, "default", "clerk", None, "run", None, ())


async def test_the_refund_tool_trusts_only_what_the_shop_holds():
    async with open_shop() as shop:
        _, refund, _ = tools(shop)
        for order_id in ("../case", "ORDER-1&kind=order", "ORDER-1#", ""):
            with pytest.raises(Refused, match="There is no order"):
                await refund.draft_step(order_id)

        call = refund_call()
        assert await refund.verify_step(call) is None
        await refund(**call.params, call=call)
        assert (await refund.verify_step(call))["amount"] == 1990
        with pytest.raises(Mismatch):
            await refund.verify_step(refund_call(amount=1))
        with pytest.raises(Refused, match="already been refunded"):
            await refund.draft_step("ORDER-1")

        await refund(**call.params, call=call)
        assert (await shop.counts())["refund"] == 2  # the shop does not deduplicate
        with pytest.raises(Mismatch):
            await refund.verify_step(call)


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(httpx2.ConnectError, Refused), (httpx2.ReadTimeout, httpx2.ReadTimeout)],
)
async def test_a_write_is_refused_only_if_it_was_never_sent(fault, raised):
    def fail(request):
        raise fault("broken")

    transport = httpx2.MockTransport(fail)
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        _, refund, _ = tools(Shop(http))
        with pytest.raises(raised):
            await refund(**refund_call().params, call=refund_call())
