"""An agent drafts refunds and mails; other people decide; the gateway executes."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from harness import eventually, unique


def test_draft_approve_execute(site):
    order_id = site.new_order(4999)
    action = site.propose("refund", {"order_id": order_id})
    assert action["params"] == {"order_id": order_id, "amount": 4999, "currency": "EUR"}
    assert (action["state"], action["requester"]) == ("pending", "clerk")
    created, expires = (datetime.fromisoformat(action[key]) for key in ("created_at", "expires_at"))
    assert expires - created == timedelta(minutes=30)

    inbox = site.request("finance-1", "GET", "/v1/actions?state=pending").body["items"]
    assert action["id"] in [item["id"] for item in inbox]
    assert site.target.writes(order_id) == []

    assert site.approve("finance-1", action).status == 200
    assert site.settled(action)["state"] == "completed"
    assert site.target.writes(order_id) == [action["params"]]


def test_reads_and_allowed_writes_need_nobody(site):
    order_id = site.new_order(300)
    read = site.settled(site.propose("order.get", {"order_id": order_id}))
    assert read["result"]["status"] == "paid"
    assert site.settled(site.propose("refund", {"order_id": order_id}))["state"] == "completed"
    assert len(site.target.writes(order_id)) == 1


def test_who_may_not_approve(site):
    action = site.propose("refund", {"order_id": site.new_order()})
    assert site.approve(None, action).refusal == (401, "unauthenticated")
    assert site.approve("agent", action).refusal == (403, "forbidden")
    assert site.approve("clerk", action).refusal == (403, "self_approval")
    assert site.approve("intern", action).refusal == (404, "not_found")
    assert site.get(action)["state"] == "pending"


def test_an_approval_names_the_digest_that_was_shown(site):
    shown, other = (site.propose("refund", {"order_id": site.new_order()}) for _ in range(2))
    reply = site.act("finance-1", "approve", other, digest=shown["digest"])
    assert reply.refusal == (409, "approval_mismatch")
    assert site.get(other)["state"] == "pending"


def test_a_large_refund_takes_two_different_people(site):
    order_id = site.new_order(250_000)
    action = site.propose("refund", {"order_id": order_id})
    assert [site.approve("finance-1", action).body["state"] for _ in range(2)] == ["pending"] * 2
    site.approve("finance-2", action)
    assert site.settled(action)["state"] == "completed"
    assert len(site.target.writes(order_id)) == 1


def test_racing_proposals_and_approvals_write_once(site):
    order_id, run_id = site.new_order(), unique("run")
    with ThreadPoolExecutor(20) as pool:
        propose = lambda _: site.propose("refund", {"order_id": order_id}, run_id=run_id)  # noqa: E731
        actions = list(pool.map(propose, range(20)))
        replies = list(pool.map(site.approve, ["finance-1", "finance-2"] * 10, actions))
    assert len({action["id"] for action in actions}) == 1
    assert {reply.status for reply in replies} <= {200, 409}
    assert site.settled(actions[0])["state"] == "completed"
    assert len(site.target.writes(order_id)) == 1


def test_an_order_that_changed_while_waiting_is_not_refunded(site):
    order_id = site.new_order(4999)
    action = site.propose("refund", {"order_id": order_id})
    site.target.put(order_id, amount=4999, status="disputed")
    site.approve("finance-1", action)
    done = site.settled(action)
    assert (done["state"], done["code"]) == ("invalidated", "state_changed")
    assert site.target.writes(order_id) == []


def test_unanswered_requests_expire(site):
    action = site.propose("email.send", {"to": unique("flash")})
    assert site.settled(action)["state"] == "expired"
    assert site.approve("finance-1", action).refusal == (409, "approval_expired")


def test_bad_input_names_the_field(site):
    reply = site.submit("email.send", {"to": "a@example.com", "bcc": "b@example.com"})
    assert reply.refusal == (422, "invalid_input")
    assert "bcc" in str(reply.body)
    assert site.submit("refund", {"order_id": "none"}).refusal == (422, "draft_refused")
    assert site.submit("no.such.tool", {}).refusal == (404, "unknown_tool")


def test_a_refusal_is_failed_and_a_lost_reply_is_unknown(site):
    outcomes = {}
    for fault in ("none", "refuse", "drop_reply"):
        mail = {"to": unique("customer"), "fault": fault}
        action = site.propose("email.send", mail)
        site.approve("finance-1", action)
        outcomes[fault] = site.settled(action)["state"], len(site.target.writes(mail["to"]))
    assert outcomes == {
        "none": ("executed", 1),
        "refuse": ("failed", 0),
        "drop_reply": ("unknown", 1),
    }


def test_a_crash_loses_nothing_and_repeats_nothing(site):
    waiting = site.propose("refund", {"order_id": site.new_order()})
    mail = {"to": unique("customer"), "fault": "hang"}
    cut_short = site.propose("email.send", mail)
    site.approve("finance-1", cut_short)
    eventually(lambda: site.target.writes(mail["to"]))
    site.kill()
    site.start()

    eventually(lambda: site.get(cut_short)["state"] == "unknown")
    assert site.submit("email.send", mail).refusal == (409, "result_unknown")
    assert len(site.target.writes(mail["to"])) == 1
    site.approve("finance-1", waiting)
    assert site.settled(waiting)["state"] == "completed"
