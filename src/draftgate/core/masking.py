"""Hiding sensitive values from whoever reads about an action.

A member with a sensitive name is masked at any depth. Its text is then masked wherever else it
turns up, as in a summary or a diff. A caller chooses that text, so there are two traps:

- It could hide something else from the approvers. See `obscured`.
- It could guess at a secret of the target's, and see which guess is masked. So a caller's own text
  is masked only with the caller's own secrets.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

from draftgate.canonical import JsonObject, every_value, same
from draftgate.core.drafts import Drafted
from draftgate.errors import InvalidInput
from draftgate.states import MASK

_MOST_SECRETS = 100  # each is searched for in all that is shown
_IN_A_WORD = re.compile(rf"[a-z0-9][.,]?{MASK}|{MASK}[.,]?[a-z0-9]", re.IGNORECASE)
_NUMBER = re.compile(r"[-+.e0-9]+")
_SHORT = 4  # below this many characters, a secret is masked only as a word of its own


class Masks:
    def __init__(self, names: Collection[str], *sources: Any) -> None:
        """`sources` are JSON values that hold the secrets under those names."""
        self._names = frozenset(names)
        self.secrets = self._secrets_in(sources) if names else set()

    def text(self, text: str) -> str:
        for secret in self._long:
            text = text.replace(secret, MASK)
        return self._short.sub(MASK, text) if self._short else text

    def value(self, value: Any) -> Any:
        return self._value(value, self._table(value))

    def members(self, members: Mapping[str, Any]) -> JsonObject:
        """An object whose own names are a tool's, and stay."""
        table = self._table([*members.values()])
        return {name: self._member(name, value, table) for name, value in members.items()}

    def member(self, name: str, value: Any) -> Any:
        return self.members({name: value})[name]

    def changes(self, changes: Sequence[JsonObject]) -> list[JsonObject]:
        table = self._table([*changes])
        return [
            {side: self._member(one["field"], one[side], table) for side in ("after", "before")}
            | {"field": table.get(one["field"], one["field"])}
            for one in changes
        ]

    def obscured(self, draft: Drafted, holders: Collection[str]) -> list[str]:
        """Where a mask may stand for something other than the secret, such as the recipient.

        `holders` are the parameters that are meant to have sensitive fields.
        """
        by_name = Masks(self._names)
        meant = {
            name: by_name.member(name, one) if name in holders else one
            for name, one in draft.params.items()
        }
        changes = by_name.changes(draft.changes)
        before, after = ([one[side] for one in changes] for side in ("before", "after"))
        others = {
            "sends_to": self.value(draft.sends_to) != draft.sends_to,
            "summary": _cuts_a_word(self.text(draft.summary)),
            "changes": self.value(before) != before or _cuts_a_word(self.value(after)),
        }
        hidden = differing(meant, self.members(meant))
        return [*hidden, *(name for name, is_hidden in others.items() if is_hidden)]

    def restored(self, given: JsonObject, original: JsonObject) -> JsonObject:
        """Input that was copied from a masked view, with what is untouched put back."""
        shown = self.members(original)
        return {
            name: _restored(one, shown.get(name), original.get(name), f"input.{name}")
            for name, one in given.items()
        }

    def _table(self, value: Any) -> dict[str, str]:
        """The texts in it that masking alters. They are searched as one, for there may be many."""
        texts = [*_texts(value)]
        joined = "\0".join([text.replace("\0", "\ufffd") for text in texts])
        pairs = zip(texts, self.text(joined).split("\0"), strict=False)
        return {text: masked for text, masked in pairs if masked != text}

    def _value(self, value: Any, table: Mapping[str, str]) -> Any:
        if isinstance(value, str):
            return table.get(value, value)
        if isinstance(value, list):
            return [self._value(item, table) for item in value]
        if not isinstance(value, dict):
            return MASK if self._has_numbers and self._is_secret_number(value) else value
        masked = {}
        for place, (name, member) in enumerate(value.items(), 1):
            shown = f"{table[name]} ({place})" if name in table else name
            masked[shown] = self._member(name, member, table)
        return masked

    def _member(self, name: str, value: Any, table: Mapping[str, str]) -> Any:
        return MASK if name in self._names and value is not None else self._value(value, table)

    def _is_secret_number(self, value: Any) -> bool:
        return _is_number(value) and str(value) in self._long

    @cached_property
    def _has_numbers(self) -> bool:
        return any(map(_NUMBER.fullmatch, self._long))

    @cached_property
    def _spellings(self) -> list[str]:
        spellings = {text for secret in self.secrets for text in _spellings(secret)}
        return sorted(spellings, key=len, reverse=True)  # one may be part of another

    @cached_property
    def _long(self) -> dict[str, None]:
        return dict.fromkeys(text for text in self._spellings if len(text) >= _SHORT)

    @cached_property
    def _short(self) -> re.Pattern[str] | None:
        short = "|".join(re.escape(text) for text in self._spellings if len(text) < _SHORT)
        return re.compile(rf"(?<!\w)(?:{short})(?!\w)", re.ASCII) if short else None

    def _secrets_in(self, values: Iterable[Any], are_secret: bool = False) -> set[str | float]:
        secrets: set[str | float] = set()
        waiting, named = [*values], list[Any]()
        for one in waiting:
            if isinstance(one, dict):
                if "field" in one and self._is_sensitive_change(one):
                    named += (one["before"], one["after"])
                elif self._names.isdisjoint(one):
                    waiting += one.values()
                else:
                    for name, member in one.items():
                        (named if name in self._names else waiting).append(member)
            elif isinstance(one, list):
                waiting += one
            elif are_secret and (isinstance(one, str) or _is_number(one)):
                secrets.add(one)
        return secrets | self._secrets_in(named, True) if named else secrets

    def _is_sensitive_change(self, value: JsonObject) -> bool:
        match value:
            case {"field": str(name), "before": _, "after": _}:
                return name in self._names
        return False


def masks_of(names: Collection[str], input: JsonObject, draft: Drafted | None = None) -> Masks:
    """Raises `InvalidInput` if there are too many secrets."""
    sources = (input, *((draft.params, draft.state, draft.facts, draft.changes) if draft else ()))
    masks = Masks(names, *sources)
    if len(masks.secrets) > _MOST_SECRETS and any(
        len(Masks(names, source).secrets) > _MOST_SECRETS for source in sources
    ):
        raise InvalidInput.at("input", f"it has over {_MOST_SECRETS} sensitive values")
    return masks


def differing(whole: JsonObject, shown: JsonObject) -> list[str]:
    return [name for name in whole if not same(whole[name], shown[name])]


def _cuts_a_word(masked: Any) -> bool:
    return any(map(_IN_A_WORD.search, _texts(masked)))


def _texts(value: Any) -> set[str]:
    """Names among them."""
    texts: set[str] = set()
    for one in every_value(value):
        if isinstance(one, str):
            texts.add(one)
        elif isinstance(one, dict):
            texts.update(one)
    return texts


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
    return isinstance(value, (int, float)) and not isinstance(value, bool)
