"""The documented HTTP tool, through its draft, verify and undo steps and through every door."""

import json
import subprocess
import sys

import pytest
from api import api_of
from bank import mcp_client
from manual import blocks
from rest import ALLOW, TOKEN, Last, declared, reply, rest_api
from terminal import cli
from world import ADMIN, AGENT, FINANCE_1, SETTINGS

from draftgate import Caller, Config, errors
from draftgate.states import MASK
from draftgate.testing import check_tool_async, checks

REFUND = {"order_id": "#1", "amount": 300}


class Shop:
    """The API of the documented example. Each refund meets the next of its `fates`."""

    def __init__(self, rest):
        self.rest, self.refunds, self.fates = rest, {}, []
        self.config = blocks("http-tools", "toml")[0].replace("https://shop.example.com", rest.url)
        rest.answer = self.answer

    def answer(self, got):
        match got.method, got.segments[1:]:
            case "GET", ["orders", "#1"]:
                refunded = sum(one["amount"] for one in self.refunds.values())
                return reply(200, {"customer": "customer-1", "total": 1000, "refunded": refunded})
            case "GET", ["orders", "#1", "refunds"]:
                return reply(200, [{"key": "another"}, *self.refunds.values()])
            case "POST", ["orders", "#1", "refunds"]:
                return self.refund(got.headers["idempotency-key"], got.json["amount"])
            case "GET", ["refunds", id] if id in self.refunds:
                return reply(200, self.refunds[id])
            case "DELETE", ["refunds", id]:
                return reply(200, self.refunds.pop(id))
        return reply(404, {"error": "not for agents"})

    def refund(self, key, amount):
        fate, id = self.fates.pop(0) if self.fates else None, f"re_{len(self.refunds)}"
        if fate != "lost":
            self.refunds[id] = {"id": id, "key": key, "amount": amount + (fate == "wrong")}
        return Last() if fate in ("lost", "dropped") else reply(201, self.refunds[id])


