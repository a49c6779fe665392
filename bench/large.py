"""Large actions of every shape, and the tools that take them."""

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from bench.site import refund
from draftgate import Change, Draft, Sensitive, tool

__all__ = ["edit", "export", "pay", "refund", "send", "send_secretly"]

RULE = """
[[rules]]
name = "large"
tools = ["send*", "pay", "edit", "export"]
when = "size(params) > 0"
decision = "review"
approvers = ["finance"]
"""
_BYTES_A_VALUE = 21  # so that 4 MB comes close to the default of `limits.values`


class Payment(BaseModel):
    to: str
    cents: int


@tool(version="1")
async def send(body: Any) -> str:
    return "sent"


@tool(version="1")
async def send_secretly(body: Any, key: Sensitive[str]) -> str:
    return "sent"


@tool(version="1")
async def pay(payments: list[Payment]) -> int:
    return len(payments)


@tool(version="1")
def export(path: str) -> Any:
    return json.loads(Path(path).read_bytes())


@tool(version="1")
async def edit(path: str, text: str) -> str:
    return "saved"


@edit.draft
def draft_edit(path: str, text: str) -> Draft:
    change = Change("file", Path(path).read_text(), text)
    return Draft({"path": path, "text": text}, "Edit a file", changes=[change])


class Large(NamedTuple):
    tool: str
    input: dict[str, Any]


def _text(size: int, letters: str = "abcdefghijklmnopqrstuvwxyz", seed: int = 0) -> str:
    chance = random.Random(seed)
    words = ["".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(3000)]
    lines = (" ".join(chance.choices(words, k=8)) for _ in range(size // 45))
    return "\n".join(lines).encode()[: size * 98 // 100].decode(errors="ignore")


def _payments(size: int) -> list[dict[str, Any]]:
    count = size // (3 * _BYTES_A_VALUE)
    return [{"to": f"{at * 7919:040x}", "cents": at * 37 % 100_000} for at in range(count)]


def _keyed(size: int) -> dict[str, float]:
    return {f"k{at * 7919 % 10**7:07}": at % 997 / 4 for at in range(size // _BYTES_A_VALUE)}


def _nested(size: int) -> list[Any]:
    branch: Any = "leaf"
    for _ in range(25):
        branch = {"a_name_that_is_fairly_long_for_a_key": [branch]}
    return [branch] * max(1, size // (51 * _BYTES_A_VALUE))


def _secretly(body: Any) -> Large:
    return Large("send_secretly", {"body": body, "key": "correct horse/battery"})


def _exported(value: Any, file: Path) -> Large:
    file.write_text(json.dumps(value))
    return Large("export", {"path": str(file)})


def _edited(size: int, file: Path, edited: Callable[[str], str]) -> Large:
    file.write_text(before := _text(size))
    return Large("edit", {"path": str(file), "text": edited(before)})


SHAPES: dict[str, Callable[[int, Path], Large]] = {
    "One text": lambda size, _: Large("send", {"body": _text(size)}),
    "One text, not ASCII": lambda size, _: Large("send", {"body": _text(size, "aé退款שלם")}),
    "Many records": lambda size, _: Large("pay", {"payments": _payments(size)}),
    "Many keys": lambda size, _: Large("send", {"body": _keyed(size)}),
    "Nested": lambda size, _: Large("send", {"body": _nested(size)}),
    "One text, a secret": lambda size, _: _secretly(_text(size)),
    "Many records, a secret": lambda size, _: _secretly(_payments(size)),
    "A large result": lambda size, file: _exported(_payments(size), file),
    "A file, one edit": lambda size, file: _edited(size, file, lambda old: f"#{old}"),
    "A file, many edits": lambda size, file: _edited(size, file, lambda old: old.replace("ab", "")),
    "A file, all new": lambda size, file: _edited(size, file, lambda _: _text(size, seed=1)),
}
"""Each makes a call of about so many bytes. It may use the file."""
