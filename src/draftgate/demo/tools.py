"""The demo's tools. Each is drafted without side effects, written once, and then looked for."""

from typing import Any

import httpx2

from draftgate.authoring import Call, Change, Draft, Mismatch, Refused, ToolDefinition, tool
from draftgate.demo.shop import Kind, Record, Shop, Written

Tool = ToolDefinition[..., Any]


def tools(shop: Shop) -> list[Tool]:
    return [_ticket(shop), _refund(shop), _mail(shop)]


def _ticket(shop: Shop) -> Tool:
    @tool(
        name="ticket.create",
        version="1",
        risk="low",
        effect="reversible",
        affected="the supervisors who work the queue",
        worst_case="a supervisor reviews a case that did not need it",
        never="changes the case",
    )
    async def create_ticket(case_id: str, queue: str, reason: str, call: Call) -> Record:
        """Ask a supervisor to review a case."""
        return await _write(shop, "ticket", call)

    @create_ticket.draft
    async def draft(case_id: str, queue: str, reason: str) -> Draft:
        case = await _look_up(shop, "case", case_id)
        return Draft(
            params={"case_id": case_id, "queue": queue, "reason": reason},
            summary=f"Open a review ticket for {case_id}",
            scope=[f"case:{case_id}"],
            facts={"owner": case["owner"]},
            sends_to=[queue],
        )

    @create_ticket.verify
    async def verify(call: Call) -> Record | None:
        return await _evidence(shop, "ticket", call)

    @create_ticket.undo
    async def withdraw(call: Call) -> None:
        """Take the ticket out of its queue."""
        await shop.delete("ticket", key=_undone_key(call))

    @withdraw.verify
    async def verify_gone(call: Call) -> Record | None:
        return None if await shop.find("ticket", key=_undone_key(call)) else {"tickets": 0}

    return create_ticket


def _undone_key(undo: Call) -> str:
    if undo.undoes is None:
        raise Refused("There is nothing to undo.")
    return undo.undoes.idempotency_key


def _refund(shop: Shop) -> Tool:
    @tool(version="1", affected="the customer", worst_case="the money cannot be called back")
    async def refund(order_id: str, amount: int, currency: str, call: Call) -> Record:
        """Refund an order in full. The amount is in cents."""
        return await _write(shop, "refund", call)

    @refund.draft
    async def draft(order_id: str) -> Draft:
        order = await _look_up(shop, "order", order_id)
        # The gateway drafts again just before it writes, so this also stops a second approval.
        if await shop.find("refund", order_id=order_id):
            raise Refused(f"{order_id} has already been refunded.")
        euros, cents = divmod(order["total"], 100)
        return Draft(
            params={"order_id": order_id, "amount": order["total"], "currency": "EUR"},
            summary=f"Refund {euros:,}.{cents:02} EUR for {order_id}",
            scope=[f"order:{order_id}"],
            changes=[Change("status", "paid", "refunded")],
            sends_to=[order["customer"]],
        )

    @refund.verify
    async def verify(call: Call) -> Record | None:
        return await _evidence(shop, "refund", call)

    return refund


def _mail(shop: Shop) -> Tool:
    @tool(
        name="mail.send",
        version="1",
        risk="medium",
        affected="the customer",
        worst_case="a wrong mail cannot be unsent",
    )
    async def send_mail(to: str, subject: str, body: str, call: Call) -> Record:
        """Mail the customer of a case."""
        return await _write(shop, "mail", call)

    @send_mail.draft
    async def draft(case_id: str, subject: str, body: str) -> Draft:
        # The address comes from the case, so the agent cannot choose who receives the text.
        to = (await _look_up(shop, "case", case_id))["customer"]
        return Draft(
            params={"to": to, "subject": subject, "body": body},
            summary=f"Mail {to}",
            scope=[f"case:{case_id}"],
            sends_to=[to],
        )

    @send_mail.verify
    async def verify(call: Call) -> Record | None:
        return await _evidence(shop, "mail", call)

    return send_mail


async def _look_up(shop: Shop, kind: Kind, id: str) -> Record:
    if found := await shop.find(kind, id=id):
        return found[0]
    raise Refused(f"There is no {kind} {id}.")


async def _write(shop: Shop, kind: Written, call: Call) -> Record:
    try:
        created = await shop.create(kind, call.params | {"key": call.idempotency_key})
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        # Only here is it certain that nothing was sent. Any other error must stay `unknown`.
        raise Refused("The shop could not be reached.") from error
    return {"id": created["id"]}


async def _evidence(shop: Shop, kind: Written, call: Call) -> Record | None:
    """The record that this call wrote. There must be only one, and it must be the approved one."""
    match await shop.find(kind, key=call.idempotency_key):
        case []:
            return None
        case [record] if call.params.items() <= record.items():
            return record
        case found:
            raise Mismatch(found)
