"""An auditor who has only an order number, and files that came by mail."""

import asyncio
import csv
import io
import json
import os
import subprocess
import textwrap
from itertools import count

import pytest
from audited import head, keys, record, run, saved, verify
from manual import blocks
from terminal import HIDDEN, TRICKS
from world import AUDITOR, FINANCE_2

from draftgate import Draft, errors, tool
from draftgate.audit import bundling
from draftgate.audit.verdicts import judge
from draftgate.store import entries


async def refund(world, order_id, amount):
    world.shop.orders.setdefault(order_id, next(iter(world.shop.orders.values())))
    return await world.propose("refund", {"order_id": order_id, "amount": amount})


@pytest.fixture
async def order(world):
    """ORDER-2's actions, among those of an order whose number begins the same."""
    await world.refund()
    first = await world.approve(await refund(world, "ORDER-2", 5000))
    await world.approve(await refund(world, "ORDER-20", 5000))
    rejected = await world.gateway.reject(FINANCE_2, (await refund(world, "ORDER-2", 4000)).id)
    return [first, rejected, await world.approve(await refund(world, "ORDER-2", 3000))]


async def about(world, word):
    verdict = judge(await world.gateway.receipts(AUDITOR, word), await keys(world))
    return [one.proves["action_id"] for one in verdict.receipts], verdict.bundle


@pytest.mark.slow
async def test_the_walk_through_runs(world, order, tmp_path_factory):
    operator, online, offline = blocks("auditors", "sh")
    desk = tmp_path_factory.mktemp("desk")
    await run(world, "audit", "key")
    bare = {name: one for name, one in os.environ.items() if not name.startswith("DRAFTGATE_")}

    async def shell(script, folder, env):
        command = ["bash", "-e", "-c", script]
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    await shell(f"{operator}mv token log.key checkpoints {desk}", world.folder, os.environ)
    async with world.served() as url:
        listed = await shell(online, desk, bare | {"DRAFTGATE_URL": url})
    assert all(action.id in listed for action in order)
    said = await shell(offline, desk, bare)
    assert said.startswith("Verified") and "That no other of its 5 actions names it" in said
    assert [one for one in blocks("auditors", "text")[0].split("…") if one not in said] == []
    assert "The operator runs this" in await shell("! draftgate audit key 2>&1", desk, bare)


async def test_nothing_in_a_bundle_can_be_changed_or_left_out(world, order):
    file = await saved(world, "bundle", "receipt", "create", "--about", "order-2")
    whole, trusted = json.loads(file.read_text()), await keys(world)
    verdict = judge(file.read_bytes(), trusted)
    assert [one.proves["action_id"] for one in verdict.receipts] == [one.id for one in order]

    receipts = whole["receipts"]
    forged = [
        whole | {"receipts": receipts[:2]},
        whole | {"receipts": [*receipts[:2], receipts[2] | {"result": "1"}]},
        whole | {"about": "ORDER-3"},
        whole | {"erased": 1},
        whole | {"as_of": "2031-01-01T00:00:00Z"},
    ]
    for one in forged:
        file.write_text(json.dumps(one))
        done = await run(world, "receipt", "verify", file, "--key", trusted[0])
        assert done.exit_code == 1 and done.stdout.startswith("FAILED       Do not rely on")
        assert "Refund" not in done.stdout


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM actions WHERE id = :id",
        "UPDATE actions SET terms = progress WHERE id = :id",
        "DELETE FROM events WHERE action_id = :id",
    ],
)
async def test_an_action_cannot_be_hidden_from_a_bundle(world, order, statement):
    await world.gateway.seal()
    world.sql(statement, id=order[-1].id)
    with pytest.raises(errors.RecordAltered):
        await about(world, "ORDER-2")


async def test_a_bundle_counts_what_was_erased_and_is_bounded(world, order, monkeypatch):
    await run(world, "erase", "--action", order[0].id, "--yes")
    file = await saved(world, "bundle", "receipt", "create", "--about", "ORDER-2")
    done = await run(world, "receipt", "verify", file, "--key", (await keys(world))[0])
    assert "ORDER-2 has 2 actions" in done.stdout and "1 erased action" in done.stdout
    assert "replacements and undos" in done.stdout and "restore from a backup" in done.stdout
    monkeypatch.setattr(bundling, "MOST_RECEIPTS", 1)
    with pytest.raises(errors.InvalidInput, match="over 1 receipts"):
        await about(world, "ORDER-2")


async def test_a_bundle_never_tells_a_sensitive_value(lone):
    @tool(sensitive=["password"])
    def reset(account: str, password: str):
        return "done"

    await lone.restart("", [reset])
    action = await lone.propose("reset", {"account": f"A-1 {TRICKS}", "password": "dummy-secret"})
    assert (await about(lone, "A-1"))[0] == [action.id]
    with pytest.raises(errors.NotFound):
        await about(lone, "dummy-secret")
    file = await saved(lone, "bundle", "receipt", "create", "--about", "\u202e\u200b")
    done = await run(lone, "receipt", "verify", file, "--key", (await keys(lone))[0])
    assert done.exit_code == 0 and not HIDDEN.search(done.stdout)


