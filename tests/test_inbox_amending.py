"""Changing an action's values in the inbox, over HTTP."""

from decimal import Decimal
from typing import Annotated, Any, Literal

import jsonschema_rs
import pytest
from controlled import at_rest, paid, refund, rules
from pydantic import BaseModel, Field
from visiting import buttons, form_with, listed, offers, words
from world import ADMIN, CLERK

from draftgate import Call, Sensitive, tool
from draftgate.errors import InvalidInput
from draftgate.web.fields import faults_of

MAY_LOWER = 'may_lower = ["amount"]'
AWKWARD = {
    "count": 2**70 + 1,
    "price": "0.10000000000000000000010",
    "ratio": 0.1,
    "body": "\r\nDear customer,\r\npay 10.\r\n",
    "mixed": "\na\r\nb\rc\u202e\u200b\t ⟨U+0041⟩ </textarea>&amp; ",
    "address": {"city": " Köln\u2028", "floor": None},
    "speed": "fast",
    "is_gift": True,
    "extra": {"a\nb": [1e300, 2**64, "1", "\u200b\r"]},
}


class Address(BaseModel):
    city: str = Field(description="Where it <goes>.")
    floor: int | None = None


def ship_tool(world):
    @tool
    async def ship(
        call: Call,
        count: int,
        price: Decimal,
        ratio: float,
        body: str,
        mixed: str,
        address: Address,
        speed: Literal["slow", "fast"],
        is_gift: bool = False,
        extra: Any = None,
        unsent: str = "default",
    ):
        await world.shop.write(call)

    return [ship]


@pytest.fixture
async def shipping(world):
    await world.restart("", ship_tool(world))
    return await world.propose("ship", AWKWARD)


async def amend(person, action, typed, **fields):
    return await person.submit(await person.open(action, "amend"), "amend", typed, **fields)


async def replacement(world, action):
    return await world.gateway.get(ADMIN, (await world.get(action)).replaced_by)


async def newest_input(world):
    [waiting] = (await world.gateway.actions(ADMIN, state="pending", limit=1)).items
    return waiting.input


async def test_finance_lowers_an_amount_and_approves_it(world, visit):
    await world.restart(rules(MAY_LOWER))
    action, person = await refund(world, 500), await visit("finance-1")
    assert offers(await person.open(action)) == ["amend"]
    form = await person.open(action, "amend")
    assert "You may lower amount, and change nothing else. Rule: finance" in words(form)
    assert "the tool sets it. It is now 500." in words(form)
    assert "The amount is in cents." in words(form)
    assert form.text.index('name="digest"') > form.text.rindex('name="field_')
    assert "Someone else must approve" in words(await (await visit("clerk")).open(action, "amend"))

    first, page = [
        await person.submit(form, "amend", {"amount": "300"}, note="Used.") for _ in "12"
    ]
    new = await replacement(world, action)
    assert first.url.path == page.url.path == f"/actions/{new.id}"
    assert "by finance-1 amount Before500 After300" in words(page) and "Used." in words(page)
    assert listed(page, "replaces")[0] == action.id and "The agent sent" not in words(page)
    old = await person.open(action)
    assert "new version by finance-1 amount Before500 After300" in words(old)
    assert (listed(old, "replaced-by")[0], buttons(old), paid(world)) == (new.id, [], [])

    await person.submit(page, "approve")
    assert paid(world) == [300]


async def test_whoever_raises_it_cannot_approve_and_each_step_names_its_editor(world, visit):
    await world.restart(rules(MAY_LOWER))
    action, one = await refund(world, 500), await visit("finance-1")
    page = await amend(one, action, {"amount": "900"})
    assert "more than you may approve yourself" in words(page) and buttons(page) == ["reject"]

    raised, two = await replacement(world, action), await visit("finance-2")
    assert "Your earlier change" in words(await one.open(raised, "amend"))
    page = await amend(two, raised, {"amount": "800"})
    assert "by finance-1, finance-2 amount Before500 After800" in words(page)
    assert "by finance-2 amount Before900 After800" in words(await two.open(raised))
    await two.submit(page, "approve")
    assert paid(world) == [800]


