"""A person who visits the inbox over HTTP, and what its pages say."""

import re
from html import unescape


class Person:
    """Keeps cookies and submits a page's hidden fields, as a browser does."""

    def __init__(self, world, http):
        self.world, self.http, self.get = world, http, http.get

    async def sign_in(self, name):
        return await self.http.post(await link(self.world, name))

    async def open(self, action):
        return await self.get(f"/actions/{action.id}")

    async def press(self, page, verb, headers=None, **fields):
        fields = hidden(page) | {"verb": verb} | fields
        return await self.http.post(page.url, data=fields, headers=headers)

    async def decide(self, action, verb, **fields):
        return await self.press(await self.open(action), verb, **fields)


async def link(world, name):
    return f"{world.gateway.url}/signin/{await world.gateway.tokens.link(name)}"


def hidden(page):
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="(.*?)">', page.text))


def words(page):
    body = page.text.partition("<body>")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", "", body)).split())


def buttons(page):
    return re.findall(r'<button name="verb" value="(\w+)"', page.text)


def listed(page, section=None):
    html = (
        page.text.partition(f'id="{section}"')[2].split("</section>")[0] if section else page.text
    )
    return re.findall(r'href="/actions/(\w+)"', html)
