"""Reading a repository with local git, in ways that change nothing and run none of its programs."""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from draftgate import Refused
from draftgate.packs.common import sha256

LINK, SUBMODULE, CONFLICT = "120000", "160000", "conflict"

_PATIENCE = 100  # seconds; under a step's own limit, which cannot stop a thread
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # stops an older git from fetching into a partial clone
    "LC_ALL": "C",
}
_SETTINGS = {"core.fsmonitor": "false", "core.splitIndex": "false", "submodule.recurse": "false"}


class Entry(NamedTuple):
    mode: str
    oid: str


Files = dict[str, Entry]
"""A tree or an index, by path."""


class Repository:
    """Its properties are read once, so make one for each step."""

    def __init__(self, root: Path, settings: dict[str, str], index: Path | None = None) -> None:
        self.root, self._settings, self._index = root, _SETTINGS | settings, index

    def run(self, *arguments: str, input: bytes = b"") -> bytes:
        done = self._run(arguments, input)
        if done.returncode:
            raise Refused(f"git answered: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def line(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).removesuffix("\n")

    def records(self, *arguments: str, input: bytes = b"") -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*arguments, input=input)).split("\0")[:-1]

    def maybe(self, *arguments: str) -> str | None:
        """The output of a command whose failure means "no"."""
        done = self._run(arguments, b"")
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def commit(self, revision: str) -> str | None:
        return self.maybe(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )

    def path(self, *question: str) -> Path:
        return Path(self.line("rev-parse", "--path-format=absolute", *question))

    @cached_property
    def git_dir(self) -> Path:
        return self.path("--git-dir")

    @cached_property
    def head(self) -> str | None:
        """None before the branch's first commit."""
        return self.commit("HEAD")

    @cached_property
    def branch(self) -> str | None:
        """None if HEAD is detached."""
        ref = self.maybe("symbolic-ref", "-q", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    @cached_property
    def merging(self) -> list[str]:
        file = self.git_dir / "MERGE_HEAD"
        return file.read_text().split() if file.exists() else []

    @cached_property
    def refs(self) -> dict[str, Entry]:
        """By full name, with the object's type in place of a mode."""
        listing = self.line("for-each-ref", "--format=%(refname) %(objecttype) %(objectname)")
        rows = (row.split(" ") for row in listing.split("\n") if row)
        return {name: Entry(kind, oid) for name, kind, oid in rows}

    @cached_property
    def index(self) -> Files:
        files: Files = {}
        for record in self.records("ls-files", "-z", "--stage"):
            mode, oid, rest = record.split(" ", 2)
            stage, path = rest.split("\t", 1)
            if stage != "0":
                sides = f"{files[path].oid} " if path in files else ""
                mode, oid = CONFLICT, f"{sides}{stage}:{oid}"
            files[path] = Entry(mode, oid)
        return files

    def tree(self, commit: str | None) -> Files:
        files: Files = {}
        for record in self.records("ls-tree", "-r", "-z", commit) if commit else ():
            mode, _, rest = record.split(" ", 2)
            oid, path = rest.split("\t", 1)
            files[path] = Entry(mode, oid)
        return files

    def sizes(self, oids: Collection[str]) -> dict[str, int]:
        answer = self.run("cat-file", "--batch-check", input=_terminated(oids, "\n"))
        rows = [line.split(" ") for line in answer.decode().splitlines()]
        if any(row[1] != "blob" for row in rows):
            raise Refused("Some of the files are missing from this clone. Fetch them first.")
        return {oid: int(size) for oid, _, size in rows}

    def blobs(self, sizes: dict[str, int]) -> dict[str, bytes]:
        answer = self.run("cat-file", "--batch=", input=_terminated(sizes, "\n"))
        blobs, start = {}, 0
        for oid, size in sizes.items():
            blobs[oid] = answer[start + 1 : start + 1 + size]  # each stands between two newlines
            start += size + 2
        return blobs

    def feed(self, *arguments: str, paths: Iterable[str]) -> list[str]:
        return self.records(*arguments, "-z", "--stdin", input=_terminated(paths, "\0"))

    @cached_property
    def filters(self) -> dict[str, str]:
        """The configured filter programs, by their whole keys, such as `filter.lfs.clean`."""
        found = self.maybe("config", "-z", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$")
        records = (record.partition("\n") for record in (found or "").split("\0")[:-1])
        return {key: command for key, _, command in records if command}

    @contextmanager
    def scratch(self) -> Iterator["Repository"]:
        """The repository with a copy of its index, and with its hooks and filters turned off."""
        settings = {"core.hooksPath": os.devnull}
        for key in self.filters:
            settings |= {key: "", f"{key.rpartition('.')[0]}.required": "false"}
        with TemporaryDirectory(prefix="draftgate-") as folder:
            index = Path(folder) / "index"
            if (self.git_dir / "index").exists():
                # With its time, by which git tells whether it can trust the files' times.
                shutil.copy2(self.git_dir / "index", index)
            yield Repository(self.root, settings, index)

    def _run(self, arguments: tuple[str, ...], input: bytes) -> subprocess.CompletedProcess[bytes]:
        # Like the server, git gets none of the gateway's other variables.
        env = {name: os.environ[name] for name in ("HOME", "PATH") if name in os.environ}
        env |= _ENVIRONMENT | {"GIT_CONFIG_COUNT": str(len(self._settings))}
        for number, (key, value) in enumerate(self._settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        if self._index:
            env["GIT_INDEX_FILE"] = str(self._index)
        command = ["git", "-C", str(self.root), *arguments]
        try:
            return subprocess.run(
                command, input=input, env=env, capture_output=True, timeout=_PATIENCE
            )
        except FileNotFoundError:
            raise Refused("The git pack needs `git` on the gateway's PATH.") from None


def digest(files: Files, *, without: Collection[str] = ()) -> str:
    left_out = set(without)
    rows = (f"{mode} {oid} {path}" for path, (mode, oid) in files.items() if path not in left_out)
    return sha256(_terminated(sorted(rows), "\0"))


def differing(before: Files, after: Files) -> list[str]:
    return sorted({path for path, _ in before.items() ^ after.items()})


def _terminated(items: Iterable[str], end: str) -> bytes:
    return os.fsencode("".join(item + end for item in items))
