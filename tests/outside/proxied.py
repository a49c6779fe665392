"""A real `draftgate serve` in front of upstreams, with one agent and one approver."""

import asyncio

import tomlkit
from acceptance.harness import Site, eventually

from draftgate import Client

ALLOW_ALL = [{"name": "everything", "tools": ["*"], "decision": "allow"}]


class Proxy(Site):
    def __init__(self, folder, **config):
        self.folder, self.tokens = folder, {}
        self.config = folder / "draftgate.toml"
        self.config.write_text(tomlkit.dumps(config))
        self.add_person("approver-1", ["approver"])
        self.tokens["agent"] = self.cli("token", "create", "--agent", "assistant")

    def __enter__(self):
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"
        self.approver = Client(self.url, self.tokens["approver-1"])
        return self

    def __exit__(self, *_):
        self.approver.close()
        self.process.terminate()
        self.process.wait(30)


async def request_about(approver, word):
    """The one pending action whose input mentions this, once it is there."""

    def look():
        return [one for one in approver.actions(state="pending").items if word in str(one.input)]

    [action] = await asyncio.to_thread(eventually, look, 30)
    return approver.get(action.id)
