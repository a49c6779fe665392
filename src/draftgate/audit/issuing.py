"""Making a receipt."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec.structs import asdict, replace
from sqlalchemy import select

from draftgate.audit import merkle
from draftgate.audit.checkpoints import PublicKey
from draftgate.audit.formats import RECEIPT
from draftgate.audit.leaves import Leaf, Story, read_leaf
from draftgate.audit.receipts import GLASS_BROKEN, Checklist, Proven, Receipt, tlog_proof
from draftgate.audit.records import differences
from draftgate.audit.sealing import Sealer, signer_of
from draftgate.audit.tree import Tree
from draftgate.canonical import encode
from draftgate.core.action import Action, Event
from draftgate.errors import RecordAltered
from draftgate.store import Store, entries, schema
from draftgate.store.batch import ACTIVE, Batch

_actions = schema.actions.c


class _Moment(NamedTuple):
    action: Action
    withheld: Literal["erased", "sensitive"] | None
    terms: str | None
    last_seq: int
    at: datetime


async def issue(
    store: Store, tenant: str, find: Callable[[Batch], Action], *, reveal: bool = False
) -> Receipt:
    """`find` gives the action, or refuses. With `reveal`, that the operator saw it is recorded."""

    def pause(batch: Batch) -> _Moment:
        """In the writer's turn, so that the action and the log are of one moment."""
        action = find(batch)
        withheld = _why_withheld(action)
        if withheld == "sensitive" and reveal:
            batch.record([Event("revealed")], action)
            withheld = None
        batch.flush()
        terms = None if withheld else _stored_terms(batch, action.id)
        return _Moment(
            action, withheld, terms, entries.last_seq(batch.connection, tenant), batch.now
        )

    moment = await store.write(tenant, pause)
    await Sealer(store).seal(tenant)
    return await store.search(tenant, lambda batch: _receipt(batch, moment))


def _why_withheld(action: Action) -> Literal["erased", "sensitive"] | None:
    """The terms hash to the digest only as they are, so they cannot be masked."""
    if action.erased_at:
        return "erased"
    return "sensitive" if action.terms.sensitive or action.terms.earlier_secrets else None


def _stored_terms(batch: Batch, action_id: str) -> str:
    query = select(_actions.terms).where(_actions.tenant == batch.tenant, _actions.id == action_id)
    terms: bytes = batch.connection.execute(query).scalar_one()
    return terms.decode()


def _receipt(batch: Batch, moment: _Moment) -> Receipt:
    action, head = moment.action, batch.heads.get(ACTIVE)
    if head is None or head.size < moment.last_seq:
        raise _damaged("The log is not being sealed.")
    rows = entries.of_action(batch.connection, batch.tenant, action.id)
    leaves = {row.seq: row.leaf() for row in rows if row.seq in range(1, moment.last_seq + 1)}
    events = [*filter(None, map(read_leaf, leaves.values()))]
    if difference := next(differences(action, story := Story(events)), None):
        raise _damaged(f"The stored action {difference}.")
    if story.misstep or _lacks_an_event(action, story, events):
        raise _damaged("An event is missing from the log, or an older row was put back.")
    tree = Tree(batch.tiles.get)

    def proven(seq: int) -> Proven:
        path = merkle.inclusion_proof(tree.hash_of, seq - 1, head.size)
        leaf = leaves[seq].decode(errors="replace")
        return Proven(leaf, tlog_proof(seq - 1, path, head.checkpoint))

    def content(value: Any) -> str | None:
        return None if moment.withheld or value is None else encode(value).decode()

    held = (one.signature for one in (*action.votes, action.glass) if one and one.signature)
    signatures = {one.digest: asdict(one) for one in held}
    named = (event.data.get("signature") for event in events)
    receipt = Receipt(
        action_id=action.id,
        as_of=moment.at,
        withheld=moment.withheld,
        terms=moment.terms,
        policy=batch.policies.get(action.terms.policy_version) or "",
        result=content(action.result),
        evidence=content(action.evidence),
        signatures=[signatures[one] for one in named if one in signatures],
        events=[*map(proven, leaves)],
    )
    receipt = replace(receipt, statement=signer_of(batch, head).vouch(RECEIPT, receipt.digest))
    checklist = Checklist(receipt, [PublicKey.parse(head.keys[-1])])
    if not (last := [*checklist.steps()][-1]).holds:
        raise _damaged(last.says)
    return receipt


def _lacks_an_event(action: Action, story: Story, events: list[Leaf]) -> bool:
    """Of those that a receipt's answer rests on. A row that was deleted fails no proof."""
    marks = {
        GLASS_BROKEN: action.glass,
        "grant_used": action.terms.grant and action.approved_at,
        "amended": action.replaced_by,
        "undo_requested": action.undo_id,
    }
    due = {type for type, mark in marks.items() if mark}
    voters = {vote.by for vote in action.votes if vote.decision != "reject"}
    return not (due <= {event.type for event in events} and voters <= story.votes.keys())


def _damaged(why: str) -> RecordAltered:
    return RecordAltered(f"{why} There can be no receipt. Run `draftgate audit verify`.")
