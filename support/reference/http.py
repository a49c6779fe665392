"""The routes and their fields, from the OpenAPI document."""

import json
import re
from collections.abc import Iterator

from fastapi.openapi.utils import get_openapi

from draftgate.api import ROUTES
from support.reference.source import package, said
from support.reference.tables import Json, kind, members


def parts() -> Iterator[str]:
    document = get_openapi(title="draftgate", version="1", routes=ROUTES)
    schemas = document["components"]["schemas"]

    def named(name: str) -> str:
        if page := re.fullmatch(r"Page_(\w+)_", name):
            return f"page of {named(page[1])}"
        return f"[{name}](#{name.lower()})"

    def route(operation: Json) -> Iterator[str]:
        yield operation["description"]
        fields = _query(operation)
        if body := operation.get("requestBody"):
            taken = schemas[_json(body)["$ref"].rpartition("/")[2]]
            fields = taken | {"properties": taken["properties"] | fields["properties"]}
        yield members(fields, named, json.dumps)
        answers = {code: one for code, one in operation["responses"].items() if code < "300"}
        if shape := _json(next(iter(answers.values()))):
            yield f"Answers {' or '.join(answers)}: {kind(shape, named)}."

    yield "# HTTP routes"
    yield (
        "[The HTTP API](../http.md) has what they share: tokens, waiting, pages, errors and limits."
        " A name that starts with `?` goes in the query, and the others in the JSON body."
    )
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"## `{method.upper()} {path}`"
            yield from route(operation)
    yield "## Objects"
    for name, schema in schemas.items():
        if not (name.endswith("Body") or name.startswith("Page_")):
            yield f"### {name}"
            yield schema.get("description", "")
            yield members(_with_docstrings(name, schema), named, None) or kind(schema, named)


def _with_docstrings(name: str, schema: Json) -> Json:
    if name.endswith("View"):
        for field, member in schema["properties"].items():
            member["description"] = said(package()["views", name, field])
    return schema


def _query(operation: Json) -> Json:
    asked = [one for one in operation.get("parameters", ()) if one["in"] == "query"]
    return {"properties": {f"?{one['name']}": one["schema"] for one in asked}}


def _json(holder: Json) -> Json:
    return dict(holder.get("content", {}).get("application/json", {}).get("schema", {}))
