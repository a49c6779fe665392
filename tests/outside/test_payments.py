"""The payments example against localstripe, which accepts an idempotency key and ignores it."""

import socket
import subprocess

import pytest
from payments import lose_answer, lose_request, served, side_by_side

ONE = [1990]


@pytest.fixture(scope="module")
def localstripe(outside):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        descriptor = listener.detach()
    with subprocess.Popen(outside.localstripe(descriptor), pass_fds=[descriptor]) as server:
        socket.close(descriptor)
        yield url
        server.terminate()


async def new_charge(payments):
    async def create(kind, **form):
        answer = await payments.target.post(f"/v1/{kind}", json=form)
        return answer.raise_for_status().json()["id"]

    card = {"number": "4242424242424242", "exp_month": 12, "exp_year": 2099, "cvc": "123"}
    # It charges a customer, but not a bare token.
    customer = await create("customers", source=await create("tokens", card=card))
    return await create("charges", customer=customer, amount=12_000, currency="eur")


async def the_answer_is_lost(payments):
    action = await payments.refund(await new_charge(payments), lose_answer)
    assert await payments.ends(action) == ("completed", ONE, 1)


async def the_request_is_lost(payments):
    action = await payments.refund(await new_charge(payments), lose_request)
    assert await payments.ends(action) == ("failed", [], 1)
    assert await payments.ends(await payments.agent.retry(action)) == ("completed", ONE, 2)


async def the_request_is_delayed(payments):
    action = await payments.refund(charge := await new_charge(payments), lose_request)
    await payments.looked(charge, times=2)
    await payments.relay.sent[charge][0].deliver()
    assert await payments.ends(action) == ("completed", ONE, 1)


@pytest.mark.usefixtures("database")
async def test_a_target_that_ignores_keys_pays_once(localstripe, tmp_path):
    stories = [the_answer_is_lost, the_request_is_lost, the_request_is_delayed]
    async with served(tmp_path, localstripe, with_readme_config=True) as payments:
        await side_by_side(stories, payments)


async def test_calling_it_idempotent_would_pay_twice(localstripe, tmp_path):
    """Why the README's `idempotent = false` is needed: the gateway believes what it is told."""
    async with served(tmp_path, localstripe) as payments:
        action = await payments.refund(charge := await new_charge(payments), lose_request)
        assert await payments.ends(action) == ("completed", ONE, 2)
        await payments.relay.sent[charge][0].deliver()
        assert await payments.paid(charge) == ONE * 2
