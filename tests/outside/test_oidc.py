"""Signing in through a real OpenID Connect provider, npm's `oidc-provider`."""

import json
import subprocess
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from html import unescape
from re import search

import httpx2
import pytest
from axe import violations
from controlled import at_rest, paid, refund, rules
from playwright.async_api import expect
from signing_browser import phones, press
from visiting import Person, words

from draftgate import create_app

PUBLIC_URL = "http://localhost:1/approvals"  # never dialled: `Proxy` answers for it
LEAD = {"email": "lead@example.com", "email_verified": True, "groups": ["leads"]}


class Provider:
    def __init__(self, file):
        self.file = file

    def set(self, **settings):
        self.file.write_text(json.dumps(json.loads(self.file.read_text()) | settings))

    def config(self, review="", client='client_id = "inbox"\nclient_secret = "${OIDC_SECRET}"'):
        return f"""server.public_url = "{PUBLIC_URL}"
{rules(review)}
[sign_in]
issuer = "{self.issuer}"
{client}
label = "Example ID"
scopes = ["email", "groups"]
groups.leads = ["finance"]
"""


@pytest.fixture(scope="module")
def process(outside, tmp_path_factory):
    provider = Provider(tmp_path_factory.mktemp("oidc") / "settings.json")
    command = outside.oidc_provider(provider.file)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            provider.issuer = next(line for line in child.stdout if line.startswith("http")).strip()
            yield provider
        finally:
            child.kill()


@pytest.fixture
async def provider(process, world, monkeypatch):
    monkeypatch.setenv("OIDC_SECRET", "s3cret: +/%")
    world.clock.now = datetime.now(UTC)  # which is the provider's
    process.file.write_text("{}")
    process.set(redirect_uri=f"{PUBLIC_URL}/signin/oidc/callback", accounts={"1": LEAD})
    await world.restart(process.config())
    await world.gateway.people.add("lead", ["auditor"], email=LEAD["email"])
    return process


class Proxy(httpx2.AsyncBaseTransport):
    """Strips the prefix, and gives each request to the next node."""

    def __init__(self, nodes):
        self._nodes = [httpx2.ASGITransport(create_app(node)) for node in nodes]

    async def handle_async_request(self, request):
        assert request.url.path.startswith("/approvals/")
        url = request.url.copy_with(raw_path=request.url.raw_path.removeprefix(b"/approvals"))
        self._nodes.append(self._nodes.pop(0))
        inner = httpx2.Request(request.method, url, headers=request.headers, stream=request.stream)
        return await self._nodes[0].handle_async_request(inner)


@pytest.fixture
async def browser(world):
    async with AsyncExitStack() as stack:

        async def browser(*others):
            mounts = {"http://localhost:1": Proxy([world.gateway, *others])}
            http = httpx2.AsyncClient(mounts=mounts, follow_redirects=True)
            return await stack.enter_async_context(http)

        yield browser


async def sign_in(http, sub="1", start=f"{PUBLIC_URL}/signin/oidc"):
    return await http.post((await http.get(start)).url, data={"sub": sub})


async def callback(http):
    """The URL to which the provider sends this browser back, not yet followed."""
    form = await http.get(f"{PUBLIC_URL}/signin/oidc")
    step = await http.post(form.url, data={"sub": "1"}, follow_redirects=False)
    while not step.headers["location"].startswith(PUBLIC_URL):
        step = await http.send(step.next_request, follow_redirects=False)
    return httpx2.URL(step.headers["location"])


@pytest.mark.parametrize("thin_tokens", [False, True])
async def test_a_group_gives_the_role_to_approve_until_it_is_gone(
    world, provider, browser, thin_tokens
):
    provider.set(thin_tokens=thin_tokens)
    first, second = await refund(world, 500), await refund(world, 600)
    async with world.node(provider.config()) as other:
        http = await browser(other)
        stranger = await http.get(f"{first.url}?from=mail")
        way = unescape(search(r'href="(/approvals/signin/oidc.*?)"', stranger.text)[1])
        page = await sign_in(http, start=stranger.url.join(way))
        assert (page.url, page.status_code) == (f"{first.url}?from=mail", 200)
        await Person(world, http).press(page, "approve")
        await other.drain()
        await world.gateway.drain()
        assert paid(world) == [500]

        page = await http.get(second.url)
        provider.set(accounts={"1": {"email": "renamed@example.com"}})
        await sign_in(await browser(other))
        assert (await Person(world, http).press(page, "approve")).status_code == 403
    assert [one.roles for one in await world.gateway.people.all() if one.name == "lead"] == [
        ("auditor",)
    ]
    assert paid(world) == [500]


