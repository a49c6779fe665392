"""Actions as CSV, one to a row, in which nothing that an agent wrote can be a formula."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from draftgate.core.action import Action, Vote
from draftgate.core.masking import Masks
from draftgate.display import exact_json, visible

_LEADING = ("action_id", "proposed_at", "summary", "state", "code", "approved_by", "rejected_by")
_TRAILING = (
    *("requester", "agent", "run_id", "tool", "tool_version", "policy_version", "decision"),
    *("rules", "params", "scope", "digest", "signed_by", "granted_by", "glass_broken_by"),
    *("approved_at", "idempotency_key", "finished_at", "result", "evidence", "erased_at"),
)
COLUMNS = (*_LEADING, *_TRAILING)
_MOST_PARAMETERS = 30  # with columns of their own
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
_LONGEST_CELL = 32_000  # Excel takes 32,767 UTF-16 units, and spills the rest into a new row
_CUT = "… (cut short)"
# Where lists are separated by semicolons, a spreadsheet begins a cell after each, quoted or not.
_BEFORE_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[-+=@\uff0b\uff0d\uff1d\uff20])")


def rows(actions: Callable[[], Iterable[Action]]) -> Iterator[bytes]:
    """It reads the actions twice, first to learn the columns. With no action there is no row."""
    names, has_any = list[str](), False
    for action in actions():
        new = (name for name in _parameters(action) if name not in names)
        names, has_any = [*names, *new][:_MOST_PARAMETERS], True
    if not has_any:
        return
    yield _line([*_LEADING, *(_safe(f"params.{name}") for name in names), *_TRAILING])
    for action in actions():
        cells, parameters = _cells(action), _parameters(action)
        leading, trailing = (
            [_safe(_text(cells[name])) for name in part] for part in (_LEADING, _TRAILING)
        )
        own = (_text(parameters.get(name)) for name in names)
        summable = (text if _NUMBER.fullmatch(text) else _safe(text) for text in own)
        yield _line([*leading, *summable, *trailing])


def _parameters(action: Action) -> dict[str, Any]:
    """Those that fit in a cell."""
    terms = action.terms
    shown = terms.masks_with(action.drift).value(terms.params) if terms.sensitive else terms.params
    return {name: one for name, one in shown.items() if isinstance(one, str | int | float)}


def _cells(action: Action) -> dict[str, Any]:
    terms = action.terms
    content = {
        "summary": terms.summary,
        "params": None if action.erased_at else terms.params,
        "scope": None if action.erased_at else terms.scope,
        "result": action.result,
        "evidence": action.evidence,
    }
    masks = terms.masks_with(action.drift) if terms.sensitive else None
    return {
        **{name: getattr(terms, name) for name in COLUMNS if hasattr(terms, name)},
        **{name: getattr(action, name) for name in COLUMNS if hasattr(action, name)},
        **{name: _shown(name, value, masks) for name, value in content.items()},
        "action_id": action.id,
        "proposed_at": terms.created_at,
        "rules": ", ".join(terms.rules),
        "approved_by": _names(action.approvals),
        "signed_by": _names(vote for vote in action.approvals if vote.signature),
        "granted_by": terms.grant and terms.grant.by,
        "glass_broken_by": action.glass and action.glass.by,
        "rejected_by": action.rejection and action.rejection.by,
    }


def _shown(name: str, value: Any, masks: Masks | None) -> Any:
    value = masks.value(value) if masks else value
    return value if value is None or name == "summary" else exact_json(value)


def _names(votes: Iterable[Vote]) -> str:
    return ", ".join(vote.by for vote in votes)


def _text(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"  # in UTC, and in a form that is read as a time
    return "" if value is None else str(value)


def _safe(text: str) -> str:
    text = _BEFORE_FORMULA.sub("'", visible(text[: _LONGEST_CELL + 1]))
    wide = text.encode("utf-16-le")
    if len(wide) <= 2 * _LONGEST_CELL:
        return text
    return wide[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + _CUT


def _line(cells: Iterable[str]) -> bytes:
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue().encode()
