"""Throwaway PostgreSQL servers on loopback, with their default durability."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from typing import Self

import psycopg


def find_binaries() -> Path | None:
    """The folder that holds `initdb`. Debian and Ubuntu keep it off the path."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return installed[-1].parent if installed else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Postgres:
    def __init__(
        self, binaries: Path, port: int | None = None, standby_of: "Postgres | None" = None
    ) -> None:
        self._binaries, self._primary = binaries, standby_of
        self.port = port or free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="draftgate-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        if self._primary:
            source = f"--dbname={self._primary.url}"
            self._run("pg_basebackup", source, "--write-recovery-conf", "-cfast", "--no-sync")
        else:
            self._run("initdb", "-Upostgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "--log", "server.log", "--options", options)

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def promote(self) -> None:
        self._run("pg_ctl", "promote", "--wait")

    def wait_for_standby(self) -> None:
        """From now on, acknowledge a commit only once the standby has it."""
        is_synchronous = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
        deadline = time.monotonic() + 60
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            connection.execute("SELECT pg_reload_conf()")
            while not connection.execute(is_synchronous).fetchone():
                if time.monotonic() > deadline:
                    raise TimeoutError("The standby did not become synchronous.")
                time.sleep(0.02)
            # A session learns of the setting at its next statement, so give each a moment. Once
            # this commit is acknowledged, the standby also has every earlier one.
            time.sleep(0.5)
            connection.execute("COMMENT ON DATABASE postgres IS 'replicated'")

    def new_database(self) -> str:
        """The URL of an empty database."""
        name = self._create("DATABASE")
        return f"{self.url.rpartition('/')[0]}/{name}"

    def new_schema(self) -> str:
        """The same for a program that keeps to its search path, and much quicker."""
        return f"{self.url}?options=-csearch_path%3D{self._create('SCHEMA')}"

    def _create(self, kind: str) -> str:
        name = f"scratch_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE {kind} {name}")
        return name

    def _run(self, program: str, *arguments: str) -> None:
        command: list[str | Path] = [
            self._binaries / program,
            *arguments,
            "--pgdata",
            self._folder / "data",
        ]
        subprocess.run(
            command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )


class Pair:
    """Two ports, of which one is the primary's. Its URL names both, as for a real failover."""

    def __init__(self, binaries: Path) -> None:
        self._binaries = binaries
        self._primary, self._spare_port = Postgres(binaries), free_port()
        hosts = "&".join(
            f"host=127.0.0.1:{port}" for port in (self._primary.port, self._spare_port)
        )
        self.url = f"postgresql://postgres@/postgres?{hosts}&target_session_attrs=read-write"

    def __enter__(self) -> Self:
        self._primary.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._primary.__exit__()

    def crash(self) -> None:
        self._primary.stop()
        self._primary.start()

    def fail_over(self) -> None:
        """Raise a synchronous standby, end the primary without warning, and promote the standby."""
        old = self._primary
        self._primary = Postgres(self._binaries, self._spare_port, standby_of=old).__enter__()
        self._spare_port = old.port
        try:
            old.wait_for_standby()
        finally:
            old.__exit__()
        self._primary.promote()

    def dump(self, file: Path) -> None:
        subprocess.run([self._binaries / "pg_dump", "--file", file, self._primary.url], check=True)
