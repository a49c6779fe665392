"""What every page of the inbox has: a language, a theme, its own assets, and a host."""

import asyncio
import re

from visiting import hidden, link, words
from world import FINANCE_2

CHINESE = {"Accept-Language": "zh-CN,zh;q=0.9,en;q=0.8"}


async def test_the_language_follows_the_browser_until_it_is_chosen(world, visit):
    await world.refund()
    person = await visit("finance-1")
    for accepted, language in [
        ("", "en"),
        ("zh-CN,en;q=0.8", "zh-Hans"),
        ("en-GB,zh;q=0.9", "en"),
        ("fr,en;q=0.2,ZH-TW;q=0.5", "zh-Hans"),
        ("zh;q=0", "en"),
        ("zh;q=nonsense,,;", "zh-Hans"),
    ]:
        page = await person.get("/", headers={"Accept-Language": accepted})
        assert f'<html lang="{language}"' in page.text

    pages = await asyncio.gather(*(person.get("/", headers=one) for one in [CHINESE, {}] * 10))
    assert ["剩余 30 分钟" in words(page) for page in pages] == [True, False] * 10

    choice = {"language": "zh-Hans", "theme": "dark", "next": "/lists/mine?risk=low"}
    page = await person.http.post("/preferences", data=choice)
    assert page.url.raw_path == b"/lists/mine?risk=low"
    assert '<html lang="zh-Hans" data-theme="dark">' in page.text
    for elsewhere in ("//localhost:1", "/\\localhost:1", "http://localhost:1"):
        choice = {"language": "xx", "theme": '"><b>', "next": elsewhere}
        answer = await person.http.post("/preferences", data=choice, follow_redirects=False)
        assert answer.headers["location"] == "/" and "set-cookie" not in answer.headers


async def test_a_refusal_is_explained_in_chinese_and_keeps_its_particulars(world, visit):
    person = await visit("finance-1")
    decided, expired = await world.refund(), await world.refund()
    pages = [await person.open(decided), await person.open(expired)]
    await world.gateway.reject(FINANCE_2, decided.id)
    world.clock.advance(minutes=30)
    first, second = [words(await person.press(page, "approve", CHINESE)) for page in pages]
    assert "已有处理结果 该操作已被 finance-2 拒绝。" in first
    assert "该申请已过期 智能体可以重新申请。" in second


async def test_common_refusals_are_wholly_in_chinese(world, visit):
    person, admin, action = await visit("finance-1"), await visit("admin"), await world.refund()
    page, people = await person.open(action), await admin.get("/people")
    await world.approve(action, FINANCE_2)
    assert "该操作已由 finance-2 处理。" in words(await person.press(page, "reject", CHINESE))
    for path in ("/people", "/notices"):
        assert "操作未完成 只有管理员可以" in words(await person.get(path, headers=CHINESE))
    pause = await person.http.post(
        "/pauses", data=hidden(page) | {"verb": "pause"}, headers=CHINESE
    )
    assert "操作未完成 只有管理员可以暂停" in words(pause)
    for typed, said in [
        ({"name": "a b"}, "名称 'a b' 无效"),
        ({"name": "clerk"}, "名称 clerk 已被使用"),
        ({"roles": "Finance"}, "请写作 'finance'"),
        ({"roles": "requester"}, "不能用作角色"),
        ({"email": "x"}, "邮箱地址 'x' 无效"),
    ]:
        assert said in words(await admin.press(people, "add", CHINESE, **{"name": "new"} | typed))


async def test_an_address_that_leads_nowhere_gets_a_page_in_a_browser(world, visit):
    person, html = await visit("finance-1"), {"Accept": "text/html"}
    for path in ("/lists", "/nonsense", "/signout"):
        page = await person.get(path, headers=html)
        assert page.status_code == 404 and "Go to your inbox" in words(page)
    for answer in (await person.get("/nonsense"), await person.get("/v1/none", headers=html)):
        assert answer.json()["code"] == "not_found"


async def test_a_trailing_slash_redirects_within_the_public_url(world, visit):
    person, origin = await visit(), world.gateway.url
    for base in ("", "/approvals"):
        world.gateway.url = f"https://approvals.test{base}"
        for path, meant in [
            ("/lists/history/?risk=low", "/lists/history?risk=low"),
            ("/mcp/", "/mcp"),
            ("//localhost/", "/localhost"),
            ("/%5Clocalhost/", "/%5Clocalhost"),
        ]:
            answer = await person.get(origin + path, headers={"Host": "x"}, follow_redirects=False)
            assert (answer.status_code, answer.headers["location"]) == (307, base + meant)


async def test_only_the_inboxs_own_host_names_are_served(world, visit):
    action, person, url = await world.refund(), await visit("finance-1"), await link(world, "admin")
    form, cookie = hidden(await person.open(action)), person.http.cookies
    headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in cookie.items())}
    for host in ("localhost:1", "LOCALHOST", "127.0.0.1:8750", "[::1]:8750", "[::1]"):
        assert (await person.get("/", headers=headers | {"Host": host})).status_code == 200
    for host in ("rebound.test:8750", "localhost.rebound.test", "127.0.0.1.rebound.test", "[", ""):
        sent = headers | {"Host": host, "X-Forwarded-Host": "localhost", "Origin": f"http://{host}"}
        for answer in (
            await person.get(action.url, headers=sent),
            await person.http.post(action.url, data=form | {"verb": "approve"}, headers=sent),
            await person.http.post(url, headers=sent),
        ):
            assert answer.status_code == 403 and "public_url" in words(answer)
            assert "ORDER" not in answer.text and "set-cookie" not in answer.headers
    assert world.shop.writes == []

    world.gateway.url = "https://approvals.test/inbox"
    assert (await person.get("/", headers={"Host": "approvals.test"})).status_code == 401


async def test_styles_and_scripts_are_its_own_and_kept_only_under_their_version(world, visit):
    person = await visit("finance-1")
    page = await person.get("/")
    assert "script-src 'self';" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assets = re.findall(
        r'<(?:script type="module" src|link rel="stylesheet" href)="(.*?)"', page.text
    )
    assert len(assets) == 4
    for path in assets:
        assert "immutable" in (await person.get(path)).headers["cache-control"]
        assert (await person.get(f"{path}0")).headers["cache-control"] == "no-store"
    assert (await person.get("/assets/pages.py")).status_code == 404


async def test_asking_again_and_again_does_not_prolong_a_session(world, visit):
    person = await visit("finance-1")
    for _ in range(12):
        page = await person.get("/")
        assert page.status_code == 200 and "set-cookie" not in page.headers
        world.clock.advance(hours=1)
    assert (await person.get("/")).status_code == 401


async def test_an_admin_is_told_of_an_upstream_that_is_down(world, visit):
    await world.restart('[upstreams.files]\ncommand = ["true"]\ncwd = "gone"')
    assert "Down: files." in words(await (await visit("admin")).get("/"))
    assert "Down: " not in words(await (await visit("finance-1")).get("/"))
