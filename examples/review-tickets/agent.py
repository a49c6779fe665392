"""A scripted agent. It holds a draftgate token, and no way to reach the desk."""

import argparse
import sys

from draftgate import Client
from draftgate.errors import DraftgateError

parser = argparse.ArgumentParser(description="Ask for a review ticket.")
parser.add_argument("case_id")
parser.add_argument("--queue", default="billing-review")
parser.add_argument("--reason", default="Charged twice")
parser.add_argument("--sources", nargs="+", default=["billing-policy", "invoice"])
request = vars(parser.parse_args())

try:
    with Client() as gateway:
        action = gateway.propose("ticket.create", request, run_id="example")
        if action.state != "pending":
            action = gateway.wait(action, timeout=10)
except DraftgateError as error:
    sys.exit(f"refused: {error}")

print(f"{action.state}: {action.error or action.summary}")
