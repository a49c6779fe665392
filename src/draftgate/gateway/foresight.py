"""Whether an approval would be in vain, found out before anybody gives it.

This only warns. Rules can be rolled back and a target can change back, so no action ends before
the last check, in `core.recheck`.
"""

import asyncio
from datetime import datetime, timedelta

from draftgate.core.action import Action, Terms
from draftgate.core.recheck import drift
from draftgate.errors import Unavailable
from draftgate.gateway.drafting import draft_again
from draftgate.states import OPEN, Code
from draftgate.tools import Tool
from draftgate.tools.catalog import Catalog

HOLDS_FOR = timedelta(seconds=10)
MOST_LOOKS = 10
"""Of one tenant's actions, on one node, that are under way or still hold."""


def outdated(catalog: Catalog, action: Action) -> Code | None:
    """What the last check would make of this node's tool and rules."""
    terms = action.terms
    if action.state not in OPEN or (terms.upstream and catalog.is_unheard(terms.upstream)):
        return None
    if (served := catalog.find(terms.tenant, terms.tool)) is None:
        return Code.TOOL_CHANGED
    policy = served.given(terms.input).policy
    tool = policy.tool
    if (tool.version, tool.risk, tool.effect) != (terms.tool_version, terms.risk, terms.effect):
        return Code.TOOL_CHANGED
    return None if policy.version == terms.policy_version else Code.POLICY_CHANGED


class Looks:
    """A draft step calls the target, so readers share each look, and few are taken."""

    def __init__(self) -> None:
        self._taken: dict[tuple[str, str], tuple[datetime, asyncio.Task[bool]]] = {}

    async def find_change(self, tool: Tool, terms: Terms, now: datetime) -> bool:
        """False too if it could not look."""
        self._taken = {
            key: (began, look)
            for key, (began, look) in self._taken.items()
            if now < began + HOLDS_FOR or not look.done()
        }
        if (key := (terms.tenant, terms.id)) not in self._taken:
            if sum(tenant == terms.tenant for tenant, _ in self._taken) >= MOST_LOOKS:
                return False
            self._taken[key] = now, asyncio.create_task(_differs(tool, terms))
        return await asyncio.shield(self._taken[key][1])

    async def stop(self) -> None:
        looks = [look for _, look in self._taken.values()]
        for look in looks:
            look.cancel()
        await asyncio.gather(*looks, return_exceptions=True)


async def _differs(tool: Tool, terms: Terms) -> bool:
    try:
        fresh = await draft_again(tool, terms)
    except Unavailable:
        return False
    return isinstance(fresh, str) or bool(drift(terms, fresh))
