"""What both packs need: asking the server, and showing content."""

import hashlib
from pathlib import Path
from typing import Any

from draftgate import Refused, Reply, Upstream

MIB = 1024 * 1024
LARGEST_FILE = 2 * MIB
"""The most bytes of one file that a draft shows. The action stores them before and after."""


async def ask(upstream: Upstream, tool: str, /, **arguments: Any) -> Reply:
    """What the server will not read, it would not write, so its error refuses the proposal."""
    reply = await upstream.read(tool, **arguments)
    if reply.is_error:
        raise Refused(f"The server {upstream.name} answered: {reply.text}")
    return reply


def local_folder(upstream: Upstream) -> Path:
    if upstream.folder is None:
        raise Refused(
            f"{upstream.name} is reached by URL, but its pack must see the same files as the "
            "server. The gateway's owner can start it with `command`, or remove its `pack`."
        )
    return upstream.folder


def disagreement(upstream: Upstream, path: Path) -> Refused:
    return Refused(
        f"The gateway and the server {upstream.name} do not see the same thing at {path}. If it "
        "changed just now, try again. A server in a container needs the gateway's paths."
    )


def as_text(content: bytes) -> str | None:
    """The exact text, with its BOM and line endings, or None if the bytes are not text."""
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


def shown(content: bytes) -> str | dict[str, Any]:
    """One side of a `Change`. What is not text is no string, so no text can pose as it."""
    text = as_text(content)
    return measured(content) if text is None else text


def measured(content: bytes) -> dict[str, Any]:
    return {"bytes": len(content), "sha256": sha256(content)}


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def utf8(name: str) -> str:
    """Python keeps a file name's stray bytes as surrogates. Neither server, nor a draft, can."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise Refused("A file name is not UTF-8, so it cannot be shown. Rename it.") from None
    return name


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
