"""What the log says, and that nobody else writes in it."""

import json
import logging
import subprocess
import sys

import pytest
from world import CLERK, FINANCE_1

from draftgate import errors
from draftgate.monitoring.logs import JsonLines, Text

FORGED = 'x\r2030-01-01T12:00:00.000Z INFO \x1b[2K\x9b\u2028\u202e" tenant=other'


def told(caplog):
    return [(one.levelname, one.draftgate) for one in caplog.records]


def in_a_server(code, **options):
    start = (
        "import logging, sys, warnings; from draftgate.config.monitoring import Monitoring;"
        "from draftgate.monitoring import logs;"
        "logs.configure(Monitoring(log_format='json', log_level='debug'))\n"
    )
    command = [sys.executable, "-c", start + code]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


async def test_outcomes_and_refusals_get_one_line_each_with_their_ids(world, caplog):
    caplog.set_level(logging.INFO, "draftgate")
    await world.propose("order.get", world.shop.order(), wait=10)
    action = await world.refund(run_id="run")
    with pytest.raises(errors.SelfApproval):
        await world.approve(action, by=CLERK)
    with pytest.raises(errors.UnknownTool):
        await world.propose("nothing", {}, run_id="other")
    world.shop.faults["write"] = TimeoutError()
    await world.approve(action)
    await world.gateway.resolve(FINANCE_1, action.id, outcome="happened", note="seen")

    ids = {"tenant": "default", "tool": "refund", "action_id": action.id, "run_id": "run"}
    unproposed = {"tenant": "default", "run_id": "other", "actor": "helpdesk"}
    assert told(caplog) == [
        ("INFO", ids | {"event": "approve_refused", "code": "self_approval", "actor": "clerk"}),
        ("INFO", unproposed | {"event": "proposal_refused", "code": "unknown_tool"}),
        ("WARNING", ids),  # where the tool raised
        ("WARNING", ids | {"event": "unknown", "code": "result_unknown"}),
        ("INFO", ids | {"event": "executed"}),
    ]


async def test_a_run_id_forges_no_line_or_escape(lone, caplog):
    caplog.set_level(logging.DEBUG, "draftgate")
    lone.shop.faults["write"] = TimeoutError()
    await lone.refund(100, run_id=FORGED, wait=10)
    assert len(caplog.records) > 3 and "2030-01-01T" not in caplog.text  # as a host prints them
    for record in caplog.records:
        as_json, (first, *rest) = JsonLines().format(record), Text().format(record).split("\n")
        assert as_json.isprintable() and json.loads(as_json)["run_id"] == FORGED
        assert first.isprintable() and f"run_id={json.dumps(FORGED)}" in first
        assert all(line.startswith("  ") for line in rest)


async def test_an_embedded_gateway_leaves_logging_to_its_host_and_outlasts_it(lone):
    handlers, ours = [*logging.root.handlers], logging.getLogger("draftgate.actions")
    await lone.restart('monitoring = { log_format = "json", log_level = "debug" }')
    assert (logging.root.handlers, logging.getLogger("draftgate").level) == (handlers, 0)

    def broken(record):
        raise OSError

    ours.addFilter(broken)
    try:
        lone.shop.faults["write"] = TimeoutError()
        assert (await lone.approve(await lone.refund())).state == "unknown"
    finally:
        ours.removeFilter(broken)


def test_libraries_and_tracebacks_lose_their_values():
    code = """
import asyncio, httpx2, pydantic, sqlalchemy
logging.root.setLevel(logging.DEBUG)  # as a tool's module might
secret = "hid" + "den"

async def fail():
    raise ValueError(secret)

async def main():
    asyncio.create_task(fail())
    asyncio.get_running_loop().call_soon(int, secret)
    await asyncio.sleep(0.01)

asyncio.run(main())
pydantic.TypeAdapter(int).dump_python(secret)
transport = httpx2.MockTransport(lambda request: httpx2.Response(200))
httpx2.Client(transport=transport).get(f"http://localhost/{secret}")
logging.getLogger("sqlalchemy").setLevel(logging.DEBUG)
sqlalchemy.create_engine("sqlite://").connect().exec_driver_sql("SELECT ?", (secret,)).all()
logging.getLogger("uvicorn.error").error("Bad %r.", secret, exc_info=ValueError(secret))
logging.getLogger("shop").warning("%d", secret)
logging.getLogger("shop").warning("A tool's %s.", "own words")
"""
    _, said = in_a_server(code).communicate(timeout=60)
    lines = [json.loads(line) for line in said.splitlines()]
    heard = {line["logger"].partition(".")[0] for line in lines}
    assert heard >= {"asyncio", "py", "httpx2", "sqlalchemy", "uvicorn"} and "hidden" not in said
    assert "(ValueError)" in said and "cannot be written" in said and "own words" in said


@pytest.mark.parametrize("is_ever_read", [True, False])
def test_a_log_that_is_not_read_holds_nothing_up(is_ever_read):
    code = """
for number in range(30_000):
    logging.getLogger("draftgate").info("Line %d", number)
print("done", flush=True)
sys.stdin.read()
"""
    with in_a_server(code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == "done\n"
        if is_ever_read:
            *lines, last = map(json.loads, server.communicate(timeout=60)[1].splitlines())
            assert last["message"].startswith(f"{30_000 - len(lines)} lines were dropped")
        else:
            server.stdin.close()
            assert server.wait(20) == 0