async def test_a_public_client_signs_in_too(world, provider, browser):
    await world.restart(provider.config(client='client_id = "public"'))
    assert (await sign_in(await browser())).url == f"{PUBLIC_URL}/"


async def test_nobody_is_sent_to_another_site_or_out_of_the_prefix(provider, browser):
    for wish in (
        *("//localhost:2", "/\\localhost:2", "http://localhost:2", "/\t/localhost:2", "@localhost"),
        *("/../other", "/%2e%2E/other", "/a/..\\..\\other", "/" + "a" * 2000),
    ):
        start = httpx2.URL(f"{PUBLIC_URL}/signin/oidc", params={"next": wish})
        assert (await sign_in(await browser(), start=start)).url == f"{PUBLIC_URL}/"


async def test_an_answer_works_once_and_only_in_the_browser_that_asked(world, provider, browser):
    mine, theirs = await browser(), await browser()
    answer, own = await callback(mine), await callback(theirs)
    assert "another browser" in words(await theirs.get(answer))
    # The code under the other browser's own state: the provider refuses its PKCE verifier.
    stolen = own.copy_set_param("code", answer.params["code"])
    assert "no usable answer" in words(await theirs.get(stolen))
    assert await world.gateway.tokens.all() == []

    answer = await callback(mine := await browser())
    theirs.cookies.update(mine.cookies)
    assert (await mine.get(answer)).status_code == 200
    assert (await theirs.get(answer)).status_code == 403
    assert len(await world.gateway.tokens.all()) == 1


async def test_a_refusal_says_why(world, provider, browser, caplog, monkeypatch):
    provider.set(accounts={"1": LEAD, "2": LEAD | {"email_verified": "true"}})
    refused = await sign_in(await browser(), "2")
    assert refused.status_code == 403 and "account's id: 2" in words(refused)
    assert "did not let you through" in words(await sign_in(await browser(), ""))
    monkeypatch.setenv("OIDC_SECRET", "mistaken")
    await world.restart(provider.config())
    assert "no usable answer" in words(await sign_in(await browser()))
    assert "invalid_client" in caplog.text and "mistaken" not in caplog.text
    assert await world.gateway.tokens.all() == []


async def test_an_old_session_at_the_provider_enrols_nothing(world, provider, browser):
    await sign_in(http := await browser())
    world.clock.advance(minutes=2)
    asked = await http.get(f"{PUBLIC_URL}/signin/oidc?enrol=1", follow_redirects=False)
    url = httpx2.URL(asked.headers["location"])
    assert url.params["prompt"] == "login"
    refused = await http.get(url.copy_remove_param("prompt").copy_remove_param("max_age"))
    assert "did not ask who you are again" in words(refused)
    assert [token.kind for token in await world.gateway.tokens.all()] == ["session"]


async def test_in_chromium_a_person_signs_in_enrols_and_signs(world, provider, serve):
    async def authenticate(way):
        found.extend(await violations(page))
        await press(page, way, "link")
        await page.get_by_label("Account").fill("1")
        await press(page, "Go")

    await serve(provider.config("passkey = true"))
    provider.set(redirect_uri=f"{world.gateway.url}/signin/oidc/callback")
    action, found = await refund(world, 500), []
    async with phones() as phone:
        page = await phone()
        await page.goto(action.url)
        await authenticate("Sign in with Example ID")
        approve = page.locator("button[name=verb][value=approve]")
        await approve.click()
        await press(page, "Add a passkey", "link")
        await authenticate("Sign in again to add one")
        found += await violations(page)
        await press(page, "Create passkey")
        await expect(page).to_have_url(action.url)
        async with page.expect_navigation():
            await approve.click()
        await page.goto(f"{world.gateway.url}/passkeys")
        found += await violations(page)
    assert (await at_rest(world, action)).approvals[0].signature
    assert (paid(world), found) == ([500], [])
