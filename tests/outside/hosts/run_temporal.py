"""A worker that starts the page's workflow, or takes it up again, and waits for its end."""

from hosting import ORDERS, hand_back

# isort: split
import asyncio

from activities import credit_account
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Worker
from workflows import Settle


async def main():
    client, name = await Client.connect(ORDERS["server"]), ORDERS["workflow"]
    # With no cache, the server does not first wait for the worker that was killed.
    async with Worker(
        client,
        task_queue=name,
        workflows=[Settle],
        activities=[credit_account],
        max_cached_workflows=0,
    ):
        try:
            result = await client.execute_workflow(
                Settle.run,
                args=[ORDERS["account"], 500],
                id=name,
                task_queue=name,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
            hand_back(result=result)
        except WorkflowFailureError as failure:
            error = failure.cause.cause
            hand_back(code=error.type, detail=error.message)


asyncio.run(main())
