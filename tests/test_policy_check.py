"""`draftgate policy check` finds what is wrong with rules, and nothing in sound ones."""

import asyncio

import pytest
from bank import DOWN
from vetted import rule, write_site

from draftgate import Config, Gateway
from draftgate.vetting.check import check

LOW = '[tool.pay]\nrisk = "low"\n'
BUDGET = '[[budgets]]\nname = "daily"\ntools = ["pay"]\nmax = 5\nwindow = "1d"\n'
FINANCE = {"approvers": ["finance"]}


@pytest.fixture
def checked(tmp_path):
    async def checked(*clauses, people=False):
        found = await check(Config.load(write_site(tmp_path, *clauses)), people)
        return [one for one in found if one.code != "rules_not_active"]  # see test_reloading

    return checked


@pytest.fixture
async def gateway(database, tmp_path):
    async with Gateway(write_site(tmp_path)) as gateway:
        for name, roles in {
            "lead": ["finance", "legal"],
            "member": ["finance"],
            "trainee": [],
        }.items():
            await gateway.people.add(name, [*roles, "approver"])
        yield gateway


def gist(findings):
    return [(one.level, one.code, *one.rules) for one in findings]


async def test_every_broken_rule_is_named_with_its_remedy(checked):
    found = await checked(
        rule("a", "deny", tools=["pya"]),
        rule("b", "deny", "params.ammount > 1"),
        rule("sound", "review"),
        BUDGET + 'sum = "params.to"',
    )
    assert gist(found) == [("error", "does_not_load", name) for name in ("a", "b", "daily")]
    assert (found[0].cause, found[0].remedy) == ("no tool matches 'pya'.", "Did you mean 'pay'?")


@pytest.mark.parametrize(
    "when",
    [
        "params.amount > 100 && params.amount < 101",
        "params.amount < 1",
        "params.speed != 'slow' && params.speed != 'fast'",
        "tenant == 'acme'",
    ],
)
async def test_a_condition_that_is_never_true(checked, when):
    assert gist(await checked(rule("r", "deny", when))) == [("error", "never_true", "r")]


@pytest.mark.parametrize(
    "clauses",
    [
        [rule("r", "deny", "params.rate > 100 && params.rate < 101")],
        [rule("r", "deny", "params.currency != 'EUR' && params.currency != 'USD'")],
        [rule("r", "deny", "tool == 'note'", tools=["*"])],
        [rule("r", "deny", "tenant == 'acme'"), '[tool.pay]\ntenants = ["acme"]'],
        [rule("r", "review", tools=["*"]), rule("no", "deny")],
        [rule("r", "review", "params.amount > 9"), rule("more", "review", quorum=2)],
        [rule("r", "allow", delay="1m"), rule("always", "review")],
        [rule("r", "allow"), '[tool.pay]\nmode = "disabled"'],
        [rule("r", "allow"), '[tool.pay]\nmode = "preview_only"'],
        [rule("r", "allow"), LOW],
        [rule("r", "review", approvers=["requester", "finance"], quorum=2)],
        [rule("r", "review", approvers=["requester"]), rule("too", "review", **FINANCE)],
    ],
)
async def test_what_is_sound_is_left_alone(checked, clauses):
    assert await checked(*clauses) == []


async def test_a_shadowed_rule_is_told_just_which_rules_win(checked):
    [found] = await checked(
        rule("small", "allow", "params.amount <= 100"),
        rule("urgent", "deny", "params.urgent"),
        rule("tiny", "review", "params.amount < 50"),
        rule("the rest", "review", "params.amount > 49"),
    )
    assert (found.code, found.rules, found.tools) == ("shadowed", ("small",), ("pay",))
    assert found.cause == 'Whenever it matches, the stricter "tiny" or "the rest" wins.'


async def test_a_high_risk_write_with_no_second_person(checked):
    [found] = await checked(rule("r", "allow", "params.amount > 0"))
    assert (found.level, found.code) == ("warning", "high_risk_allowed")
    assert "whatever its values, and no budget" in found.cause
    small = rule("r", "allow", "params.amount < 9")
    assert gist(await checked(small, BUDGET)) == [("note", "high_risk_allowed", "r")]
    own = rule("r", "review", approvers=["requester", "finance"])
    assert gist(await checked(own)) == [("warning", "high_risk_self_approved", "r")]
    [found] = await checked('[defaults]\napprovers = ["requester"]')
    assert (found.rules, found.tools) == (("default",), ("pay",))


async def test_nothing_is_claimed_about_tools_that_are_not_known(checked):
    found = await checked(DOWN, rule("r", "deny", "tool.startsWith('x_') && false", tools=["*"]))
    assert gist(found) == [("warning", "upstream_unheard")]


