"""`draftgate mcp`: lines between a client's pipes and the gateway, across its restarts.

One thread reads the client and one the gateway. Neither waits for a connection while it holds the
lock, so the end of standard input is always noticed at once.
"""

import codecs
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import NoReturn

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection

from draftgate.cli.mcp.conversation import LOST, TOO_LARGE, BadLine, Conversation, read, refusal
from draftgate.cli.mcp.dialling import Dialler, Unreachable
from draftgate.display import visible
from draftgate.errors import ConfigError

_PATIENCE = 5  # seconds for which a request waits for a gateway that does not answer
_RETRY, _LOOK_AGAIN = 0.25, 1


class Bridge:
    def __init__(self, dialler: Dialler) -> None:
        self._dialler = dialler
        self._conversation = Conversation()
        self._link: ClientConnection | None = None
        self._backlog: list[bytes] = []
        self._has_failed = False
        self._wanted = threading.Event()  # a gateway is worth starting, and its absence reporting
        self._sending = threading.Lock()  # keeps the client's lines in order
        self._talking = threading.Lock()  # guards the conversation and standard output

    def run(self) -> NoReturn:
        self._wanted.set()
        threading.Thread(target=self._keep_linked, daemon=True).start()
        with suppress(KeyboardInterrupt):
            for raw in sys.stdin.buffer:
                if line := raw.removeprefix(codecs.BOM_UTF8).strip():
                    self._accept(line)
        os._exit(self._has_failed)  # the other thread may be in the middle of anything

    def _accept(self, line: bytes) -> None:
        with self._sending:
            if self._link:
                self._forward(self._link, line)
            else:
                self._backlog.append(line)
                self._wanted.set()

    def _forward(self, link: ClientConnection, line: bytes) -> None:
        with self._talking:
            try:
                message = read(line, self._dialler.body_bytes)
            except BadLine as bad:
                _give([bad.answer])
                return
            lines = self._conversation.from_client(message, line)
        _send(link, lines)

    def _keep_linked(self) -> None:
        try:
            while True:
                with ExitStack() as stack:
                    if link := self._dial(stack):
                        self._relay(link)
                time.sleep(_RETRY)
                self._wanted.wait(_LOOK_AGAIN)
        except Exception:  # a client can restart a bridge that died, but not one that hangs
            traceback.print_exc()
            os._exit(1)

    def _dial(self, stack: ExitStack) -> ClientConnection | None:
        is_wanted, deadline = self._wanted.is_set(), time.monotonic() + _PATIENCE
        while True:
            try:
                return self._dialler.dial(stack, may_start=is_wanted)
            except (ConfigError, OSError) as error:
                if not is_wanted:
                    return None
                if not isinstance(error, Unreachable) or time.monotonic() > deadline:
                    self._refuse_backlog(str(error))
                    return None
            time.sleep(_RETRY)

    def _refuse_backlog(self, why: str) -> None:
        print(f"Error: {visible(why, multiline=True)}", file=sys.stderr, flush=True)
        with self._sending, self._talking:
            self._has_failed = True
            self._wanted.clear()
            for line in self._take_backlog():
                try:
                    _give(refusal(read(line, len(line)), why))
                except BadLine as bad:
                    _give([bad.answer])

    def _relay(self, link: ClientConnection) -> None:
        # On a thread of its own, for the gateway may not read on until its answers are taken.
        resuming = threading.Thread(target=self._resume, args=[link], daemon=True)
        resuming.start()
        try:
            while True:
                line = link.recv(decode=False)
                with self._talking:
                    lines = self._conversation.from_gateway(line)
                    receipts = self._conversation.take_receipts()
                # First, or the client's next call could reach the gateway before them.
                _send(link, receipts, as_text=False)
                with self._talking:
                    _give(lines)
        except ConnectionClosed as closed:
            has_crashed = closed.rcvd is None
            is_too_large = closed.rcvd and closed.rcvd.code == CloseCode.MESSAGE_TOO_BIG
        resuming.join()
        with self._sending, self._talking:
            self._link = None
            if has_crashed:  # one that said goodbye was stopped, and stays so until it is needed
                self._wanted.set()
            _give(self._conversation.interrupt(TOO_LARGE if is_too_large else LOST))

    def _resume(self, link: ClientConnection) -> None:
        with self._sending:
            self._link, self._has_failed = link, False
            self._wanted.clear()
            with self._talking:
                replay, changes = self._conversation.resume()
                _give(changes)
            _send(link, replay)
            for line in self._take_backlog():
                self._forward(link, line)

    def _take_backlog(self) -> list[bytes]:
        lines, self._backlog = self._backlog, []
        return lines


def _send(link: ClientConnection, lines: Iterable[bytes], as_text: bool = True) -> None:
    with suppress(ConnectionClosed):  # the reader hears of it too, and answers for what was lost
        for line in lines:
            link.send(line, text=as_text)


def _give(lines: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(line + b"\n" for line in lines)
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # the client has gone
        os._exit(0)
