"""Making a bundle."""

import asyncio
from functools import partial

from msgspec.structs import replace

from draftgate.audit.bundles import Bundle, names
from draftgate.audit.exporting import Export, in_turn
from draftgate.audit.formats import BUNDLE
from draftgate.audit.issuing import issue
from draftgate.audit.sealing import Sealer
from draftgate.canonical import size
from draftgate.config import MIB, Config
from draftgate.core.action import Action
from draftgate.errors import InvalidInput, NotFound, RecordAltered
from draftgate.store import Store
from draftgate.store.batch import Batch

MOST_RECEIPTS = 200
_MOST_BYTES = 32 * MIB


async def issue_bundle(store: Store, config: Config, tenant: str, about: str) -> Bundle:
    if not (about := about.strip()):
        raise InvalidInput.at("about", "it must not be empty")
    as_of = store.clock()
    await Sealer(store).seal(tenant)

    def search() -> tuple[Export, list[str], int]:
        """Through the whole log, for a query would miss a row that was edited or deleted."""
        ids, erased = list[str](), 0
        with Export.of_all(config, tenant) as export:
            for action in export.actions():
                terms = action.terms
                if action.erased_at:
                    erased += 1
                elif names(terms, about) or terms.undoes in ids or terms.replaces in ids:
                    ids.append(action.id)
                    _require_room(len(ids) <= MOST_RECEIPTS)
        return export, ids, erased

    export, ids, erased = await asyncio.wrap_future(in_turn(search))
    if not ids:
        unread = f" Erased, and so not searched: {erased:,}." if erased else ""
        raise NotFound(
            f"No action names {about} as a whole word.{unread} To look for a part of one, "
            "use `draftgate list --search`."
        )
    receipts, room = [], _MOST_BYTES
    for action_id in ids:
        receipts.append(await issue(store, tenant, partial(_still_stored, action_id)))
        _require_room((room := room - size(receipts[-1])) >= 0)
    bundle = Bundle(
        about=about,
        as_of=as_of,
        checkpoint=export.head.checkpoint,
        searched=export.count,
        erased=erased,
        receipts=receipts,
    )
    return replace(bundle, statement=export.signer.vouch(BUNDLE, bundle.digest))


def _still_stored(action_id: str, batch: Batch) -> Action:
    if (action := batch.actions.get(action_id)) is None:
        raise RecordAltered
    return action


def _require_room(has_room: bool) -> None:
    if not has_room:
        most = f"{MOST_RECEIPTS} receipts or {_MOST_BYTES // MIB} MiB"
        raise InvalidInput.at("about", f"that gives over {most}. Name one thing, such as an order")
