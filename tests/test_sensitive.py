"""A sensitive value reaches the tool, and nobody who only reads about the action."""

import logging
from dataclasses import asdict
from typing import Annotated

import pytest
from controlled import amend, at_rest, refused
from pydantic import BaseModel
from world import ADMIN, AGENT, AUDITOR, CLERK, FINANCE_1

from draftgate import Change, Draft, Refused, Sensitive, errors, tool
from draftgate.core.masking import Masks
from draftgate.states import MASK
from draftgate.testing import check_tool

SECRET, OLD = 'dummy "s3cret" ü', "old-dummy-value"
INPUT = {"user": "u-1", "password": SECRET}
RULE = '[[rules]]\nname = "r"\ntools = ["*"]\ndecision = "review"\ngrants = true\n'


def has_secret(*shown):
    return "s3cret" in repr(shown) or OLD in repr(shown)


@pytest.fixture
async def written(world):
    written = []

    @tool(version="1")
    def set_password(user: str, password: Sensitive[str]):
        written.append((user, password))
        if user == "broken":
            raise RuntimeError(f"no {password}")
        return {"echo": f"set to {password}"}

    @set_password.draft
    def draft(user: str, password: Sensitive[str]):
        if user == "nobody":
            raise Refused(f"{password!r} is not for {user}")
        return Draft(
            {"user": user, "password": password},
            summary=f"Set the password of {user} to {password}",
            scope=[f"password:{password}"],
            state={"password": OLD},
            facts={"was": OLD, password: 1},
            changes=[Change("password", OLD, password), Change("env", f"P={OLD}", f"P={password}")],
        )

    @set_password.undo
    def restore(user: str):
        written.append((user, OLD))

    await world.restart(RULE, [set_password])
    return written


async def test_the_tool_gets_it_and_no_view_error_event_or_log_has_it(world, written, caplog):
    caplog.set_level(logging.INFO)
    gateway = world.gateway
    action = await world.propose("set_password", INPUT, rationale=f"Use {SECRET}", call_id="1")
    assert (action.params, action.masked) == ({"user": "u-1", "password": MASK}, ["password"])
    assert (await world.get(action, FINANCE_1)).summary == f"Set the password of u-1 to {MASK}"
    other = INPUT | {"password": f"{SECRET}!"}
    seen = [
        await gateway.preview(FINANCE_1, "set_password", INPUT),
        await refused(
            errors.DraftRefused, world.propose("set_password", INPUT | {"user": "nobody"})
        ),
        vars(
            await refused(
                errors.ApprovalMismatch,
                world.propose("set_password", other, run_id=action.run_id, call_id="1"),
            )
        ),
        await gateway.grant(
            FINANCE_1, action.id, digest=action.digest, uses=1, lasts="1h", note=SECRET
        ),
    ]
    await at_rest(world, action)
    assert written == [("u-1", SECRET)]
    seen.append(await gateway.undo(CLERK, action.id))
    broken = await world.propose("set_password", INPUT | {"user": "broken"})
    assert (await world.approve(broken)).state == "unknown"
    await gateway.resolve(ADMIN, broken.id, outcome="did_not_happen", note=f"No {SECRET}")
    for reader in (CLERK, FINANCE_1, AUDITOR, ADMIN):
        seen += [await gateway.actions(reader), await gateway.grants(reader)]
    assert not has_secret(seen, world.sql("SELECT * FROM events"), caplog.text)

    for_agent = asdict(await world.get(action))
    assert for_agent.pop("result") == {"echo": f"set to {SECRET}"}
    assert not has_secret(for_agent)


async def test_only_an_approver_reveals_it_and_each_time_is_recorded(world, written):
    action = await world.propose("set_password", INPUT)
    for caller in (AGENT, CLERK, AUDITOR, ADMIN):
        await refused(errors.Forbidden, world.gateway.reveal(caller, action.id))
    for _ in range(2):
        assert (await world.gateway.reveal(FINANCE_1, action.id)).params == INPUT
    assert (await world.story(action))[2:] == ["reveal_refused"] * 4 + ["revealed"] * 2
    assert not has_secret(await world.get(action, FINANCE_1))
    await world.approve(action)
    await refused(errors.AlreadyDecided, world.gateway.reveal(FINANCE_1, action.id))


async def test_an_agent_cannot_hide_another_parameter_behind_it(world, written):
    action = await world.propose("set_password", {"user": "the-root-user", "password": "root"})
    shown = await world.get(action, FINANCE_1)
    assert (shown.params["user"], shown.must_reveal) == (f"the-{MASK}-user", ["user"])
    await refused(errors.RevealRequired, world.approve(action))
    granting = world.gateway.grant(FINANCE_1, action.id, digest=action.digest, uses=1, lasts="1h")
    await refused(errors.RevealRequired, granting)
    assert written == []
    await world.gateway.reveal(FINANCE_1, action.id)
    await world.approve(action)
    assert written == [("the-root-user", "root")]


async def test_input_copied_from_a_masked_view_keeps_the_value(world, written):
    action = await world.propose("set_password", INPUT, execute="manual")

    await refused(
        errors.InvalidInput, amend(world, action, password=f"{MASK}x"), "part of it is masked"
    )
    new = await amend(world, action, CLERK, user="u-2")
    assert (await amend(world, action, CLERK, user="u-2")).id == new.id
    await world.approve(new)
    await world.execute(new)
    assert written == [("u-2", SECRET)]


