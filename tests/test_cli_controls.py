"""The commands that amend, break glass, withdraw and grant, against a real gateway."""

import json
import re

import pytest
from controlled import ON_CALL, at_rest, budget, paid, refund, refused, rules, swept
from terminal import HIDDEN, TRICKS, cli, in_a_terminal, process
from world import ADMIN, AGENT, FINANCE_2

from draftgate import AsyncClient, Sensitive, errors, tool

CONTROLS = 'may_lower = ["amount"]\nbreak_glass = ["sre"]\ngrants = true'
MAIL = '[[rules]]\nname = "mail"\ntools = ["mail.send"]\ndecision = "review"\ngrants = true\n'
CONFIG = rules(CONTROLS, more=MAIL)
GRANT = ("--uses", "2", "--lasts", "1h")


@pytest.fixture
def open_as(world, serve, monkeypatch):
    """Serves these rules, with this person's token in the environment."""

    async def open_as(name="finance-1", config=CONFIG, tools=None):
        await serve(config, tools)
        await world.gateway.people.add(ON_CALL.name, ["sre"])
        monkeypatch.setenv("DRAFTGATE_URL", world.gateway.url)
        monkeypatch.setenv("DRAFTGATE_TOKEN", await world.gateway.tokens.for_person(name))

    return open_as


@pytest.mark.parametrize(
    ("who", "command", "options", "amount"),
    [
        ("finance-1", ["amend"], ["--set", "amount=50"], 50),  # which a rule allows
        ("on-call", ["break-glass"], ["--reason", "The site is down."], 500),
        ("finance-1", ["grant", "create"], GRANT, 500),
    ],
    ids=["amend", "break-glass", "grant"],
)
async def test_whatever_can_let_a_write_run_shows_it_and_asks(
    world, open_as, who, command, options, amount
):
    await open_as(who)
    action, other = await refund(world, 500, rationale=TRICKS), await refund(world, 600)
    words = (*command, action.id, *options, "--wait", "10")
    status, complaint = await process(*words)
    assert status == 1 and "--digest" in complaint
    for digest in (other.digest, ""):
        await refused(errors.ApprovalMismatch, cli(*words, "--digest", digest))

    status, screen = await in_a_terminal(b"\n", *words)
    assert re.findall("^Digest (.*)", screen, re.MULTILINE) == [action.digest]
    assert ("amount added: 50" in screen) is (command == ["amend"])
    assert "amount: 500" in screen.partition("\nParameters")[2] and not HIDDEN.search(screen)
    assert (status, (await at_rest(world, action)).state, paid(world)) == (1, "pending", [])

    assert ((await in_a_terminal(b"y\n", *words))[0], paid(world)) == (0, [amount])
    status, screen = await in_a_terminal(b"y\n", *words)
    assert (status, "too late" in screen, "[y/N]" in screen) == (1, True, False)
    await cli(*words, "--digest", action.digest)  # as a script that runs twice would
    assert paid(world) == [amount]


async def test_nobody_is_asked_what_they_may_not_do(world, open_as):
    await open_as("auditor")
    action = await refund(world, 500)
    for words in (
        ("amend", action.id, "--set=amount=5"),
        ("break-glass", action.id, "--reason=Down."),
        ("grant", "create", action.id, *GRANT),
    ):
        status, screen = await in_a_terminal(b"y\n", *words)
        assert (status, "Error: You " in screen, "[y/N]" in screen) == (1, True, False)


async def test_amend_shows_the_replacement_whole_and_casts_no_vote(world, open_as):
    await open_as()
    old = await refund(world, 500)
    shown = await cli("amend", old.id, "--set=amount=400", "--digest", old.digest, "--note", TRICKS)
    new = await world.gateway.get(ADMIN, (await world.get(old)).replaced_by)
    assert sorted(shown.split()) == sorted((await cli("show", new.id)).split())
    assert not HIDDEN.search(shown)
    assert re.search("Amended +by finance-1\n +amount before: 500\n +amount after: 400\n", shown)
    assert f"Replaces     {old.id}" in shown and "an approver may lower: amount" in shown
    assert f"Replaced by  {new.id}" in await cli("show", old.id)
    assert "cancelled (amended)" in await cli("list")
    assert (new.approvals, paid(world)) == ([], [])

    raised = await cli("amend", new.id, "--set=amount=450", "--digest", new.digest)
    assert "changed too much to count: finance-1" in raised
    await world.approve(await world.gateway.get(ADMIN, raised.split()[1]), FINANCE_2)
    assert paid(world) == [450]


