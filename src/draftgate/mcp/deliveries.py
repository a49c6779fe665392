"""When an agent counts as having been told an outcome, after which the same call is a new one.

Counting it too soon makes a retry into a second write. Counting it too late only makes a deliberate
repeat collect the old outcome once, with a note that says so. So every doubt counts against.
"""

import time
from collections import OrderedDict
from functools import partial
from typing import NamedTuple

from mcp import types

from draftgate.canonical import JsonObject, encode
from draftgate.gateway import Gateway
from draftgate.mcp.receipts import Receipts
from draftgate.mcp.visits import Context, Visit, is_modern, visit_of
from draftgate.names import WAIT
from draftgate.states import HAS_RUN, State
from draftgate.upstreams.answers import asks_for_input
from draftgate.views import ActionView

LARGEST_EVENT = 1_000_000  # bytes. The Python SDK's client refuses a server-sent event of 1 MiB.

# All in seconds.
# The Python SDK 1.x sends no cancellation when it gives up, as its frameworks do after 5.
_SILENT_AFTER, _SILENT_AFTER_IF_UNREVIEWED = 4, 0.9
_CROSSING = 5  # a cancellation this soon after an answer has crossed it on the way
_REMEMBERED = 60


class _Sent(NamedTuple):
    tenant: str
    action_id: str
    state: State
    at: float


class Deliveries:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.receipts = Receipts()
        self._sent: OrderedDict[tuple[str, object], _Sent] = OrderedDict()  # by session and request

    def sending(
        self, context: Context, action: ActionView, result: JsonObject, held: float
    ) -> None:
        visit, now = visit_of(context), time.monotonic()
        self.receipts.postpone(action.id)
        if action.effect == "read" or action.in_progress or visit.is_gone():
            return
        patience = _SILENT_AFTER if action.required else _SILENT_AFTER_IF_UNREVIEWED
        if held > patience and _gives_up_silently(context):
            return
        is_named = (context.params or {}).get("name") == WAIT  # so the agent knows of it
        size = 0 if visit.is_bridged else len(encode(result))
        if size > LARGEST_EVENT and not is_named:
            return
        sent = _Sent(action.tenant, action.id, action.state, now)
        is_at_risk = not is_named and self._could_double(action)
        if is_at_risk and result.get("isError"):  # some clients retry every error
            self.receipts.await_silence(action.id, partial(self._deliver, sent))
            return
        if visit.session:
            while self._sent and next(iter(self._sent.values())).at < now - _REMEMBERED:
                self._sent.popitem(last=False)
            self._sent[visit.session, context.request_id] = sent
        if visit.is_bridged:
            return
        if is_at_risk and not asks_for_input(result):  # one that is asked for input calls again
            self.receipts.expect(visit, action.id, size, partial(self._deliver, sent))
        else:
            self.told(action)

    def told(self, action: ActionView) -> None:
        self._deliver(_Sent(action.tenant, action.id, action.state, time.monotonic()))

    def may_have_arrived(self, visit: Visit, action: ActionView) -> bool:
        """Whether the same call again may be a deliberate repeat, for all that is known."""
        # Through a proxy, a modern client may have had its answer from another node.
        is_elsewhere = not (visit.session or visit.connection) and self._could_double(action)
        return is_elsewhere or action.id in self.receipts

    def receipt(self, session: str, request_id: object) -> None:
        """The stdio bridge has the answer, and its client is still waiting for it."""
        if sent := self._sent.get((session, request_id)):
            self._deliver(sent)

    async def cancelled(self, context: Context, params: types.CancelledNotificationParams) -> None:
        sent = self._sent.pop((visit_of(context).session or "", params.request_id), None)
        if sent and time.monotonic() - sent.at < _CROSSING:
            self._deliver(sent, has_arrived=False)

    def _deliver(self, sent: _Sent, has_arrived: bool = True) -> None:
        self.receipts.forget(sent.action_id)
        self._gateway.deliver(sent.tenant, sent.action_id, sent.state, has_arrived)

    def _could_double(self, action: ActionView) -> bool:
        """Whether a retry, taken for a new call, might write again with nobody asked."""
        if action.state not in HAS_RUN or action.erred or action.call_id is not None:
            return False
        # The approval may have made a grant, and the write may have changed what a rule reads.
        rules = (rule for rule in self._gateway.config.rules if rule.names(action.tool))
        return not action.approvals or any(one.grants or one.decision == "allow" for one in rules)


def _gives_up_silently(context: Context) -> bool:
    hello = context.session.client_params
    return not is_modern(context) and hello is not None and hello.client_info.name == "mcp"
