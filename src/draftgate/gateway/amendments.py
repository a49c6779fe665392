"""Replacing an action with one that has a person's values.

The replacement is drafted and judged as the original was, for the same requester, agent and run.
If it could not go ahead, the amendment is refused, and the original stays as it was.
"""

from dataclasses import dataclass, replace

from msgspec import structs

from draftgate.canonical import JsonObject, same
from draftgate.core import calls
from draftgate.core.action import Action, Event, Terms
from draftgate.core.amendments import Edit, barring, edit_between, keeping_passkeys
from draftgate.core.commands import Amend
from draftgate.core.masking import Masks
from draftgate.core.people import Actor, Caller
from draftgate.core.policy import DEFAULT_RULE, Verdict
from draftgate.core.quorum import Requirement
from draftgate.core.transitions import begin
from draftgate.errors import (
    ApprovalDenied,
    AuthorityLost,
    InvalidInput,
    PolicyDenied,
    Problem,
    Unauthenticated,
)
from draftgate.gateway.applying import apply, stored
from draftgate.gateway.candidates import Candidate, Proposed, terms_of, traced
from draftgate.gateway.executor import Executor
from draftgate.gateway.judging import judge, refuse_while_unknown, twins_of
from draftgate.gateway.nodes import ThisNode
from draftgate.gateway.proposals import Answer, Proposals, answering
from draftgate.gateway.strikes import echo_of_strikes
from draftgate.identity import actor_of
from draftgate.identity.people import current
from draftgate.store import Store
from draftgate.store.batch import Batch


@dataclass(frozen=True, slots=True)
class Amendment:
    caller: Caller
    action_id: str
    digest: str
    input: JsonObject
    note: str | None


class Amendments:
    def __init__(
        self, store: Store, node: ThisNode, executor: Executor, proposals: Proposals
    ) -> None:
        self._store, self._node, self._executor, self._proposals = store, node, executor, proposals

    async def amend(self, asked: Amendment) -> Answer:
        def look(batch: Batch) -> tuple[Answer, Actor | None]:
            found = _open_or_made(batch, asked)
            return found, None if found.replayed else _proposer(batch, found.action.terms)

        tenant = asked.caller.tenant
        found, proposer = await self._store.write(tenant, look, actions=[asked.action_id])
        if proposer is None:
            return found
        call = _as_first_proposed(found.action.terms, found.action.terms.unmasked(asked.input))
        with self._executor.monitor.continuing(found.action.trace):
            candidate = await self._proposals.draft(call, proposer)
        return await self._store.write(
            tenant, lambda batch: self._replace(batch, asked, candidate), actions=[asked.action_id]
        )

    def _replace(self, batch: Batch, asked: Amendment, candidate: Candidate) -> Answer:
        original, editor, is_made = found = _open_or_made(batch, asked)
        if is_made:
            return found
        self._node.require_active_rules(batch)
        proposer = _proposer(batch, original.terms)
        try:
            terms, verdict = self._terms(batch, original, candidate, proposer, editor)
        except Problem as problem:
            batch.record([Event("amend_refused", editor.name, {"code": problem.code})], original)
            raise
        amend = Amend(editor, asked.note, digest=asked.digest, replacement=terms)
        notes, digest = apply(batch, original, amend).notes, batch.actions.seal(terms)
        self._node.keep_text(batch, candidate.served.policy)
        begun = begin(terms, digest, verdict, None, batch.now, notes)
        action = batch.save(None, traced(begun, original.trace))
        for key in candidate.keys:  # an agent that takes up the new values gets this action
            if not answering(batch, proposer, [key]):
                batch.calls.put(key, action.id)
        return Answer(self._executor.advance(batch, action), editor)

    def _terms(
        self, batch: Batch, original: Action, candidate: Candidate, proposer: Actor, editor: Actor
    ) -> tuple[Terms, Verdict]:
        old, draft, policy = original.terms, candidate.draft, candidate.served.policy
        if candidate.fingerprint == old.fingerprint:
            raise InvalidInput.at("input", "it gives the parameters that the action already has")
        judged = judge(batch, policy, draft, candidate.fingerprint, proposer, original)
        if judged.verdict.decision == "deny":
            raise PolicyDenied(f"{judged.verdict.error} The action is as it was.")
        twins = twins_of(batch, candidate.fingerprint)
        if rejected := calls.standing_rejection(twins, old.requester, old.run_id, batch.now):
            by = rejected.votes[-1].by
            raise ApprovalDenied(f"{by} has rejected those values. The action is as it was.")
        if struck := echo_of_strikes(batch, candidate.strikes):
            raise ApprovalDenied(f"{struck.error} The action is as it was.")
        refuse_while_unknown(batch, twins, editor)

        edits = (*old.edits, edit := edit_between(editor.name, old.params, draft.params))
        asked = old.required or old.earlier_required
        verdict = _without_borrowed_standing(batch, candidate, judged.verdict, asked, edits)
        verdict = keeping_passkeys(verdict, old.required)
        verdict = replace(verdict, required=barring(verdict.required, edits))
        terms = terms_of(
            candidate, proposer, judged._replace(verdict=verdict), self._store.new_id_time()
        )
        is_first = set(edit.changed).difference(*(one.changed for one in old.edits))
        first_values = {name: old.params[name] for name in is_first if name in old.params}
        return structs.replace(
            terms,
            call_id=old.call_id,
            replaces=old.id,
            edits=edits,
            first_values=old.first_values | first_values,
            earlier_required=asked,
            earlier_secrets=_secrets_of(old),
        ), verdict


