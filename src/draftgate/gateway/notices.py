"""Showing admins the notices that did not arrive."""

from draftgate.core.people import ADMIN, Caller
from draftgate.errors import Forbidden
from draftgate.gateway import intake
from draftgate.gateway.lifecycle import Lifecycle
from draftgate.identity import actor_of
from draftgate.store.batch import Batch
from draftgate.views import FailedNoticeView

_MOST = 1000


class Notices(Lifecycle):
    async def failed_notices(self, caller: Caller, *, limit: int = 100) -> list[FailedNoticeView]:
        """The tenant's notices that are being tried again or were given up, the latest first."""
        intake.page_size(limit, _MOST)

        def job(batch: Batch) -> list[FailedNoticeView]:
            if ADMIN not in actor_of(batch, caller).roles:
                raise Forbidden("Only an admin may see failed notices.")
            return failures(batch, limit)

        return await self.store.search(caller.tenant, job)


def failures(batch: Batch, limit: int) -> list[FailedNoticeView]:
    return [
        FailedNoticeView(
            one.channel, one.kind, one.action_id, one.error, one.tries, one.failed_at, one.due_at
        )
        for one in batch.outbox.failed(limit)
        if one.error and one.failed_at
    ]
