"""A scripted agent. It holds a draftgate token, and no way to reach the supply-chain system."""

import argparse
import sys

from draftgate import Client
from draftgate.errors import DraftgateError

parser = argparse.ArgumentParser(description="Ask for an order to arrive sooner.")
parser.add_argument("order_id")
parser.add_argument("wanted", help="a date, such as 2030-03-10")
parser.add_argument("--reason", default="Stock runs out before it arrives")
request = vars(parser.parse_args())

try:
    with Client() as gateway:
        action = gateway.propose("expedite.request", request, run_id="example")
        if action.state != "pending":
            action = gateway.wait(action, timeout=10)
except DraftgateError as error:
    sys.exit(f"refused: {error}")

print(f"{action.state}: {action.error or action.summary}")
