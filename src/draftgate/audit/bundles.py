"""A bundle: the receipt of every action that names one thing, such as an order.

Events hold no content, so no proof can show that an action is missing. The log's key vouches for
the choice, which stops anyone but the gateway from dropping a receipt or changing the question.
"""

import re
from collections.abc import Collection
from datetime import datetime

from draftgate.audit.checkpoints import PublicKey, is_vouched, open_checkpoint
from draftgate.audit.formats import BUNDLE, RECEIPT, read_document
from draftgate.audit.receipts import Receipt, Vouched
from draftgate.canonical import every_value, fold
from draftgate.core.action import Terms
from draftgate.errors import Unproven

_MANY_MARKS = re.compile(r"(?:[^\w\0-\x7f]|[\uff9e\uff9f]){32}")  # those two fold to accents


class Bundle(Vouched, frozen=True, kw_only=True):
    format: str = BUNDLE
    about: str
    as_of: datetime
    checkpoint: str
    """Each action that was proposed up to here was looked at."""
    searched: int
    erased: int
    """Of those searched, how many no longer say what they were about."""
    receipts: list[Receipt]
    statement: str = ""

    def require_whole(self, keys: Collection[PublicKey]) -> None:
        origin = open_checkpoint(self.checkpoint, keys).origin
        if not is_vouched(self.statement, keys, origin, BUNDLE, self.digest):
            raise Unproven(
                "This is not the bundle that the gateway made: something is left out or changed."
            )


def read_receipts(file: bytes) -> Receipt | Bundle:
    found: Receipt | Bundle = read_document(file, {RECEIPT: Receipt, BUNDLE: Bundle})
    return found


def names(terms: Terms, about: str) -> bool:
    """As a whole word, in any case. Never in a masked value, or a search would tell what it is."""
    drafted, input = [terms.summary, terms.scope, terms.sends_to, terms.params], terms.input
    if terms.sensitive:
        drafted, input = terms.masks.value(drafted), terms.input_masks.value(input)
    values = every_value([drafted, input])
    keys = [key for one in values if isinstance(one, dict) for key in one]
    text = "\n".join(str(one) for one in (*values, *keys) if isinstance(one, str | int | float))
    word = rf"(?<![a-z0-9]){re.escape(fold(about))}(?![a-z0-9])"
    return re.search(word, _folded(text)) is not None


def _folded(text: str) -> str:
    """Ordering a run of accents takes quadratic time, and stops every thread. U+0000 parts it."""
    return fold(text if text.isascii() else _MANY_MARKS.sub("\\g<0>\0", text)).replace("\0", "")
