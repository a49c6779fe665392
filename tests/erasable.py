"""Actions with a marker in every place that holds content, and ways to look for what is left."""

import asyncio
import os
import subprocess
from urllib.parse import urlsplit

from controlled import ON_CALL, at_rest, budget, rules
from undoable import tools
from world import ADMIN, FINANCE_1

from draftgate import Call, Change, Draft, Mismatch, Refused, tool
from support.postgres import find_binaries

CONFIG = rules(
    'may_lower = ["amount"]\ngrants = true\nbreak_glass = ["sre"]', more=budget(10**12, "deny")
)
NOTED = '[[rules]]\nname = "notes"\ntools = ["note"]\ndecision = "allow"\n'
PLACES = (
    *("input", "params", "summary", "scope", "state", "facts", "changes", "sends_to"),
    *("result", "evidence"),
)


def marked(shop):
    """A tool that puts "PLACE-MARK" in each place, for the mark that it is given."""

    @tool(version="1", sensitive=["secret"])
    async def record(mark: str, text: str, secret: str, call: Call):
        await shop.write(call)
        if "raises" in mark:
            raise RuntimeError(f"exception-{mark}")
        if "refuses" in mark:
            raise Refused(f"refusal-{mark}")
        return {"said": f"result-{mark}" * len(text)}

    @record.draft
    async def draft(mark: str, given: str, size: int = 1):
        return Draft(
            params={"mark": mark, "text": f"params-{mark}" * size, "secret": f"secret-{mark}"},
            summary=f"summary-{mark}",
            scope=[f"scope-{mark}"],
            state={"seen": f"state-{mark}", "drift": shop.orders.get(mark, "")},
            facts={"fact": f"facts-{mark}"},
            changes=[Change("field", "", f"changes-{mark}")],
            sends_to=[f"sends_to-{mark}"],
        )

    @record.verify
    async def verify(call: Call):
        if "wrong" in (mark := call.params["mark"]):
            raise Mismatch({"found": f"mismatch-{mark}"})
        return {"found": f"evidence-{mark}"} if call.result else None

    @tool(version="1")
    async def note(text: str):
        return {"echo": text}

    return [*tools(shop), record, note]


async def opened(world, config=CONFIG):
    await world.restart(config, marked(world.shop))
    await world.gateway.people.add(ON_CALL.name, ["sre"])
    return world.gateway


async def propose(world, mark, size=1, **options):
    input = {"mark": mark, "given": f"input-{mark}", "size": size}
    return await world.propose("record", input, rationale=f"rationale-{mark}", **options)


async def record(world, mark, size=1, **options):
    """Propose and approve it, and let it come to rest."""
    action = await propose(world, mark, size, **options)
    await world.gateway.approve(FINANCE_1, action.id, digest=action.digest, note=f"vote-{mark}")
    return await at_rest(world, action)


async def erase(world, *actions, by="action", named=None):
    erasure = world.gateway.erasure
    report = await erasure.erase(await erasure.plan(by, named or [one.id for one in actions]))
    await erasure.wipe()
    return report


async def is_erased(world, action):
    return (await world.get(action, ADMIN)).erased_at is not None


def tags(world, action):
    """The keys of `calls` that name it."""
    return [key for (key,) in world.sql("SELECT key FROM calls WHERE action_id = :a", a=action.id)]


async def everything(world):
    """All that is stored: every file in the state folder and, on PostgreSQL, a dump.

    Other processes read the files, for closing one here would drop SQLite's locks on it.
    """
    files = [one for one in world.gateway.config.state_folder.rglob("*") if one.is_file()]
    found = await asyncio.to_thread(subprocess.check_output, ["cat", *files])
    if url := os.environ.get("DRAFTGATE_DATABASE_URL"):
        schema = urlsplit(url).query.rpartition("%3D")[2]
        dump = [find_binaries() / "pg_dump", "--schema", schema, "--dbname", url]
        text = await asyncio.to_thread(subprocess.check_output, dump, text=True)
        cells = text.replace("\n", "\t").split("\t")
        # A dump spells bytes in hexadecimal, where no search for text would find anything.
        found += b"\n".join(
            bytes.fromhex(cell[3:]) if cell.startswith(r"\\x") else cell.encode() for cell in cells
        )
    return found
