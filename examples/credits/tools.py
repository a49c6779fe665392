"""A tool that knows nothing of who may approve it."""

from typing import Annotated

import accounts
from pydantic import Field, PositiveInt

from draftgate import tool

# One spelling for each customer, because the budget is kept by it.
Customer = Annotated[str, Field(pattern=r"^C-[1-9][0-9]*$")]


@tool(version="1", affected="the customer")
def credit(customer: Customer, amount: PositiveInt) -> dict:
    """Add whole euros to a customer's balance."""
    sql = "INSERT INTO credits (customer, amount) VALUES (?, ?) RETURNING id"
    return accounts.query(sql, customer, amount)[0]
