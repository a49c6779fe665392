"""The real Claude Code CLI on a desktop with the hooks installed. The model is scripted."""

import os
import subprocess
import time
from contextlib import contextmanager

from support.outside import Outside
from support.scripted_model import PATIENCE, ScriptedModel

PRE_ALLOWED = ("--allowedTools", "Bash", "Write", "Edit")
BYPASSING = ("--permission-mode", "bypassPermissions")


@contextmanager
def claude(home, folder, *options, **environ):
    """One run, from the model's first turn on. `model.process` is the CLI."""
    with ScriptedModel() as model:
        own = {name: os.environ[name] for name in ("PATH", "XDG_CONFIG_HOME") if name in os.environ}
        model.process = process = subprocess.Popen(
            [Outside().claude, "--print", "Go ahead.", *options],
            cwd=folder,
            # As root, it bypasses permissions only in what calls itself a sandbox.
            env={**own, **model.environment(home), "IS_SANDBOX": "1", **environ},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        try:
            model.hear()
            yield model
            model.say("That is all.")
            process.wait(PATIENCE)
        finally:
            process.kill()
            process.wait()


def until(find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
