"""A user's tools, as they were written for this release. A payee's name sets how it goes."""

from decimal import Decimal

from draftgate import Call, Change, Draft, Mismatch, Refused, Sensitive, tool

paid = []


@tool(version="1")
def pay(to: str, amount: Decimal, call: Call) -> dict:
    if to == "refusing":
        raise Refused("The account is closed.")
    paid.append(call.idempotency_key)
    return {"number": 2**70, "to": to}


@pay.draft
def draft_payment(to: str, amount: Decimal) -> Draft:
    return Draft(
        params={"to": to, "amount": amount},
        summary=f"Pay {amount} € to {to}",
        scope=[f"payee:{to}"],
        state={"payments": len(paid) if to == "moving" else 0},
        facts={"is_blocked": to == "blocked"},
        changes=[Change("owed", amount, 0)],
        sends_to=[to],
    )


@pay.verify
def find_payment(call: Call) -> dict | None:
    if call.params["to"] == "doubtful":
        raise Mismatch({"found": "half of it"})
    return {"key": call.idempotency_key} if call.idempotency_key in paid else None


# With no version of its own, it has a fingerprint, which must not move either.
@tool
def note(text: str, pin: Sensitive[str]) -> str:
    return text
