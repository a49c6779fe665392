"""The draft step reports what the desk knows. The rules in draftgate.toml decide."""

import json

import desk

from draftgate import Call, Draft, Mismatch, Refused, tool


@tool(name="ticket.create", version="1", risk="low", effect="reversible", never="changes the case")
def create_ticket(case_id: str, queue: str, reason: str, sources: list[str], call: Call) -> dict:
    """Ask a supervisor to review a case."""
    sql = "INSERT INTO tickets VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id"
    return desk.query(sql, case_id, queue, reason, json.dumps(sources), call.idempotency_key)[0]


@create_ticket.draft
def draft_ticket(case_id: str, queue: str, reason: str, sources: set[str]) -> Draft:
    sql = "SELECT owner, permits_escalation FROM cases JOIN tasks ON task = name WHERE id = ?"
    cases = desk.query(sql, case_id)
    if not cases:
        raise Refused(f"There is no case {case_id}.")
    case = cases[0]
    return Draft(
        params={"case_id": case_id, "queue": queue, "reason": reason, "sources": sorted(sources)},
        summary=f"Open a review ticket for {case_id} in {queue}",
        scope=[f"case:{case_id}"],
        facts={"owner": case["owner"], "permits_escalation": bool(case["permits_escalation"])},
        sends_to=[queue],
    )


@create_ticket.verify
def find_ticket(call: Call) -> list[dict]:
    sql = "SELECT case_id, queue, reason, sources FROM tickets WHERE key = ?"
    rows = desk.query(sql, call.idempotency_key)
    found = [row | {"sources": json.loads(row["sources"])} for row in rows]
    if found and found != [call.params]:
        raise Mismatch(found)
    return found
