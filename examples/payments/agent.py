"""A scripted agent. It holds a draftgate token, and no Stripe key."""

import argparse
import sys
import time

from draftgate import Client
from draftgate.errors import DraftgateError

parser = argparse.ArgumentParser(description="Ask for a refund.")
parser.add_argument("charge_id")
parser.add_argument("amount", type=int, help="in cents")
request = vars(parser.parse_args())

try:
    with Client() as gateway:
        # The same request in the same run gets the same action, so asking again is safe.
        action = gateway.propose("refund", request, run_id="example")
        if action.state != "pending":
            action = gateway.wait(action, timeout=10)
        # While the gateway is finding out what happened, there is nothing to do but look again.
        give_up = time.monotonic() + 30
        while action.state == "unknown" and action.next_check_at and time.monotonic() < give_up:
            time.sleep(0.5)
            action = gateway.wait(action, timeout=10)
except DraftgateError as error:
    sys.exit(f"refused: {error}")

print(f"{action.state}: {action.error or action.summary}")
