"""The payments example, with the real `stripe` library, against a fake of Stripe's contract."""

import asyncio
import threading
from contextlib import AsyncExitStack

import httpx2
import pytest
from bank import eventually
from example import Example
from payments import behave, environment, lose_answer, lose_request, served, side_by_side

from draftgate import errors
from examples.payments.fake_stripe import FakeStripe, error

pytestmark = pytest.mark.slow

ONE = [1990]


class Stripe(FakeStripe):
    def __init__(self):
        super().__init__()
        self._instead = {}

    def charge(self, first_execution=None):
        """Add a charge. The function, given the form, stands in for its first refund."""
        charge = f"ch_{len(self.charges) + 1}"
        self.charges[charge], self._instead[charge] = 12_000, first_execution
        return charge

    def execute(self, form):
        return (self._instead.pop(form["charge"], None) or self.pay)(form)

    def pay(self, form):
        return super().execute(form)


@pytest.fixture
def stripe():
    with Stripe() as stripe:
        threading.Thread(target=stripe.serve_forever, args=[0.02]).start()
        yield stripe
        stripe.shutdown()


def answer(status, kind="invalid_request_error"):
    """A fault in which Stripe turns the request away before it looks at the key."""

    async def fault(sent):
        return httpx2.Response(status, json=error(status, kind)[1])

    return fault


def breaking(unfinished):
    def execute(form):
        unfinished.append(form)
        return error(500, "api_error")

    return execute


async def the_answer_is_lost(payments, stripe):
    action = await payments.refund(charge := stripe.charge(), lose_answer)
    assert await payments.ends(action) == ("completed", ONE, 1)
    [sent] = payments.relay.sent[charge]
    assert "telemetry" not in str(sent.headers).lower()


async def the_refund_is_on_the_second_page(payments, stripe):
    def among_others(form):
        ours = stripe.pay(form)
        for _ in range(100):
            stripe.pay({"charge": form["charge"], "amount": "1"})
        return ours

    action = await payments.refund(stripe.charge(among_others), lose_answer)
    assert await payments.ends(action) == ("completed", [1] * 100 + ONE, 1)


async def the_request_is_lost(payments, stripe):
    action = await payments.refund(charge := stripe.charge(), lose_request)
    assert await payments.ends(action) == ("completed", ONE, 2)
    # It was only delayed.
    late = await payments.relay.sent[charge][0].deliver()
    assert (late.headers["Idempotent-Replayed"], await payments.paid(charge)) == ("true", ONE)


async def a_repeat_meets_the_first_still_running(payments, stripe):
    began, go, first = threading.Event(), threading.Event(), []

    def slowly(form):
        began.set()
        go.wait(60)
        return stripe.pay(form)

    async def hang_up_meanwhile(sent):
        first.append(asyncio.create_task(sent.deliver()))
        await eventually(began.is_set)

    async def collide(sent):
        conflict = await sent.deliver()
        go.set()
        await first[0]
        sent.answer = conflict
        return conflict

    action = await payments.refund(charge := stripe.charge(slowly), hang_up_meanwhile, collide)
    assert await payments.ends(action) == ("completed", ONE, 2)
    assert payments.relay.sent[charge][1].answer.status_code == 409


async def a_500_lands_later(payments, stripe):
    async def then_land(sent):
        sent.answer = await sent.deliver()
        stripe.pay(*unfinished)
        return sent.answer

    unfinished = []
    charge = stripe.charge(breaking(unfinished))
    action = await payments.refund(charge, behave, then_land)
    assert await payments.ends(action) == ("completed", ONE, 2)
    replay = payments.relay.sent[charge][1].answer
    assert (replay.status_code, replay.headers["Idempotent-Replayed"]) == (500, "true")


