"""Rules: what stops the load, and what they decide."""

import json
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import permutations
from typing import Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, computed_field

from draftgate import Config, Draft, Proposal, tool
from draftgate.canonical import plain
from draftgate.core.numbers import ForRules
from draftgate.core.people import Principal
from draftgate.errors import ConfigError, InvalidInput
from draftgate.tools.catalog import Catalog

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)


class Line(BaseModel):
    sku: str
    price: Decimal
    currency: Literal["EUR", "USD"] = "EUR"
    weight: int | float = 0


@tool
def pay(
    amount: int, to: str = "x", lines: list[Line] = (), at: datetime | None = None, memo=None
): ...


@tool
def mail(to: str): ...


@mail.draft
def draft_mail(to: str):
    return Draft({"to": to}, scope=["outbox"], facts={"limit": Decimal("9.5"), "home": "Secret St"})


@tool(effect="read")
def look(): ...


def rule(when=None, decision="review", tools=("pay",), name="r", **more):
    keys = {"name": name, "tools": tools, "when": when, "decision": decision, **more}
    lines = (f"{key} = {json.dumps(value)}" for key, value in keys.items() if value is not None)
    return "\n".join(["[[rules]]", *lines, ""])


def load(text, tools=(pay, mail, look)):
    return Catalog(Config.parse(text, "/etc/gate/draftgate.toml"), tools)


async def judge(text, input, name="pay", tools=(pay, mail, look)):
    served = load(text, tools).find("default", name)
    draft = await served.tool.draft(input, Proposal("default", "clerk", "bot", "run", NOW))
    return served.policy.judge(
        draft, "default", Principal("clerk", "person", ("staff",)), "bot", NOW
    )


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        (rule(decision="reveiw"), "Did you mean 'review'?"),
        (rule(decision="Deny"), "Did you mean 'deny'?"),
        (rule(aprovers=["finance"]), "unknown key 'aprovers'. Did you mean 'approvers'?"),
        (rule(approvers="finance"), "must be a list, as in ['finance']"),
        (rule(approvers=["Finance"]), "write 'finance'"),
        (rule(approvers=[]), "at least 1"),
        (rule(quorum="2"), "quorum: Input should be a valid integer"),
        (rule(quorum=0), "greater than or equal to 1"),
        (rule(approvers=["requester"], quorum=2), "Add a role"),
        (rule(decision="allow", approvers=["finance"]), 'set decision = "review"'),
        (rule(expires_in=600), 'like "30s"'),
        (rule(tools=["pya"]), "Did you mean 'pay'?"),
        (rule(tools=["pay.*"]), "no tool matches 'pay.*'"),
        (rule("params.ammount > 1"), "pay has no params.ammount. Did you mean 'amount'?"),
        (rule("params['ammount'] > 1"), "Did you mean 'amount'?"),
        (rule("has(params.ammount)"), "Did you mean 'amount'?"),
        (rule("params.lines.exists(l, l.prise > 1)"), "Did you mean 'price'?"),
        (rule("params.lines[0].prise > 1"), "Did you mean 'price'?"),
        (rule("params.amount.cents > 1"), "has no params.amount.cents"),
        (rule("'x' in requester.role"), "Did you mean 'roles'?"),
        (rule("facts.owner == 'x'"), "pay has no facts.owner"),
        (rule("amount > 1"), "Did you mean 'params.amount'?"),
        (rule("parms.amount > 1"), "Did you mean 'params'?"),
        (rule("params.amount > '100'"), "Write numbers without quotes"),
        (rule("params.amount == '100'"), "does not apply to (int, string)"),
        (rule("params.amount in ['1']"), "does not apply to (int, list(string))"),
        (rule("params.amount > 1.5 && params.to == 5"), "does not apply to (string, int)"),
        (rule("params.lines.all(l, l.price == '5')"), "does not apply to (double, string)"),
        (rule("params.lines[0].price * 2 > 1"), "as in 2.0"),
        (rule("params.at > now"), "write timestamp(x)"),
        (rule("params.amount"), "must give true or false"),
        (rule("params.amount >"), "Syntax error"),
        (rule("params.amount > 1 and true"), "&&"),
        (rule("'ammount' in params"), "Did you mean 'amount'?"),
        (rule("params.lines.all(l, l.currency == 'EURO')"), "Did you mean 'EUR'?"),
        (rule("params.lines[0].currency in ['EUR', 'usd']"), "Did you mean 'USD'?"),
        (rule("params.lines[0].weight == '5'"), "weight can never be '5'"),
        (rule("// why\nparams.lines[0].currency == 'EURO' // so"), "Did you mean 'EUR'?"),
        (rule("has(params.lines) && params.lines[0].currency == 'EURO'", tools=["*"]), "'EUR'?"),
        (rule("!('Finance' in requester.roles)"), "Did you mean 'finance'?"),
        (rule("tool == 'pya'"), "Did you mean 'pay'?"),
        (rule(""), "Syntax error"),
        (rule("params.amount > 1", tools=["*"]), "start with `has(params.amount) &&`"),
    ],
)
def test_a_faulty_rule_stops_the_load_with_the_file_the_rule_and_the_fix(text, fix):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert 'draftgate.toml: rule "r": ' in str(caught.value)
    assert fix in str(caught.value)


