"""Reading many of a tenant's actions, a few at a time."""

from collections.abc import AsyncIterator, Callable
from functools import partial

from draftgate.core.action import Action
from draftgate.store import Store, sifting
from draftgate.store.batch import Batch

Query = Callable[[Batch, str], sifting.Sizes]
"""Gives the page that follows an id."""


async def portions(store: Store, tenant: str, query: Query) -> AsyncIterator[sifting.Sizes]:
    after = ""
    while page := await store.search(tenant, partial(_page, query, after)):
        for ids in sifting.in_portions(page):
            yield {action_id: page[action_id] for action_id in ids}
        after = max(page)


def load(batch: Batch, ids: list[str]) -> list[Action]:
    batch.actions.expect(ids)
    return [*filter(None, map(batch.actions.get, ids))]


def _page(query: Query, after: str, batch: Batch) -> sifting.Sizes:
    return query(batch, after)
