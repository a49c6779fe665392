"""The only write that an agent can propose here is a request for someone to review."""

from datetime import date

import erp

from draftgate import Call, Draft, Mismatch, Proposal, Refused, tool


@tool(
    name="expedite.request",
    version="1",
    risk="medium",
    effect="reversible",
    affected="the region's logistics team",
    worst_case="they review a request that was not needed",
    never=["changes a shipment", "changes a payment", "changes a contract"],
)
def request_expedite(order_id: str, wanted: date, reason: str, call: Call) -> dict:
    """Ask logistics to review whether an order can arrive sooner."""
    sql = "INSERT INTO review_requests VALUES (NULL, ?, ?, ?, ?) RETURNING id"
    return erp.query(sql, order_id, wanted.isoformat(), reason, call.idempotency_key)[0]


@request_expedite.draft
def draft_request(order_id: str, wanted: date, reason: str, proposal: Proposal) -> Draft:
    if wanted < proposal.time.date():
        raise Refused(f"{wanted} is in the past.")
    orders = erp.query(
        "SELECT * FROM orders JOIN shipments ON order_id = id WHERE id = ?", order_id
    )
    if not orders:
        raise Refused(f"There is no order {order_id}.")
    order = orders[0]
    if wanted >= date.fromisoformat(order["arrives"]):
        raise Refused(f"{order_id} already arrives by {wanted}.")
    return Draft(
        params={"order_id": order_id, "wanted": wanted, "reason": reason},
        summary=f"Ask logistics to bring {order_id} forward to {wanted}",
        scope=[f"order:{order_id}"],
        state={"status": order["status"], "arrives": order["arrives"]},
        facts={"region": order["region"]},
    )


@request_expedite.verify
def find_request(call: Call) -> list[dict]:
    sql = "SELECT order_id, wanted, reason FROM review_requests WHERE key = ?"
    found = erp.query(sql, call.idempotency_key)
    if found and found != [call.params]:
        raise Mismatch(found)
    return found
