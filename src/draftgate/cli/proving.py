"""What the commands that prove things share: keys, files to write, progress and exit codes."""

import gc
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.output import say
from draftgate.display import visible
from draftgate.errors import ConfigError, DraftgateError, Unproven

if TYPE_CHECKING:
    from draftgate.audit.checkpoints import PublicKey
    from draftgate.audit.reports import Progress
    from draftgate.config import Config
    from draftgate.store.history import History

FAILS, CANNOT_CHECK, NOT_SEALED = 1, 2, 3
_KEY = re.compile(r"\+[0-9a-f]{8}\+")

Keys = Annotated[
    list[str] | None,
    typer.Option(
        "--key", metavar="KEY", help="A public key from `draftgate audit key`, or a file of them."
    ),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="A new file to write.")
]


@contextmanager
def checking() -> Iterator[None]:
    """A check that could not be made must not look like one that failed."""
    try:
        yield
    except (DraftgateError, OSError) as error:
        say(f"Error: {error}")
        raise typer.Exit(CANNOT_CHECK) from None


def public_keys(given: list[str] | None, of: str | None = None) -> list["PublicKey"]:
    """With `of`, there must be one."""
    from draftgate.audit.checkpoints import PublicKey

    keys = []
    for one in given or ():
        keys += [PublicKey.parse(one.strip())] if _KEY.search(one) else _keys_in(Path(one))
    if of and not keys:
        raise Unproven(
            f"Give the log's public key with --key. Get it from `draftgate audit key`, by another "
            f"way than {of} came: whoever can change the one could change the other."
        )
    return keys


def _keys_in(path: Path) -> list["PublicKey"]:
    """Each has a line to itself, perhaps among those of a mail."""
    from draftgate.audit.checkpoints import PublicKey
    from draftgate.audit.files import opened
    from draftgate.audit.formats import IN_TRANSIT, Unreadable

    with opened(path, "key") as lines:
        texts = [*filter(_KEY.search, (line.decode() for line in lines))]
        if not texts:
            raise Unreadable("It holds no public key. `draftgate audit key` prints them.")
        try:
            return [*map(PublicKey.parse, texts)]
        except Unproven:
            raise Unreadable(f"A key in it is not whole on its own line. {IN_TRANSIT}") from None


def operators_config(path: Path | None) -> "Config":
    from draftgate.config import Config
    from draftgate.locating import find

    try:
        file = find(path)
    except ConfigError:  # whose advice would give an auditor an empty gateway
        raise ConfigError(
            "There is no draftgate.toml here. The operator runs this, in the gateway's folder or "
            "with --config. An auditor can download receipts and the log under Insight in the "
            "inbox, and check those files anywhere."
        ) from None
    return Config.load(file)


@contextmanager
def reading(config: "Config") -> Iterator["History"]:
    from draftgate.store.history import open_history

    with open_history(config) as history:
        if history is None:
            raise ConfigError(f"{config.path} has no database yet, and so no log.")
        usual = gc.get_threshold()
        gc.set_threshold(100_000)  # or looking for garbage takes a quarter of the time
        try:
            yield history
        finally:
            gc.set_threshold(*usual)


@contextmanager
def sealed(path: Path | None, tenant: str) -> Iterator["History"]:
    """With all that has been committed. It writes only if some of that is not sealed."""
    import asyncio

    from draftgate.cli.local import with_store
    from draftgate.core.people import check_tenant
    from draftgate.identity.people import checked
    from draftgate.store import seals

    with reading(config := operators_config(path)) as history:
        with history.batch(checked("tenant", check_tenant, tenant)) as batch:
            is_behind = tenant in seals.unsealed(batch.connection)
        if is_behind:
            with_store(config, lambda store: asyncio.sleep(0))  # which seals on leaving
        yield history


@contextmanager
def progress_bar(title: str, is_wanted: bool = True) -> Iterator["Progress"]:
    if not (is_wanted and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def write(parts: Iterable[bytes], output: Path | None, keeps_part: bool = False) -> None:
    """To a new file for its owner alone, or else to standard output.

    A file that is cut short could pass for the whole, so it is removed unless this `keeps_part`.
    """
    if output:
        try:
            output.touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            raise ConfigError(f"{output} already exists. Name a new file.") from None
        try:
            with output.open("wb") as file:
                file.writelines(parts)
        except BaseException:
            if not keeps_part:
                output.unlink()
            raise
        return
    if sys.stdout.isatty():  # a run's id is an agent's text
        texts = (part.decode(errors="replace").replace("\r\n", "\n") for part in parts)
        parts = (visible(text, multiline=True).encode() for text in texts)
    try:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit from None