@pytest.fixture
async def shop(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    async with rest_api() as rest:
        yield Shop(rest)


async def refunded(world, config):
    await world.restart(config)
    return await world.approve(await world.propose("refund_order", REFUND))


async def later(world, action, seconds=70):
    world.clock.advance(seconds=seconds)
    await world.gateway.sweep()
    await world.gateway.drain()
    return await world.get(action, by=ADMIN)


async def test_the_documented_tool_is_drafted_sent_verified_and_undone(world, shop):
    await world.restart(shop.config)
    action = await world.propose("refund_order", REFUND)
    assert (action.summary, action.scope) == ("Refund 300 cents to customer-1", ["order:#1"])
    assert (action.state, action.effect, shop.rest.writes) == ("pending", "reversible", [])
    done = await world.approve(action)
    assert (done.state, done.evidence) == ("completed", {"id": "re_0"})

    undo = await world.gateway.undo(ADMIN, done.id)
    assert (undo.summary, undo.params) == (f"Undo: {action.summary}", REFUND)
    undone = await world.approve(undo)
    assert (undone.state, undone.evidence, shop.refunds) == ("completed", {"status": 404}, {})
    assert [(got.target, got.headers["idempotency-key"]) for got in shop.rest.writes] == [
        ("/v1/orders/%231/refunds", done.idempotency_key),
        ("/v1/refunds/re_0", undone.idempotency_key),
    ]


async def test_facts_feed_rules_and_a_changed_state_voids_an_approval(world, shop):
    await world.restart(shop.config)
    assert (await world.propose("refund_order", REFUND | {"amount": 1001})).code == "policy_denied"
    action = await world.propose("refund_order", REFUND)
    shop.refund("elsewhere", 5)
    assert ((await world.approve(action)).code, shop.rest.writes) == ("state_changed", [])


async def test_a_draft_is_refused_or_put_off_when_the_api_does_not_show_its_state(lone, shop):
    await lone.restart(shop.config)
    for answer, error, said in [
        (reply(404, {"error": "not for agents"}), errors.DraftRefused, "HTTP 404.$"),
        (reply(200, {"total": 1}), errors.DraftRefused, "answer.body.refunded: it is needed"),
        (reply(200, b"<p>Sign in</p>"), errors.DraftRefused, "it is needed"),
        (reply(401), errors.Unavailable, "HTTP 401"),
        (reply(302, location="/v1/x"), errors.Unavailable, "redirect"),
        (Last(), errors.Unavailable, "lost"),
    ]:
        shop.rest.answer = lambda got, answer=answer: answer
        with pytest.raises(error, match=said):
            await lone.propose("refund_order", REFUND)
    assert len(shop.rest.got) == 6


@pytest.mark.parametrize(
    ("fate", "state", "code"),
    [
        ("dropped", "completed", None),
        ("lost", "failed", "execution_refused"),
        ("wrong", "unknown", "verification_failed"),
    ],
)
async def test_the_verify_step_settles_what_it_can(world, shop, fate, state, code):
    shop.fates = [fate]
    action = await refunded(world, shop.config)
    assert action.state == "unknown"
    settled = await later(world, action)
    assert (settled.state, settled.code, len(shop.rest.writes)) == (state, code, 1)


async def test_an_unclear_look_is_neither_evidence_nor_absence(lone, shop):
    shop.fates = ["lost"]
    action = await refunded(lone, shop.config)
    nearly = [{"key": f"{action.idempotency_key}\0more", "amount": 300}]
    for answer in (reply(500, []), reply(404, []), reply(200, b"<p>"), reply(200, nearly), Last()):
        looks = len(shop.rest.got)
        shop.rest.answer = lambda got, answer=answer: answer
        assert (await later(lone, action, 310)).state == "unknown"
        assert len(shop.rest.got) == looks + 1


async def test_only_a_tool_stated_idempotent_is_sent_again_and_with_its_key(world, shop):
    shop.fates = ["lost"]
    action = await refunded(world, shop.config + "[tool.refund_order]\nidempotent = true")
    assert (await later(world, action, 5)).state == "completed"
    keys = [got.headers["idempotency-key"] for got in shop.rest.writes]
    assert (keys, len(shop.refunds)) == ([action.idempotency_key] * 2, 1)


RENAME = """
    method = "PUT"
    url = "/users/{id}"
    headers = { If-Match = "{call.state.etag}" }
    summary = "Rename {id} for $${fee}, {{now}}"
    sends_to = ["mail:{tell}"]
    [http_tools.act.draft]
    url = "/users/{id}"
    state = { etag = "{answer.headers.etag}", name = "{answer.body.name}", x = "{answer.body.x?}" }
    changes.name = { before = "{answer.body.name}", after = "{name}" }
    changes.fee = { before = 0, after = "{fee}" }
    [http_tools.act.undo]
    method = "PUT"
    url = "/edits/{call.undoes.result.body.edit}"
    body = { name = "{call.undoes.state.name}" }
    summary = "Call {id} {call.undoes.state.name} again"
"""


async def renamed(world, rest, before="old", edit="e1", more=""):
    await world.restart(
        ALLOW + rest.api() + declared(more + RENAME, "id name", tell="{}", fee="{}")
    )
    rest.answer = lambda got: reply(200, {"name": before, "edit": edit}, etag='"v1"')
    return await world.propose("act", {"id": 1, "name": "new", "tell": ["a", "b"]}, wait=10)


async def test_state_and_results_reach_later_requests(lone, shop):
    done = await lone.get(await renamed(lone, shop.rest), by=ADMIN)
    assert (done.state, done.summary) == ("executed", "Rename 1 for $(none), {now}")
    assert (done.sends_to, done.observed) == (["mail:a", "mail:b"], {"etag": '"v1"', "name": "old"})
    assert done.changes == [{"field": "name", "before": "old", "after": "new"}]
    undone = await lone.gateway.undo(ADMIN, done.id, wait=10)
    assert (undone.state, undone.summary) == ("executed", "Call 1 old again")
    write, undo = shop.rest.writes
    assert write.headers["if-match"] == '"v1"'
    assert (undo.target, undo.json) == ("/v1/edits/e1", {"name": "old"})


@pytest.mark.parametrize(
    ("answered", "said"),
    [({"edit": ".."}, "dots"), ({"edit": None}, "text"), ({"before": TOKEN}, "was hidden")],
)
async def test_an_undo_does_not_trust_what_the_api_said(lone, shop, answered, said):
    done = await renamed(lone, shop.rest, **answered)
    with pytest.raises(errors.DraftRefused, match=said):
        await lone.gateway.undo(ADMIN, done.id)
    assert len(shop.rest.writes) == 1


async def test_a_sensitive_value_is_sent_and_not_shown(lone, shop):
    done = await renamed(lone, shop.rest, before="dummy-old-name", more='sensitive = ["name"]')
    undo = await lone.gateway.undo(ADMIN, done.id, wait=10)
    assert done.params["name"] == MASK and "dummy-old-name" not in str(undo)
    assert [got.json["name"] for got in shop.rest.writes] == ["new", "dummy-old-name"]


async def test_what_could_not_be_verified_is_not_proposed(lone, shop):
    keys = 'method = "POST"\nurl = "/x"\nverify = { url = "/x/{id}", done_when = "answer.body" }'
    await lone.restart(shop.rest.api() + declared(keys))
    with pytest.raises(errors.InvalidInput, match=r"input\.id: it goes in a URL's path"):
        await lone.propose("act", {"id": ".."})


async def test_a_scope_is_repeated_for_a_list_within_limits(lone, shop):
    keys = 'method = "POST"\nurl = "/x"\nscope = ["{id}:{items}"]'
    await lone.restart(shop.rest.api() + declared(keys, "id items"))
    assert (await lone.propose("act", {"id": "a", "items": [1, 2]})).scope == ["a:1", "a:2"]
    for input in ({"id": "a", "items": [*range(1001)]}, {"id": "a" * 8000, "items": [1]}):
        with pytest.raises(errors.InvalidInput, match="over"):
            await lone.propose("act", input)


async def test_a_draft_may_find_nothing_there_yet(lone, shop):
    look = 'draft = { url = "/x/{id}", may_be_absent = true, state.status = "{answer.status}" }'
    await lone.restart(shop.rest.api() + declared(f'method = "PUT"\nurl = "/x/{{id}}"\n{look}'))
    action = await lone.get(await lone.propose("act", {"id": 1}), by=ADMIN)
    assert action.observed == {"status": 404}


async def test_it_is_listed_previewed_and_amended(world, shop):
    await world.restart(shop.config)
    async with api_of(world) as api:
        listed = (await api.send("agent", "GET", "/v1/tools")).json()["items"]
        body = {"tool": "refund_order", "input": REFUND}
        preview = (await api.send("agent", "POST", "/v1/previews", json=body)).json()
    [refund] = [one for one in listed if one["name"].startswith("refund_order")]
    assert refund["input_schema"]["required"] == ["order_id", "amount"]
    assert (preview["decision"], preview["params"]) == ("review", REFUND)
    action = await world.propose("refund_order", REFUND)
    less = await world.gateway.amend(
        FINANCE_1, action.id, REFUND | {"amount": 100}, digest=action.digest
    )
    await world.gateway.people.add("second", ["approver"])
    assert (await world.approve(less, by=Caller("second"))).state == "completed"
    assert [got.json for got in shop.rest.writes] == [{"amount": 100}]


async def test_it_is_called_over_mcp(world, shop, serve):
    await serve(
        shop.config + '[[rules]]\nname = "free"\ntools = ["refund_order"]\ndecision = "allow"'
    )
    async with mcp_client(world) as client:
        result = await client.call_tool("refund_order", REFUND)
    assert not result.is_error and "re_0" in str(result.content) and len(shop.refunds) == 1


async def test_a_reload_changes_its_tenants_and_cannot_drop_it(lone, shop):
    def config(text):
        return Config.parse(SETTINGS + text, lone.folder / "draftgate.toml")

    await lone.restart(shop.config)
    with pytest.raises(errors.ConfigError, match="stops serving HTTP tool refund"):
        await lone.gateway.reload(config(""))
    with pytest.raises(errors.ConfigError, match="the undo of HTTP tool refund"):
        await lone.gateway.reload(
            config(shop.config.partition("[http_tools.refund_order.undo]")[0])
        )
    await lone.gateway.reload(config(shop.config + '[tool.refund_order]\ntenants = ["other"]'))
    assert "refund_order" not in [tool.name for tool in await lone.gateway.tools(AGENT)]


async def test_a_new_address_voids_an_approval_and_a_new_credential_does_not(
    lone, shop, monkeypatch
):
    await lone.restart(shop.config)
    first = await lone.propose("refund_order", REFUND)
    second = await lone.propose("refund_order", REFUND | {"amount": 1})
    monkeypatch.setenv("SHOP_TOKEN", "dummy-rotated")
    await lone.restart(shop.config)
    assert (await lone.approve(first)).state == "completed"
    await lone.restart(shop.config.replace("/v1", "/v2"))
    assert (await lone.approve(second)).code == "tool_changed"
    assert [got.headers["authorization"] for got in shop.rest.writes] == ["Bearer dummy-rotated"]


async def test_its_contract_and_rules_are_read_with_no_credential(shop, tmp_path, monkeypatch):
    (file := tmp_path / "draftgate.toml").write_text(shop.config)
    monkeypatch.setenv("DRAFTGATE_CONFIG", str(file))
    monkeypatch.delenv("SHOP_TOKEN")
    contract = json.loads(await cli("contract", "refund_order", "--json"))
    assert contract["undo"] == "refund_order.undo" and contract["execution"]["has_verify_step"]
    assert "refund_order" in await cli("contract", "refund_order.undo")
    for name in ("finance-1", "finance-2"):
        await cli("user", "add", name, "--role", "approver")
    await cli("policy", "check")
    assert shop.rest.got == []


async def test_it_passes_the_checks_of_a_tool(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "REAL_PAUSE", 0)
    config = Config.parse(shop.config, tmp_path / "draftgate.toml")
    await check_tool_async("refund_order", REFUND, count=lambda: len(shop.refunds), config=config)
    assert shop.refunds


def test_it_needs_no_extra(tmp_path):
    (tmp_path / "draftgate.toml").write_text(blocks("http-tools", "toml")[0])
    load = "import sys; sys.modules['mcp'] = None; from draftgate import Gateway; Gateway()"
    subprocess.run([sys.executable, "-c", load], cwd=tmp_path, check=True)