async def test_a_bundle_finds_an_order_in_the_input_or_as_a_key(lone):
    @tool(sensitive=["pin"])
    def pay(charge: str, shares: dict[str, int]):
        return "done"

    @pay.draft
    def draft(order_id: str, pin: str):
        return Draft(params={"charge": "ch_1", "shares": {"B-2": 5}}, summary="Pay a charge")

    await lone.restart("", [pay])
    action = await lone.propose("pay", {"order_id": "A-1", "pin": "dummy-secret"})
    for word in ("A-1", "B-2"):
        assert (await about(lone, word))[0] == [action.id]
    with pytest.raises(errors.NotFound):
        await about(lone, "dummy-secret")


async def test_a_run_of_accents_does_not_hang_a_bundle(lone):
    marks = "\u0301" * 200_000 + "\u0316\uff9e" * 100_000  # ordering these would take minutes
    action = await lone.propose("mail.send", {"to": f"a{marks} Cafe\u0301"})
    assert (await about(lone, "CAF\u00c9"))[0] == [action.id]


async def test_a_mistaken_filter_gives_no_file(world, order):
    file = world.folder / "nothing"
    for words in (
        *(("audit", "export", f"--{name}", "ORDER-2") for name in ("run", "action", "tool")),
        ("audit", "export", "--run", "ORDER-2", "--format", "csv"),
        ("audit", "export", "--since", "2040-01-01"),
        ("receipt", "create", "--about", "ORDER-3"),
        ("receipt", "create", "ORDER-2"),
    ):
        with pytest.raises(errors.NotFound, match=r"--search|--about"):
            await run(world, *words, "-o", file)
        assert not file.exists()
    with pytest.raises(errors.DraftgateError, match="no log"):
        await run(world, "receipt", "create", "--about", "ORDER-2", "--tenant", "nobody")
    assert world.sql("SELECT * FROM heads WHERE tenant = 'nobody'") == []


async def test_a_slip_is_not_called_tampering(lone):
    action = await lone.approve(await lone.refund())
    key = await saved(lone, "key", "audit", "key")
    kept = await saved(lone, "kept", "audit", "checkpoint")
    log = await saved(lone, "log", "audit", "export")
    sheet = await saved(lone, "sheet", "audit", "export", "--format", "csv")
    receipt = await saved(lone, "receipt", "receipt", "create", action.id)
    assert all(one.read_bytes().isascii() for one in (key, kept, log, receipt))
    note, numbers = (await head(lone)).checkpoint, count()

    def mailed(text, encoding="utf-8"):
        (file := lone.folder / f"mailed-{next(numbers)}").write_text(text, encoding)
        return file

    def wrapped(text):
        return mailed("\n".join(textwrap.fill(line, 76) for line in text.split("\n")))

    def audit(file=log, key=key, kept=kept):
        return ("audit", "verify", file, "--key", key, "--checkpoint", kept)

    for words, cause in (
        (audit(receipt), "Check it with `draftgate receipt verify`"),
        (audit(sheet), "a spreadsheet"),
        (audit(mailed("")), "It is empty"),
        (audit(mailed(log.read_text()[:3000])), "It stops after event"),
        (audit(mailed("\n".join(log.read_text().split("\n")[:4]))), "It stops after event 3 of"),
        (audit(wrapped(log.read_text())), "as an attachment"),
        (audit(key=wrapped(key.read_text())), "as an attachment"),
        (audit(key=lone.folder / "log.ky"), "log.ky cannot be read"),
        (audit(kept=wrapped(kept.read_text())), "as an attachment"),
        (audit(kept=wrapped(note)), "as an attachment"),
        (audit(kept=mailed(note, "cp1252")), "as an attachment"),
        (audit(kept=mailed(kept.read_text()[:90])), "It holds no checkpoint"),
        (audit(kept=mailed(kept.read_text() + log.read_text()[:90])), "Checkpoint 2 of 2"),
        (audit(kept=log), "agrees with itself"),
        (("receipt", "verify", log, "--key", key), "Check it with `draftgate audit verify`"),
        (("receipt", "verify", key, "--key", receipt), "It is a receipt"),
        (("receipt", "verify", wrapped(receipt.read_text()), "--key", key), "as an attachment"),
    ):
        done = await run(lone, *words)
        assert (done.exit_code, done.stdout) == (2, "") and cause in done.stderr, cause
    letter = mailed(f"Here is the key:\n\n{key.read_text()}\nRegards")
    assert await verify(lone, *audit(key=letter, kept=receipt)[2:]) == (0, [])


async def test_a_checkpoint_that_a_crash_cut_short_is_left_out(lone):
    line = (kept := await saved(lone, "kept", "audit", "checkpoint")).read_text()
    for cut in (line[:5], line[:120], line[:120] + "\0" * 9):
        for text in (line + cut, f"{cut}\n{line}"):
            kept.write_text(text)
            done = await run(lone, "audit", "verify", "--checkpoint", kept)
            assert done.exit_code == 0 and "agrees with 1 kept" in done.stdout
            assert "was cut short" in done.stderr


