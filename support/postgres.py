"""A throwaway PostgreSQL server on loopback, with its default durability."""

import os
import shutil
import socket
import subprocess
import tempfile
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
    def __init__(self, binaries: Path) -> None:
        self._binaries = binaries
        self._port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="draftgate-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "--log", "server.log", "--options", options)

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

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
