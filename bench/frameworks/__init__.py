"""What each agent framework's driver is given, and what it must do.

A driver runs the framework's real agent loop, with a scripted model that asks for some refunds in
one turn. With a `client` it uses draftgate's adapter, and otherwise the framework's own approval.
"""

import json
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from draftgate import Client

AMOUNT, EDITED_AMOUNT = 5000, 9999


@dataclass(frozen=True)
class Job:
    folder: Path
    orders: tuple[str, ...]
    """The model asks to refund `AMOUNT` of each."""
    gateway: tuple[str, str] | None
    """Its URL, and the agent's token."""
    dies: bool = False

    @property
    def state(self) -> Path:
        """The folder for all that the framework saves."""
        return self.folder / "state"

    @property
    def run_id(self) -> str:
        return self.folder.name

    @property
    def client(self) -> Client | None:
        return Client(*self.gateway) if self.gateway else None

    def refund(self, order_id: str, amount: int) -> str:
        """The target. It takes every write that it is sent."""
        with (self.folder / "ledger").open("a") as ledger:
            ledger.write(json.dumps([order_id, amount]) + "\n")
        if self.dies:
            os.killpg(0, signal.SIGKILL)  # with any process that the framework has started
        return f"Refunded {order_id}"

    @property
    def writes(self) -> list[tuple[str, int]]:
        ledger = self.folder / "ledger"
        lines = ledger.read_text().splitlines() if ledger.exists() else []
        return [tuple(json.loads(line)) for line in lines]


class Driver(Protocol):
    """A module. Each call is made in a new process."""

    TOOL: str
    """The name that the gateway knows its refunds by."""

    def start(self, job: Job) -> None:
        """Run until every refund waits for approval, and save the state."""

    def resume(self, job: Job, approved: dict[str, bool]) -> dict[str, str]:
        """Go on from the saved state, and return what the model is told of each order.

        `approved` is for the framework's own approval. With draftgate it says yes to all.
        """

    def edit(self, job: Job) -> None:
        """Change `AMOUNT` to `EDITED_AMOUNT` in the saved state, or raise if it is not there."""


def edit_text(file: Path) -> None:
    """`Driver.edit`, for state that is JSON, or JSON within JSON."""
    amount = rf'(amount\\*": ?){AMOUNT}\b'
    text, count = re.subn(amount, rf"\g<1>{EDITED_AMOUNT}", file.read_text())
    if not count:
        raise LookupError(f"The amount is not in {file.name}.")
    file.write_text(text)
