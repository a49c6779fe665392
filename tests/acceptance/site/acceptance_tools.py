"""Tools written as a user would write them, against the public API alone."""

import time
from pathlib import Path
from typing import Any, Literal

from target import Target

from draftgate import Call, Draft, Refused, tool

target = Target(Path(__file__).parent)


def record(name: str) -> dict[str, Any]:
    found = target.get(name)
    if found is None:
        raise Refused(f"{name} does not exist")
    return found


@tool(name="order.get", effect="read")
def get_order(order_id: str) -> dict[str, Any]:
    """Look up an order."""
    return record(order_id)


@tool(name="ticket.create", version="1", risk="low", effect="reversible")
def create_ticket(
    case_id: str, reason_code: str, source_refs: list[str], target_queue: str, call: Call
) -> dict[str, Any]:
    """Ask a supervisor to review a case."""
    return {"ticket_id": f"SIM-{target.write(case_id, call.idempotency_key, call.params)}"}


@create_ticket.draft
def draft_ticket(
    case_id: str, reason: str, sources: list[str], queue: str = "billing-supervisor-review"
) -> Draft:
    case_id = case_id.strip().upper()
    return Draft(
        params={
            "case_id": case_id,
            "reason_code": "_".join(reason.upper().split()),
            "source_refs": sorted({source.strip() for source in sources}),
            "target_queue": queue.strip(),
        },
        summary=f"Create one review ticket for {case_id}",
        scope=[f"case:{case_id}"],
        facts={"owner": record(case_id)["owner"]},
    )


@create_ticket.verify
def find_ticket(call: Call) -> dict[str, Any] | None:
    row = target.find(call.idempotency_key)
    return {"ticket_id": f"SIM-{row}"} if row else None


@tool(version="1", risk="high", effect="irreversible")
def refund(order_id: str, amount: int, currency: str, call: Call) -> dict[str, Any]:
    """Refund an order in full. The amount is in cents."""
    order = record(order_id)
    time.sleep(order.get("delay_before", 0))
    row = target.write(order_id, call.idempotency_key, call.params)
    target.put(order_id, **{**order, "status": "refunded"})
    time.sleep(order.get("delay_after", 0))
    if order.get("drop_reply"):
        raise ConnectionResetError("the reply was lost")
    return {"refund_id": row}


@refund.draft
def draft_refund(order_id: str) -> Draft:
    order = record(order_id)
    return Draft(
        params={"order_id": order_id, "amount": order["amount"], "currency": "EUR"},
        summary=f"Refund {order['amount'] / 100:.2f} EUR for order {order_id}",
        scope=[f"order:{order_id}"],
        state={"status": order["status"]},
    )


@refund.verify
def find_refund(call: Call) -> dict[str, Any] | None:
    row = target.find(call.idempotency_key)
    return {"refund_id": row} if row else None


@tool(name="email.send", risk="medium")
def send_email(
    to: str,
    call: Call,
    body: str = "",
    extra: Any = None,
    fault: Literal["none", "refuse", "drop_reply", "hang"] = "none",
) -> dict[str, Any]:
    """Send a mail. There is no draft step, and no way to verify or undo it."""
    if fault == "refuse":
        raise Refused("the mailbox does not exist")
    row = target.write(to, call.idempotency_key, {"body": body, "extra": extra})
    if fault == "drop_reply":
        raise ConnectionResetError("the reply was lost")
    if fault == "hang":
        time.sleep(60)
    return {"message_id": row}