async def test_what_is_left_untouched_stays_exactly_as_it_was(world, shipping, visit):
    page = await amend(await visit("clerk"), shipping, {"speed": '"slow"'})
    assert await newest_input(world) == AWKWARD | {"speed": "slow"}
    approver = await visit("finance-1")
    await approver.submit(await approver.get(page.url), "approve")
    assert [write.params for write in world.shop.writes] == [shipping.params | {"speed": "slow"}]


async def test_an_edit_keeps_the_rest_of_its_own_field(world, shipping, visit):
    person = await visit("finance-1")
    page = await person.open(shipping, "amend")
    shown = form_with(page, "amend")
    assert not set("\r\u202e\u200b\u2028") & set(page.text) and "it &lt;goes&gt;" in page.text
    typed = {
        "count": str(2**70 + 3),
        "price": shown["price"] + "7",
        "body": shown["body"].replace("10.", "9.\nBye"),
        "mixed": shown["mixed"] + "!",
        "address.floor": " 3 ",
        "is_gift": "",
        "extra as JSON": shown["extra as JSON"].replace('"1"', '"2"'),
        "unsent": "sent",
    }
    await person.submit(page, "amend", typed)
    assert await newest_input(world) == {
        "count": 2**70 + 3,
        "price": "0.100000000000000000000107",
        "ratio": 0.1,
        "body": "\r\nDear customer,\r\npay 9.\r\nBye\r\n",
        "mixed": AWKWARD["mixed"] + "!",
        "address": {"city": " Köln\u2028", "floor": 3},
        "speed": "fast",
        "extra": {"a\nb": [1e300, 2**64, "2", "\u200b\r"]},
        "unsent": "sent",
    }


@pytest.mark.parametrize(
    ("label", "typed", "said"),
    [
        ("count", '1,000"><b>', "count: Write a number"),
        ("count", "1.5", "count: Write a whole number"),
        ("count", "", "count: This needs a value"),
        ("ratio", "0.1234567890123456789012", "ratio: This number would be rounded"),
        ("price", "ten", "price: Write a number"),
        ("address.floor", "true story", "address.floor: Write a number"),
        ("extra as JSON", '{"a": 1, "a": 2}', "extra: This is not valid JSON"),
        ("mixed", "⟨U+FFFFFF⟩", "mixed: One ⟨U+…⟩ here is not a character"),
        ("mixed", "⟨U+D800⟩", "mixed: Text may not contain U+D800"),
    ],
)
async def test_an_error_names_its_field_and_keeps_all_that_was_typed(
    world, shipping, visit, label, typed, said
):
    others = {"body": "\nNew", "speed": '"slow"', "Why? (optional)": "Mine."}
    page = await amend(await visit("finance-1"), shipping, others | {label: typed})
    assert (page.status_code, page.text.count('aria-invalid="true"')) == (422, 1)
    assert said in words(page).replace("⟨U+27E8⟩", "⟨")
    kept = form_with(page, "amend")
    assert {name: kept[name] for name in (*others, label)} == others | {label: typed}
    assert (await world.get(shipping)).state == "pending"


async def test_a_value_beyond_its_limit_gets_plain_words_in_either_language(world, visit):
    @tool
    async def order(
        a: Annotated[int, Field(ge=1)],
        b: Annotated[int, Field(le=9)],
        c: Annotated[int, Field(gt=0)],
        d: Annotated[int, Field(lt=10)],
        e: Annotated[str, Field(max_length=2)],
    ): ...

    await world.restart("", [order])
    action = await world.propose("order", dict.fromkeys("abcd", 5) | {"e": "x"})
    person, typed = await visit("finance-1"), {"a": "0", "b": "10", "c": "0", "d": "10", "e": "xyz"}
    assert (
        "a: Write 1 or more b: Write 9 or less c: Write more than 0 d: Write less than 10 "
        "e: Too long"
    ) in words(await amend(person, action, typed))
    person.http.headers["accept-language"] = "zh-CN"
    assert "a: 不能小于 1 b: 不能大于 9" in words(await amend(person, action, typed))


