"""A scripted agent. It holds a draftgate token, and no way to reach the shop."""

import argparse
import sys

from draftgate import Client
from draftgate.errors import DraftgateError

parser = argparse.ArgumentParser(description="Ask for a refund.")
parser.add_argument("order_id")
parser.add_argument("amount", type=int, help="in cents")
request = vars(parser.parse_args())

try:
    with Client() as gateway:
        # The same request in the same run gets the same action, so asking again is safe.
        action = gateway.propose("refund", request, run_id="example")
        if action.state != "pending":
            action = gateway.wait(action, timeout=10)
except DraftgateError as error:
    sys.exit(f"refused: {error}")

print(f"{action.state}: {action.error or action.summary}")
