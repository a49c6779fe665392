"""Turning a call into an action, or finding the action that already answers it.

1. The same call with the same input gets its action, and needs no draft.
2. Otherwise the tool drafts. The same call with the same parameters gets its action; with other
   parameters it is a mismatch.
3. A standing rejection of the same request answers it.
4. Policy decides. A denial is an action too. A likely duplicate goes to a person.
5. A twin whose outcome is unknown refuses it.
6. If it asks a person, it spends the requester's allowance.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from draftgate.authoring import Proposal
from draftgate.canonical import JsonObject, encode, same
from draftgate.config import Config
from draftgate.core import calls
from draftgate.core.access import is_owner, may_see
from draftgate.core.action import Action, Event
from draftgate.core.allowance import Allowance
from draftgate.core.commands import Undo
from draftgate.core.drafts import Drafted
from draftgate.core.lint import suggest
from draftgate.core.people import Actor, Identified, fold
from draftgate.core.transitions import as_of, begin
from draftgate.errors import (
    AlreadyDecided,
    ApprovalMismatch,
    DraftRefused,
    InvalidInput,
    RecordAltered,
    ResultUnknown,
    Unavailable,
    UnknownTool,
)
from draftgate.gateway.applying import apply, stored
from draftgate.gateway.candidates import Candidate, Proposed, terms_of
from draftgate.gateway.drafting import draft, proposal_of
from draftgate.gateway.executor import Executor
from draftgate.gateway.nodes import ThisNode
from draftgate.identity import actor_of, principal_keys
from draftgate.states import State
from draftgate.store import Store
from draftgate.store.batch import Batch
from draftgate.tools.catalog import Catalog, Served


class _Arrival(NamedTuple):
    actor: Actor
    earlier: Action | None = None
    """The action that answers this very input."""
    found: str | None = None
    """The id that the input stands for, whether or not that still answers it."""


class Answer(NamedTuple):
    action: Action
    actor: Actor
    replayed: bool = False


class Proposals:
    def __init__(
        self, store: Store, catalog: Catalog, node: ThisNode, executor: Executor, config: Config
    ) -> None:
        self._store, self._catalog, self._node, self._executor = store, catalog, node, executor
        self._check_after = config.execution.check_after
        self._limit = config.limits.requests_per_hour

    def served(self, tenant: str, name: str, input: JsonObject, is_undo: bool = False) -> Served:
        served = self._catalog.find(tenant, name)
        if served and bool(served.tool.spec.undoes) is is_undo:
            return served.given(input)
        if upstream := self._catalog.awaited(tenant, name):
            raise Unavailable(
                f"There is no tool named {name!r} just now. It may belong to upstream {upstream}, "
                "which is down or withheld."
            )
        names = [served.tool.spec.name for served in self._catalog.serving(tenant)]
        raise UnknownTool(f"There is no tool named {name!r}. {suggest(name, names)}")

    async def propose(self, call: Proposed, is_awaited: bool) -> Answer:
        caller, people = call.caller, principal_keys(call.caller)
        content = ("id", call.call_id) if call.call_id else ("input", call.tool, encode(call.input))
        key = self._key(call, *content)
        actor, earlier, found = await self._look_up(call, key)
        if earlier is None:
            candidate = await self._draft(call, key, actor, found)
            if is_awaited and candidate.served.tool.spec.effect == "read":
                candidate = await self._read_early(candidate, actor)
            return await self._store.write(
                caller.tenant,
                lambda batch: self._admit(batch, candidate),
                principals=people,
                allowances=people[-1:],
                calls=[*candidate.keys, candidate.fingerprint],
                answers=[candidate.fingerprint],
                locks=candidate.locks,
            )
        if _is_same_input(earlier, call) or await self.drafts_alike(earlier, call.tool, call.input):
            return Answer(earlier, actor, replayed=True)  # 1 and 2
        raise await self._store.write(caller.tenant, lambda batch: _mismatch(batch, earlier, call))

    async def drafts_alike(self, action: Action, tool: str, input: JsonObject) -> bool:
        """Whether other input is only another spelling of this action's."""
        terms = action.terms
        if tool != terms.tool or not calls.may_be_respelled(action):
            return False
        try:
            drafted = await draft(
                self.served(terms.tenant, tool, input).tool, input, proposal_of(terms)
            )
        except (DraftRefused, InvalidInput):
            return False
        return self._fingerprint(terms.tenant, drafted) == terms.fingerprint

    async def is_in_doubt(self, tenant: str, drafted: Drafted) -> bool:
        fingerprint = self._fingerprint(tenant, drafted)

        def job(batch: Batch) -> bool:
            self._node.require_active_rules(batch)
            return calls.is_doubted(batch.doubted(fingerprint), batch.now)

        return await self._store.read(tenant, job, calls=[fingerprint])

    def _key(self, call: Proposed, *parts: str | bytes) -> str:
        caller = call.caller
        who = (caller.tenant, fold(caller.name), fold(caller.acts_for or ""))
        purpose = "undelivered call" if call.until_delivered else "call"
        return self._store.key.tag(purpose, *who, call.run_id if call.names_run else "", *parts)

    def _fingerprint(self, tenant: str, drafted: Drafted) -> str:
        return self._store.key.tag("action", tenant, drafted.identity)

    async def _look_up(self, call: Proposed, key: str) -> _Arrival:
        caller, store = call.caller, self._store
        served = self._catalog.find(caller.tenant, call.tool)
        if isinstance(caller, Identified) and served and served.tool.spec.effect == "read":
            return _Arrival(caller.actor)  # a read is seldom a replay, and `_admit` finds one

        def look(batch: Batch) -> _Arrival:
            actor = actor_of(batch, caller)
            return _Arrival(actor, _answering(batch, actor, [key]), batch.calls.get(key))

        people = principal_keys(caller)
        arrival = await store.read(caller.tenant, look, calls=[key], principals=people)
        if arrival.earlier and call.until_delivered and not arrival.earlier.in_progress:
            # Word of its delivery may be on its way to the disk. The writer has seen it.
            return await store.write(caller.tenant, look, calls=[key], principals=people)
        return arrival

    async def _read_early(self, candidate: Candidate, actor: Actor) -> Candidate:
        call, policy = candidate.call, candidate.served.policy
        verdict = policy.judge(
            candidate.draft, call.caller.tenant, actor.requester, actor.agent, candidate.time
        )
        # Another rule may have asked a person about this very read, and they may have said no.
        may_start = self._executor.slots.has_room(policy.tool) and self._node.had_active_rules
        if verdict.decision != "allow" or policy.may_review or not may_start:
            return candidate
        terms = terms_of(candidate, actor, verdict, None, self._store.new_id_time())
        line = call.line and (call.line if policy.is_blind(verdict) else call.line.one_way())
        read = await self._executor.read_early(terms, candidate.served.tool, line)
        return replace(candidate, early=(terms, read))

    async def _draft(self, call: Proposed, key: str, actor: Actor, found: str | None) -> Candidate:
        tenant, now = call.caller.tenant, self._store.clock()
        served = self.served(tenant, call.tool, call.input, bool(call.undoes))
        proposal = Proposal(tenant, actor.requester.name, actor.agent, call.run_id, now)
        with self._executor.slots.arrival(call.tool, now):
            drafted = await draft(served.tool, call.input, proposal)
        fingerprint = self._fingerprint(tenant, drafted)
        scopes = (self._store.key.tag("scope", tenant, scope) for scope in drafted.scope)
        locks = () if served.tool.spec.effect == "read" else (fingerprint, *scopes)
        keys = (key,) if call.call_id else (key, self._key(call, "params", fingerprint))
        return Candidate(
            call, served, drafted, now, fingerprint, locks, keys, self._check_after, found
        )

    def _admit(self, batch: Batch, candidate: Candidate) -> Answer:
        call, spec = candidate.call, candidate.served.tool.spec
        actor = actor_of(batch, call.caller)

        # 1 and 2, now free of races
        if earlier := _answering(batch, actor, candidate.keys) or _overtaker(
            batch, actor, candidate
        ):
            is_alike = earlier.terms.fingerprint == candidate.fingerprint
            if not (
                _is_same_input(earlier, call) or (is_alike and calls.may_be_respelled(earlier))
            ):
                raise _mismatch(batch, earlier, call)
            # From now on this spelling finds it too, whatever the target then looks like.
            batch.calls.put(candidate.keys[0], earlier.id)
            return Answer(earlier, actor, replayed=True)

        self._node.require_active_rules(batch)
        if call.undoes and (undo := _undo_of(batch, actor, call.undoes)):
            return Answer(undo, actor, replayed=True)

        twins = _twins(batch, candidate.fingerprint)
        rejected = calls.standing_rejection(twins, actor.requester.name, call.run_id, batch.now)
        if rejected and is_owner(actor, rejected):  # 3
            batch.record(
                [Event("rejection_applied", actor.name, {"run_id": call.run_id})], rejected
            )
            return Answer(rejected, actor, replayed=True)

        policy = candidate.served.policy  # 4
        verdict = policy.judge(
            candidate.draft, batch.tenant, actor.requester, actor.agent, batch.now
        )
        doubted = batch.doubted(candidate.fingerprint)
        if calls.is_doubted(doubted, batch.now):
            verdict = policy.for_a_repeat(verdict)
        else:
            doubted = None
        if verdict.decision != "deny" and not rejected:
            for twin in twins:  # 5
                if twin.state is State.UNKNOWN:
                    batch.record([Event("duplicate_refused", actor.name)], twin)
                    raise ResultUnknown(
                        f"An identical action has an unknown outcome. {ResultUnknown.advice()}",
                        action_id=twin.id if may_see(actor, twin) else None,
                    )
            if verdict.decision == "review":  # 6
                requester = fold(actor.requester.name)
                allowance = batch.allowances.get(requester) or Allowance()
                batch.allowances.put(requester, allowance.spend(self._limit, batch.now))

        terms, early = terms_of(candidate, actor, verdict, doubted, self._store.new_id_time()), None
        if candidate.early:  # under the ids that the tool was given
            begun, early = candidate.early
            terms = structs.replace(terms, id=begun.id, idempotency_key=begun.idempotency_key)
        action = batch.save(None, begin(terms, batch.actions.seal(terms), verdict, rejected))
        if call.undoes and action.state is not State.DENIED:
            apply(batch, stored(batch, call.undoes), Undo(actor, call.rationale, undo_id=action.id))
        if calls.still_answers(action):
            for key in candidate.keys:
                batch.calls.put(key, action.id)
        if call.line and not early:
            # What a caller adds while the tool runs would be past policy and past the approvers.
            attach = partial(self._executor.attach, action.id, call.line, policy.is_blind(verdict))
            batch.follow_ups.append(attach)
        # A draft that read nothing cannot go stale, and a read that needs nobody has no wait.
        is_fresh = not spec.has_draft_step or action.is_read
        return Answer(
            self._executor.advance(batch, action, candidate.draft if is_fresh else None, early),
            actor,
        )