def _open_or_made(batch: Batch, asked: Amendment) -> Answer:
    """The original, if the caller may amend it or, replayed, what this very request made of it."""
    editor, original = actor_of(batch, asked.caller), stored(batch, asked.action_id)
    made = batch.actions.get(original.replaced_by) if original.replaced_by else None
    is_theirs = made and not made.altered and made.terms.edits[-1].by == editor.name
    if made and is_theirs and same(made.terms.input, original.terms.unmasked(asked.input)):
        return Answer(made, editor, replayed=True)
    return Answer(apply(batch, original, Amend(editor, digest=asked.digest)), editor)


def _without_borrowed_standing(
    batch: Batch,
    candidate: Candidate,
    verdict: Verdict,
    asked: tuple[Requirement, ...],
    edits: tuple[Edit, ...],
) -> Verdict:
    """Values skip review only if each of their authors could have proposed them unreviewed."""
    policy = candidate.served.policy

    def could_propose(name: str) -> bool:
        author = current(batch, name)
        if author is None or not author.active:
            return False
        own = policy.judge(candidate.draft, batch.tenant, author, None, batch.now)
        return own.decision == "allow"

    asked = barring(asked or [Requirement(DEFAULT_RULE, policy.default_approvers)], edits)
    authors = {name for need in asked for name in need.authors}
    if verdict.decision != "allow" or all(map(could_propose, authors)):
        return verdict
    return verdict.asking(*asked)


def _secrets_of(terms: Terms) -> JsonObject:
    secrets = Masks(terms.sensitive, terms.input, terms.params, terms.earlier_secrets).secrets
    return {terms.sensitive[0]: sorted(secrets, key=str)} if secrets else {}


def _caller(terms: Terms) -> Caller:
    acts_for = terms.requester if terms.agent not in (None, terms.requester) else None
    return Caller(terms.agent or terms.requester, acts_for, terms.tenant)


def _proposer(batch: Batch, terms: Terms) -> Actor:
    try:
        return actor_of(batch, _caller(terms))
    except Unauthenticated:
        raise AuthorityLost("Its requester or its agent is no longer active.") from None


def _as_first_proposed(terms: Terms, input: JsonObject) -> Proposed:
    """With no `call_id`, for that goes on standing for the original."""
    return Proposed(
        _caller(terms),
        terms.tool,
        input,
        terms.run_id,
        None,
        terms.rationale,
        terms.execute,
        terms.names_run,
        terms.until_delivered,
        # An agent's summary and changes were about other values. The state that it saw must hold.
        description={"state": terms.observed} if terms.by_agent else None,
    )
