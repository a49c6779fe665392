"""The names that a template or a condition may use, which differ from one step to the next."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from draftgate.canonical import JsonObject
from draftgate.core.lint import suggest
from draftgate.core.schemas import is_closed, resolve
from draftgate.errors import ConfigError

Path = tuple[str | int, ...]

ROOTS = ("params", "call", "answer")
TEXT = {"type": "string"}


def having(names: Iterable[str] = (), /, **shaped: JsonObject) -> JsonObject:
    """The schema of an object with these members and no others."""
    return {"properties": {name: {} for name in names} | shaped}


WHO = {"tenant": TEXT, "requester": TEXT}
_IDS = {"action_id": TEXT, "idempotency_key": TEXT}
CALL = WHO | _IDS
RESULT = having(["status", "body", "text"])
ANSWER = having(["status", "headers", "body", "text"])


class Names:
    def __init__(self, schema: JsonObject, **others: JsonObject) -> None:
        """`schema` is that of the parameters, and `others` those of `call` and `answer`."""
        self._schema, self._others = schema, others

    def plus(self, **others: JsonObject) -> "Names":
        return Names(self._schema, **self._others | others)

    def with_call(self, **members: JsonObject) -> "Names":
        return self.plus(call=having(**self._others["call"]["properties"] | members))

    def before_drafting(self) -> "Names":
        """An action has no id or key until it has been drafted."""
        members = self._others["call"]["properties"]
        return self.plus(call=having(**{key: members[key] for key in members.keys() - _IDS.keys()}))

    @property
    def parameters(self) -> list[str]:
        return [*self._schema["properties"]]

    def is_optional(self, parameter: str) -> bool:
        field = self._schema["properties"][parameter]
        has_default = isinstance(field, dict) and field.get("default") is not None
        return not has_default and parameter not in self._schema.get("required", ())

    def check(self, path: Path) -> None:
        roots = {"params": self._schema, **self._others}
        if path[0] not in roots:
            raise ConfigError(f"there is no {path[0]} at this point.")
        schema: Any = roots[str(path[0])]
        for depth, step in enumerate(path[1:], 1):
            members, above = schema.get("properties", {}), spell(path[:depth])
            if isinstance(step, int):
                schema = schema.get("items")
            elif step in members:
                schema = members[step]
            elif above == "params":
                raise ConfigError(f"the tool has no parameter {step!r}. {suggest(step, members)}")
            elif is_closed(schema) or schema.get("type", "object") != "object":
                raise ConfigError(f"{above} has no {step!r} here. {suggest(step, members)}")
            elif above == "answer.headers" and step != step.lower():
                raise ConfigError(f"write a header's name in lower case: {step.lower()}.")
            else:
                schema = {}
            schema = resolve(schema, self._schema)


def spell(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


@contextmanager
def at(key: str) -> Iterator[None]:
    """Name a key of the config in any `ConfigError`, in front of the keys within it."""
    try:
        yield
    except _Placed as error:
        raise _Placed(f"{key}.{error}") from None
    except ConfigError as error:
        raise _Placed(f"{key}: {error}") from None


class _Placed(ConfigError):
    pass
