"""Turning a call into an action, or finding the action that already answers it.

1. The same call with the same input gets its action, and needs no draft.
2. Otherwise the tool drafts. The same call with the same parameters gets its action; with other
   parameters it is a mismatch.
3. A standing rejection or amendment of the same request answers it.
4. Policy and budgets decide. A denial is an action too. A likely duplicate goes to a person.
5. Another agent's rejected twin denies it, and so do three rejections of ones like it.
6. A twin whose outcome is unknown refuses it.
7. If it needs a person, it uses a grant, or else spends the requester's allowance.
"""

from collections.abc import Awaitable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from draftgate.authoring import Proposal
from draftgate.canonical import JsonObject, encode, fold, same
from draftgate.config import Config
from draftgate.core import calls
from draftgate.core.access import is_owner, may_see
from draftgate.core.action import Action, Event
from draftgate.core.allowance import Allowance
from draftgate.core.commands import Echo, Undo
from draftgate.core.drafts import Drafted
from draftgate.core.lint import suggest
from draftgate.core.people import Actor, Identified, presumed
from draftgate.core.policy import Policy
from draftgate.core.transitions import as_of, begin
from draftgate.errors import (
    AlreadyDecided,
    ApprovalMismatch,
    DraftRefused,
    Forbidden,
    InvalidInput,
    Problem,
    RecordAltered,
    ToolDisabled,
    Unavailable,
    UnknownTool,
)
from draftgate.gateway import grants
from draftgate.gateway.applying import apply, stored
from draftgate.gateway.candidates import Candidate, Proposed, terms_of, traced
from draftgate.gateway.drafting import draft, is_plain, proposal_of
from draftgate.gateway.executor import Executor
from draftgate.gateway.judging import Judged, fingerprint_of, judge, refuse_while_unknown, twins_of
from draftgate.gateway.nodes import ThisNode
from draftgate.gateway.strikes import echo_of_strikes, last_strikes
from draftgate.identity import actor_of, principal_keys
from draftgate.states import State
from draftgate.store import Store
from draftgate.store.batch import Batch
from draftgate.tools.catalog import Catalog, Served


