"""One tool in three steps: draft it, write it, find it. Amounts are in cents."""

import shop
from pydantic import PositiveInt

from draftgate import Call, Change, Draft, Mismatch, Refused, tool


@tool(version="1", affected="the customer", worst_case="the money cannot be called back")
def refund(order_id: str, amount: int, call: Call) -> dict:
    """Refund all or part of an order. The amount is in cents."""
    # No `except` here: after an error the money may have moved, which the gateway calls `unknown`.
    sql = "INSERT INTO refunds (order_id, amount, key) VALUES (?, ?, ?) RETURNING id"
    return shop.query(sql, order_id, amount, call.idempotency_key)[0]


@refund.draft
def draft_refund(order_id: str, amount: PositiveInt) -> Draft:
    orders = shop.query("SELECT * FROM orders WHERE id = ?", order_id)
    if not orders:
        raise Refused(f"There is no order {order_id}.")
    earlier = shop.query("SELECT amount FROM refunds WHERE order_id = ?", order_id)
    order, refunded = orders[0], sum(row["amount"] for row in earlier)
    if refunded + amount > order["total"]:
        # The agent reads a refusal, so it names no figure that the agent should not have.
        raise Refused(f"That is more than is left to refund of {order_id}.")
    return Draft(
        params={"order_id": order_id, "amount": amount},
        summary=f"Refund {euros(amount)} for {order_id}",
        scope=[f"order:{order_id}"],
        state={"refunded": refunded},
        facts={"refunded_after": refunded + amount},
        changes=[Change("refunded", euros(refunded), euros(refunded + amount))],
        sends_to=[order["customer"]],
    )


@refund.verify
def find_refund(call: Call) -> list[dict]:
    found = shop.query("SELECT order_id, amount FROM refunds WHERE key = ?", call.idempotency_key)
    if found and found != [call.params]:
        raise Mismatch(found)
    return found


def euros(cents: int) -> str:
    return f"{cents // 100:,}.{cents % 100:02} EUR"
