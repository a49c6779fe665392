"""Actions as CSV, one to a row, in which nothing that an agent wrote can be a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from draftgate.core.action import Action, Vote
from draftgate.core.masking import Masks
from draftgate.display import exact_json, visible

COLUMNS = (
    *("action_id", "proposed_at", "run_id", "requester", "agent", "tool", "tool_version"),
    *("policy_version", "decision", "rules", "summary", "params", "scope", "digest"),
    *("approved_by", "signed_by", "granted_by", "glass_broken_by", "approved_at", "rejected_by"),
    *("idempotency_key", "state", "code", "finished_at", "result", "evidence", "erased_at"),
)
_LONGEST_CELL = 32_000  # Excel takes 32,767 UTF-16 units, and spills the rest into a new row
_CUT = "… (cut short)"
# Where lists are separated by semicolons, a spreadsheet begins a cell after each, quoted or not.
_BEFORE_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[-+=@\uff0b\uff0d\uff1d\uff20])")


def rows(actions: Iterable[Action]) -> Iterator[bytes]:
    yield _line(COLUMNS)
    for action in actions:
        cells = _cells(action)
        yield _line(_safe(_text(cells[name])) for name in COLUMNS)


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
        return value.isoformat().replace("+00:00", "Z")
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
