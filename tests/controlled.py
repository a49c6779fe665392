"""Rules and shorthands for the tests of controls."""

import pytest
from world import ADMIN, AGENT, FINANCE_1

from draftgate import Caller

ON_CALL = Caller("on-call")


def rules(review="", large="", more=""):
    """Up to 100 runs by itself, more needs finance, and over 1,000 needs two of them."""
    return f"""
[[rules]]
name = "small"
tools = ["refund"]
when = "params.amount <= 100"
decision = "allow"

[[rules]]
name = "finance"
tools = ["refund"]
when = "params.amount > 100"
decision = "review"
approvers = ["finance"]
{review}

[[rules]]
name = "large"
tools = ["refund"]
when = "params.amount > 1000"
decision = "review"
approvers = ["finance"]
quorum = 2
{large}

{more}
"""


def budget(most=200, exceeded="review", more=""):
    return f"""
[[budgets]]
name = "daily"
tools = ["refund"]
sum = "params.amount"
per = "facts.owner"
max = {most}
window = "1d"
exceeded = "{exceeded}"
{more}
"""


def paid(world):
    return [write.params["amount"] for write in world.shop.writes]


async def amend(world, action, by=FINANCE_1, **changes):
    view = await world.gateway.amend(by, action.id, action.input | changes, digest=action.digest)
    return await at_rest(world, view)


async def at_rest(world, action):
    """The action once nothing is running, so that a count afterwards is final."""
    await world.gateway.drain()
    return await world.get(action, ADMIN)


async def swept(world, action):
    await world.gateway.sweep()
    return await at_rest(world, action)


async def refund(world, amount, owner="clerk", by=AGENT, **options):
    action = await world.propose("refund", world.shop.order(amount, owner=owner), by, **options)
    return await at_rest(world, action)


async def refused(problem, request, match=None):
    with pytest.raises(problem, match=match) as caught:
        await request
    return caught.value
