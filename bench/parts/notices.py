"""What a channel adds to the gateway's processor time for an approval cycle and its notices.

Each action is approved at once, so nearly all that is sent is outcomes: summarised for Slack, and
one by one for the signed webhook.
"""

import base64
import secrets

from bench import overheads, report, sink
from bench.parts import Bench
from bench.roster import Column
from bench.target import expect


def measure(bench: Bench) -> str:
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    with sink.listening() as (url, requests):
        variants = {
            "No channel": "",
            "Slack webhook": _channel(type="slack_webhook", url=f"{url}/slack"),
            "One that is down": _channel(type="slack_webhook", url=url + sink.DOWN),
            "Signed webhook": _channel(type="webhook", url=f"{url}/signed", secret=secret),
        }
        found = overheads.compare(bench, variants, callers=[1, 64])
    expect(requests.keys() == {"/slack", sink.DOWN, "/signed"}, "A channel sent nothing.")
    rows = ([str(Column(*column)), *cells] for column, cells in found.items())
    return report.table(["Processor time of a cycle, in ms", *variants], rows)


def _channel(**settings: str) -> str:
    return "".join(f'channels.out.{key} = "{value}"\n' for key, value in settings.items())