class _Arrival(NamedTuple):
    actor: Actor
    earlier: Action | None
    """The action that answers this very input."""
    found: str | None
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

    def offered(self, tenant: str, actor: Actor) -> list[Served]:
        return [one for one in self._catalog.serving(tenant) if actor.may_use(one.tool.spec.name)]

    def served(
        self, tenant: str, actor: Actor, name: str, input: JsonObject, is_undo: bool = False
    ) -> Served:
        served = self._catalog.find(tenant, name)
        if served and bool(served.tool.spec.undoes) is is_undo:
            _require_its_use(actor, name)
            if served.policy.mode == "disabled":
                raise ToolDisabled(f"{name} is switched off. Do not do it another way.")
            return served.given(input)
        if upstream := self._catalog.awaited(tenant, name):
            raise Unavailable(
                f"There is no tool named {name!r} just now. It may belong to upstream {upstream}, "
                "which is down or withheld."
            )
        names = [served.tool.spec.name for served in self.offered(tenant, actor)]
        raise UnknownTool(f"There is no tool named {name!r}. {suggest(name, names)}")

    async def propose(self, call: Proposed, is_awaited: bool) -> Answer:
        caller, key = call.caller, self._call_key(call)
        # The look-up only spares a replay its draft, for `_admit` checks all of it again. A plain
        # write costs less to draft than to look up, and a read is seldom a replay.
        served = self._catalog.find(caller.tenant, call.tool)
        is_read = served is not None and served.tool.spec.effect == "read"
        if served and not is_read and is_plain(served.tool) and not call.until_delivered:
            try:
                candidate = await self.draft(call, presumed(caller), key)
            except Problem:
                pass  # which a stranger or a replay must not be given
            else:
                return await self._submit(candidate)
        if is_read and isinstance(caller, Identified):
            actor, earlier, found = caller.actor, None, None
        else:
            actor, earlier, found = await self._look_up(call, key)
        if earlier is None:
            candidate = await self.draft(call, actor, key, found)
            spec = candidate.served.tool.spec
            if is_awaited and spec.effect == "read" and not spec.by_agent:
                candidate = await self._read_early(candidate, actor)
            return await self._submit(candidate)
        if _is_same_input(earlier, call) or await self.drafts_alike(
            earlier, actor, call.tool, call.input
        ):
            return _replay(earlier, actor, call)  # 1 and 2
        raise await self._store.write(caller.tenant, lambda batch: _mismatch(batch, earlier, call))

    async def drafts_alike(
        self, action: Action, actor: Actor, tool: str, input: JsonObject
    ) -> bool:
        """Whether other input is only another spelling of this action's."""
        terms = action.terms
        if tool != terms.tool or action.erased_at or not calls.may_be_respelled(action):
            return False
        try:
            served = self.served(terms.tenant, actor, tool, input)
            drafted = await draft(served.tool, input, proposal_of(terms))
        except (DraftRefused, InvalidInput):
            return False
        return fingerprint_of(self._store.key, terms.tenant, drafted) == terms.fingerprint

    async def foresee(self, tenant: str, actor: Actor, policy: Policy, drafted: Drafted) -> Judged:
        fingerprint = fingerprint_of(self._store.key, tenant, drafted)

        def job(batch: Batch) -> Judged:
            self._node.require_active_rules(batch)
            return judge(batch, policy, drafted, fingerprint, actor)

        return await self._store.read(tenant, job, calls=[fingerprint])

    def _call_key(self, call: Proposed) -> str:
        content = ("id", call.call_id) if call.call_id else ("input", call.tool, encode(call.input))
        return self._key(call, *content)

    def _key(self, call: Proposed, *parts: str | bytes) -> str:
        caller = call.caller
        who = (caller.tenant, fold(caller.name), fold(caller.acts_for or ""))
        purpose = "undelivered call" if call.until_delivered else "call"
        return self._store.key.tag(purpose, *who, call.run_id if call.names_run else "", *parts)

    def _submit(self, candidate: Candidate) -> Awaitable[Answer]:
        people = principal_keys(caller := candidate.call.caller)
        return self._store.write(
            caller.tenant,
            partial(self._admit, candidate),
            principals=people,
            allowances=people[-1:],
            calls=[*candidate.keys, *candidate.strikes, candidate.fingerprint],
            answers=[candidate.fingerprint],
            locks=candidate.locks,
        )

    async def _look_up(self, call: Proposed, key: str) -> _Arrival:
        caller, store = call.caller, self._store

        def look(batch: Batch) -> _Arrival:
            actor = actor_of(batch, caller)
            return _Arrival(actor, answering(batch, actor, [key]), batch.calls.get(key))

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
        if verdict.decision != "allow" or policy.may_hold_back or not may_start:
            return candidate
        terms = terms_of(candidate, actor, Judged(verdict), self._store.new_id_time())
        line = call.line and (call.line if policy.is_blind(verdict) else call.line.one_way())
        read = await self._executor.read_early(terms, candidate.served.tool, line, call.trace)
        return replace(candidate, early=(terms, read))

    async def draft(
        self, call: Proposed, actor: Actor, key: str | None = None, found: str | None = None
    ) -> Candidate:
        tenant, now, key = call.caller.tenant, self._store.clock(), key or self._call_key(call)
        served = self.served(tenant, actor, call.tool, call.input, bool(call.undoes))
        _require_its_runner(call, served.tool.spec.by_agent)
        proposal = Proposal(tenant, actor.requester.name, actor.agent, call.run_id, now)
        tool = self._executor.monitor.watched(served.tool)
        with self._executor.slots.arrival(call.tool, now):
            drafted = await draft(tool, call.input, proposal, description=call.description)
        fingerprint = fingerprint_of(self._store.key, tenant, drafted)
        scopes = (self._store.key.tag("scope", tenant, scope) for scope in drafted.scope)
        locks = () if served.tool.spec.effect == "read" else (fingerprint, *scopes)
        keys = (key,) if call.call_id else (key, self._key(call, "params", fingerprint))
        strikes = last_strikes(
            self._store.key, tenant, actor.requester.name, call.run_id, call.tool, drafted.scope
        )
        if served.tool.spec.open_ended:  # its other calls are no variations of a rejected one
            strikes = []
        return Candidate(
            call, served, drafted, now, fingerprint, locks, keys, strikes, self._check_after, found
        )

    def _admit(self, candidate: Candidate, batch: Batch) -> Answer:
        call, actor = candidate.call, actor_of(batch, candidate.call.caller)
        _require_its_use(actor, call.tool)

        # 1 and 2, now free of races
        if earlier := answering(batch, actor, candidate.keys) or _overtaker(
            batch, actor, candidate
        ):
            is_alike = earlier.terms.fingerprint == candidate.fingerprint
            if not (
                _is_same_input(earlier, call) or (is_alike and calls.may_be_respelled(earlier))
            ):
                raise _mismatch(batch, earlier, call)
            # From now on this spelling finds it too, whatever the target then looks like.
            batch.calls.put(candidate.keys[0], earlier.id)
            return _replay(earlier, actor, call)

        self._node.require_active_rules(batch)
        if call.undoes and (undo := _undo_of(batch, actor, call.undoes)):
            return Answer(undo, actor, replayed=True)

        twins = twins_of(batch, candidate.fingerprint)
        rejected = calls.standing_rejection(twins, actor.requester.name, call.run_id, batch.now)
        own = (twin for twin in twins if is_owner(actor, twin))
        run_id = call.run_id if call.names_run else None
        standing = rejected or calls.standing_amendment(own, run_id, batch.now)
        if standing and is_owner(actor, standing):  # 3
            applied = "rejection_applied" if rejected else "amendment_applied"
            batch.record([Event(applied, actor.name, {"run_id": call.run_id})], standing)
            return Answer(standing, actor, replayed=True)

        policy = candidate.served.policy  # 4
        judged = judge(batch, policy, candidate.draft, candidate.fingerprint, actor)
        # 5
        echo = calls.echo_of(rejected) if rejected else echo_of_strikes(batch, candidate.strikes)
        if echo:
            judged = judged._replace(grant=None)
        elif judged.verdict.decision != "deny":
            refuse_while_unknown(batch, twins, actor)  # 6
            if judged.verdict.decision == "review" and not judged.grant:  # 7
                requester = fold(actor.requester.name)
                allowance = batch.allowances.get(requester) or Allowance()
                batch.allowances.put(requester, allowance.spend(self._limit, batch.now))
        return self._create(batch, candidate, actor, judged, echo)

    def _create(
        self, batch: Batch, candidate: Candidate, actor: Actor, judged: Judged, echo: Echo | None
    ) -> Answer:
        call, policy, verdict = candidate.call, candidate.served.policy, judged.verdict
        terms, early = terms_of(candidate, actor, judged, self._store.new_id_time()), None
        if candidate.early:  # under the ids that the tool was given
            given, early = candidate.early
            terms = replace(terms, id=given.id, idempotency_key=given.idempotency_key)
        self._node.keep_text(batch, policy)
        begun = begin(terms, batch.actions.seal(terms), verdict, echo, batch.now)
        action = batch.save(None, traced(begun, call.trace))
        if judged.grant:
            grants.use(batch, terms, judged.grant)
        if call.undoes and action.state is not State.DENIED:
            apply(batch, stored(batch, call.undoes), Undo(actor, call.rationale, undo_id=action.id))
        if calls.still_answers(action, batch.now):
            for key in candidate.keys:
                batch.calls.put(key, action.id)
        if call.line and not early:
            # What a caller adds while the tool runs would be past policy and past the approvers.
            attach = partial(self._executor.attach, action.id, call.line, policy.is_blind(verdict))
            batch.follow_ups.append(attach)
        # A draft that read nothing cannot go stale, and a read that needs nobody has no wait.
        is_fresh = not policy.tool.has_draft_step or action.is_read
        return Answer(
            self._executor.advance(batch, action, candidate.draft if is_fresh else None, early),
            actor,
        )