@pytest.mark.parametrize(
    "when",
    [
        "params.amount > 99.5 && params.amount in [100.0] && params.amount == 100",
        "params.lines.exists(l, l.price > 1 && l.price * 2.0 == 5 && l.sku.startsWith('A'))",
        "params.lines.filter(l, l.price > 1).all(l, l.sku == 'A1') && [1].all(l, l == 1)",
        "params.to.lowerAscii() != 'params.nothing' && params[\"to\"] == 'x' // params.other",
        "params.at != null && timestamp(params.at) > now && now.getHours('Asia/Tokyo') == 21",
        "params.memo.any.depth == 1 && !has(params.memo.absent)",
        "'staff' in requester.roles && requester.name == 'clerk' && size(scope) == 0",
        "'to' in params && params.lines[0].currency == 'E' + 'UR' && tool + 's' == 'pays'",
        "params.amount > (params.at != null ? params.lines[0].price : 100)",
        "tool == 'pay' && agent == 'bot' && tenant == 'default'",
        "params.amount == 100 && size(params) == 5 && params.exists(name, name == 'memo')",
        "params.amount / 2 == 50 && params .to == 'x' && requester.roles.size() == 1",
    ],
)
async def test_sound_rules_load_and_match(when):
    input = {
        "amount": 100,
        "lines": [{"sku": "A1", "price": "2.50"}],
        "at": "2030-01-01T12:00:00-01:00",
        "memo": {"any": {"depth": 1}, "huge": 2**80},
    }
    assert (await judge(rule(when, "allow"), input)).decision == "allow"


async def test_a_rule_for_many_tools_guards_what_only_some_have():
    text = rule("has(params.amount) && params.amount > 1", "deny", tools=["*"])
    assert (await judge(text, {"amount": 2})).decision == "deny"
    assert (await judge(text, {}, "look")).decision == "allow"


@pytest.mark.parametrize("kind", [int, float, Decimal])
@pytest.mark.parametrize(
    ("amount", "decision"),
    [
        (100, "allow"),
        ("100", "allow"),
        (9, "allow"),
        (101, "review"),
        ("5000", "review"),
        (10**30, "review"),
    ],
)
async def test_money_compares_the_same_whatever_type_the_tool_declares(kind, amount, decision):
    @tool
    def pay(amount: kind): ...

    text = rule(decision="allow", name="rest") + rule("params.amount > 100")
    assert (await judge(text, {"amount": amount}, tools=[pay])).decision == decision


@pytest.mark.parametrize("kind", [Any, int | str])
async def test_text_that_stays_text_is_denied_rather_than_compared(kind):
    @tool
    def pay(amount: kind): ...

    text = rule(decision="allow", name="rest") + rule("params.amount > 100")
    assert (await judge(text, {"amount": "5000"}, tools=[pay])).decision == "deny"


async def test_a_whole_float_is_not_divided_as_an_integer():
    @tool
    def pay(amount: float): ...

    text = rule("params.amount / 2.0 > 50", "deny")
    assert (await judge(text, {"amount": 101}, tools=[pay])).decision == "deny"


@given(st.decimals(0, 10**12, places=2), st.sampled_from([-1, 0, 1]), st.integers(2, 15))
def test_a_decimal_never_rounds_onto_a_threshold(threshold, side, places):
    seen, limit = (
        plain(threshold + Decimal(side).scaleb(-places), "x", spell=ForRules()),
        float(threshold),
    )
    assert (seen > limit) - (seen < limit) == side


async def test_a_decimal_fact_is_a_number():
    verdict = await judge(rule("facts.limit < 10", "allow", ["mail"]), {"to": "a"}, "mail")
    assert verdict.decision == "allow"


async def test_the_strictest_rule_wins_in_any_order():
    allow, review, deny = (rule(decision=word, name=word) for word in ("allow", "review", "deny"))
    for text, decision in [
        (allow + review, "review"),
        (review + allow, "review"),
        (allow + deny + review, "deny"),
    ]:
        verdict = await judge(text, {"amount": 1})
        assert (verdict.decision, verdict.rules) == (decision, (decision,))


