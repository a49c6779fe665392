"""The tools of `draftgate serve`. That process hands over its count of writes as it exits."""

import atexit
import json
from pathlib import Path

from bench import target
from bench.site import WRITES_FILE, refund

__all__ = ["refund"]

atexit.register(lambda: Path(WRITES_FILE).write_text(json.dumps(target.writes)))