async def test_with_no_database_none_is_made(checked, tmp_path, database):
    assert gist(await checked(people=True)) == [("note", "people_unchecked")]
    assert not (tmp_path / ".draftgate/key").exists()
    assert not (tmp_path / ".draftgate/draftgate.db").exists()


async def test_a_quorum_counts_neither_the_requester_nor_the_disabled(checked, gateway):
    two = rule("two", "review", quorum=2, **FINANCE)
    [found] = await checked(two, people=True)
    assert (found.level, found.code) == ("warning", "quorum_unmet_for_some")
    assert "a request by lead or member cannot be approved" in found.cause

    others = rule("two", "review", "!('finance' in requester.roles)", quorum=2, **FINANCE)
    assert await checked(others, people=True) == []

    await gateway.people.disable("member")
    [found] = await checked(two, people=True)
    assert (found.level, found.code, found.tenant) == ("error", "quorum_unmet", "default")
    assert found.cause == "It needs 2 of finance. Holding finance: lead (disabled: member)."


async def test_distinct_rules_compete_for_people(checked, gateway):
    trainees = "requester.name == 'trainee' && params.amount"
    two = rule("two", "review", f"{trainees} > 100", quorum=2, **FINANCE)

    async def beside(when, distinct=True):
        legal = rule("legal", "review", when, approvers=["legal"], distinct=distinct)
        return [(one.level, *one.rules) for one in await checked(two, legal, people=True)]

    assert await beside(f"{trainees} > 1000") == [("error", "two", "legal")]
    assert await beside(f"{trainees} < 200") == [("warning", "two", "legal")]
    assert await beside(f"{trainees} < 100") == []
    assert await beside(f"{trainees} > 1000", distinct=False) == []


async def test_among_many_rules_and_people_only_those_at_fault_are_named(checked, gateway):
    await asyncio.gather(*(gateway.people.add(f"p{n}", ["approver"]) for n in range(100)))
    many = [rule(f"r{n}", "review", quorum=3, distinct=True) for n in range(12)]
    two = rule("two", "review", quorum=2, **FINANCE)
    legal = rule("legal", "review", approvers=["legal"], distinct=True)
    found = await checked(*many, two, legal, people=True)
    assert [one.rules for one in found if one.level == "error"] == [("two", "legal")]


async def test_each_tenant_has_its_own_people(checked, gateway):
    both = '[tool.pay]\ntenants = ["default", "acme"]'
    [found] = await checked(both, rule("r", "review", **FINANCE), people=True)
    assert (found.level, found.tenant) == ("error", "acme")
    assert "--role finance --tenant acme" in found.remedy


async def test_defaults_budgets_and_glass_need_people_too(checked, gateway):
    covered = [
        rule("a", "allow", "params.amount < 9"),
        rule("b", "review", "params.amount >= 9", **FINANCE),
    ]
    [found] = await checked('[defaults]\napprovers = ["boss"]', LOW, *covered, people=True)
    assert (found.level, found.rules, found.tools) == ("error", ("default",), ("note",))
    found = await checked(BUDGET + 'approvers = ["boss"]\nbreak_glass = ["on-call"]', people=True)
    assert gist(found) == [
        ("error", "quorum_unmet", "daily"),
        ("warning", "glass_unbreakable", "daily"),
    ]


async def test_an_agent_that_acts_for_nobody_has_nobody_to_confirm(checked, gateway):
    own = rule("own", "review", approvers=["requester"])
    await gateway.tokens.for_agent("helper", "trainee")
    assert await checked(LOW, own, people=True) == []
    await gateway.tokens.for_agent("cron")
    [found] = await checked(LOW, own, people=True)
    assert "a request by cron cannot be approved" in found.cause


@pytest.mark.slow
async def test_an_upstreams_tools_are_checked_as_it_lists_them(tmp_path, bank):
    async def checked(when):
        text = bank.config() + rule("r", "deny", when)
        return gist(await check(Config.parse(text, tmp_path / "draftgate.toml"), False))

    assert await checked("params.amonut > 5") == [("error", "does_not_load", "r")]
    assert await checked("params.amount > 5 && params.amount < 5") == [("error", "never_true", "r")]


async def test_a_role_that_a_group_gives_waits_only_for_sign_ins(gateway, checked):
    provider = (
        '[sign_in]\nissuer = "https://example.com"\nclient_id = "a"\nadds_people = true\n'
        'groups = {Treasury = ["treasurer"]}\n'
    )
    [found] = await checked(rule("a", "review", approvers=["treasurer"]), provider, people=True)
    assert (found.level, found.code) == ("warning", "quorum_unmet")
    assert found.remedy.startswith('Have members of "Treasury" sign in')