async def test_a_file_of_another_tenants_checkpoints_is_not_passed_over(lone):
    action = await lone.refund()
    await lone.gateway.people.add("someone", [], tenant="acme")
    other = await saved(lone, "other", "audit", "checkpoint", "--tenant", "acme")
    receipt = await saved(lone, "receipt", "receipt", "create", action.id)
    log, key = await saved(lone, "log", "audit", "export"), (await keys(lone))[0]
    kept = ("--checkpoint", other, "--checkpoint", receipt)
    done = await run(lone, "audit", "verify", log, "--key", key, *kept)
    assert done.exit_code == 2 and f"{other} are all of other tenants" in done.stderr


async def test_a_receipt_shows_that_an_export_is_older(lone):
    action = await lone.refund()
    log, key = await saved(lone, "log", "audit", "export"), (await keys(lone))[0]
    await lone.approve(action)
    receipt = await saved(lone, "receipt", "receipt", "create", action.id)
    status, [(code, _)] = await verify(lone, log, "--key", key, "--checkpoint", receipt)
    assert (status, code) == (1, "truncated")


async def test_each_receipt_opens_with_its_verdict_and_one_that_fails_comes_first(world, order):
    good, rejected = [await saved(world, one.id, "receipt", "create", one.id) for one in order[:2]]
    key = ("--key", (await keys(world))[0])
    said = (await run(world, "receipt", "verify", rejected, *key)).stdout
    assert said.startswith("Verified     A person rejected it. It did not run.")
    assert "Other actions on order:ORDER-2" in said and "Confirmed" not in said
    assert "Who decided without a passkey" in said and "Who holds each name" in said
    rejected.write_text(rejected.read_text().replace("4000", "400"))
    done = await run(world, "receipt", "verify", good, rejected, *key)
    assert done.exit_code == 1 and done.stdout.startswith(f"FAILED       Do not rely on {rejected}")
    assert "It ran, and the target system confirmed it." in done.stdout


async def test_a_spreadsheet_can_be_summed_and_the_inbox_has_each_file(world, order, visit):
    await world.propose("mail.send", {"to": "=1+1", "extra": -5})
    await run(world, "audit", "export", "--since", "3000d", "-o", file := world.folder / "all.CSV")
    rows = [*csv.DictReader(io.StringIO(file.read_text("utf-8-sig")))]
    paid = [
        one for one in rows if (one["state"], one["params.order_id"]) == ("completed", "ORDER-2")
    ]
    assert sum(int(one["params.amount"]) for one in paid) == 8000
    assert (rows[-1]["params.to"], rows[-1]["params.extra"]) == ("'=1+1", "-5")

    person = await visit("auditor")
    assert "/downloads/receipts" in (await person.get("/insight")).text
    assert (await person.get("/downloads/export?format=csv")).content == file.read_bytes()
    assert (await person.get("/downloads/receipts?about=ORDER-2")).json()["searched"] == 6
    nothing = await person.get("/downloads/receipts?about=ORDER-3")
    assert nothing.status_code == 404 and "No action names that" in nothing.text


async def test_a_long_log_comes_in_parts_and_is_not_vouched_for_if_damaged(lone):
    await record(lone, 2 * entries.PAGE)
    parts = [part async for part in await lone.gateway.export(AUDITOR, "jsonl")]
    (file := lone.folder / "log").write_bytes(b"".join(parts))
    key = ("--key", (await keys(lone))[0])
    assert len(parts) > 3 and await verify(lone, file, *key) == (0, [])

    lone.sql("UPDATE events SET actor = 'x' WHERE seq = 900")
    with file.open("wb") as out, pytest.raises(errors.RecordAltered):
        async for part in await lone.gateway.export(AUDITOR, "jsonl"):
            out.write(part)
    assert await verify(lone, file, *key) == (1, [("bad_event", 900)])


async def test_an_action_is_found_by_words_a_state_or_the_start_of_its_id(world, order):
    first, rejected, _ = order
    for named in (rejected.id, rejected.id[:20]):
        story = json.loads((await run(world, "audit", "show", named, "--json")).stdout)
        assert [one["action_id"] for one in story["chapters"]] == [rejected.id]
    with pytest.raises(errors.InvalidInput, match="Several"):
        await run(world, "audit", "show", first.id[:5])

    async with world.served() as url:
        there = (
            "--json",
            "--url",
            url,
            "--token",
            await world.gateway.tokens.for_person("auditor"),
        )
        done = await run(world, "list", "--search", "order-2", "--state", "Rejected", *there)
        assert [one["id"] for one in json.loads(done.stdout)["items"]] == [rejected.id]
        assert (
            json.loads((await run(world, "show", first.id[:20], *there)).stdout)["id"] == first.id
        )
        with pytest.raises(errors.InvalidInput, match="Several"):
            await run(world, "show", first.id[:5], *there)
