"""`draftgate erase` and `draftgate audit reconcile`, as real processes beside a real server."""

import json
import subprocess
from types import SimpleNamespace

import pytest
from erasable import everything
from terminal import in_a_terminal

from draftgate import AsyncClient, Caller, Config, Gateway
from support.postgres import free_port

pytestmark = pytest.mark.slow

TOOLS = """
from pathlib import Path
from draftgate import Call, Draft, tool

print("noise")
FOLDER = Path(__file__).parent

@tool(version="1")
def pay(to: str, call: Call):
    (FOLDER / call.action_id).write_text("paid")
    return {"to": to}

@pay.draft
def draft(to: str):
    return Draft(params={"to": to}, summary=f"Pay {to}", scope=[f"customer:{to}"])

@pay.verify
def verify(call: Call):
    print("noise")
    return (FOLDER / call.action_id).exists()
"""
RULES = """
[[rules]]
name = "most"
tools = ["pay"]
when = "!params.to.endsWith('?')"
decision = "allow"
"""


def run(*words):
    done = subprocess.run(["draftgate", *words], capture_output=True, text=True, input="")
    return done.returncode, done.stdout, done.stderr


@pytest.fixture
def site(tmp_path, monkeypatch):
    module = f"tools_{abs(hash(tmp_path))}"
    (tmp_path / f"{module}.py").write_text(TOOLS)
    (file := tmp_path / "draftgate.toml").write_text(f'tools = ["{module}"]\n{RULES}')
    monkeypatch.setenv("DRAFTGATE_CONFIG", str(file))
    return tmp_path


async def paid(*names):
    async with Gateway() as gateway:
        await gateway.people.add_agent("bot")
        made = [await gateway.propose(Caller("bot"), "pay", {"to": to}, run_id="r") for to in names]
        await gateway.drain()
        return made


async def test_erasing_and_reconciling_while_a_server_runs(database, site):
    stores = SimpleNamespace(gateway=SimpleNamespace(config=Config.load()))
    token, port = run("token", "create", "--agent", "bot")[1].strip(), free_port()
    with subprocess.Popen(["draftgate", "serve", "--port", str(port)]) as server:
        try:
            async with AsyncClient(f"http://127.0.0.1:{port}", token) as client:
                marked, lost, fine = [
                    await client.call("pay", {"to": to}, run_id="r") for to in ("QQ" * 9, "b", "c")
                ]
                (site / lost.id).unlink()
                assert b"QQ" * 9 in await everything(stores)

                status, out, _ = run("erase", "--scope", "customer:" + "QQ" * 9, "--yes", "--json")
                assert (status, json.loads(out)["erased"]) == (0, [marked.id])
                assert b"QQ" * 9 not in await everything(stores)
                assert "completed (erased 20" in run("show", marked.id, "--token", token)[1]
                again = await client.propose("pay", marked.input, run_id="r")
                assert (again.id, bool(again.erased_at)) == (marked.id, True)

                status, out, _ = run("audit", "reconcile", "--since", "1h", "--json")
                found = json.loads(out)
                assert (status, found["summary"]["shown"]) == (3, 1)
                standings = {one["id"]: one["standing"] for one in found["items"]}
                assert standings == {marked.id: "erased", lost.id: "missing"}
                assert (await client.call("pay", {"to": "d"}, run_id="r")).state == fine.state
            assert len(json.loads(run("node", "list", "--json")[1])["items"]) == 1
            status, out, said = run("audit", "verify")
            assert status == 0, out + said
        finally:
            server.terminate()


async def test_it_says_what_it_will_do_and_asks(site):
    done, pending = await paid("a", "b?")
    words = ("erase", "--requester", "bot")

    status, out, said = run(*words, "--dry-run")
    assert (status, said.splitlines()[0]) == (3, "Would erase 1 action in tenant default.")
    assert [line.split()[:2] for line in out.splitlines()[1:]] == [
        [done.id, "erase"],
        [pending.id, "leave"],
    ]
    assert "pass --yes" in run(*words)[2]
    status, screen = await in_a_terminal(b"n\n", *words)
    assert status == 1 and "This will erase 1 action" in screen
    assert run("policy", "explain", done.id)[0] == 0

    assert (await in_a_terminal(b"y\n", *words))[0] == 3
    assert "was erased" in run("policy", "explain", done.id)[2]
    summary = json.loads(run("policy", "replay", str(site / "draftgate.toml"), "--json")[1])
    assert summary["summary"]["skipped"] == {"erased": 1}
    assert run("erase", "--action", done.id)[0] == 0
    assert run("erase", "--action", done.id, "--scope", "x")[0] == 2
    assert "no action 'act_1'" in run("erase", "--action", "act_1", "--yes")[2]


async def test_the_exit_status_of_reconciling(site):
    [action] = await paid("a")
    words = ("audit", "reconcile", "--since", "1d")
    assert run(*words)[:2] == (0, "")
    assert "Did you mean" in run(*words, "--tool", "pey")[2]
    assert "not a duration" in run("audit", "reconcile", "--since", "soon")[2]
    (site / "draftgate.toml").write_text("")
    status, out, _ = run(*words, "--tool", "pay")
    assert (status, out.split()[:2], out.split()[-1]) == (4, [action.id, "unchecked"], "tool_gone")