def _answering(batch: Batch, actor: Actor, keys: list[str] | tuple[str, ...]) -> Action | None:
    for action_id in filter(None, map(batch.calls.get, keys)):
        action = batch.actions.get(action_id)
        if action is None or not is_owner(actor, action):
            raise RecordAltered("This call's action was removed or replaced. Tell an admin.")
        if calls.still_answers(as_of(action, batch.now)):
            return action
    return None


def _undo_of(batch: Batch, actor: Actor, action_id: str) -> Action | None:
    """Whoever asks, an action is undone once."""
    original = apply(batch, stored(batch, action_id), Undo(actor))
    undo = batch.actions.get(original.undo_id) if original.undo_id else None
    if undo is None or calls.never_ran(as_of(undo, batch.now), batch.now):
        return None
    if not may_see(actor, undo):
        raise AlreadyDecided(f"{undo.terms.requester} has already asked to undo this action.")
    return undo


def _twins(batch: Batch, fingerprint: str) -> list[Action]:
    found = map(batch.actions.get, batch.answers.get(fingerprint) or ())
    return [as_of(twin, batch.now) for twin in found if twin]


def _overtaker(batch: Batch, actor: Actor, candidate: Candidate) -> Action | None:
    """A retry that came and went while its first try was still being drafted."""
    action_id = batch.calls.get(candidate.keys[0])
    if not candidate.call.until_delivered or action_id in (None, candidate.found_on_arrival):
        return None
    action = batch.actions.get(str(action_id))
    return action if action and is_owner(actor, action) and not action.is_read else None


def _is_same_input(action: Action, call: Proposed) -> bool:
    return action.altered or (
        action.terms.tool == call.tool and same(action.terms.input, call.input)
    )


def _mismatch(batch: Batch, action: Action, call: Proposed) -> ApprovalMismatch:
    refused = Event(
        "replay_refused", actor_of(batch, call.caller).name, {"code": ApprovalMismatch.code}
    )
    batch.record([refused], action)
    return calls.mismatch(
        action, calls.differences(action, call.tool, action.terms.run_id, call.input)
    )
