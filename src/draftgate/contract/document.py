"""A tool's contract, read from the catalog that a gateway with this config would serve."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from draftgate.canonical import JsonObject
from draftgate.config import Config
from draftgate.contract.authority import Authority, authority_over
from draftgate.contract.life import Life, life_of
from draftgate.contract.spelling import definition_digest, spell_duration
from draftgate.core.drafts import ToolSpec
from draftgate.core.lint import suggest
from draftgate.errors import Unavailable, UnknownTool
from draftgate.gateway import Gateway
from draftgate.states import Effect, Risk
from draftgate.tools.catalog import Catalog, Served
from draftgate.tools.undoing import undo_name


@dataclass(frozen=True, slots=True, kw_only=True)
class Contract:
    tool: str
    version: str | None
    """An upstream's tool has none until the gateway has its key."""
    policy_version: str
    upstream: str | None
    by_agent: bool
    definition_digest: str | None
    description: str
    effect: Effect
    risk: Risk
    reads_with: JsonObject | None
    """Input that makes a call a read, such as a dry run."""
    affected: str | None
    worst_case: str | None
    never: list[str]
    reversibility: str
    undo: str | None
    undoes: str | None
    schemas: dict[str, JsonObject]
    execution: dict[str, Any]
    authority: Authority
    life: Life


async def contract_of(gateway: Gateway, name: str) -> Contract:
    """It starts the gateway's upstreams, calls no tool, and leaves the database alone."""
    async with gateway.inspected() as catalog:
        served = find_tool(catalog, gateway.config, name)
    tool = served.tool.spec
    return Contract(
        tool=tool.name,
        version=None if tool.upstream and not gateway.config.key_file.exists() else tool.version,
        policy_version=served.policy.version,
        upstream=tool.upstream,
        by_agent=tool.by_agent,
        definition_digest=definition_digest(tool),
        description=tool.description,
        effect=tool.effect,
        risk=tool.risk,
        reads_with=_reads_with(served, gateway.config),
        affected=tool.affected,
        worst_case=tool.worst_case,
        never=list(tool.never),
        reversibility=_reversibility(tool),
        undo=undo_name(tool.name) if tool.undoable else None,
        undoes=tool.undoes,
        schemas=_schemas(tool),
        execution=_execution(tool),
        authority=authority_over(served, gateway.config),
        life=life_of(served.policy),
    )


def find_tool(catalog: Catalog, config: Config, name: str) -> Served:
    """Whatever its tenants and its mode."""
    tools = {served.tool.spec.name: served for served in catalog.every()}
    if name in tools:
        return tools[name]
    for upstream, settings in config.upstreams.items():
        if catalog.is_unheard(upstream) and name.startswith(settings.prefix):
            raise Unavailable(
                f"There is no tool named {name!r} just now. It may belong to upstream {upstream}, "
                "which did not start."
            )
    raise UnknownTool(f"There is no tool named {name!r}. {suggest(name, tools)}")


def _reads_with(served: Served, config: Config) -> JsonObject | None:
    tool = served.tool.spec
    if not (tool.upstream and tool.definition and (pack := config.upstreams[tool.upstream].pack)):
        return None
    from draftgate.upstreams.packs import load_pack  # which needs the `mcp` extra

    packed = load_pack(config, pack).tools.get(tool.definition["name"])
    marks = dict(packed.reads_with) if packed else {}
    return marks if served.given(marks) is not served else None


def _reversibility(tool: ToolSpec) -> str:
    if tool.effect == "read":
        return "There is nothing to reverse."
    if tool.undoable:
        return "A person can ask once for its undo, which has a contract of its own."
    if tool.effect == "reversible":
        return "It is said to be reversible, but the gateway has no undo for it."
    return "It cannot be undone."


def _schemas(tool: ToolSpec) -> dict[str, JsonObject]:
    if tool.definition is not None:  # as it is listed, with the upstream's secrets hidden
        output = tool.definition.get("outputSchema")
        return {"input": tool.input_schema} | ({"output": output} if output else {})
    if tool.undoes:  # the gateway makes its input from the original action
        return {"params": tool.params_schema}
    return {"input": tool.input_schema, "params": tool.params_schema}


def _execution(tool: ToolSpec) -> dict[str, Any]:
    return {
        "has_draft_step": tool.has_draft_step,
        "has_verify_step": tool.has_verify_step,
        "idempotent": tool.idempotent,
        "may_resend": tool.may_resend,
        "key_lasts": spell_duration(tool.key_lasts),
        "settles_within": tool.settles_within and spell_duration(tool.settles_within),
        "timeout": spell_duration(timedelta(seconds=tool.timeout)),
        "concurrency": tool.concurrency,
    }
