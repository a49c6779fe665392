"""A Stripe refund that the gateway can settle by itself when the answer is lost."""

import os
from typing import Annotated

import stripe
from pydantic import Field, PositiveInt

from draftgate import Call, Change, Draft, Mismatch, Refused, tool

stripe.enable_telemetry = False
api = stripe.StripeClient(
    os.environ["STRIPE_API_KEY"],
    # No default, so that a forgotten variable cannot send a trial to Stripe itself.
    base_addresses={"api": os.environ["STRIPE_API_BASE"]},
    # A hidden retry could be refused after its first try had paid, and we would see only that.
    max_network_retries=0,
    http_client=stripe.RequestsClient(timeout=30),
).v1

ChargeId = Annotated[str, Field(pattern=r"^(ch|py)_[A-Za-z0-9]{1,250}$")]

# Stripe turned this request away. Anything else, such as a lost connection, a 5xx, a 409 or an
# IdempotencyError, leaves open whether money moved, and must reach the gateway as it is.
TURNED_AWAY = (
    stripe.InvalidRequestError,
    stripe.AuthenticationError,
    stripe.PermissionError,
    stripe.RateLimitError,
)


@tool(
    version="1",
    idempotent=True,
    key_lasts="12h",  # Stripe may forget a key after 24 hours
    settles_within="1h",  # a judgement: see the README
    affected="the customer",
    worst_case="the money cannot be called back",
)
def refund(charge_id: str, amount: int, call: Call) -> dict:
    """Refund all or part of a charge in euros. The amount is in cents."""
    try:
        made = api.refunds.create(
            # Refunds cannot be looked up by key, so each carries the action's id as well.
            {"charge": charge_id, "amount": amount, "metadata": {"action_id": call.action_id}},
            {"idempotency_key": call.idempotency_key},
        )
    except TURNED_AWAY as error:
        # The agent reads this. Stripe's own message may name amounts, or part of the API key.
        raise Refused(f"Stripe refused the refund: {error.code or error.http_status}.") from error
    return {"refund_id": made.id}


@refund.draft
def draft_refund(charge_id: ChargeId, amount: PositiveInt) -> Draft:
    try:
        charge = api.charges.retrieve(charge_id)
    except stripe.InvalidRequestError as error:
        raise Refused(f"There is no charge {charge_id}.") from error
    if charge.status != "succeeded" or not charge.captured or charge.currency != "eur":
        raise Refused(f"{charge_id} is not a captured charge in euros.")
    before, after = charge.amount_refunded, charge.amount_refunded + amount
    if after > charge.amount:
        raise Refused(f"That is more than is left to refund of {charge_id}.")
    return Draft(
        params={"charge_id": charge.id, "amount": amount},
        summary=f"Refund {euros(amount)} of {charge.id}",
        scope=[f"charge:{charge.id}"],
        state={"refunded": before},
        facts={"refunded_after": after},
        changes=[Change("refunded", euros(before), euros(after))],
        sends_to=["Stripe"],
    )


@refund.verify
def find_refund(call: Call) -> list[dict]:
    # It does not use `call.result`, which is None when the answer was lost. It catches nothing,
    # because a failed look must not pass for "not there".
    refunds = api.refunds.list({"charge": call.params["charge_id"], "limit": 100})
    found = [
        {"refund_id": one.id, "amount": one.amount, "status": one.status}
        for one in refunds.auto_paging_iter()
        if one.metadata and one.metadata.to_dict().get("action_id") == call.action_id
    ]
    if found and not is_approved_refund(found, call.params["amount"]):
        raise Mismatch(found)
    return found


def is_approved_refund(found: list[dict], amount: int) -> bool:
    first, *others = found
    return not others and first["amount"] == amount and first["status"] in ("succeeded", "pending")


def euros(cents: int) -> str:
    return f"{cents // 100:,}.{cents % 100:02} EUR"
