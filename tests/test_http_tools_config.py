"""What the config of an HTTP tool may say, and what its version depends on."""

import json

import pytest
from rest import declared

from draftgate import Config, Gateway
from draftgate.errors import ConfigError
from draftgate.tools.catalog import Catalog
from draftgate.tools.modules import own_paths

API = """
[http_apis.shop]
url = "${SHOP_URL}/bot${BOT_TOKEN}"
headers = { Authorization = "Bearer ${SHOP_TOKEN}", X-Api-Key = "written-1", X-Account = "a" }
"""
ENVIRON = {"SHOP_URL": "https://shop.example", "BOT_TOKEN": "b" * 9, "SHOP_TOKEN": "s" * 9}
POST = 'method = "POST"\nurl = "/x/{id}"\n'
FORM = "application/x-www-form-urlencoded; charset=utf-8"


def catalog(text, folder=".", **environ):
    return Catalog(Config.parse(text, f"{folder}/draftgate.toml", ENVIRON | environ))


def at(url):
    return f'method = "POST"\nurl = "{url}"'


def verify(keys):
    return f'{POST}verify = {{ url = "/x", {keys} }}'


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (at("/x/{idd}"), "act.url: the tool has no parameter 'idd'. Did you mean 'id'?"),
        (at("/x/{id"), "act.url: the { at character 4 belongs to no field"),
        (at("/x/{note}"), "act.url: params.note may be left out"),
        (at("/x?a={id}"), "Put a query under `query`"),
        (at("/x/../{id}"), "without . and .."),
        (at("https://other.example/{id}"), "must start with /"),
        (at("/{answer.body}"), "there is no answer at this point"),
        (at("/{call.result.status}"), "call has no 'result' here"),
        (POST + 'body = { a = "b" }', "'note' would be shown to approvers, and not sent"),
        (POST + 'body = { a = "{note.part}" }', "'note' would be shown to approvers"),
        (POST + 'body = { a = { b = "x{note}" } }', "act.body.a.b: params.note may be left out"),
        (POST + 'body = { a = ["{note}"] }', "may be left out"),
        (POST + 'body = { "{note}" = 1 }', "cannot hold a field"),
        (POST + 'body = "a={id}"', "act.body: write a table"),
        (POST + 'body = { a = "{call.state.a}" }', "call has no 'state' here"),
        (POST + 'headers = { Host = "other" }', "act.headers.Host: only the gateway sets"),
        (POST + f'headers.Content-Type = "{FORM}"', 'Set encoding = "form"'),
        (POST + 'encoding = "form"\nheaders.Content-Type = "text/json"', 'Set encoding = "json"'),
        (POST + 'headers.Content-Type = "{id}"', "cannot hold a field or a variable"),
        (POST + 'headers = { "a b" = "c" }', "not a header's name"),
        (POST + 'idempotency_header = "X-Account"', "is under `headers` too"),
        (POST + 'summary = "Pay ${id}"', "act.summary: ${id} would be shown"),
        (POST + 'summary = "{call.action_id}"', "call has no 'action_id' here"),
        (POST + 'slashes_in = ["ids"]', "act.slashes_in: 'ids' is not one of"),
        (POST + 'sensitive = ["pin"]', "it has no field 'pin'"),
        (POST + "idempotent = true", "Set idempotency_header"),
        (POST + "refused_on = [503]", "only a status from 400 to 499"),
        (POST + 'input_schema_file = "a.json"', "either input_schema or"),
        (POST + 'draft = { url = "/x", method = "DELETE" }', "unknown method 'DELETE'"),
        (POST + 'draft = { url = "/x", api = "shp" }', "act.draft.api: there is no"),
        (POST + 'draft = { url = "/x", stat = {} }', "Did you mean 'state'?"),
        (POST + 'draft = { url = "/x", state.a = "{answer.id}" }', "draft.state.a: answer has no"),
        (POST + 'draft = { url = "/x", state.a = "{answer.headers.ETag}" }', "lower case"),
        (POST + 'verify = { url = "/x" }', "verify.done_when is missing"),
        (verify('done_when = "true"'), "verify.done_when: it says nothing of `answer`"),
        (verify('done_when = "answer.status =="'), "act.verify.done_when: "),
        (verify('done_when = "answer.body.a == id"'), "'id' is no function"),
        (verify('done_when = "answer.body.a == params.idd"'), "no parameter 'idd'"),
        (verify('done_when = "size(answer.found) > 0"'), "answer has no 'found'"),
        (POST + 'undo = { method = "PUT", url = "/{call.undoes.state.a}" }', "act.undo.url: "),
        (POST + 'effect = "read"\nundo = { method = "PUT", url = "/x" }', "nothing to undo"),
        ('method = "DELETE"\nurl = "/x"\neffect = "read"', "a DELETE is no read"),
        ('method = "GET"\nurl = "/x"\nbody = "{params}"', "ignore the body"),
        ('method = "GET"\nurl = "/x"\nquery.id = 1', "query.id leaves no place"),
    ],
)
def test_a_mistake_stops_the_load_and_is_placed(keys, said):
    with pytest.raises(ConfigError) as error:
        catalog(API + declared(keys, note="{}"))
    assert said in str(error.value) and "draftgate.toml: " in str(error.value)


