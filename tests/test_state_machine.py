"""Drives the real gateway at random, and matches every write to one earlier authorization.

The machine keeps its own account of who holds which role, who voted and what each order is. It
judges a write from that account alone, never from what the gateway says.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    initialize,
    multiple,
    rule,
)
from walking import Walk, walk
from world import ADMIN, AGENT, PEOPLE

from draftgate import Caller, Refused
from draftgate.errors import Problem

APPROVERS = ["finance-1", "finance-2"]
PROPOSALS = {
    "order": st.integers(-2, 1),
    "amount": st.sampled_from([5000, 250_000, 100]),
    "run_id": st.sampled_from(["a", "b"]),
    "call_id": st.sampled_from([None, None, "1", "2"]),
    "execute": st.sampled_from(["auto", "manual"]),
}
MEANWHILE = [
    None,
    "status",
    "owner",
    "role",
    "time",
    "rejection",
    "lost reply",
    "self-approval",
    "frozen node",
]
# Each walk starts from one of these stories, so that all of them are walked on from.
OPENINGS = [{"amount": 100, "meanwhile": None}, {"amount": 5000, "meanwhile": None}] + [
    {"amount": 250_000, "meanwhile": meanwhile} for meanwhile in MEANWHILE
]


@dataclass
class Account:
    """What the machine knows about one action."""

    view: object
    call: dict
    status: str
    votes: set = field(default_factory=set)
    stopped: bool = False
    may_start: bool = False

    def __repr__(self):
        return f"<{self.call}>"


class Machine(Walk):
    actions = Bundle("actions")

    def __init__(self, opening, seen, folder):
        super().__init__(opening, seen, folder)
        self.orders = [self.shop.order() for _ in range(2)]
        self.finance = {name for name, roles in PEOPLE.items() if "finance" in roles}
        self.disabled = set()
        self.accounts = {}
        self.rejected = []  # input and run
        self.in_doubt = {}  # order id: the action that wrote and lost its reply

        # What the order was at the instant of each write.
        self.found, write = [], self.shop.write

        async def observed_write(call):
            order = self.shop.orders[call.params["order_id"]]
            if "write" not in self.shop.faults:
                self.found.append((call, order.status, order.owner))
            return await write(call)

        self.shop.write = observed_write

    @initialize(target=actions, execute=PROPOSALS["execute"])
    def first_story(self, execute):
        return self.story(execute=execute, **self.opening)

    @rule(target=actions, **PROPOSALS)
    def propose(self, order, amount, **options):
        call = {"tool": "refund", "input": self.orders[order] | {"amount": amount}, **options}
        account = self.send(call)
        return account or multiple()

    def send(self, call):
        status = self.shop.orders[call["input"]["order_id"]].status

        async def proposal():
            view = await self.world.propose(**call)
            assert view.replayed == (view.id in self.accounts)
            new = Account(view, call, status, may_start=call["execute"] == "auto")
            new.stopped = (call["input"], call["run_id"]) in self.rejected
            return self.accounts.setdefault(view.id, new)

        return self.attempt(proposal())

    @rule(account=actions)
    def replay(self, account):
        wrote = any(call.action_id == account.view.id for call in self.shop.writes)
        answer = self.send(account.call)
        if wrote and "clerk" not in self.disabled:
            assert answer is account
            self.seen["replay after a write"] += 1

    @rule(
        account=actions,
        voters=st.lists(st.sampled_from([*APPROVERS, *PEOPLE, "helpdesk"]), min_size=1, max_size=4),
    )
    def vote(self, account, voters):
        # Only what the machine itself holds to be a valid vote goes into the account.
        account.votes |= {name for name in voters if self.is_eligible(name)}
        votes = (self.world.approve(account.view, Caller(name), wait=0) for name in voters)

        async def at_once():
            await asyncio.gather(*votes, return_exceptions=True)

        self.attempt(at_once())

    @rule(
        target=actions,
        amount=PROPOSALS["amount"],
        execute=PROPOSALS["execute"],
        meanwhile=st.sampled_from(MEANWHILE),
    )
    def story(self, amount, execute, meanwhile):
        """A new order's refund from start to finish, with something happening between the votes.

        The walk would seldom line these steps up by chance, and they are where faults hide.
        """
        self.orders.append(self.shop.order())
        order = len(self.orders) - 1
        account = self.propose(order, amount, run_id="a", call_id=None, execute=execute)
        if not isinstance(account, Account):
            return multiple()
        if amount > 100_000:
            self.vote(account, APPROVERS[:1])
        match meanwhile:
            case "status" | "owner":
                self.target_changes(order, meanwhile)
            case "role":
                self.toggle_role(APPROVERS[0])
            case "time":
                self.time_passes(30, sweep=False)
            case "rejection":
                self.stop(account, "reject")
                again = self.propose(order, amount, run_id="a", call_id="again", execute="auto")
                if isinstance(again, Account):
                    self.vote(again, APPROVERS)
            case "self-approval":
                self.vote(account, ["clerk"])
                self.execute(account, honest=True)
            case "frozen node":
                self.vote_on_a_node_that_freezes(account)
            case "lost reply":
                self.target_misbehaves({"reply": OSError()})
        self.vote(account, APPROVERS[1:])
        self.execute(account, honest=True)
        self.replay(account)
        self.target_misbehaves({})
        self.propose(order, 100, run_id="b", call_id=None, execute="auto")  # on the same scope
        return account

    def vote_on_a_node_that_freezes(self, account):
        """It stalls while drafting again, another node takes over, and the first wakes up late."""
        account.votes |= set(filter(self.is_eligible, APPROVERS))
        view, order = account.view, self.shop.orders[account.call["input"]["order_id"]]
        attempts = self.loop.run(self.world.get(view, ADMIN)).attempt

        self.time_passes(1, sweep=True)  # so that only this action meets the holds below

        async def run():
            async with self.world.node() as frozen:
                stalled, successor = self.shop.hold("drafted"), self.shop.hold("drafted")
                for name in APPROVERS:
                    with suppress(Problem):
                        await frozen.approve(Caller(name), view.id, digest=view.digest)
                if (await frozen.get(ADMIN, view.id)).attempt > attempts:
                    await stalled.reached.wait()
                    self.world.clock.advance(seconds=30)
                    order.status = "disputed"  # which only the second node's draft can see
                    await self.world.gateway.sweep()
                    await successor.reached.wait()
                    stalled.opened.set()
                    await frozen.drain()
                    successor.opened.set()
                    self.seen["takeover"] += 1
                self.shop.release("drafted")

        self.attempt(run())

    @rule(account=actions)
    def approve_another_digest(self, account):
        vote = self.world.gateway.approve(Caller("finance-1"), account.view.id, digest="sha256:0")
        assert self.attempt(vote) is None

    @rule(account=actions, verb=st.sampled_from(["reject", "cancel"]))
    def stop(self, account, verb):
        if self.attempt(getattr(self.world.gateway, verb)(ADMIN, account.view.id)):
            account.stopped = True
            if verb == "reject":
                self.rejected.append((account.call["input"], account.view.run_id))

    @rule(account=actions, honest=st.booleans())
    def execute(self, account, honest):
        view = account.view
        input = view.input if honest else view.input | {"amount": 7}
        account.may_start |= honest
        answer = self.attempt(self.world.gateway.execute(AGENT, view.id, input, run_id=view.run_id))
        assert honest or answer is None

    @rule(account=actions)
    def retry(self, account):
        self.attempt(self.world.gateway.retry(AGENT, account.view.id))

    @rule(account=actions)
    def resolve_truthfully(self, account):
        view = account.view
        wrote = any(call.action_id == view.id for call in self.shop.writes)
        outcome = "happened" if wrote else "did_not_happen"
        self.in_doubt = {order: id for order, id in self.in_doubt.items() if id != view.id}
        self.attempt(self.world.gateway.resolve(ADMIN, view.id, outcome=outcome, note="looked"))

    @rule(minutes=st.sampled_from([1, 29, 30, 61]), sweep=st.booleans())
    def time_passes(self, minutes, sweep):
        self.world.clock.advance(minutes=minutes)
        if sweep:
            self.seen["reconciled"] += len(self.in_doubt)
            self.in_doubt.clear()  # the verify step finds them
            self.attempt(self.world.gateway.sweep())

    @rule(name=st.sampled_from([*APPROVERS, "intern"]))
    def toggle_role(self, name):
        self.finance ^= {name}
        self.attempt(
            self.world.gateway.people.set_roles(name, ["finance"] * (name in self.finance))
        )

    @rule(name=st.sampled_from([*APPROVERS, "clerk"]))
    def toggle_account(self, name):
        self.disabled ^= {name}
        people = self.world.gateway.people
        self.attempt(people.disable(name) if name in self.disabled else people.enable(name))

    @rule(order=PROPOSALS["order"], part=st.sampled_from(["status", "owner"]))
    def target_changes(self, order, part):
        order = self.shop.orders[self.orders[order]["order_id"]]
        values = {"status": ("paid", "disputed"), "owner": ("clerk", "intern")}[part]
        setattr(order, part, values[getattr(order, part) == values[0]])

    @rule(
        fault=st.sampled_from(
            [{}, {"reply": OSError()}, {"write": Refused("no")}, {"write": OSError()}]
        )
    )
    def target_misbehaves(self, fault):
        self.shop.faults = fault

    def is_eligible(self, name):
        return name in self.finance - self.disabled - {"clerk"}

    def judge_write(self, number):
        call, status, owner = self.found[number]
        assert call is self.shop.writes[number]
        account = self.accounts[call.action_id]
        amount, order_id = call.params["amount"], call.params["order_id"]
        quorum = (amount > 500) + (amount > 100_000)
        assert call.params == account.call["input"]
        assert sum(map(self.is_eligible, account.votes)) >= quorum
        assert account.may_start
        assert not account.stopped
        assert "clerk" not in self.disabled
        assert self.world.clock.now < account.view.created_at + timedelta(minutes=30)
        assert (status, owner) == (account.status, "clerk")
        assert order_id not in self.in_doubt
        if "reply" in self.shop.faults:
            self.in_doubt[order_id] = call.action_id
        self.seen[f"write with quorum {quorum}"] += 1


def test_every_write_is_authorized(database, tmp_path):
    # A walk that never got anywhere would prove nothing.
    assert walk(Machine, OPENINGS, tmp_path, examples=6) >= {
        *(f"write with quorum {quorum}" for quorum in range(3)),
        "replay after a write",
        "takeover",
        "reconciled",
        "approval_denied",
        "authority_lost",
        "approval_expired",
        "policy_denied",
        "result_unknown",
        "state_changed",
    }
