"""HTTP tools through a real `draftgate serve`, on both databases.

`PYTHONPATH=. python tests/check_tau2_calls.py FOLDER` sends the write calls of tau2-bench's
retail tasks, and fails unless each arrives once, as it was given. The folder holds `tools.json`
(by name: `description`, `parameters`, `write`) and `writes.jsonl` (`task_id`, `seq`, `name`,
`arguments`).
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from rest import TOKEN, rest_api

from draftgate.canonical import encode
from support.postgres import Postgres, find_binaries

DRAFTGATE = Path(sys.executable).with_name("draftgate")


@asynccontextmanager
async def served(files, environ):
    """Clients for an agent, and for a person who approves."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        own = {name: one for name, one in os.environ.items() if not name.startswith("DRAFTGATE_")}
        place = {"cwd": folder, "env": own | environ | {"SHOP_TOKEN": TOKEN}}

        def run(command):
            words = [DRAFTGATE, *command.split()]
            done = subprocess.run(words, check=True, capture_output=True, text=True, **place)
            return done.stdout.strip()

        run("user add boss --role approver")
        tokens = run("token create --agent helpdesk"), run("token create --user boss")
        server = await asyncio.create_subprocess_exec(
            DRAFTGATE, "serve", "--port", "0", stderr=subprocess.PIPE, **place
        )
        try:
            said = ""
            while not (ready := re.search(r"ready at (\S+)", said)):
                line = await server.stderr.readline()
                assert line, said
                said += line.decode()
            async with client(ready[1], tokens[0]) as agent, client(ready[1], tokens[1]) as boss:
                yield agent, boss
        finally:
            if server.returncode is None:
                server.terminate()
            await server.communicate()


def client(url, token):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False)


async def post(http, path, **body):
    return (await http.post(path, content=encode(body))).raise_for_status().json()


def config_of(tools, rest):
    """The first parameter, which is an order's or a user's id, goes in the path."""
    files, text = {}, rest.api('idempotency_header = "Idempotency-Key"')
    for name, tool in tools.items():
        first = next(iter(tool["parameters"]["properties"]))
        files[f"{name}.json"] = json.dumps(tool["parameters"])
        text += f"""
            [http_tools.{name}]
            api = "shop"
            method = "POST"
            url = "/{name}/{first}/{{{first}}}"
            description = {json.dumps(tool["description"])}
            input_schema_file = "{name}.json"
            scope = ["{first}:{{{first}}}"]
        """
    return files | {"draftgate.toml": text}


async def replay(data, environ):
    tools = json.loads((data / "tools.json").read_text())
    tools = {name: tool for name, tool in tools.items() if tool["write"]}
    calls = [json.loads(line) for line in (data / "writes.jsonl").read_text().splitlines()]
    at_once = asyncio.Semaphore(8)

    async def send(call):
        proposal = {"tool": call["name"], "input": call["arguments"]}
        proposal |= {"run_id": f"task-{call['task_id']}", "call_id": str(call["seq"])}
        async with at_once:
            new = await post(agent, "/v1/actions", **proposal)
            assert new["state"] == "pending", new["state"]
            await post(boss, f"/v1/actions/{new['id']}/approve?wait=30", digest=new["digest"])
            return await post(agent, "/v1/actions?wait=30", **proposal)  # as after a lost reply

    async with rest_api() as rest, served(config_of(tools, rest), environ) as (agent, boss):
        actions = await asyncio.gather(*map(send, calls))
    arrived = Counter(map(_as_arrived, rest.got))
    given = [
        encode([action["idempotency_key"], call["name"], call["arguments"]])
        for call, action in zip(calls, actions, strict=True)
    ]
    distinct = {encode([call["name"], call["arguments"]]) for call in calls}
    print(
        f"{len(calls)} calls ({len(distinct)} distinct) of {len(tools)} tools:",
        f"{dict(Counter(action['state'] for action in actions))}, {len(rest.got)} requests,",
        f"{sum(arrived[one] == 1 for one in set(given))} arrived once as given,",
        f"{sum('%23' in got.target for got in rest.got)} with # in the path",
    )
    assert arrived == Counter(given) and len(arrived) == len(calls)


def _as_arrived(got):
    _, name, first, value = got.segments
    assert first not in got.json
    return encode([got.headers["idempotency-key"], name, {first: value} | got.json])


def main(data):
    with Postgres(find_binaries()) as postgres:
        databases = {"SQLite": {}, "PostgreSQL": {"DRAFTGATE_DATABASE_URL": postgres.new_schema()}}
        for database, environ in databases.items():
            print(database)
            asyncio.run(replay(Path(data), environ))


if __name__ == "__main__":
    main(*sys.argv[1:])
