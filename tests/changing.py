"""A tool whose draft shows whole texts, and the hardest texts to compare."""

import random
from typing import Any

from draftgate import Change, Draft, tool

SOURCE = "".join(f"limit_{number} = {number * 10}\n" for number in range(1, 2001))
EDITED = SOURCE.replace("limit_1000 = 10000\n", "limit_1000 = 19000\n")


async def propose_changes(world, *changes, **params):
    """Restart the world with a tool that drafts these changes, and propose it."""

    @tool(name="write_file")
    async def write(path: str, content: str = "", edits: Any = None):
        """Write a file."""
        world.shop.writes.append(content)

    @write.draft
    async def draft(path: str, content: str = "", edits: Any = None):
        given = {"path": path, "content": content, "edits": edits}
        return Draft(given, f"Write {path}", changes=[Change(*change) for change in changes])

    url = world.gateway.url
    await world.restart("", [write])
    world.gateway.url = url
    return await world.propose("write_file", {"path": "limits.py", **params})


def hard_changes(size):
    """By name, lists of changes whose `after` texts come to about `size` characters."""
    rng = random.Random(1)

    def drawn(choices, length=size):
        return "".join(rng.choices(choices, k=length // len(choices[0])))

    rows = [f"{number:07} = compute(alpha, beta, gamma)\n" for number in range(size // 38)]
    text, part = "".join(rows), size // 1000
    line = text.replace("\n", " ")
    pairs = {
        "one character": (text, f"{text[: size // 2]}#{text[size // 2 + 1 :]}"),
        "both ends of one line": (line, f"#{line[1:-1]}#"),
        "new file": (None, text),
        "line endings": (text.replace("\n", "\r\n"), text),
        "every tenth line": (text, text.replace("0 = c", "0 = C")),
        "every line": (text, text.replace("beta", "delta")),
        "shuffled": (text, "".join(rng.sample(rows, len(rows)))),
        "two kinds of line": (drawn(["a\n", "b\n"]), drawn(["a\n", "b\n"])),
        "two kinds of word": (drawn(["a ", "b "]), drawn(["a ", "b "])),
        "blank lines": ("\n" * size, "x" + "\n" * (size // 2) + "x" + "\n" * (size // 2) + "x"),
        "spaces": (None, " " * size + "x"),
        "controls": (None, drawn(["\x1b", "\t", " ", "é", "ש"])),
    }
    changes = {name: [("file", *pair)] for name, pair in pairs.items()}
    changes["1,000 files"] = [
        (f"file-{number}", drawn(["if a:\n", "b = 1\n"], part), drawn(["if a:\n", "b = 1\n"], part))
        for number in range(1000)
    ]
    return changes
