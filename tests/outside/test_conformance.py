"""The official conformance suite, against our specimen server directly and through the gateway."""

import asyncio
import json
import re
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, closing, suppress
from functools import cache
from pathlib import Path

import pytest
from acceptance.harness import eventually
from proxied import ALLOW_ALL, Proxy

from support.postgres import free_port

HERE = Path(__file__).parent
SPECIMEN = [sys.executable, "-m", "specimen"]
HANDSHAKE, MODERN = "2025-11-25", "2026-07-28"
REQUIRED = {HANDSHAKE: 30, MODERN: 37}

# 2026-07-28 deprecates logging, roots and sampling. Each scenario here must fail.
LOGGING = "An upstream's log is for whoever runs the gateway, and may hold credentials."
ROOTS = "Roots would let an agent choose which folders an upstream can reach."
SAMPLING = "A handshake upstream's request names no call, so it might spend another agent's model."
EXCEPTIONS = {
    HANDSHAKE: {"logging-set-level": LOGGING, "tools-call-with-logging": LOGGING},
    MODERN: {
        "input-required-result-basic-list-roots": ROOTS,
        "input-required-result-multiple-input-requests": ROOTS,
    },
}
HANDSHAKE_UPSTREAM_EXCEPTIONS = {"tools-call-sampling": SAMPLING}


class Report:
    """One run of the suite, which also runs scenarios that its revision does not require."""

    def __init__(self, printed, folder):
        optional = re.findall(r"^  [✓✗] (\S+) \(", printed, re.MULTILINE)
        self.checks = {
            re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1]: json.loads(
                file.read_bytes()
            )
            for file in folder.glob("*/checks.json")
        }
        self.required = self.checks.keys() - optional

    def faults(self, scenario):
        """Stricter than the suite, which lets a scenario pass with a warning."""
        return [
            f"{check['id']}: {check.get('errorMessage')}"
            for check in self.checks[scenario]
            if check["status"] in ("FAILURE", "WARNING")
        ]

    def successes(self, scenario):
        return {check["id"] for check in self.checks[scenario] if check["status"] == "SUCCESS"}

    def shortfalls(self, direct):
        """Where this run does worse, whether a check failed or was left out."""
        return {
            scenario: self.faults(scenario) + sorted(missed)
            for scenario in direct.checks
            if not direct.faults(scenario)
            if (missed := direct.successes(scenario) - self.successes(scenario))
            or self.faults(scenario)
        }


@pytest.fixture(scope="module")
def run_suite(outside, tmp_path_factory):
    def run(port, revision):
        folder = tmp_path_factory.mktemp("checks")
        options = ["--url", f"http://127.0.0.1:{port}/mcp", "--requirements", revision]
        done = subprocess.run(
            [*outside.conformance(), "server", *options, "--output-dir", folder],
            capture_output=True,
            encoding="utf-8",
        )
        report = Report(done.stdout, folder)
        assert len(report.required) == REQUIRED[revision], done.stdout + done.stderr
        return report

    return run


@pytest.fixture(scope="module")
def specimen_port():
    port = free_port()

    def is_listening():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([*SPECIMEN, str(port)], cwd=HERE) as process:
        try:
            eventually(is_listening, 30)
            yield port
        finally:
            process.kill()


@pytest.fixture(scope="module")
def direct(run_suite, specimen_port):
    return cache(lambda revision: run_suite(specimen_port, revision))


@asynccontextmanager
async def adding_token(proxy):
    """A port on which requests gain the agent's token, for the suite cannot send one.

    It stands for a client that dials the gateway itself, so `Host` names the gateway's port. All
    other bytes pass as they are, and so does a disconnect.
    """
    first_line = b" HTTP/1.1\r\n"
    with_token = first_line + f"Authorization: Bearer {proxy.tokens['agent']}\r\n".encode()

    def as_if_direct(data):
        dialled, own = (b"\r\nhost: 127.0.0.1:%d\r\n" % one for one in (port, proxy.port))
        return data.replace(first_line, with_token).replace(dialled, own)

    async def copy(reader, writer, change):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(change(data))

    async def forward(from_suite, to_suite):
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", proxy.port)
        await asyncio.gather(
            copy(from_suite, to_gateway, as_if_direct),
            copy(from_gateway, to_suite, bytes),
        )

    async with await asyncio.start_server(forward, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        yield port


@pytest.mark.parametrize("revision", REQUIRED)
def test_the_specimen_passes_every_required_scenario(direct, revision):
    report = direct(revision)
    assert [fault for scenario in report.required for fault in report.faults(scenario)] == []


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(
    ("revision", "upstream_era"), [(MODERN, MODERN), (HANDSHAKE, MODERN), (HANDSHAKE, HANDSHAKE)]
)
async def test_only_deprecated_features_are_lost_through_the_gateway(
    run_suite, direct, specimen_port, tmp_path, revision, upstream_era, transport
):
    upstream = {
        "stdio": {"command": SPECIMEN, "cwd": str(HERE)},
        "http": {"url": f"http://127.0.0.1:{specimen_port}/mcp"},
    }[transport]
    expected = EXCEPTIONS[revision]
    if upstream_era == HANDSHAKE:
        upstream["handshake"] = True
        expected = expected | HANDSHAKE_UPSTREAM_EXCEPTIONS

    with Proxy(tmp_path, upstreams={"specimen": upstream}, rules=ALLOW_ALL) as proxy:
        async with adding_token(proxy) as port:
            report = await asyncio.to_thread(run_suite, port, revision)
        actions = proxy.request("agent", "GET", "/v1/actions?limit=100").body["items"]

    lost = report.shortfalls(direct(revision))
    assert lost.keys() == expected.keys(), json.dumps(lost, indent=2)
    # Some scenarios take any text, and would pass on the gateway's own "pending" or "denied".
    assert {action["state"] for action in actions} == {"executed"}
    assert "Traceback" not in proxy.log()