async def test_with_no_rule_a_read_is_allowed_and_a_write_needs_a_default_approver():
    assert (await judge("", {}, "look")).decision == "allow"
    verdict = await judge('defaults.approvers = ["owner"]', {"amount": 1})
    assert [need.roles for need in verdict.required] == [("owner",)]


async def test_the_shortest_expiry_holds():
    rules = rule(name="a", expires_in="1h30m"), rule(name="b", expires_in="4h"), rule(name="c")
    for text in map("".join, permutations(rules)):
        assert (await judge(text, {"amount": 1})).lifetime == timedelta(minutes=90)


@pytest.mark.parametrize(
    ("when", "why"),
    [
        ("facts.absent == 1", "absent"),
        ("facts.home", "it gave a string"),
        ("facts.home > 1", "string, int64"),
        ("facts[facts.home] == 1", "Key not found"),
        ("int(facts.home) == 1", "convert"),
        ("timestamp(facts.home) > now", "could not be evaluated"),
        ("'a'.matches(facts.home + '(')", "could not be evaluated"),
    ],
)
async def test_a_rule_that_errors_denies_and_says_why_without_quoting_a_value(when, why):
    verdict = await judge(rule(when, "allow", ["mail"]), {"to": "a"}, "mail")
    assert (verdict.decision, verdict.rules) == ("deny", ("r",))
    assert why in verdict.error
    assert "Secret" not in verdict.error


def test_the_policy_version_follows_only_what_decides():
    def version(text):
        return load(text).find("default", "pay").policy.version

    big, small = rule("params.amount > 9", name="big"), rule(decision="allow", name="small")
    assert {
        version(small + big),
        version(big.replace('"big"', '"large"') + small),
        version(big + small + rule(tools=["mail"])),
    } == {version(big + small)}
    edits = ["quorum = 2\n", 'approvers = ["x"]\n', 'expires_in = "1m"\n', "distinct = true\n"]
    versions = {version(big + edit + small) for edit in ["", *edits]}
    assert len(versions | {version(big.replace("9", "8") + small), version(big)}) == 7


@pytest.mark.parametrize("kind", [int, Decimal])
@pytest.mark.parametrize("known", [2**53, 2**63, 40817810099910004312])
async def test_long_numbers_that_share_a_double_are_not_equal(kind, known):
    @tool
    def pay(account: kind): ...

    @pay.draft
    def draft(account: int):
        return Draft({"account": account}, facts={"known": known})

    text = rule("params.account == facts.known", "allow")
    verdicts = [await judge(text, {"account": known + off}, tools=[pay]) for off in (0, 1)]
    assert [verdict.decision for verdict in verdicts] == ["allow", "review"]


async def test_rules_see_into_every_kind_of_collection_or_it_is_refused():
    @tool
    def pay(queue: deque[Decimal], once: Iterable[int] | None = None): ...

    text = rule("5000 in params.queue", "deny")
    assert (await judge(text, {"queue": ["5000"]}, tools=[pay])).decision == "deny"
    with pytest.raises(InvalidInput, match="use a list"):
        await judge(text, {"queue": [], "once": [1]}, tools=[pay])


async def test_a_model_is_shown_without_its_computed_fields_but_is_a_fact_with_them():
    class Order(BaseModel):
        is_frozen: bool = Field(alias="isFrozen")

        @computed_field
        def total(self) -> int:
            return 9000

    @tool
    def pay(order: Order): ...

    @pay.draft
    def draft(order: Order):
        thirds = [Decimal(100) / 3, 100 - Decimal(100) / 3 * 2]
        return Draft({"order": order}, facts={"order": order, "thirds": thirds})

    when = "facts.order.total > 100 && facts.order.is_frozen && facts.thirds.all(t, t < 50)"
    verdict = await judge(rule(when, "allow"), {"order": {"isFrozen": True}}, tools=[pay])
    assert verdict.decision == "allow"


@pytest.mark.parametrize(
    "when",
    [
        "requester.name == 'Clerk'",
        "'CLERK' == requester['name']",
        "requester.name in ['other', '\uff43lerk']",
        "agent != 'Bot'",
        "agent.startsWith('Bo')",
        "agent.endsWith('OT') // agent == 'bot'",
    ],
)
async def test_a_name_in_another_spelling_switches_no_rule_off(when):
    verdict = await judge(rule(when, "deny") + rule(None, "allow", name="all"), {"amount": 1})
    assert verdict.decision == "deny" and "but the name is spelled" in verdict.error


