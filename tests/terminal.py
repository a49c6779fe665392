"""Running `draftgate` beside a gateway that is served on the test's own event loop."""

import asyncio
import os
import pty
import re
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from typer.testing import CliRunner

from draftgate.cli.commands import app

TRICKS = "\x1b[2J\x9b\x7f\u202e\u200b\u2028\r[red]:smile:[/nothing] مرحبا こんにちは"
HIDDEN = re.compile("[\x1b\x9b\x7f\u202e\u200b\u2028\r]")


async def cli(*words):
    """In this process, which is quicker. Returns standard output."""
    # With `color`, escape codes that reach the output stay in it.
    done = await asyncio.to_thread(
        CliRunner().invoke, app, words, catch_exceptions=False, color=True
    )
    assert done.exit_code == 0, done.output
    return done.stdout


async def process(*words):
    """The exit status and standard error."""
    child = await asyncio.create_subprocess_exec(
        "draftgate", *words, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    )
    _, complaint = await child.communicate()
    return child.returncode, complaint.decode()


async def in_a_terminal(answer, *words):
    """The exit status, and what was on a 60-column screen when the question came, if it did."""
    ours, theirs = pty.openpty()
    child = await asyncio.create_subprocess_exec(
        *("draftgate", *words),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        env=os.environ | {"COLUMNS": "60", "TERM": "xterm"},
    )
    os.close(theirs)

    def read():
        with suppress(OSError):  # how Linux says that the child has ended
            return os.read(ours, 65536)

    try:
        screen = b""
        while b"[y/N]" not in screen and (more := await asyncio.to_thread(read)):
            screen += more
        if b"[y/N]" in screen:
            os.write(ours, answer)
        while await asyncio.to_thread(read):
            pass
        return await child.wait(), re.sub(r"\x1b\[[0-9;]+m|\r(?=\n)", "", screen.decode())
    finally:
        os.close(ours)
