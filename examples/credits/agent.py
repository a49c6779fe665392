"""A scripted agent. It holds a draftgate token, and no way to reach the accounts."""

import argparse
import sys

from draftgate import Client
from draftgate.errors import DraftgateError

parser = argparse.ArgumentParser(description="Ask for a credit.")
parser.add_argument("ticket")
parser.add_argument("customer")
parser.add_argument("amount", type=int)
request = vars(parser.parse_args())
ticket = request.pop("ticket")

try:
    with Client() as gateway:
        action = gateway.propose("credit", request, run_id=ticket)
        if action.state != "pending":
            action = gateway.wait(action, timeout=10)
except DraftgateError as error:
    sys.exit(f"refused: {error}")

print(f"{action.state}: {action.input['amount']} EUR, under {' and '.join(action.rules)}")
