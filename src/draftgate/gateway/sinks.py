"""Sending checkpoints elsewhere, for only a copy that is kept elsewhere reveals truncation.

Nothing is queued. A checkpoint covers all earlier events, so a sink that was down needs only the
latest. Every node sends, unless it finds that another already has.
"""

import asyncio
import logging
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from filelock import lock_descriptor
from sqlalchemy import Connection

from draftgate.audit.kept import message, read_kept
from draftgate.canonical import digest
from draftgate.config import Config
from draftgate.config.variables import Variables
from draftgate.errors import Unavailable
from draftgate.notify.channel import Undelivered, guarded
from draftgate.store import Store, seals
from draftgate.store.batch import ACTIVE, Batch
from draftgate.store.seals import Head
from draftgate.tools.faults import report

log = logging.getLogger(__name__)

_LAST_TRY = 5  # seconds at shutdown


class Sinks:
    def __init__(self, store: Store, config: Config) -> None:
        """Nothing is opened or contacted yet."""
        audit, self._sinks = config.audit, list[_Sink]()
        self._every = audit.send_every.total_seconds()
        if audit.checkpoint_file:
            path = config.path.parent / Path(audit.checkpoint_file).expanduser()
            self._sinks.append(_File(store, path))
        if audit.checkpoint_url and audit.checkpoint_secret:
            with config.blamed("audit: "):
                fill = Variables(config).fill
                url, secret = fill(audit.checkpoint_url), fill(audit.checkpoint_secret)
                self._sinks.append(_Webhook(store, url, secret))

    def chores(self) -> list[tuple[float, Callable[[], Awaitable[None]]]]:
        """Each sink has its own, so one that hangs holds up nothing else."""
        return [(self._every, sink.catch_up) for sink in self._sinks]

    async def send(self) -> None:
        """Do now what each sink does by itself every `audit.send_every`."""
        await asyncio.gather(*(sink.catch_up() for sink in self._sinks))

    async def stop(self) -> None:
        try:
            with suppress(Unavailable):
                await asyncio.wait_for(self.send(), _LAST_TRY)
        except TimeoutError:
            log.warning("The last checkpoint was not sent in time. The next start sends it.")
        finally:
            for sink in self._sinks:
                await sink.close()


class _Sink(ABC):
    name: str

    def __init__(self, store: Store) -> None:
        self._store, self._rests_until, self._failure = store, 0.0, ""

    async def catch_up(self) -> None:
        if time.monotonic() < self._rests_until:
            return
        try:
            await self._send(await self._store.query(self._heads))
        except Undelivered as failure:
            if failure.retry_after:
                self._rests_until = time.monotonic() + failure.retry_after.total_seconds()
            if self._failure != str(failure):
                log.warning("Checkpoints are not reaching %s. %s", self.name, failure)
            self._failure = str(failure)
        else:
            if self._failure:
                log.info("Checkpoints are reaching %s again.", self.name)
            self._failure = ""

    async def close(self) -> None:
        return

    def _heads(self, connection: Connection) -> list[Head]:
        store = self._store
        batches = (
            Batch(connection, store.key, one, store.clock()) for one in seals.sizes(connection)
        )
        return [*filter(None, (batch.heads.get(ACTIVE) for batch in batches))]

    @abstractmethod
    async def _send(self, heads: list[Head]) -> None: ...


class _File(_Sink):
    """It says itself what it has been sent, so nodes may share one or each have their own."""

    name = "audit.checkpoint_file"

    def __init__(self, store: Store, path: Path) -> None:
        super().__init__(store)
        self._path, self._appending = path, Future[None]()
        self._appending.set_result(None)
        self._inode, self._read_to, self._sizes = 0, 0, dict[str, int]()

    async def _send(self, heads: list[Head]) -> None:
        with suppress(Undelivered):  # on a mount that hangs, one thread is stuck and no more
            await asyncio.wrap_future(self._appending)
        self._appending = done = Future[None]()
        done.set_running_or_notify_cancel()

        def append() -> None:
            try:
                self._append(heads)
                done.set_result(None)
            except OSError as error:
                done.set_exception(Undelivered(f"{error.strerror}."))
            except Exception as error:
                done.set_exception(Undelivered(report("The sink", error)))

        threading.Thread(target=append, daemon=True).start()  # which cannot hold up an exit
        await asyncio.wrap_future(done)

    def _append(self, heads: list[Head]) -> None:
        with self._path.open("a+b") as file:
            lock_descriptor(file.fileno())
            self._read_on(file)
            if new := [head for head in heads if head.size > self._sizes.get(head.origin, 0)]:
                file.seek(max(0, self._read_to - 1))
                mend = b"" if file.read(1) in (b"", b"\n") else b"\n"  # a crash cut its last line
                file.write(mend + b"".join(message(one.checkpoint, one.sealed_at) for one in new))
                file.flush()
                os.fsync(file.fileno())

    def _read_on(self, file: BinaryIO) -> None:
        status = os.fstat(file.fileno())
        if status.st_ino != self._inode or status.st_size < self._read_to:  # it was moved away
            self._inode, self._read_to, self._sizes = status.st_ino, 0, {}
        file.seek(self._read_to)
        for (origin, size, _), _ in filter(
            None, read_kept(map(bytes.strip, file) if status.st_size else ())
        ):
            self._sizes[origin] = max(size, self._sizes.get(origin, 0))
        self._read_to = status.st_size


class _Webhook(_Sink):
    """What it has taken is noted in the database, under the gateway's MAC."""

    name = "audit.checkpoint_url"

    def __init__(self, store: Store, url: str, secret: str) -> None:
        from draftgate.notify.channels.webhook import Webhook

        super().__init__(store)
        self._url, self._webhook = url, Webhook(url, secret)

    async def close(self) -> None:
        await self._webhook.close()

    async def _send(self, heads: list[Head]) -> None:
        store, refusal = self._store, None
        for head in heads:
            name = f"checkpoint sent {head.origin}"
            if await store.setting(name) == (
                tag := store.key.tag("sent", self._url, head.checkpoint)
            ):
                continue
            message_id = f"chk_{digest(head.checkpoint.encode())[7:39]}"
            body = message(head.checkpoint, head.sealed_at)
            try:
                await guarded(partial(self._webhook.post, message_id, body), "en")
                await store.set(name, tag)
            except Undelivered as failure:
                if (refusal := failure).is_outage:  # or else other tenants' may still be taken
                    break
        if refusal:
            raise refusal
