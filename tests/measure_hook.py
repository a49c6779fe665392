"""How long Claude Code's hooks take, as processes: PYTHONPATH=. python tests/measure_hook.py"""

import json
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytest
from desktop import Desktop
from test_hook import AFTER, ALLOWED, BEFORE, batch

CALLS = 30

with (
    tempfile.TemporaryDirectory() as folder,
    pytest.MonkeyPatch.context() as patch,
    Desktop(Path(folder), patch) as desktop,
):
    for name in ("CLAUDE_CONFIG_DIR", "XDG_STATE_HOME"):
        patch.delenv(name, raising=False)
    desktop.configure(ALLOWED)
    desktop.run("hook", "install")
    times = defaultdict(list)
    for number in range(CALLS):
        for event in (BEFORE, AFTER, batch("ok")):
            given, began = json.dumps(event | {"tool_use_id": f"{number}"}), time.perf_counter()
            answer = subprocess.check_output(["draftgate", "hook", "run"], input=given, text=True)
            times[event["hook_event_name"]].append(time.perf_counter() - began)
            assert event is not BEFORE or '"allow"' in answer
    for name, seconds in times.items():
        print(f"{name}: {statistics.median(seconds) * 1000:.0f} ms")
