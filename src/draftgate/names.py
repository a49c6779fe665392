"""Tools' names, and those under which they are offered to models."""

import re
from hashlib import sha256

TOOL_NAME = r"^\w[\w.-]{0,127}$"
PREVIEW, WAIT, CANCEL = OWN_TOOLS = "draftgate_preview", "draftgate_wait", "draftgate_cancel"

# Models take 64 characters, and clients put "mcp__draftgate__" in front.
_LONGEST = 48
_PORTABLE = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_LONGEST - 1}}}")


def portable(name: str) -> str:
    """The name itself if every common client accepts it, or else the nearest that they do."""
    if _PORTABLE.fullmatch(plainer := re.sub(r"[./: ]", "_", name)):
        return plainer
    stem = re.sub(r"[^A-Za-z0-9_-]", "", plainer).lstrip("0123456789-") or "tool"
    return f"{stem[: _LONGEST - 7]}_{sha256(name.encode()).hexdigest()[:6]}"
