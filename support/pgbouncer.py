"""A throwaway PgBouncer on loopback, in transaction mode, in front of one database."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from support.postgres import free_port

_SETTINGS = """
[databases]
pooled = host={behind.hostname} port={behind.port} dbname={database} user={behind.username}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
; A client seldom gets the same server twice, and nothing that it left there is kept.
server_round_robin = 1
server_reset_query_always = 1
"""


def find_pgbouncer() -> str | None:
    """Debian keeps it off an ordinary user's path."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(program: str, url: str) -> Iterator[str]:
    """Yields the URL that reaches the same database through the pool."""
    behind, port = urlsplit(url), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="draftgate-pgbouncer-") as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(_SETTINGS.format(behind=behind, database=behind.path[1:], port=port))
        if user:
            for path in (folder, settings):
                shutil.chown(path, user)
        with subprocess.Popen([program, settings], user=user) as process:
            try:
                pooled = f"postgresql://{behind.username}@127.0.0.1:{port}/pooled"
                _wait_for(pooled, process)
                yield pooled
            finally:
                process.kill()


def _wait_for(url: str, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None:
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return
        time.sleep(0.02)
    raise RuntimeError("PgBouncer did not start. Its standard error says why.")
