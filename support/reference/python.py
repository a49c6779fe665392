"""The public names, from their signatures and docstrings."""

from collections.abc import Iterator
from typing import Any

import griffe

from draftgate import AsyncClient, errors
from support.reference.source import package, said
from support.reference.tables import table

_GROUPS = {
    "[Writing a tool](../tools.md)": "tool Draft Change Proposal Call Refused Mismatch",
    "[Writing a pack](../packs.md)": "Pack Upstream Reply Protected",
    "[In an agent](../client.md)": "Client AsyncClient Description",
    "[Embedding](../embedding.md)": "Gateway Caller Config create_app",
}
_ELSEWHERE = {
    "Client": "It has the methods of [AsyncClient](#asyncclient), without `await`.",
    "Config": "It has [the config's keys](config.md).",
}
# The gateway's other members are for its own doors.
_EMBEDDED = {*dir(AsyncClient), "people", "tokens", "reload", "sweep", "seal", "drain"} - {"call"}


def parts() -> Iterator[str]:
    yield "# Python names"
    yield "Import each from `draftgate`. Actions come back as [these objects](http.md#objects)."
    for heading, names in _GROUPS.items():
        yield f"## {heading}"
        for name in names.split():
            yield f"### {name}"
            yield from _describe(package()[name])
    yield "## Errors"
    yield "Import each from `draftgate.errors`. All are kinds of `Problem`, with a `code`."
    problems = [one for one in vars(errors).values() if _is_problem(one)]
    rows = [(f"`{one.__name__}`", f"`{one.code}`", one.advice()) for one in problems]
    yield table(("Exception", "Code", "Meaning"), rows)


def _is_problem(one: Any) -> bool:
    return isinstance(one, type) and issubclass(one, errors.Problem) and one is not errors.Problem


def _describe(named: Any) -> Iterator[str]:
    if named.is_function:
        yield f"`{named.name}{_signature(named)}`"
    yield said(named)
    if named.name in _ELSEWHERE:
        yield _ELSEWHERE[named.name]
    elif named.is_class:
        yield from _members(named)


def _members(named: Any) -> Iterator[str]:
    public = [one for name, one in named.all_members.items() if not name.startswith("_")]
    if named.name == "Gateway":
        public = [one for one in public if one.name in _EMBEDDED]
    fields = [one for one in public if one.is_attribute and one.annotation]
    methods = [one for one in public if one.is_function]
    yield table(
        ("Field", "Meaning"), [(f"`{one.name}: {one.annotation}`", said(one)) for one in fields]
    )
    yield table(
        ("Method", "Does"), [(f"`{one.name}{_signature(one)}`", said(one)) for one in methods]
    )


def _signature(function: Any) -> str:
    """Without the parameters' types, which would hide the names."""
    words: list[str] = []
    for one in function.parameters:
        if one.kind is griffe.ParameterKind.keyword_only and "*" not in words:
            words.append("*")
        if one.kind is griffe.ParameterKind.var_keyword:
            words.append(f"**{one.name}")
        elif one.name not in ("self", "cls"):
            words.append(f"{one.name}={one.default}" if one.default else one.name)
    returns = "" if str(function.returns) == "Any" else f" -> {function.returns}"
    return f"({', '.join(words)}){returns}"
