"""A person who visits the inbox over HTTP, and what its pages say."""

import re
from html import unescape
from html.parser import HTMLParser


class Person:
    """Keeps cookies and submits a page's hidden fields, as a browser does."""

    def __init__(self, world, http):
        self.world, self.http, self.get = world, http, http.get

    async def sign_in(self, name):
        return await self.http.post(await link(self.world, name))

    async def open(self, action, page=None):
        return await self.get(f"/actions/{action.id}/{page}" if page else f"/actions/{action.id}")

    async def submit(self, page, verb, typed=None, **fields):
        """Send the whole form that has this button, with what is `typed` under its labels."""
        form = form_with(page, verb)
        values = form.values | {form.names[label]: one for label, one in (typed or {}).items()}
        sent = {name: re.sub(r"\r\n?|\n", "\r\n", one) for name, one in values.items()}
        return await self.http.post(form.target, data=sent | {"verb": verb} | fields)

    async def press(self, page, verb, headers=None, **fields):
        fields = hidden(page) | {"verb": verb} | fields
        return await self.http.post(page.url, data=fields, headers=headers)

    async def decide(self, action, verb, **fields):
        return await self.press(await self.open(action), verb, **fields)


class Form(HTMLParser):
    """What a browser would send, and each control's name by its label."""

    def __init__(self, html):
        super().__init__()
        self.values, self.names, self._open, self._label = {}, {}, None, {}
        self.feed(html)

    def __getitem__(self, label):
        return self.values[self.names[label]]

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        if tag == "form":
            self.target = given["action"]
        elif tag == "label":
            self._label = {"text": "", "name": given.get("for")}
        elif given.get("type") == "checkbox":
            self._label["name"] = name
            self.values |= {name: "on"} if "checked" in given else {}
        elif tag == "input":
            self.values[name] = re.sub("[\r\n]", "", given["value"])
        elif tag in ("textarea", "select"):
            self._open = tag, name
        elif tag == "option" and ("selected" in given or self._open[1] not in self.values):
            self.values[self._open[1]] = given["value"]

    def handle_data(self, data):
        if self._label:
            self._label["text"] += data
        elif self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag == "label":
            self.names[self._label["text"].strip()], self._label = self._label["name"], {}
        elif tag in ("textarea", "select"):
            self._open = None


def form_with(page, verb):
    forms = re.findall("<form.*?</form>", page.text, re.DOTALL)
    return Form(next(form for form in forms if f'name="verb" value="{verb}"' in form))


def offers(page):
    """The further pages that an action's page leads to."""
    return re.findall(r'href="/actions/\w+/([\w-]+)"', page.text)


async def link(world, name):
    return f"{world.gateway.url}/signin/{await world.gateway.tokens.link(name)}"


def hidden(page):
    html = re.sub('<form class="preferences".*?</form>', "", page.text, flags=re.DOTALL)
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="(.*?)">', html))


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
