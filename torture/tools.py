"""The tools that the nodes serve: the same payment, declared in each of the ways in `KINDS`."""

from typing import Any

from draftgate import Call, Draft, Refused, tool
from draftgate.authoring import ToolDefinition, ToolOptions
from torture.kinds import KINDS, SETTLES_WITHIN, TIMEOUT
from torture.steps import Step, tripwire
from torture.wire import Link

link = Link()


async def pay(ref: str, amount: int, account: str | None, call: Call) -> str:
    """Pay an amount."""
    is_resend = ref in tripwire.resent
    tripwire.reach(Step.BEFORE_RESEND if is_resend else Step.BEFORE_WRITE)
    reply = await link.ask(
        "write",
        tool=call.tool,
        key=call.idempotency_key,
        ref=ref,
        amount=amount,
        account=account,
        version=call.state.get("version"),
    )
    tripwire.reach(Step.AFTER_RESEND if is_resend else Step.AFTER_WRITE)
    if reply.status == "refused":
        raise Refused("The target did nothing.")
    return ref


async def draft(ref: str, amount: int, account: str | None) -> Draft:
    params = {"ref": ref, "amount": amount, "account": account}
    drafted = Draft(params)
    if account:
        version = (await link.ask("version", account=account)).value
        drafted = Draft(params, scope=[account], state={"version": version})
    if ref in tripwire.claimed:
        tripwire.reach(Step.AFTER_REDRAFT)
    return drafted


async def find(call: Call) -> str | None:
    is_first = call.result is not None
    tripwire.reach(Step.BEFORE_VERIFY if is_first else Step.BEFORE_CHECK)
    reply = await link.ask("find", key=call.idempotency_key, ref=call.params["ref"])
    tripwire.reach(Step.AFTER_VERIFY if is_first else Step.AFTER_CHECK)
    return call.idempotency_key if reply.value else None


def _declare(name: str) -> ToolDefinition[..., Any]:
    kind = KINDS[name]
    options = ToolOptions(name=name, version="1", timeout=TIMEOUT, idempotent=kind.idempotent)
    if kind.settles:
        options["settles_within"] = SETTLES_WITHIN
    definition = tool(pay, **options)
    if kind.drafts:
        definition.draft(draft)
    if kind.verifies:
        definition.verify(find)
    return definition


TOOLS = [_declare(name) for name in KINDS]
