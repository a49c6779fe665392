"""The notices that did not arrive, for an admin or an operator."""

from draftgate.store.batch import Batch
from draftgate.views import FailedNoticeView


def failures(batch: Batch, limit: int) -> list[FailedNoticeView]:
    return [
        FailedNoticeView(
            one.channel, one.kind, one.action_id, one.error, one.tries, one.failed_at, one.due_at
        )
        for one in batch.outbox.failed(limit)
        if one.error and one.failed_at
    ]
