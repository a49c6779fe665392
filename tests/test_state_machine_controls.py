"""Drives the controls at random, and matches every write to an authorization that still stood.

As in `test_state_machine`, the machine judges from its own account. An authorization goes into
that before it is sent, and a stop only once the gateway has said that it holds.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pytest
from controlled import ON_CALL, budget, rules
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, initialize, multiple, rule
from walking import Walk, walk
from world import ADMIN, AGENT

from draftgate import Caller, Refused

LOWER = 'may_lower = ["amount"]\n'
CONFIG = rules(
    f'{LOWER}grants = true\nbreak_glass = ["sre"]',
    f'{LOWER}delay = "5m"\nuse_within = "15m"',
    budget(3000, more='approvers = ["finance"]') + budget(9000, "deny").replace("daily", "most"),
)
FINANCE = ["finance-1", "finance-2"]
AMOUNTS, PEOPLE = st.sampled_from([100, 500, 900, 2500]), st.sampled_from(FINANCE)
DAY = timedelta(days=1)


@dataclass
class Grant:
    id: str
    by: str
    until: datetime
    left: int = 2
    revoked: bool = False


@dataclass(repr=False)
class Account:
    view: object
    amount: int
    authors: frozenset = frozenset()
    grants: list = field(default_factory=list)  # those that stood when it was proposed
    votes: dict = field(default_factory=dict)  # when each was first sent
    is_broken: bool = False
    stopped: bool = False
    is_erased: bool = False


class Machine(Walk):
    actions = Bundle("actions")

    def __init__(self, opening, seen, folder):
        super().__init__(opening, seen, folder, CONFIG)
        self.gateway, self.clock = self.world.gateway, self.world.clock
        self.loop.run(self.gateway.people.add(ON_CALL.name, ["sre"]))
        self.holding = {*FINANCE, ON_CALL.name}
        self.accounts, self.grants, self.reviews, self.spent = {}, [], {}, []
        self.paused = False

    def open(self, request, amount, **known):
        async def opened():
            view = await request
            return self.accounts.setdefault(view.id, Account(view, amount, **known))

        return self.attempt(opened()) or multiple()

    @initialize(target=actions)
    def first_story(self):
        return getattr(self, self.opening)()

    # The walk would seldom line these up by chance.

    def lowered_and_raised(self):
        lowered = self.amend(self.propose(900, "auto"), 500, FINANCE[0])
        raised = self.amend(self.propose(500, "auto"), 900, FINANCE[0])
        self.vote(lowered, FINANCE[0])
        self.vote(raised, FINANCE[0])
        return raised

    def granted_then_over_budget(self):
        self.grant(self.propose(500, "auto"), FINANCE[0])
        for _ in range(3):
            self.propose(500, "auto")
        self.grant(self.propose(500, "auto"), FINANCE[1])
        self.propose(900, "auto")
        return multiple(*(self.propose(2500, "auto") for _ in range(3)))

    def grant_revoked(self):
        self.grant(self.propose(500, "auto"), FINANCE[0])
        covered = self.propose(500, "manual")
        self.revoke(0)
        self.execute(covered)
        return covered

    def broken_while_overdue(self):
        self.break_glass(first := self.propose(500, "auto"))
        self.time_passes(24 * 60)
        self.break_glass(second := self.propose(500, "auto"))
        return multiple(first, second)

    def second_thoughts_while_cooling_off(self):
        accounts = [self.propose(2500, "auto") for _ in range(3)]
        for account in accounts:
            for name in FINANCE:
                self.vote(account, name)
        self.withdraw(accounts[0], FINANCE[1])
        self.stop(accounts[1], "veto")
        self.time_passes(4)
        self.time_passes(1)
        return multiple(*accounts)

    def paused_and_resumed(self):
        self.toggle_pause()
        account = self.propose(100, "auto")
        self.time_passes(1)
        self.toggle_pause()
        self.time_passes(1)
        return account

    def erased_and_asked_again(self):
        done, granted = self.propose(100, "auto"), self.propose(500, "auto")
        self.grant(granted, FINANCE[0])
        self.target_refuses(True)
        failed = self.propose(100, "auto")
        self.target_refuses(False)
        for account in (done, granted, failed):
            self.erase(account)
            self.call_again(account)
            self.retry(account)
        return multiple(done, failed, self.propose(500, "auto"))

    @rule(target=actions, amount=AMOUNTS, execute=st.sampled_from(["auto", "manual"]))
    def propose(self, amount, execute):
        proposal = self.world.propose("refund", self.shop.order(amount), execute=execute)
        return self.open(proposal, amount, grants=[*self.grants])

    @rule(target=actions, account=actions, amount=AMOUNTS, name=PEOPLE)
    def amend(self, account, amount, name):
        view, raiser = account.view, {name} if amount > account.amount else set()
        changed = view.input | {"amount": amount}
        amendment = self.gateway.amend(Caller(name), view.id, changed, digest=view.digest)
        new = self.open(amendment, amount, authors=account.authors | raiser)
        account.stopped |= isinstance(new, Account)
        return new

    @rule(account=actions, name=st.sampled_from([*FINANCE, "clerk", ON_CALL.name]))
    def vote(self, account, name):
        account.votes.setdefault(name, self.clock.now)
        self.attempt(self.world.approve(account.view, Caller(name), wait=0))

    @rule(account=actions, name=PEOPLE)
    def withdraw(self, account, name):
        if self.attempt(self.gateway.withdraw(Caller(name), account.view.id)):
            account.votes.pop(name, None)
            self.seen["withdrawn"] += 1

    @rule(account=actions, verb=st.sampled_from(["veto", "reject", "cancel"]))
    def stop(self, account, verb):
        if self.attempt(getattr(self.gateway, verb)(ADMIN, account.view.id)):
            account.stopped = True
            self.seen[verb] += 1

    @rule(account=actions, name=PEOPLE)
    def grant(self, account, name):
        view, vary = account.view, ["order_id", "amount"]
        account.votes.setdefault(name, self.clock.now)
        made = self.attempt(
            self.gateway.grant(
                Caller(name), view.id, digest=view.digest, uses=2, lasts="20m", vary=vary
            )
        )
        if made and all(grant.id != made.id for grant in self.grants):
            self.grants.append(Grant(made.id, name, self.clock.now + timedelta(minutes=20)))

    @rule(place=st.integers(0, 3))
    def revoke(self, place):
        for grant in self.grants[place : place + 1]:
            grant.revoked |= bool(self.attempt(self.gateway.revoke_grant(ADMIN, grant.id)))

    @rule(account=actions)
    def break_glass(self, account):
        view, now = account.view, self.clock.now
        is_overdue = any(now >= at + DAY for at in self.reviews.values())
        account.is_broken |= not is_overdue
        self.seen["overdue"] += is_overdue
        done = self.attempt(
            self.gateway.break_glass(ON_CALL, view.id, digest=view.digest, reason="!")
        )
        if done and not done.break_glass.closed_by:
            self.reviews.setdefault(view.id, now)

    @rule(account=actions, by=st.sampled_from([ADMIN, ON_CALL, AGENT]))
    def close_review(self, account, by):
        if self.attempt(self.gateway.close_review(by, account.view.id, note="Looked.")):
            assert by is ADMIN
            self.reviews.pop(account.view.id, None)

    @rule(account=actions)
    def execute(self, account):
        self.attempt(
            self.gateway.execute(
                AGENT, account.view.id, account.view.input, run_id=account.view.run_id
            )
        )

    @rule(account=actions)
    def retry(self, account):
        self.attempt(self.gateway.retry(AGENT, account.view.id))

    @rule(account=actions)
    def mark_done(self, account):
        assert self.attempt(self.gateway.mark_done(ADMIN, account.view.id)) is None

    @rule(account=actions)
    def erase(self, account):
        async def erased():
            erasure = self.gateway.erasure
            return await erasure.erase(await erasure.plan("action", [account.view.id]))

        report = self.attempt(erased())
        for action_id in report.erased:
            self.accounts[action_id].stopped = self.accounts[action_id].is_erased = True
            self.seen["erased"] += 1
        for grant in self.grants:
            grant.revoked |= grant.id in report.grants

    @rule(account=actions)
    def call_again(self, account):
        view = account.view
        if any(call.action_id == view.id for call in self.shop.writes):
            again = self.attempt(self.world.propose("refund", view.input, run_id=view.run_id))
            assert again.replayed and bool(again.erased_at) == self.accounts[again.id].is_erased

    @rule()
    def toggle_pause(self):
        self.paused = not self.paused
        self.attempt((self.gateway.pause if self.paused else self.gateway.resume)(ADMIN))

    @rule(name=st.sampled_from([*FINANCE, ON_CALL.name]))
    def toggle_role(self, name):
        self.holding ^= {name}
        role = "finance" if name in FINANCE else "sre"
        self.attempt(self.gateway.people.set_roles(name, [role] * (name in self.holding)))

    @rule(minutes=st.sampled_from([1, 4, 5, 15, 24 * 60]))
    def time_passes(self, minutes):
        self.clock.advance(minutes=minutes)
        self.attempt(self.gateway.sweep())

    @rule(refuses=st.booleans())
    def target_refuses(self, refuses):
        self.shop.faults = {"write": Refused("no")} if refuses else {}

    def judge_write(self, number):
        call, now = self.shop.writes[number], self.clock.now
        account = self.accounts[call.action_id]
        assert call.params["amount"] == account.amount
        assert not account.stopped
        assert not self.paused
        way = self.authorization(account, now)
        self.seen[way] += 1
        self.seen["amended write"] += account.view.replaces is not None

        self.spent.append((now, account.amount, way in ("by a rule", "by a grant")))
        today = [(amount, is_unseen) for at, amount, is_unseen in self.spent if at > now - DAY]
        assert sum(amount for amount, _ in today) <= 9000
        assert sum(amount for amount, is_unseen in today if is_unseen) <= 3000

    def authorization(self, account, now):
        eligible = self.holding & {*FINANCE} - account.authors
        votes = [at for name, at in account.votes.items() if name in eligible]
        if account.amount > 1000:
            assert len(votes) == 2
            assert now >= max(votes) + timedelta(minutes=5)
            return "by two"
        if votes:
            return "by one"
        if account.is_broken and ON_CALL.name in self.holding:
            return "by breaking glass"
        if account.amount <= 100:
            return "by a rule"
        [grant] = [grant for grant in account.grants if grant.id == account.view.grant_id]
        grant.left -= 1
        assert grant.left >= 0 and not grant.revoked
        assert grant.by in self.holding and now < grant.until
        return "by a grant"


@pytest.mark.slow
def test_every_write_has_an_authorization_that_still_stood(database, tmp_path):
    openings = [
        "lowered_and_raised",
        "granted_then_over_budget",
        "grant_revoked",
        "broken_while_overdue",
        "second_thoughts_while_cooling_off",
        "paused_and_resumed",
        "erased_and_asked_again",
    ]
    assert walk(Machine, openings, tmp_path, examples=8) >= {
        *(f"by {way}" for way in ("a rule", "one", "two", "a grant", "breaking glass")),
        *("amended", "amended write", "withdrawn", "veto", "overdue", "erased"),
        *("authority_lost", "policy_denied", "approval_expired"),
    }
