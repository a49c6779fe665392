"""What each program here shares. It comes first, so that it also sees what an import does."""

import json
import os
import signal
import sys
from pathlib import Path

ORDERS = json.loads(sys.argv[1])

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def hand_back(**found):
    Path("found.json").write_text(json.dumps(found))


def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


def _stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if (os.fsdecode(host) if host else "localhost") not in _LOOPBACK:
        print(f"The framework was about to reach {host}.", file=sys.stderr, flush=True)
        os._exit(1)  # telemetry would swallow an exception


sys.addaudithook(_stay_on_loopback)
