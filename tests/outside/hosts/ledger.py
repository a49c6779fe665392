"""The target system of the pages' code: a file with one line for each write."""

import json
import os
import signal
from pathlib import Path


def credit(account, amount):
    with Path("ledger.jsonl").open("a") as file:
        print(json.dumps([account, amount]), file=file)
    if account == "fatal":
        os.kill(os.getpid(), signal.SIGKILL)
    if account == "silent":
        raise TimeoutError("the ledger did not answer")
    return {"credited": amount, "by_process": os.getpid()}