@pytest.mark.parametrize(
    ("schema", "value", "said"),
    [
        ({"type": "integer"}, 1.5, "Write a whole number"),
        ({"type": "number"}, "ten", "Write a number, such as 1250 or 12.5"),
        ({"minimum": 1}, 0, "Write 1 or more"),
        ({"maximum": 9}, 10, "Write 9 or less"),
        ({"exclusiveMinimum": 0}, 0, "Write more than 0"),
        ({"exclusiveMaximum": 10}, 10, "Write less than 10"),
        ({"maxLength": 2}, "xyz", "Too long: the most characters it may have is 2"),
        ({"required": ["to"]}, {}, "A value is needed for to"),
    ],
)
def test_an_upstreams_schema_gets_the_same_words(schema, value, said):
    [fault] = jsonschema_rs.validator_for(schema).iter_errors(value)
    assert faults_of(InvalidInput.at("input", fault.message), []) == [(None, said)]


@pytest.mark.parametrize("mishap", ["signed out", "expired", "replaced"])
async def test_a_form_that_comes_too_late_hands_back_its_changes_but_no_secret(
    world, visit, mishap
):
    @tool
    async def invite(to: str, body: str, pin: Sensitive[str], spare: Sensitive[str] | None = None):
        pass

    await world.restart("", [invite])
    action = await world.propose("invite", {"to": "a\nb", "body": "Hello", "pin": "dummy-old"})
    person = await visit("finance-1")
    form = await person.open(action, "amend")
    if mishap == "signed out":
        person.http.cookies.clear()
    elif mishap == "expired":
        world.clock.advance(hours=1)
    else:
        await world.gateway.amend(
            CLERK, action.id, action.input | {"to": "c"}, digest=action.digest
        )
    typed = {"body": "Dear\n</textarea>", "pin": "dummy-new", "spare": "dummy-spare"}
    page = await person.submit(form, "amend", typed)
    assert "Your changes were not saved body Dear </textarea>" in words(page)
    assert page.text.count(" readonly>") == 1 and "dummy-" not in page.text


async def test_a_text_is_emptied_or_left_out_and_a_huge_one_stays(world, visit):
    person, huge = await visit("finance-1"), "é" * 300_000
    action = await world.propose("mail.send", {"to": "a", "body": "Hello"})
    await amend(person, action, {"body": ""})
    assert await newest_input(world) == {"to": "a", "body": ""}

    action = await world.propose("mail.send", {"to": "b", "body": "💶" * 40_000, "extra": huge})
    assert "extra There is no room to edit" in words(await person.open(action, "amend"))
    await amend(person, action, {"Leave out body": "on"})
    assert await newest_input(world) == {"to": "b", "extra": huge}


async def test_refusals_leave_the_action_as_it_was(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    form = await person.open(action, "amend")
    for typed, fields, status, said in [
        ({}, {}, 422, "No value was changed"),
        ({"order_id": "<none>"}, {}, 422, "There is no order <NONE>"),
        ({"amount": "900"}, {"token": ""}, 403, "another sign-in"),
        ({"amount": "900"}, {"digest": "sha256:0"}, 409, "out of date"),
        ({"amount": "900"}, {"field_0": "1"}, 422, "The tool changed"),
    ]:
        page = await person.submit(form, "amend", typed, **fields)
        assert page.status_code == status and said in words(page)
    auditor = await visit("auditor")
    assert (await auditor.open(action, "amend")).url.path == f"/actions/{action.id}"
    assert (await (await visit("intern")).open(action, "amend")).status_code == 404
    assert ((await at_rest(world, action)).state, paid(world)) == ("pending", [])

    await amend(await visit("finance-2"), action, {"amount": "800"})
    late = await person.submit(form, "amend", {"amount": "900"}, note="Mine.")
    assert "Already replaced" in words(late) and "Mine." in words(late)


async def test_a_sensitive_value_is_not_in_the_form_and_still_reaches_the_tool(world, visit):
    @tool
    async def set_password(user: str, password: Sensitive[str]):
        world.shop.writes.append((user, password))

    await world.restart("", [set_password])
    action = await world.propose("set_password", {"user": "a", "password": "dummy-value"})
    clerk, approver = await visit("clerk"), await visit("finance-1")
    form = await clerk.open(action, "amend")
    page = await clerk.submit(form, "amend", {"user": "b"})
    assert "dummy-value" not in form.text + page.text
    await approver.submit(await approver.get(page.url), "approve")
    assert world.shop.writes == [("b", "dummy-value")]