def answering(batch: Batch, actor: Actor, keys: list[str] | tuple[str, ...]) -> Action | None:
    for action_id in filter(None, map(batch.calls.get, keys)):
        action = batch.actions.get(action_id)
        if action is None or not is_owner(actor, action):
            raise RecordAltered("This call's action was removed or replaced. Tell an admin.")
        if calls.still_answers(as_of(action, batch.now), batch.now):
            _require_its_use(actor, action.terms.tool)
            return action
    return None


def _replay(earlier: Action, actor: Actor, call: Proposed) -> Answer:
    if not earlier.altered:
        _require_its_runner(call, earlier.terms.by_agent)
    return Answer(earlier, actor, replayed=True)


def _require_its_use(actor: Actor, tool: str) -> None:
    if not actor.may_use(tool):
        raise Forbidden(f"This token is limited to other tools than {tool}.")


def _require_its_runner(call: Proposed, is_by_agent: bool) -> None:
    """Otherwise the gateway and the agent might each run a tool of that name, or neither."""
    if is_by_agent and call.execute != "agent":
        why = f'{call.tool} runs in the agent\'s own process, so it must be "agent"'
        raise InvalidInput.at("execute", why)
    if not is_by_agent and call.execute == "agent":
        why = f"{call.tool} is the gateway's own tool. Give the agent's another name"
        raise InvalidInput.at("execute", why)


def _undo_of(batch: Batch, actor: Actor, action_id: str) -> Action | None:
    """Whoever asks, an action is undone once."""
    original = apply(batch, stored(batch, action_id), Undo(actor))
    undo = batch.actions.get(original.undo_id) if original.undo_id else None
    if undo is None or calls.never_ran(as_of(undo, batch.now), batch.now):
        return None
    if not may_see(actor, undo):
        raise AlreadyDecided(f"{undo.terms.requester} has already asked to undo this action.")
    return undo


def _overtaker(batch: Batch, actor: Actor, candidate: Candidate) -> Action | None:
    """A retry that came and went while its first try was still being drafted."""
    action_id = batch.calls.get(candidate.keys[0])
    if not candidate.call.until_delivered or action_id in (None, candidate.found_on_arrival):
        return None
    action = batch.actions.get(str(action_id))
    return action if action and is_owner(actor, action) and not action.is_read else None


def _is_same_input(action: Action, call: Proposed) -> bool:
    """An erased action gets the same answer whatever is sent, so that tells nothing of it."""
    is_same = action.erased_at is not None or same(action.terms.input, call.input)
    return action.altered or (action.terms.tool == call.tool and is_same)


def _mismatch(batch: Batch, action: Action, call: Proposed) -> ApprovalMismatch:
    refused = Event(
        "replay_refused", actor_of(batch, call.caller).name, {"code": ApprovalMismatch.code}
    )
    batch.record([refused], action)
    return calls.mismatch(
        action, calls.differences(action, call.tool, action.terms.run_id, call.input)
    )
