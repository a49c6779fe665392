"""Who takes part, and what the scripted agent asks for."""

from dataclasses import dataclass
from typing import Any

from draftgate.client import AsyncClient
from draftgate.demo.shop import Written
from draftgate.states import ExecuteMode
from draftgate.views import ActionView

AGENT, CLERK = "helpdesk", "clerk"
PEOPLE = {CLERK: [], "finance-1": ["finance"], "finance-2": ["finance"], "support": ["support"]}
RUN = "demo"


@dataclass(frozen=True)
class Request:
    label: str
    writes: Written
    tool: str
    input: dict[str, Any]
    rationale: str

    async def propose(self, agent: AsyncClient, execute: ExecuteMode = "auto") -> ActionView:
        return await agent.propose(
            self.tool, self.input, run_id=RUN, rationale=self.rationale, execute=execute
        )


def ticket(case_id: str) -> Request:
    return Request(
        "Ticket",
        "ticket",
        "ticket.create",
        {"case_id": case_id, "queue": "billing-review", "reason": "Charged twice"},
        "The invoice shows two charges for one order.",
    )


TICKET = ticket("CASE-1")
SMALL_REFUND = Request(
    "Small refund", "refund", "refund", {"order_id": "ORDER-1"}, "The parcel never arrived."
)
LARGE_REFUND = Request(
    "Large refund", "refund", "refund", {"order_id": "ORDER-2"}, "The goods arrived broken."
)
MAIL = Request(
    "Mail",
    "mail",
    "mail.send",
    {
        "case_id": "CASE-1",
        "subject": "About your invoice",
        "body": "Thank you for telling us about the second charge.\nWe are looking into it.",
    },
    "The customer has had no answer yet.",
)
REQUESTS = (TICKET, SMALL_REFUND, LARGE_REFUND, MAIL)