@pytest.mark.parametrize(
    "when",
    [
        "agent == 'Bot' || agent == 'bot'",
        "'CLERK' == requester.name.upperAscii()",
        "agent != 'Clerk' && params.to != 'Bot'",
    ],
)
async def test_a_rule_that_spells_a_name_rightly_decides(when):
    assert (await judge(rule(when, "allow"), {"amount": 1})).decision == "allow"


@pytest.mark.parametrize(
    ("when", "decision", "to"),
    [
        ("params.to == 'Zoë'", "deny", "Zoe\u0308"),
        ("params.to == 'Zoe\u0308'", "review", "Zoë"),
        ("params.to.startsWith('Zoë')", "deny", "Zoe\u0308" + "\u0301\u0334" * 500_000),
        ("params.to.contains('>')", "deny", "a >\u0338 b"),
        ("'Zoë' in params.memo[0]", "deny", "Zoe\u0308"),
        ("params.to == 'Kim'", "allow", "\u212aim"),
    ],
    ids=range(6),
)
async def test_a_rule_that_turns_on_how_an_accent_is_encoded_denies(when, decision, to):
    text = rule(decision="allow", name="all") + rule(when, decision)
    text = text.replace("\\u0308", "\u0308")
    verdict = await judge(text, {"amount": 1, "to": to, "memo": [{to: 1}]})
    assert (verdict.decision, verdict.rules) == ("deny", ("r",))
    assert "how an accent is encoded" in verdict.error


@pytest.mark.parametrize("to", ["NaN", " -nan", "nan(1)", "-inf", "1e999", "1_0", "Secret St"])
async def test_text_that_is_no_finite_number_denies(to):
    text = rule(decision="allow", name="all") + rule("double(params.to) > 100.0")
    verdict = await judge(text, {"amount": 1, "to": to})
    assert (verdict.decision, verdict.rules) == ("deny", ("r",))
    assert "no finite number" in verdict.error and to not in verdict.error


@pytest.mark.parametrize(
    "when",
    [
        "double(params.to) == 100.5 && double (' 1e2') == 100.0",
        "double(params.amount) + double(2u) + double(0.5) == 3.5",
        "size('double(') == 7 && size('\\'') + size('double(') == 8 && type(0.5) == double",
    ],
)
async def test_double_converts_numbers_and_their_text(when):
    assert (await judge(rule(when, "allow"), {"amount": 1, "to": "100.50"})).decision == "allow"


@pytest.mark.parametrize(
    "when",
    [
        "double(params.amount) / double(params.amount) > 0.5",
        "1.0 / double(params.amount) - 2.0 / double(params.amount) > 0.5",
        "[0.0].exists(each, each / -each > 0.5)",
        "1 / params.amount > 0",
    ],
)
async def test_dividing_by_zero_denies(when):
    verdict = await judge(rule(decision="allow", name="all") + rule(when), {"amount": 0})
    assert (verdict.decision, verdict.rules) == ("deny", ("r",))
    assert "divides by zero" in verdict.error


@pytest.mark.parametrize(
    "when",
    [
        "7.0 / 2.0 == 3.5 && 12.0 / 2.0 / 3.0 == 2.0 && size('_/_') == 3",
        "7 / 2 == 3 && -7 / 2 == -3 && 7 / -2 == -3 && -7 / -2 == 3",
        "9223372036854775807 / 1 - 9223372036854775806 == 1",
        "18446744073709551615u / 1u - 18446744073709551614u == 1u",
        "params.amount == 0 || 1.0 / double(params.amount) > 0.5",
    ],
)
async def test_any_other_division_is_as_in_cel(when):
    assert (await judge(rule(when, "allow"), {"amount": 0})).decision == "allow"


@pytest.mark.parametrize(
    ("memo", "cause"), [(-(2**63), "too big"), (0.5, "_/_(double, int"), ("a", "_/_(string, int")]
)
async def test_a_division_that_cel_refuses_denies(memo, cause):
    verdict = await judge(rule("params.memo / -1 != 0", "allow"), {"amount": 0, "memo": memo})
    assert verdict.decision == "deny"
    assert cause in verdict.error


async def test_a_separate_accent_that_decides_nothing_is_let_be():
    text = rule("params.to.endsWith('@example.com')", "allow")
    assert (await judge(text, {"amount": 1, "to": "Zoe\u0308@example.com"})).decision == "allow"


async def test_a_budget_counts_the_longer_spelling():
    text = '[[budgets]]\ntools = ["pay"]\nsum = "size(params.to)"\nmax = 9\nwindow = "1d"'
    [charge] = (await judge(text, {"amount": 1, "to": "Zoe\u0308"})).charges
    assert charge.amount == 4