async def test_a_search_does_not_find_it(world, written):
    action = await world.propose("set_password", INPUT)
    for words, found in [("u-1", [action.id]), ("s3cret", [])]:
        assert [one.id for one in (await world.gateway.actions(ADMIN, search=words)).items] == found


async def test_nor_does_where_a_search_stops_tell_a_right_guess(world, written, monkeypatch):
    monkeypatch.setattr("draftgate.gateway.listing._MOST_PASSED_OVER", 0)
    await world.propose("set_password", INPUT)
    right, wrong = [await world.gateway.actions(ADMIN, search=one) for one in ("s3cret", "s4cret")]
    assert right == wrong


async def test_another_value_is_another_action(world, written):
    first, second = [
        await world.propose("set_password", INPUT | {"password": one}, run_id="run")
        for one in (SECRET, "another-dummy")
    ]
    assert first.params == second.params and first.digest != second.digest
    stale = world.gateway.approve(FINANCE_1, second.id, digest=first.digest)
    await refused(errors.ApprovalMismatch, stale)


class Card(BaseModel):
    holder: str
    number: Sensitive[int]


@tool(version="1", sensitive="memo")
def pay(card: Card, codes: list[Sensitive[str]], memo: str, iban: str, pin: Sensitive[str] | None):
    pass


async def test_fields_are_marked_at_any_depth_or_by_the_config(lone):
    await lone.restart('[tool.pay]\nsensitive = ["iban"]', [pay])
    card = {"holder": "A", "number": 4242}
    input = {"card": card, "codes": ["x1"], "memo": "m", "iban": "i", "pin": None}
    assert (await lone.propose("pay", input)).params == {
        "card": {"holder": "A", "number": MASK},
        **dict.fromkeys(["codes", "memo", "iban"], MASK),
        "pin": None,
    }
    many = input | {"codes": [str(number) for number in range(1000)]}
    await refused(errors.InvalidInput, lone.propose("pay", many), "over 100 sensitive")
    with pytest.raises(errors.ConfigError, match=r"no field 'ibna'. Did you mean 'iban'"):
        lone.node('[tool.pay]\nsensitive = ["ibna"]', [pay])


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("123", "CVV 123 for order 41234", f"CVV {MASK} for order 41234"),
        ("123", "安全码是123号", f"安全码是{MASK}号"),
        (12000, "Pay 12,000 or 12000", f"Pay {MASK} or {MASK}"),
        ("a b/c", "?p=a+b%2Fc&q=a%20b%2Fc", f"?p={MASK}&q={MASK}"),
        ("two\nlines", '{"p": "two\\nlines"}', f'{{"p": "{MASK}"}}'),
        (" ", "a b", "a b"),
    ],
)
def test_it_is_masked_as_a_tool_would_write_it(secret, text, shown):
    assert Masks(["p"], {"p": secret}).text(text) == shown


@tool(version="1")
def settle(invoice: str, code: Annotated[str, Sensitive], files: dict[str, str]):
    pass


@settle.draft
def draft_settle(invoice: str, code: Annotated[str, Sensitive], files: dict[str, str]):
    return Draft(
        {"invoice": invoice, "code": code, "files": files},
        summary="Pay 90,000 EUR",
        sends_to=["payee@example.com"],
        changes=[Change("account", "old-account", "new-account")],
    )


@pytest.mark.parametrize(
    ("code", "files", "hidden"),
    [
        ("dummy", {}, []),
        ("payee@example.com", {}, ["sends_to"]),
        ("0,000", {}, ["summary"]),
        ("old-account", {}, ["changes"]),
        ("dummy", {"code": "anything at all"}, ["files"]),
    ],
)
async def test_nor_what_the_draft_looked_up(lone, code, files, hidden):
    await lone.restart(RULE, [settle])
    action = await lone.propose("settle", {"invoice": "I-7", "code": code, "files": files})
    assert (await lone.get(action, FINANCE_1)).must_reveal == hidden


async def test_the_masks_do_not_tell_an_agent_which_guess_is_the_targets_secret(lone):
    @tool(version="1")
    def set_pin(pin: Sensitive[str], memo: str):
        pass

    @set_pin.draft
    def draft(pin: Sensitive[str], memo: str):
        return Draft({"pin": pin, "memo": memo}, memo, changes=[Change("pin", "7391", pin)])

    await lone.restart(RULE, [set_pin])
    input = {"pin": "dummy", "memo": "7390 7391 7392"}
    action = await lone.propose("set_pin", input, rationale=input["memo"])
    assert action.input["memo"] == action.rationale == input["memo"]
    for view in (action, await lone.gateway.preview(AGENT, "set_pin", input)):
        assert (view.params["memo"], view.summary) == (input["memo"], MASK)


async def test_an_amendment_keeps_the_replaced_value_masked(lone):
    @tool(version="1")
    def connect(address: str):
        pass

    @connect.draft
    def draft(password: Sensitive[str]):
        return Draft({"address": f"db://app:{password}@host"})

    await lone.restart(RULE, [connect])
    action = await lone.propose("connect", {"password": OLD}, rationale=f"Use {OLD}")
    for password in ("second-dummy", "third-dummy"):
        action = await amend(lone, action, password=password)
    assert "dummy" not in repr(action)


def test_a_sign_off_report_masks_its_sample(tmp_path):
    done = []

    @tool(version="1")
    def set_password(user: str, password: Sensitive[str]):
        done.append(user)

    check_tool(set_password, INPUT, count=lambda: len(done), report=tmp_path / "report.md")
    assert "u-1" in (report := (tmp_path / "report.md").read_text()) and not has_secret(report)
