"""A clerk's agent opens one review ticket. Every test counts writes in the target system."""

import json
import time
from datetime import datetime

import pytest
from harness import unique


@pytest.fixture
def ticket(site):
    case_id = unique("NS")
    site.target.put(case_id, owner="clerk")
    return {"case_id": case_id, "reason": "policy conflict", "sources": ["POL-22@v2", " POL-17@v3"]}


def written(site, ticket):
    return len(site.target.writes(ticket["case_id"]))


def approved(site, ticket):
    action = site.propose("ticket.create", ticket, execute="manual")
    assert site.approve("clerk", action).body["state"] == "approved"
    return action


def test_preview_is_canonical_and_writes_nothing(site, ticket):
    reply = site.request(
        "agent", "POST", "/v1/previews", {"tool": "ticket.create", "input": ticket}
    )
    assert reply.body["params"] == {
        "case_id": ticket["case_id"],
        "reason_code": "POLICY_CONFLICT",
        "source_refs": ["POL-17@v3", "POL-22@v2"],
        "target_queue": "billing-supervisor-review",
    }
    assert reply.body["decision"] == "review"
    assert written(site, ticket) == 0


def test_match_then_mismatch_then_replay_leave_one_ticket(site, ticket):
    action = approved(site, ticket)
    assert written(site, ticket) == 0

    done = site.execute(action, ticket).body
    assert done["state"] == "completed"
    assert done["evidence"] == done["result"]

    changed = site.execute(action, {**ticket, "queue": "executive-review"})
    assert changed.refusal == (409, "approval_mismatch")

    assert [site.execute(action, ticket).body["result"] for _ in range(10)] == [done["result"]] * 10
    assert written(site, ticket) == 1


def test_the_same_action_spelled_differently_still_matches(site, ticket):
    action = approved(site, ticket)
    respelled = {
        "queue": "billing-supervisor-review",
        "sources": ["POL-17@v3", "POL-22@v2"],
        "reason": "POLICY_CONFLICT",
        "case_id": f" {ticket['case_id'].lower()}",
    }
    assert site.execute(action, respelled).body["state"] == "completed"
    assert written(site, ticket) == 1


def test_no_approval_no_write(site, ticket):
    action = site.propose("ticket.create", ticket, execute="manual", rationale="The user said yes.")
    assert site.execute(action, ticket).refusal == (409, "approval_required")
    assert written(site, ticket) == 0


def test_changed_sources_or_another_run_do_not_match(site, ticket):
    action = approved(site, ticket)
    assert site.execute(action, {**ticket, "sources": ["POL-9@v1"]}).refusal == (
        409,
        "approval_mismatch",
    )
    assert site.execute(action, ticket, run_id="another-run").refusal == (409, "approval_mismatch")
    assert written(site, ticket) == 0


def test_an_expired_approval_is_useless(site):
    mail = {"to": unique("flash")}
    action = site.propose("email.send", mail, execute="manual")
    assert site.approve("finance-1", action).status == 200
    time.sleep(max(0, datetime.fromisoformat(action["expires_at"]).timestamp() - time.time()) + 0.2)
    assert site.execute(action, mail).refusal == (409, "approval_expired")
    assert site.get(action)["state"] == "expired"
    assert site.target.writes(mail["to"]) == []


def test_a_rejection_is_a_result_and_is_not_asked_again(site, ticket):
    action = site.propose("ticket.create", ticket)
    assert site.act("clerk", "reject", action, note="not needed").status == 200
    again = site.propose("ticket.create", ticket, run_id=action["run_id"], call_id="second-try")
    assert (again["state"], again["code"]) == ("denied", "approval_denied")
    assert written(site, ticket) == 0


def test_policy_denies_another_clerks_case_and_other_queues(site, ticket):
    wrong_queue = site.propose("ticket.create", {**ticket, "queue": "executive-review"})
    site.target.put(ticket["case_id"], owner="someone-else")
    wrong_owner = site.propose("ticket.create", ticket)
    for action in (wrong_queue, wrong_owner):
        assert (action["state"], action["code"]) == ("denied", "policy_denied")
    assert written(site, ticket) == 0


def test_policy_is_asked_again_at_execution(site, ticket):
    action = approved(site, ticket)
    site.target.put(ticket["case_id"], owner="someone-else")
    assert site.execute(action, ticket).refusal == (409, "policy_denied")
    assert written(site, ticket) == 0


def test_the_run_reads_as_one_story_without_parameter_text(site, ticket):
    action = approved(site, ticket)
    site.execute(action, ticket)
    events = site.request("clerk", "GET", f"/v1/runs/{action['run_id']}/events").body["items"]
    assert [event["type"] for event in events] == [
        "previewed",
        "approval_requested",
        "approved",
        "policy_allowed",
        "write_requested",
        "write_returned",
        "external_state_verified",
        "completed",
    ]
    assert "POL-17" not in json.dumps(events) + site.log()