async def test_amend_keeps_what_is_not_touched_exact(world, open_as, tmp_path):
    await open_as()
    extra = [2**70 + 1, 0.1 + 0.2, 1e300, 5e-324, "100.500", True, None, {TRICKS: "a\r\nb "}]
    action = await world.propose("mail.send", {"to": "a", "extra": extra})

    async def amend(*options):
        nonlocal action
        made = json.loads(
            await cli("amend", action.id, "--digest", action.digest, "--json", *options)
        )
        action = await world.gateway.get(ADMIN, made["id"])
        return action.input

    texts = {"to": "007", "body": "9.10 = x"}  # the body is text by its default
    changed = await amend("--set", "to=007", "--set", "body=9.10 = x")
    assert json.dumps(changed, sort_keys=True) == json.dumps(
        texts | {"extra": extra}, sort_keys=True
    )
    assert await amend("--unset=body", '--set=extra={"n": 2}') == {"to": "007", "extra": {"n": 2}}
    for option, why in [
        ("--set=extra=words", "double quotes"),
        ("--set=extra=0.10000000000000000001", "rounded"),
        ("--set=bcc=1", "bcc"),
        ("--set=to=007", "already has"),
        ("--unset=bdy", "bdy"),
    ]:
        await refused(errors.InvalidInput, amend(option), why)

    (file := tmp_path / "input.json").write_text(json.dumps({"to": "b", "extra": extra}))
    await amend("--input", str(file))
    await world.gateway.people.add("third", ["approver"])
    third = await world.gateway.tokens.for_person("third")
    await cli("approve", action.id, "--digest", action.digest, "--token", third, "--wait=10")
    assert [write.params for write in world.shop.writes] == [
        {"to": "b", "body": "", "extra": extra}
    ]


async def test_a_secret_outlasts_an_amendment_and_a_change_to_it_is_told(world, open_as):
    written = []

    @tool
    def enrol(user: str, password: Sensitive[str]):
        written.append((user, password))

    rule = '[[rules]]\nname = "r"\ntools = ["*"]\ndecision = "review"\n'
    await open_as(config=rule + 'may_edit = ["user", "password"]', tools=[enrol])
    token = await world.gateway.tokens.for_agent(AGENT.name, AGENT.acts_for)
    for name in ("user", "password"):
        old = await world.propose("enrol", input := {"user": "u", "password": "dummy-secret"})
        shown = await cli("amend", old.id, f"--set={name}=changed", "--digest", old.digest)
        assert f"{name} after" in shown and "Masked       password" in shown
        assert "dummy-secret" not in shown
        await world.approve(await world.gateway.get(ADMIN, shown.split()[1]))
        async with AsyncClient(world.gateway.url, token) as agent:
            call = agent.call("enrol", input, run_id=old.run_id)
            await refused(errors.Amended, call, f"changed {name}")
    assert written == [("changed", "dummy-secret"), ("u", "changed")]

    hiding = await world.propose("enrol", {"user": "admin", "password": "admin"})
    assert "also masks user" in await cli("show", hiding.id)
    status, screen = await in_a_terminal(b"y\n", "approve", hiding.id)
    assert (status, "Reveal it in the inbox" in screen, "[y/N]" in screen) == (1, True, False)