@pytest.mark.parametrize(
    "url",
    [
        *("{id}", "https://{id}/x", "https://{id}.example/x", "https://a.example{id}"),
        *("https://a.example:{id}/", "{id}://a.example/", "${SHOP_URL}{id}", "/x", "ftp://a/"),
        *("https://u:hush@a.example/", "https://a.example:99999/", "https://a.example?hush"),
    ],
)
def test_the_config_fixes_the_host(url):
    with pytest.raises(ConfigError, match=r"http_tools\.act\.url: ") as error:
        catalog(declared(at(url)).replace('api = "shop"', ""))
    assert "hush" not in str(error.value)


def test_a_schema_may_be_in_a_file_and_must_name_its_parameters(tmp_path):
    text, file = (
        f'{API}[http_tools.act]\napi = "shop"\n{POST}input_schema_file = "a.json"',
        tmp_path / "a.json",
    )
    good = {"properties": {"id": {"type": "string"}}, "required": ["id"]}
    with pytest.raises(ConfigError, match=r"input_schema_file: .*a\.json: No such file"):
        catalog(text, tmp_path)
    for content, said in {
        "{": "not valid JSON",
        "[]": "one JSON object",
        '{"type": "array"}': 'must be "object"',
        '{"properties": 5}': "input_schema_file: ",
        json.dumps(good | {"additionalProperties": True}): "name every parameter",
        json.dumps(good | {"required": ["idd"]}): "Did you mean 'id'",
    }.items():
        file.write_text(content)
        with pytest.raises(ConfigError, match=said):
            catalog(text, tmp_path)
    file.write_text(json.dumps(good))
    assert catalog(text, tmp_path).every()[0].tool.spec.input_schema["required"] == ["id"]
    assert file in own_paths(Config.parse(text, tmp_path / "draftgate.toml"), [], []).source


def test_the_version_follows_the_request_and_its_address_but_no_credential():
    text = API + declared(verify('done_when = "answer.status == 200"'))

    def version(old="", new="", **environ):
        return catalog(text.replace(old, new), **environ).version_of("act")

    assert version() == version(SHOP_TOKEN="other", BOT_TOKEN="other")
    assert version() == version("written-1", "written-2") == version(SHOP_TOKEN="", BOT_TOKEN="")
    others = [
        version(SHOP_URL="https://shop.example:444"),
        version(SHOP_URL="https://shop.example/v2"),
        version("POST", "PUT"),
        version("/x/{id}", "/y/{id}"),
        version('Account = "a"', 'Account = "b"'),
        version("== 200", "== 404"),
        version("id = {}", 'id = { type = "string" }'),
        *(
            version(POST, f"{POST}{more}\n")
            for more in (
                *("query.force = true", "body.force = true", 'encoding = "form"'),
                *("refused_on = []", 'idempotency_header = "K"', 'scope = ["a"]'),
            )
        ),
    ]
    assert len({version(), *others}) == len(others) + 1


@pytest.mark.parametrize(
    ("token", "said"), [("", "SHOP_TOKEN is not set"), ("hush\nhush", "one line of ASCII")]
)
async def test_a_credential_is_needed_to_open_a_gateway_and_no_sooner(tmp_path, token, said):
    environ = ENVIRON | {"SHOP_TOKEN": token}
    gateway = Gateway(Config.parse(API + declared(POST), tmp_path / "draftgate.toml", environ))
    with pytest.raises(ConfigError, match=rf"http_tools\.act: .*{said}") as error:
        await gateway.__aenter__()
    assert "hush" not in str(error.value)


def test_no_other_tool_can_have_its_name():
    with pytest.raises(ConfigError, match="two tools are named 'act'"):
        catalog(API + declared(POST) + "[agent_tools.act]")


@pytest.mark.parametrize("place", ["headers.X-Shop", "query.shop", "body.a.shop"])
def test_a_variable_that_is_no_credential_is_under_the_version(place):
    def version(key=place, default="a", **environ):
        keys = f'{POST}{key} = "${{SHOP:-{default}}}"'
        return catalog(API + declared(keys), **environ).version_of("act")

    assert len({version(), version(default="b"), version(SHOP="c")}) == 3
    assert version(f"{place}-token") == version(f"{place}-token", SHOP="rotated")
