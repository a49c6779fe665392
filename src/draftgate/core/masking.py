"""Hiding sensitive values from whoever reads about an action.

A member with a sensitive name is masked at any depth. Its text is then masked wherever else it
turns up, as in a summary or a diff. Since an agent chooses that text, it could hide another
parameter so. `obscured` names those, and nobody approves until they have revealed them.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from draftgate.canonical import JsonObject, same
from draftgate.core.drafts import Drafted
from draftgate.core.lint import suggest
from draftgate.core.schemas import referred_to
from draftgate.errors import ConfigError, InvalidInput
from draftgate.states import MASK

_MOST_SECRETS = 100  # each is searched for in all that is shown
_SHORT = 4  # below this many characters, a secret is masked only as a word of its own


class Masks:
    def __init__(self, names: Collection[str], *sources: Any, most: int | None = None) -> None:
        """`sources` are JSON values that hold the secrets under those names."""
        self._names = frozenset(names)
        secrets = {*self._secrets_in([*sources])} if names else set()
        if most is not None and len(secrets) > most:
            raise InvalidInput.at("input", f"it has over {most} sensitive values")
        texts = sorted({text for one in secrets for text in _spellings(one)}, key=len, reverse=True)
        self._long = [text for text in texts if len(text) >= _SHORT]
        short = "|".join(re.escape(text) for text in texts if len(text) < _SHORT)
        self._short = re.compile(rf"(?<!\w)(?:{short})(?!\w)", re.ASCII) if short else None

    def text(self, text: str) -> str:
        for secret in self._long:
            text = text.replace(secret, MASK)
        return self._short.sub(MASK, text) if self._short else text

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return list(map(self.value, value))
        if not isinstance(value, dict):
            return MASK if _is_number(value) and str(value) in self._long else value
        masked: JsonObject = {}
        for place, (name, member) in enumerate(self.members(value).items(), 1):
            shown = self.text(name)
            masked[shown if shown == name else f"{shown} ({place})"] = member
        return masked

    def members(self, members: Mapping[str, Any]) -> JsonObject:
        """An object whose own names are a tool's, and stay."""
        return {name: self.member(name, value) for name, value in members.items()}

    def member(self, name: str, value: Any) -> Any:
        return MASK if name in self._names and value is not None else self.value(value)

    def changes(self, changes: Sequence[JsonObject]) -> list[JsonObject]:
        return [
            {side: self.member(one["field"], one[side]) for side in ("after", "before")}
            | {"field": self.text(one["field"])}
            for one in changes
        ]

    def masked(self, params: JsonObject) -> list[str]:
        """The parameters that are not shown whole."""
        return [name for name, one in params.items() if not same(one, self.member(name, one))]

    def obscured(self, params: JsonObject) -> list[str]:
        """Those of which more is masked than what is marked as sensitive."""
        return self.masked(Masks(self._names).members(params))

    def restored(self, given: JsonObject, original: JsonObject) -> JsonObject:
        """Input that was copied from a masked view, with what is untouched put back."""
        shown = self.members(original)
        return {
            name: _restored(one, shown.get(name), original.get(name), f"input.{name}")
            for name, one in given.items()
        }

    def _secrets_in(self, value: Any, is_secret: bool = False) -> Iterator[str | float]:
        match value:
            case {"field": str(name), "before": before, "after": after} if name in self._names:
                yield from self._secrets_in([before, after], True)
            case dict():
                for name, member in value.items():
                    yield from self._secrets_in(member, is_secret or name in self._names)
            case list():
                for item in value:
                    yield from self._secrets_in(item, is_secret)
            case _ if is_secret and (_is_number(value) or isinstance(value, str)):
                yield value


def masks_of(names: Collection[str], input: JsonObject, draft: Drafted | None = None) -> Masks:
    """Raises `InvalidInput` if there are too many secrets."""
    drafted = (draft.params, draft.state, draft.facts, draft.changes) if draft else ()
    return Masks(names, input, *drafted, most=_MOST_SECRETS)


def sensitive_names(stated: Collection[str], *schemas: JsonObject) -> tuple[str, ...]:
    """Those that are stated, and the properties that are, or are made of, `Sensitive` values."""
    fields = [(*field, root) for root in schemas for field in _properties(root)]
    names = {name for name, _, _ in fields}
    if stray := min({*stated} - names, default=None):
        raise ConfigError(f"sensitive: it has no field {stray!r}. {suggest(stray, names)}")
    marked = {name for name, schema, root in fields if _is_marked(schema, root)}
    return tuple(sorted({*stated, *marked}))


def _properties(schema: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(schema, dict) and isinstance(own := schema.get("properties"), dict):
        yield from own.items()
    for part in _parts(schema):
        yield from _properties(part)


def _is_marked(schema: Any, root: JsonObject, followed: tuple[str, ...] = ()) -> bool:
    match schema:
        case {"x-sensitive": True}:
            return True
        case {"properties": _}:  # they are marked one by one
            return False
        case {"$ref": str(reference)} if reference not in followed:
            return _is_marked(referred_to(reference, root), root, (*followed, reference))
    return any(_is_marked(part, root, followed) for part in _parts(schema))


def _parts(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _restored(given: Any, shown: Any, original: Any, place: str) -> Any:
    if same(given, shown):
        return original
    if isinstance(given, dict) and isinstance(shown, dict) and shown.keys() == original.keys():
        return {
            name: _restored(one, shown.get(name), original.get(name), f"{place}.{name}")
            for name, one in given.items()
        }
    # In a list that was edited, nothing says which item a mask stands for.
    if MASK in json.dumps(given, ensure_ascii=False):
        raise InvalidInput.at(place, "part of it is masked. Leave it as it is, or give it whole")
    return given


def _spellings(secret: str | float) -> set[str]:
    """The ways in which a tool is likely to write it into a text."""
    if not isinstance(secret, str):
        return {str(secret), f"{secret:,}"}
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    plain = {secret, secret.strip(), quote(secret), quote(secret, safe=""), quote_plus(secret)}
    return {*plain, *(text[1:-1] for text in quoted)} if secret.strip() else set()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
