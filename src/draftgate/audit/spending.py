"""Whether each budget's ledger holds at least what the stored actions take from it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from draftgate.core.action import Action
from draftgate.core.budgets import Charge, Share, total
from draftgate.store.batch import Batch
from draftgate.store.history import History

_ACCOUNTS_AT_ONCE = 128


class _Taking(NamedTuple):
    action_id: str
    charge: Charge
    share: Share | None

    def counts(self, window: timedelta, now: datetime) -> bool:
        share = self.share
        return share is not None and share.time > (now - window if share.is_spent else now)


class Spending:
    def __init__(self, history: History, tenant: str, began: datetime) -> None:
        self._history, self._tenant, self._began = history, tenant, began
        self._accounts: dict[str, list[_Taking]] = defaultdict(list)
        self._windows: dict[str, timedelta] = {}
        """The shortest that each budget has had, for a ledger forgets by that."""

    def add(self, action: Action) -> None:
        for charge in action.terms.charges:
            window = min(charge.window, self._windows.get(charge.budget, charge.window))
            self._windows[charge.budget] = window
            if (taking := _Taking(action.id, charge, action.share)).counts(window, self._began):
                self._accounts[charge.account].append(taking)

    def differences(self, last_event_at: datetime) -> Iterator[str]:
        accounts = iter(self._accounts.values())
        while some := [*islice(accounts, _ACCOUNTS_AT_ONCE)]:
            with self._history.batch(self._tenant) as batch:
                batch.now = max(batch.now, last_event_at)  # the gateway's clock may be ahead
                # An action may have released its amount since it was read.
                short = [
                    takings[-1]
                    for takings in some
                    if self._is_short(batch, takings)
                    and self._is_short(batch, [*_as_they_stand(batch, takings)])
                ]
                batch.release()
            for action_id, charge, _ in short:
                yield (
                    f'In budget "{charge.budget}", the account of {action_id} holds less than '
                    "its actions take."
                )

    def _is_short(self, batch: Batch, takings: list[_Taking]) -> bool:
        charge = takings[0].charge
        window = self._windows[charge.budget]
        taken = total(one.charge.amount for one in takings if one.counts(window, batch.now))
        return batch.taken(replace(charge, window=window)) < taken


def _as_they_stand(batch: Batch, takings: list[_Taking]) -> Iterator[_Taking]:
    batch.actions.expect(one.action_id for one in takings)
    for one in takings:
        action = batch.actions.get(one.action_id)
        yield one._replace(share=action.share if action else None)