async def a_500_never_lands(payments, stripe):
    action = await payments.refund(charge := stripe.charge(breaking([])))
    assert (await payments.ends(action))[:2] == ("failed", [])
    afresh = await payments.refund(charge, call_id="afresh")
    assert [(one.rule, one.roles) for one in afresh.required] == [("likely duplicate", ["finance"])]


async def a_first_attempt_is_turned_away(payments, stripe):
    for status in (400, 401, 403, 404, 429):
        action = await payments.refund(stripe.charge(), answer(status))
        assert await payments.ends(action) == ("failed", [], 1)
        assert (await payments.settled(action)).code == "execution_refused"
    assert await payments.ends(await payments.agent.retry(action)) == ("completed", ONE, 2)


async def a_repeat_is_turned_away_and_the_first_arrives(payments, stripe):
    async def overtaken(sent):
        await payments.relay.sent[charge][0].deliver()
        return await answer(429)(sent)

    charge = stripe.charge()
    action = await payments.refund(charge, lose_request, overtaken)
    assert await payments.ends(action) == ("completed", ONE, 2)


async def the_key_has_paid_another_amount(payments, stripe):
    async def forestalled(sent):
        stripe.post(sent.form | {"amount": "7"}, sent.headers["idempotency-key"])
        return await behave(sent)

    charge = stripe.charge()
    action = await payments.refund(charge, forestalled)
    assert await payments.ends(action) == ("unknown", [7], 1)
    assert payments.relay.sent[charge][0].answer.json()["error"]["type"] == "idempotency_error"


async def the_refund_fails_at_the_bank(payments, stripe):
    def failing(form):
        status, refund = stripe.pay(form)
        refund["status"] = "failed"
        return status, refund

    action = await payments.settled(await payments.refund(stripe.charge(failing)))
    assert (action.state, action.code) == ("unknown", "verification_failed")


async def bad_requests_reach_no_refund(payments, stripe):
    charge = stripe.charge()
    for problem, charge_id, amount in [
        (errors.DraftRefused, "ch_missing", 1),
        (errors.DraftRefused, charge, 12_001),
        (errors.InvalidInput, charge, 0),
        (errors.InvalidInput, "../refunds", 1),
    ]:
        with pytest.raises(problem):
            await payments.refund(charge_id, amount=amount)
    assert (await payments.refund(charge, amount=5001)).state == "pending"
    assert payments.relay.sent[charge] == []


async def test_a_stripe_refund_is_made_once_whatever_is_lost(database, stripe, tmp_path):
    stories = [
        the_answer_is_lost,
        the_refund_is_on_the_second_page,
        the_request_is_lost,
        a_repeat_meets_the_first_still_running,
        a_500_lands_later,
        a_500_never_lands,
        a_first_attempt_is_turned_away,
        a_repeat_is_turned_away_and_the_first_arrives,
        the_key_has_paid_another_amount,
        the_refund_fails_at_the_bank,
        bad_requests_reach_no_refund,
    ]
    async with served(tmp_path, stripe.url) as payments:
        await side_by_side(stories, payments, stripe)


async def test_no_repeat_is_sent_once_stripe_may_have_forgotten_the_key(database, stripe, tmp_path):
    stripe.key_lasts, unfinished = 0.002, []
    async with served(tmp_path, stripe.url, key_lasts="1ms") as payments:
        action = await payments.refund(charge := stripe.charge(breaking(unfinished)))
        await payments.looked(charge, times=2)
        stripe.pay(*unfinished)
        assert await payments.ends(action) == ("completed", ONE, 1)
        # What a repeat would have done.
        await payments.relay.sent[charge][0].deliver()
        assert await payments.paid(charge) == ONE * 2


async def test_the_payments_readme(tmp_path):
    async with AsyncExitStack() as stack:
        example = Example("payments", tmp_path, stack)
        url, fake = await example.start(example.blocks("sh")[0])
        await example.serve(**environment(url))
        example.follow_readme()
        fake.terminate()
        assert [(await fake.stderr.read()).decode()] == example.blocks("text")
