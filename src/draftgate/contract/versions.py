"""The version under which a contract and a report name a tool, so that the two can be matched."""

from draftgate.canonical import digest, encode
from draftgate.core.drafts import ToolSpec


def version_of(tool: ToolSpec) -> str:
    """An upstream's tool is served under a version that depends on the gateway's key, which
    neither document is made with. A digest of its definition is the same everywhere."""
    return tool.version if tool.definition is None else digest(encode(tool.definition))
