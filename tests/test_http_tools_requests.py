"""What an HTTP tool sends, and what it makes of each answer."""

import asyncio
import base64
import gzip
import json
import logging
import tracemalloc
from urllib.parse import parse_qsl, quote

import pytest
from receivers import _certificate
from rest import ALLOW, TOKEN, Last, declared, reply, rest_api
from world import ADMIN, AGENT

from draftgate import errors
from draftgate.tools.secrets import HIDDEN
from support.postgres import free_port

POST = 'method = "POST"\nurl = "/orders/{id}/notes"\n'
AWKWARD = ["#W1", "a?b=c&d", "a b+c", "50%", "é☃", "${SHOP_TOKEN}", "{id}", "a..b", "a;b", "@x:1"]
UNSAFE = [
    *("", ".", "..", "...", " ", ".. ", "..;x", "..?", "..#", "a/b", "../admin", "//other", "a\\b"),
    *("%2F", "%2e%2e", "%252F", "%u002e", "a\r\nb", "a\tb", "\uff0e\uff0e", "a\uff0fb", "\u2025"),
    *(None, [], {}),
]


@pytest.fixture
async def rest(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    async with rest_api() as rest:
        yield rest


async def act(world, **input):
    return await world.propose("act", input, wait=10)


async def refusal(world, **input):
    with pytest.raises(errors.InvalidInput) as refused:
        await act(world, **input)
    return refused.value.detail


async def test_a_value_stays_one_segment_of_the_path_or_is_refused(lone, rest):
    await lone.restart(ALLOW + rest.api() + declared(POST))
    for value in UNSAFE:
        assert "input.id: it goes in a URL's path" in await refusal(lone, id=value), value
    assert "8000 characters" in await refusal(lone, id="x" * 8000)
    assert rest.got == []
    for value in [*AWKWARD, 7]:
        assert (await act(lone, id=value)).state == "executed"
        assert rest.got.pop().target == f"/v1/orders/{quote(str(value), safe='')}/notes"


async def test_a_format_in_the_schema_is_checked(lone, rest):
    await lone.restart(ALLOW + rest.api() + declared(POST, id='{type = "string", format = "uuid"}'))
    assert "uuid" in await refusal(lone, id="all")
    assert rest.got == []


async def test_two_values_cannot_make_an_escape_between_them(lone, rest):
    await lone.restart(ALLOW + rest.api() + declared('method = "PUT"\nurl = "/{a}{b}"', "a b"))
    assert "escape" in await refusal(lone, a="%", b="2F")


async def test_slashes_are_sent_encoded_where_they_are_allowed(lone, rest):
    await lone.restart(ALLOW + rest.api() + declared(POST + 'slashes_in = ["id"]'))
    for value in ("a/../b", "/a", "a/", "a//b"):
        assert "dots" in await refusal(lone, id=value)
    await act(lone, id="group/project")
    assert [got.target for got in rest.got] == ["/v1/orders/group%2Fproject/notes"]


async def test_a_value_that_ends_a_path_cannot_add_a_verb_to_it(lone, rest):
    keys = 'method = "POST"\nurl = "/orders/{id}"\n'
    await lone.restart(ALLOW + rest.api() + declared(keys))
    assert "colon" in await refusal(lone, id="1:cancel")
    await lone.restart(ALLOW + rest.api() + declared(keys + 'colons_in = ["id"]'))
    await act(lone, id="urn:1")
    assert [got.target for got in rest.got] == ["/v1/orders/urn%3A1"]


async def test_any_text_stays_data_in_a_query_a_form_and_a_json_body(lone, rest):
    keys = 'method = "POST"\nurl = "/x"\nquery = { q = "{id}" }\nbody = { a = "<{id}>" }\n'
    form = declared(keys + 'encoding = "form"', name="form")
    await lone.restart(ALLOW + rest.api() + declared(keys) + form)
    for value in [one for one in AWKWARD + UNSAFE if isinstance(one, str)]:
        await act(lone, id=value)
        await lone.propose("form", {"id": value}, wait=10)
        as_json, as_form = rest.got[-2:]
        assert as_json.query == as_form.query == [("q", value)]
        assert as_json.json == dict(parse_qsl(as_form.body.decode())) == {"a": f"<{value}>"}


async def test_a_header_takes_one_line_of_ascii(lone, rest):
    keys = 'method = "POST"\nurl = "/x"\nheaders = { X-Id = "{id}", X-Note = "{note}" }'
    await lone.restart(ALLOW + rest.api() + declared(keys, note="{}"))
    for value in ("a\r\nHost: other", "a\nb", "é", " a", "", None, ["a"], "x" * 8001):
        assert "input.id: it goes in a header" in await refusal(lone, id=value)
    await act(lone, id="${SHOP_TOKEN} {id}")
    [got] = rest.got
    assert got.headers["x-id"] == "${SHOP_TOKEN} {id}" and "x-note" not in got.headers


async def test_what_is_shown_is_sent_with_the_key_and_the_credential(world, rest):
    api = rest.api('idempotency_header = "Idempotency-Key"')
    await world.restart(api + declared(POST, "id lines", notify="{default = true}", note="{}"))
    lines = [{"n": 2**70, "price": 19.99, "gift": None}]
    assert "no such parameter" in await refusal(world, id="1", lines=lines, _method="DELETE")
    action = await world.propose("act", {"id": "1", "lines": lines})
    assert (action.state, rest.got) == ("pending", [])
    done = await world.approve(action)
    [got] = rest.got
    assert got.json | {"id": got.segments[2]} == action.params
    assert got.json == {"lines": lines, "notify": True}
    assert got.headers["idempotency-key"] == done.idempotency_key
    assert got.headers["authorization"] == f"Bearer {TOKEN}"
    assert (done.state, done.result) == ("executed", {"status": 200, "body": {"ok": True}})


async def test_a_query_spells_lists_and_objects_or_refuses_them(lone, rest):
    await lone.restart(ALLOW + rest.api() + declared('method = "DELETE"\nurl = "/x"'))
    for value in (None, [], {}, [None], {"a": []}, {"a][b": 1}, {"": 1}, {"k" * 200: 1}):
        assert "query or form" in await refusal(lone, id=value)
    await act(lone, id=[1, True])
    await act(lone, id={"a": [{"b": 1.5}], "c": ["d"]})
    assert [got.query for got in rest.got] == [
        [("id", "1"), ("id", "true")],
        [("id[a][0][b]", "1.5"), ("id[c][0]", "d")],
    ]


async def test_a_body_may_wrap_every_parameter_or_be_one(lone, rest):
    wrapped = declared(POST + 'body = { order = "{params}", by = "{call.requester}", n = 1 }')
    bare = declared('method = "PUT"\nurl = "/x"\nbody = "{id}"', name="bare")
    await lone.restart(ALLOW + rest.api() + wrapped + bare)
    await act(lone, id="1")
    await lone.propose("bare", {"id": [1, 2]}, wait=10)
    assert [got.json for got in rest.got] == [{"order": {"id": "1"}, "by": "clerk", "n": 1}, [1, 2]]


async def test_each_answer_has_its_outcome_and_nothing_is_sent_twice(world, rest):
    await world.restart(ALLOW + rest.api() + declared(POST))
    answers = {
        **{reply(status): "executed" for status in (200, 201, 202, 204)},
        **{reply(status): "failed" for status in (400, 401, 404, 412, 422, 429)},
        **{reply(status, retry_after=0): "unknown" for status in (402, 408, 409, 500, 503)},
        **{reply(status, location="/v1/other"): "unknown" for status in (301, 303, 307, 308)},
        Last(): "unknown",
        Last(b"nonsense\r\n\r\n"): "unknown",
        Last(reply(200, {"ok": True})[:-3]): "unknown",
    }
    rest.answer = lambda got: [*answers][int(got.segments[2])]
    states = [(await act(world, id=number)).state for number in range(len(answers))]
    assert states == [*answers.values()]
    world.clock.advance(minutes=1)
    await world.gateway.sweep()
    await world.gateway.drain()
    assert len(rest.got) == len(answers)


async def test_the_config_says_which_statuses_mean_that_nothing_happened(lone, rest):
    await lone.restart(ALLOW + rest.api("refused_on = [409]") + declared(POST))
    rest.answer = lambda got: reply(int(got.segments[2]), {"error": "sold out"})
    refused, other = await act(lone, id=409), await act(lone, id=400)
    assert (refused.state, other.state) == ("failed", "unknown")
    assert refused.error == 'The API answered HTTP 409. It said: {"error":"sold out"}'


async def test_a_connection_never_made_is_failed(world, rest):
    rest.url = f"http://127.0.0.1:{free_port()}"
    await world.restart(ALLOW + rest.api() + declared(POST))
    action = await act(world, id=1)
    assert action.state == "failed" and "Nothing was sent" in action.error


async def test_a_certificate_must_be_trusted(lone, rest, monkeypatch, tmp_path):
    async with rest_api(_certificate(tmp_path, "127.0.0.1")) as secure:
        await lone.restart(ALLOW + secure.api() + declared(POST))
        action = await act(lone, id=1)
        assert (action.state, secure.got) == ("failed", []) and "not trusted" in action.error
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        await lone.restart(ALLOW + secure.api() + declared(POST))
        assert (await act(lone, id=2)).state == "executed"


async def test_a_time_out_is_unknown_until_a_late_answer_comes(lone, rest):
    go_on = asyncio.Event()

    async def slowly(got):
        await go_on.wait()
        return reply(201)

    rest.answer = slowly
    await lone.restart(ALLOW + rest.api() + declared(POST + 'timeout = "1s"'))
    never = await act(lone, id=1)
    await lone.gateway.drain()
    late = await act(lone, id=2)
    assert (never.state, late.state) == ("unknown", "unknown")
    go_on.set()
    await lone.gateway.drain()
    assert [(await lone.get(one)).state for one in (never, late)] == ["unknown", "executed"]
    assert len(rest.got) == 2


async def test_a_kept_connection_that_drops_is_never_a_second_request(lone, rest):
    await lone.restart(ALLOW + rest.api() + declared('method = "PUT"\nurl = "/{id}"'))
    answers = iter([reply(), Last(), Last(reply()), reply()])
    rest.answer = lambda got: next(answers)
    states = [(await act(lone, id=number)).state for number in range(3)]
    await rest.all_closed.wait()  # while the gateway holds it as idle
    states.append((await act(lone, id=3)).state)
    assert states == ["executed", "unknown", "executed", "executed"]
    assert [got.segments[1] for got in rest.got] == ["0", "1", "2", "3"]


async def test_no_cookie_is_kept_and_connections_close_with_the_gateway(lone, rest):
    await lone.restart(ALLOW + rest.api() + declared(POST))
    rest.answer = lambda got: reply(set_cookie="session=1")
    await act(lone, id=1)
    await act(lone, id=2)
    assert "cookie" not in rest.got[1].headers and rest.open
    await lone.restart()
    await asyncio.wait_for(rest.all_closed.wait(), 5)


async def test_only_the_config_names_a_proxy(lone, rest, monkeypatch):
    async with rest_api() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        await lone.restart(ALLOW + rest.api() + declared(POST))
        await act(lone, id=1)
        await lone.restart(ALLOW + rest.api('proxy = "${HTTP_PROXY}"') + declared(POST))
        await act(lone, id=2)
    assert [got.target for got in rest.got] == ["/v1/orders/1/notes"]
    assert [got.target for got in proxy.got] == [f"{rest.url}/v1/orders/2/notes"]


async def test_no_body_hides_that_the_write_happened(world, rest):
    await world.restart("limits.result_bytes = 1000\n" + ALLOW + rest.api() + declared(POST))
    over = {"not_kept": "The body is over 1000 bytes."}
    answers = {
        reply(200, b"<p>done</p>"): {"text": "<p>done</p>"},
        reply(200, b'{"a": NaN}'): {"text": '{"a": NaN}'},
        reply(200, b'"\\u0000"'): {"body": "\0"},
        reply(200, b"\xff\xfe"): {"not_kept": "The body is neither JSON nor UTF-8 text."},
        reply(200, gzip.compress(b"[1]"), content_encoding="gzip"): {"body": [1]},
        reply(200, b"[1]" * 9, content_encoding="gzip"): {
            "not_kept": "The body could not be unpacked."
        },
        reply(200, b"x" * 1001): over,
        reply(200, gzip.compress(bytes(50_000_000), 1), content_encoding="gzip"): over,
    }
    rest.answer = lambda got: [*answers][int(got.segments[2])]
    tracemalloc.start()
    try:
        for number, content in enumerate(answers.values()):
            action = await act(world, id=number)
            assert (action.state, action.result) == ("executed", {"status": 200, **content})
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


async def test_a_get_is_a_write_unless_it_is_said_to_be_a_read(lone, rest):
    get = 'method = "GET"\nurl = "/x"\n'
    await lone.restart(rest.api() + declared(get) + declared(get + 'effect = "read"', name="see"))
    assert (await lone.propose("act", {"id": 1})).state == "pending"
    assert (await lone.propose("see", {"id": 1}, wait=10)).result["body"] == {"ok": True}
    rest.answer = lambda got: reply(500)
    assert (await lone.propose("see", {"id": 1}, wait=10)).state == "failed"


async def test_credentials_reach_nobody_even_if_the_api_echoes_them(
    lone, rest, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    secrets = {"PASSWORD": "dummy-password", "PATH_TOKEN": "dummy:path", "PIN": "1234567890"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    login = base64.b64encode(b"gate:dummy-password").decode()
    config = f"""
        [http_apis.shop]
        url = "{rest.url}/bot${{PATH_TOKEN}}"
        basic_auth = {{ user = "gate", password = "${{PASSWORD}}" }}
        headers = {{ X-Api-Key = "dummy-written-key", X-Pin = "${{PIN}}" }}
        query = {{ t = "${{SHOP_TOKEN}}" }}
    """ + declared(
        POST
        + """summary = "{answer.body}"
        draft = { url = "/x", state = { all = "{answer}" } }
        verify = { url = "/x", done_when = "answer.status == 200", evidence = { all = "{answer}" } }
        """
    )

    def echo(got):
        said = [got.target, got.query, got.headers, secrets["PASSWORD"], int(secrets["PIN"])]
        if got.method == "GET":
            return reply(200, said, x_echo=got.target)
        kind = got.segments[2]
        if kind == "broken":
            return Last(json.dumps(said).encode() + b"\r\n\r\n")
        if kind == "text":
            return reply(
                200, b"Got " + json.dumps(said).replace(TOKEN, TOKEN.replace("/", r"\/")).encode()
            )
        return reply(int(kind), said)

    rest.answer = echo
    await lone.restart(ALLOW + config)
    actions = [await act(lone, id=kind) for kind in ("200", "400", "500", "text", "broken")]
    assert rest.got[0].headers["authorization"] == f"Basic {login}"
    assert rest.got[0].target == f"/botdummy:path/x?t={quote(TOKEN, safe='')}"
    views = [await lone.get(one, by=ADMIN) for one in actions]
    assert HIDDEN in views[0].summary and HIDDEN in views[1].error
    seen = f"{views} {await lone.gateway.tools(AGENT)} {caplog.text}"
    assert [one for one in ("dummy", "1234567890", login) if one in seen] == []


async def test_what_a_server_said_with_its_error_is_kept_for_admins(lone, rest):
    await lone.restart(ALLOW + rest.api() + declared(POST))
    rest.answer = lambda got: reply(503, {"error": "ledger locked"})
    action = await act(lone, id=1)
    assert "ledger locked" not in repr(action)
    assert "ledger locked" in (await lone.get(action, ADMIN)).diagnosis


async def test_what_is_too_large_for_a_url_or_form_is_refused_before_it_is_spelled(lone, rest):
    form = declared('method = "POST"\nurl = "/x"\nencoding = "form"', name="form")
    await lone.restart(ALLOW + rest.api() + declared(POST) + form)
    # Putting these accents in order takes time that grows with the square of their number.
    assert "input.id: " in await refusal(lone, id="a" + "\u0301" * 5000 + "\u0316" * 5000)
    with pytest.raises(errors.InvalidInput, match="at most 1000 values"):
        await lone.propose("form", {"id": [0] * 1001}, wait=10)
    await lone.propose("form", {"id": [0] * 1000}, wait=10)
    assert [len(parse_qsl(got.body)) for got in rest.got] == [1000]
