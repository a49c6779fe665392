"""A target system for tests, with tools that write to it.

It never deduplicates, so a second call from the gateway always shows as a second write.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from draftgate import Call, Change, Draft, Refused, tool


@dataclass
class Order:
    amount: int
    status: str = "paid"
    owner: str = "clerk"


@dataclass
class Gate:
    """Holds a step at a named moment until the test opens it."""

    reached: asyncio.Event = field(default_factory=asyncio.Event)
    opened: asyncio.Event = field(default_factory=asyncio.Event)


class Shop:
    """Its moments: "draft", "drafted", "write" (before the effect), "reply" (after), "verify"."""

    def __init__(self):
        self.orders: dict[str, Order] = {}
        self.writes: list[Call] = []
        self.drafts = 0
        self.faults: dict[str, BaseException] = {}
        self._gates, self._every_gate = defaultdict(list), []

    def order(self, amount=5000, **fields):
        """Add an order, and return the input that refunds it."""
        order_id = f"ORDER-{len(self.orders) + 1}"
        self.orders[order_id] = Order(amount, **fields)
        return {"order_id": order_id}

    def hold(self, moment):
        """Stop the next step that reaches this moment."""
        self._gates[moment].append(gate := Gate())
        self._every_gate.append(gate)
        return gate

    def let_go(self):
        """A gateway waits for its writes, so a test that fails must not leave one held."""
        for gate in self._every_gate:
            gate.opened.set()

    def release(self, moment):
        """Forget the holds that nothing has reached."""
        self._gates[moment].clear()

    async def reach(self, moment):
        if self._gates[moment]:
            gate = self._gates[moment].pop(0)
            gate.reached.set()
            await gate.opened.wait()
        if moment in self.faults:
            raise self.faults[moment]

    async def write(self, call):
        await self.reach("write")
        self.writes.append(call)
        number = len(self.writes)
        await self.reach("reply")
        return number

    def tools(self, version="1"):
        @tool(name="order.get", effect="read")
        async def get_order(order_id: str):
            """Look up an order."""
            await self.reach("write")
            return {"status": self.orders[order_id].status}

        @tool(version=version, affected="the customer", worst_case="the whole order is paid back")
        async def refund(order_id: str, amount: int, call: Call):
            """Refund an order. The amount is in cents."""
            number = await self.write(call)
            self.orders[order_id].status = "refunded"
            return {"refund_id": number}

        @refund.draft
        async def draft_refund(order_id: str, amount: int | None = None):
            self.drafts += 1
            await self.reach("draft")
            order_id = order_id.strip().upper()
            if (order := self.orders.get(order_id)) is None:
                raise Refused(f"There is no order {order_id}.")
            amount = order.amount if amount is None else amount
            draft = Draft(
                params={"order_id": order_id, "amount": amount},
                summary=f"Refund {amount / 100:.2f} EUR for {order_id}",
                scope=[f"order:{order_id}"],
                state={"status": order.status},
                facts={"owner": order.owner},
                changes=[Change("status", order.status, "refunded")],
                sends_to=["the payment provider"],
            )
            await self.reach("drafted")
            return draft

        @refund.verify
        async def find_refund(call: Call):
            await self.reach("verify")
            keys = [write.idempotency_key for write in self.writes]
            found = call.idempotency_key in keys
            return {"refund_id": keys.index(call.idempotency_key) + 1} if found else None

        @tool(name="mail.send", risk="medium")
        async def send_mail(to: str, call: Call, body: str = "", extra: Any = None):
            """Send a mail."""
            return {"message_id": await self.write(call)}

        return [get_order, refund, send_mail]