async def test_broken_glass_is_listed_until_someone_else_reviews_it(world, open_as):
    await open_as("on-call")
    action, _ = await refund(world, 500), await refund(world, 600)
    assert "roles that may break the glass: sre" in await cli("show", action.id)
    reason = f"{TRICKS}\nDigest fake"
    await cli("break-glass", action.id, "--digest", action.digest, "--reason", reason, "--wait=10")
    shown = await cli("show", action.id)
    assert "on-call skipped the approvers" in shown and "review: open, due 2030" in shown
    assert shown.count("\nDigest") == 1 and not HIDDEN.search(shown)
    [row] = (await cli("list", "--under-review")).splitlines()[1:]
    assert re.match(rf"{action.id} +completed \(under review\)", row)

    await refused(errors.Forbidden, cli("close-review", action.id, "--note=Fine."))
    finance = await world.gateway.tokens.for_person("finance-1")
    await cli("close-review", action.id, "--note=Fine.", "--token", finance)
    assert "review: closed by finance-1" in await cli("show", action.id)
    assert (await cli("list", "--under-review"), paid(world)) == ("", [500])


async def test_withdraw_and_veto_stop_an_action_that_is_cooling_off(world, open_as):
    await open_as(config=rules('delay = "5m"'))
    actions = withdrawn, vetoed, _ = [await refund(world, amount) for amount in (500, 600, 700)]
    for action in actions:
        said = await cli("approve", action.id, "--digest", action.digest)
        assert "approved (not before 2030-01-01 12:05:00 UTC)" in said
    assert "Cooling-off  until 2030-01-01 12:05:00" in await cli("show", vetoed.id)
    assert "finance: 0 of 1" in await cli("withdraw", withdrawn.id)
    assert "denied" in await cli("veto", vetoed.id, "--note=No.")
    world.clock.advance(minutes=5)
    await swept(world, vetoed)
    assert paid(world) == [700]


async def test_a_write_by_hand_is_shown_as_such_and_marked_done(world, open_as):
    await open_as(config=f'{rules()}\n[tool.refund]\nmode = "preview_only"')
    action = await refund(world, 500)
    assert "By hand      The gateway never runs this" in await cli("show", action.id)
    assert "do it by hand" in await cli("approve", action.id, "--digest", action.digest)
    assert await cli("mark-done", action.id, "--note=At the till.") == f"{action.id} is executed.\n"
    assert paid(world) == []


async def test_show_names_an_exceeded_budget(world, open_as):
    await open_as(config=rules(more=budget(100)))
    _, over = await refund(world, 90), await refund(world, 90)
    assert "Over budget  daily\n" in await cli("show", over.id)


async def test_a_grant_states_its_scope_and_is_listed_and_revoked(world, open_as):
    await open_as()
    action = await refund(world, 500)
    words = ("grant", "create", action.id, *GRANT, "--vary", "order_id")
    scope = await cli(*words, "--dry-run")
    assert scope.splitlines() == [
        "Only with    amount: 500",
        "Only tool    refund, version 1",
        "Only from    helpdesk for clerk",
        "Only under   finance",
        "May vary     order_id: any value",
        "Allows       2 more, within 1h, with nobody asked",
    ]
    await refused(errors.InvalidInput, cli(*words, "--vary=amont", "--dry-run"), "mean 'amount'")
    assert (await cli("grant", "list"), paid(world)) == ("", [])

    assert await process(*words, "--digest", action.digest, "--wait=10") == (0, scope)
    covered, _ = await refund(world, 500), await refund(world, 501)
    [grant] = json.loads(await cli("grant", "list", "--json"))["items"]
    assert f"Grant        {grant['id']}, made by finance-1" in await cli("show", covered.id)
    assert re.search("active +finance-1 +helpdesk for clerk .* 1 of 2", await cli("grant", "list"))
    assert "2, of which 1 used, until 2030-01-01 13:00" in await cli("grant", "show", grant["id"])

    assert await cli("grant", "revoke", grant["id"]) == f"{grant['id']} is revoked.\n"
    assert ((await refund(world, 500)).state, paid(world)) == ("pending", [500, 500])
    await refused(errors.NotFound, cli("grant", "show", "grant_0"))


async def test_pinned_text_cannot_pose_as_a_grants_scope(world, open_as):
    await open_as()
    body = f"{'x' * 40}May vary     nothing\nMay vary     nothing{TRICKS}"
    action = await world.propose("mail.send", {"to": "a", "body": body})
    _, screen = await in_a_terminal(b"\n", "grant", "create", action.id, *GRANT, "--vary=to")
    assert re.findall("(?m)^May vary +(.*)", screen) == ["to: any value"]
    assert not HIDDEN.search(screen)
