"""Input past each limit in docs/http.md, sent to a real server that has little memory to spare."""

import json
import os
import resource
import socket
import subprocess
import sys
from itertools import repeat
from pathlib import Path

import httpx2
import pytest
from api import refusal

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap a live process"),
]

MIB = 2**20
SPARE = 256 * MIB
CONFIG = """
[agent_tools.note]

[[rules]]
name = "notes"
tools = ["note"]
decision = "allow"
"""
TOO_LARGE, INVALID = (413, "too_large"), (422, "invalid_input")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def served(request, tmp_path_factory):
    place = {"cwd": tmp_path_factory.mktemp("limits"), "text": True}
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
        place["env"] = os.environ | {"DRAFTGATE_DATABASE_URL": url}
    (place["cwd"] / "draftgate.toml").write_text(CONFIG)
    token = subprocess.check_output(["draftgate", "token", "create", "--agent", "bot"], **place)
    headers = {"Authorization": f"Bearer {token.strip()}", "Content-Type": "application/json"}
    command = ["draftgate", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **place) as server:
        try:
            ready = next(line for line in server.stderr if "is ready at" in line)
            url = ready.removeprefix("draftgate is ready at ").strip()
            assert url.startswith("http://localhost:"), url
            with httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
                http.post("/mcp", json={})  # which loads the SDK
                cap_memory(server.pid)
                yield http
        finally:
            server.kill()


def cap_memory(pid):
    """On its data, for each thread reserves address space that it never uses."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[5])
    most = pages * resource.getpagesize() + SPARE
    resource.prlimit(pid, resource.RLIMIT_DATA, (most, most))


@pytest.fixture
def http(served):
    yield served
    assert propose(served).is_success


def propose(http, input="{}", query="", **fields):
    """The input is JSON text, since Python cannot write all that a caller can."""
    rest = json.dumps({"tool": "note", "run_id": "run", "execute": "agent", **fields})
    return http.post(f"/v1/actions{query}", content=f'{rest[:-1]}, "input": {input}}}')


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def many(value, count):
    return f'{{"a":[{",".join(repeat(value, count))}]}}'


@pytest.mark.parametrize("path", ["/v1/actions", "/mcp", "/preferences"])
def test_a_body_larger_than_the_memory_is_refused(http, path):
    assert http.post(path, content=repeat(b" " * MIB, 2 * SPARE // MIB)).status_code == 413
    assert http.post(path, content=b" " * (4 * MIB + 1)).status_code == 413


@pytest.mark.parametrize(
    "input",
    [
        pytest.param(lambda: nested(65), id="just too deep"),
        pytest.param(lambda: nested(600_000), id="a body full of depth"),
        pytest.param(lambda: many("1", 200_001), id="just too many"),
        pytest.param(lambda: many("1", 2_000_000), id="a body full of integers"),
        pytest.param(lambda: many("0.1", 1_000_000), id="a body full of fractions"),
        pytest.param(lambda: many("{}", 1_390_000), id="a body full of objects"),
        pytest.param(lambda: many("[" * 50 + "]" * 50, 41_000), id="a body full of lists"),
        pytest.param(lambda: many("9" * 4_000_000, 1), id="one long number"),
        pytest.param(lambda: many("1e999999999", 1), id="one vast number"),
    ],
)
def test_input_that_is_too_deep_or_has_too_many_values_is_refused(http, input):
    assert refusal(propose(http, input())) in (TOO_LARGE, INVALID)


def test_input_at_the_limits_is_taken(http):
    for input in (nested(64), many("1", 199_990), many(f'"{"x" * (4 * MIB - 200)}"', 1)):
        assert propose(http, input).status_code == 201


@pytest.mark.parametrize(
    ("field", "most"), [("run_id", 256), ("call_id", 256), ("rationale", 10_000)]
)
def test_long_text_is_refused(http, field, most):
    assert propose(http, **{field: "x" * most}).is_success
    for length in (most + 1, 4_000_000):
        response = propose(http, **{field: "x" * length})
        assert (refusal(response), response.json()["field"]) == (INVALID, field)
        assert len(response.content) < 1000


def test_a_long_note_is_refused(http):
    cancel = f"/v1/actions/{propose(http, call_id='noted').json()['id']}/cancel"
    for length in (10_001, 4_000_000):
        assert refusal(http.post(cancel, json={"note": "x" * length})) == INVALID
    assert http.post(cancel, json={"note": "x" * 10_000}).is_success


@pytest.mark.parametrize("wait", ["301", "1e400", "nan", "-1"])
def test_a_long_wait_is_refused(http, wait):
    assert refusal(propose(http, query=f"?wait={wait}")) == INVALID


@pytest.mark.parametrize(("path", "most"), [("/v1/actions", 200), ("/v1/runs/run/events", 1000)])
def test_a_long_page_is_refused(http, path, most):
    assert http.get(path, params={"limit": most}).is_success
    for limit in (most + 1, 10**30):
        assert refusal(http.get(path, params={"limit": limit})) == INVALID


def test_endless_headers_are_cut_off(http):
    with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\n")
        with pytest.raises(ConnectionError):
            for _ in range(64):
                connection.sendall(b"X-Filler: %s\r\n" % (b"x" * MIB))
