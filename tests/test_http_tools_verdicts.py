"""What an HTTP tool's rules and verify step conclude, when an answer is not shown as it came."""

import pytest
from rest import ALLOW, TOKEN, Last, declared, reply, rest_api
from test_http_tools import later
from world import ADMIN

from draftgate import errors
from draftgate.tools.secrets import HIDDEN

FILE = 'method = "POST"\nurl = "/${PROJECT}/issues"\nsettles_within = "1m"\n'
TITLE = {"id": "Fix the payments page"}


@pytest.fixture
async def rest(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setenv("PROJECT", "payments")
    async with rest_api() as rest:
        yield rest


async def test_what_is_hidden_from_people_is_still_found_by_the_verify_step(lone, rest):
    verify = """verify.url = "/issues"
        verify.find = "answer.body.filter(one, one.id == params.id)"
        verify.absent_when = "size(answer.found) == 0"
        verify.done_when = "size(answer.found) == 1"
        verify.evidence.id = "{answer.found[0].id}"
    """
    await lone.restart(ALLOW + rest.api() + declared(FILE + verify))
    rest.answer = lambda got: reply(200, [TITLE]) if got.method == "GET" else Last()
    done = await later(lone, await lone.propose("act", TITLE, wait=10))
    assert (done.state, done.evidence) == ("completed", {"id": f"Fix the {HIDDEN} page"})


async def test_a_stored_value_that_was_hidden_decides_nothing(lone, rest):
    steps = """draft = { url = "/issues", state = { id = "{answer.body.id}" } }
        verify = { url = "/issues", done_when = "answer.body.id != call.state.id" }
    """
    await lone.restart(ALLOW + rest.api() + declared(FILE + steps))
    rest.answer = lambda got: reply(200, TITLE)
    assert (await lone.propose("act", {"id": "new"}, wait=10)).state == "executed"


@pytest.mark.parametrize(
    ("read", "when"),
    [
        ('draft.facts.team = "{answer.body.team}"', "facts.team == 'payments'"),
        ('scope = ["{answer.body.team}"]', "'payments' in scope"),
    ],
)
async def test_hiding_does_not_take_an_action_past_a_rule(lone, rest, read, when):
    rule = f'[[rules]]\nname = "no"\ntools = ["act"]\nwhen = "{when}"\ndecision = "deny"'
    await lone.restart(rest.api() + declared(f'{FILE}draft.url = "/x"\n{read}') + rule)
    rest.answer = lambda got: reply(200, {"team": "payments"})
    with pytest.raises(errors.DraftRefused, match="hidden"):
        await lone.propose("act", TITLE)
    rest.answer = lambda got: reply(200, {"team": "other", "near": "payments"})
    assert (await lone.propose("act", TITLE)).state == "pending"


async def test_a_body_that_was_not_kept_is_not_an_empty_one(lone, rest):
    verify = """verify.url = "/issues"
        verify.absent_when = "!has(answer.body)"
        verify.done_when = "answer.body.id == params.id"
    """
    await lone.restart(
        "limits.result_bytes = 1000\n" + ALLOW + rest.api() + declared(FILE + verify)
    )
    found = reply(200, {"id": 1, "more": "x" * 1000})
    rest.answer = lambda got: found if got.method == "GET" else Last()
    assert (await later(lone, await lone.propose("act", {"id": 1}, wait=10))).state == "unknown"


async def test_an_undo_is_verified_in_the_api_that_it_went_to(lone, rest):
    undo = """undo = { api = "books", method = "DELETE", url = "/{id}", verify.url = "/{id}", \
        verify.done_when = "answer.status == 404" }"""
    books = f'[http_apis.books]\nurl = "{rest.url}/books"'
    await lone.restart(ALLOW + rest.api() + books + declared(FILE + undo))
    rest.answer = lambda got: reply(404 if got.target == "/v1/1" else 200)
    done = await lone.propose("act", {"id": 1}, wait=10)
    undone = await lone.gateway.undo(ADMIN, done.id, wait=10)
    assert (undone.state, rest.got[-1].target) == ("executed", "/books/1")


async def test_short_credentials_and_those_written_in_a_body_are_hidden(lone, rest, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "dummy7")
    monkeypatch.setenv("CARD_PIN", "4821")
    monkeypatch.setenv("MODE", "live")
    body = 'body = { id = "{id}", pin = "${CARD_PIN}", m = "${MODE}", a.api_key = "dummy-written" }'
    await lone.restart(ALLOW + rest.api() + declared(FILE + body))
    rest.answer = lambda got: reply(200, [got.headers["authorization"], got.json, 4821, "948210"])
    assert (await lone.propose("act", {"id": 1}, wait=10)).result["body"] == [
        f"Bearer {HIDDEN}",
        {"id": 1, "pin": HIDDEN, "m": "live", "a": {"api_key": HIDDEN}},
        HIDDEN,
        "948210",
    ]
