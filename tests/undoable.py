"""The shop's refund with an undo, for the tests of the doors."""

from world import RULES

from draftgate import Call, Draft

REVIEWED = (
    RULES + '[[rules]]\nname = "undo"\ntools = ["refund.undo"]\n'
    'decision = "review"\napprovers = ["finance"]\n'
)


def tools(shop):
    _, refund, _ = served = shop.tools()

    @refund.undo
    async def charge_again(order_id: str, amount: int, call: Call):
        """Take a refund back."""
        shop.orders[order_id].status = "paid"
        return {"charge_id": await shop.write(call)}

    @charge_again.draft
    async def draft(original: Call):
        await shop.reach("draft undo")
        order_id, amount = original.params["order_id"], original.params["amount"]
        return Draft(
            params={"order_id": order_id, "amount": amount},
            summary=f"Charge {amount / 100:.2f} EUR again for {order_id}",
            scope=[f"order:{order_id}"],
        )

    @charge_again.verify
    async def verify(call: Call):
        keys = [write.idempotency_key for write in shop.writes]
        return {"charged": True} if call.idempotency_key in keys else None

    return served


async def with_undo(world, config=REVIEWED):
    await world.restart(config, tools(world.shop))


async def look_again(world, action):
    """Let the time of the gateway's next check come, and the check end."""
    world.clock.now = (await world.get(action)).next_check_at
    await world.gateway.sweep()
    await world.gateway.drain()
