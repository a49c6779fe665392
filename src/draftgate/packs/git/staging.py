"""git_add and git_reset. Each is shown as the index before and after."""

import hashlib
import os
from pathlib import Path

from draftgate import Call, Change, Refused
from draftgate.packing import Protected
from draftgate.packs.common import LARGEST_FILE, count
from draftgate.packs.git.changes import Unstored, file_changes, require_showable
from draftgate.packs.git.repository import SUBMODULE, Files, Repository, differing, digest
from draftgate.packs.git.steps import (
    Json,
    Plan,
    arriving,
    git_hooks,
    judged,
    refuse_secrets,
    where,
)


def plan_add(repository: Repository, input: Json, protected: Protected) -> Plan:
    for name in input["files"]:
        if not Path(os.path.realpath(repository.root / name)).is_relative_to(repository.root):
            raise Refused(f"{name} is outside the repository.")
    before, after = repository.index, _added(repository, input["files"], protected)
    paths, staged = differing(before, after), arriving(before, after)
    filtered = _filtered(repository, staged)
    changes = file_changes(repository, before, after, unstored=_on_disk(repository, after, staged))
    filters = [
        Change(f".git {key}, which will run and may stage other bytes", None, command)
        for key, command in repository.filters.items()
        if key.rpartition(".")[0] in filtered.values() and not key.endswith(".smudge")
    ]
    hooks = git_hooks(repository, "post-index-change")
    # An add reaches only what it names, so others need not void it. A program can stage anything.
    reach = {"pathspecs": [] if hooks or filters else input["files"], "paths": paths}
    return Plan(
        summary=f"Stage {count(len(paths), 'file')} on {where(repository)}",
        state=_index_state(repository, after, reach, list(filtered))
        | {"filters": [change.after for change in filters]},
        changes=[*changes, *filters],
        paths=paths,
        hooks=hooks,
    )


def plan_reset(repository: Repository, input: Json, protected: Protected) -> Plan:
    if repository.head is None:
        raise Refused("The server cannot unstage anything before the first commit.")
    before, after = repository.index, repository.tree(repository.head)
    refuse_secrets(repository, arriving(before, after), protected)
    paths = differing(before, after)
    return Plan(
        summary=f"Unstage {count(len(paths), 'file')} on {where(repository)}",
        state=_index_state(repository, after, {"pathspecs": [], "paths": []}, []),
        changes=file_changes(repository, before, after),
        paths=paths,
        hooks=git_hooks(repository, "post-index-change"),
    )


def verify_index(repository: Repository, call: Call) -> Json | None:
    state = call.state
    [index] = _reached(repository, state, repository.index)
    found = {"index": digest(index)}
    # Nobody can tell what a filter makes of a file without running it.
    filtered = state["filtered"]
    if index.keys() >= set(filtered) and digest(index, without=filtered) == state["unfiltered"]:
        return found
    return judged(found, before={"index": state["index"]}, after={"index": state["after"]})


def _index_state(repository: Repository, after: Files, reach: Json, filtered: list[str]) -> Json:
    before, after = _reached(repository, reach, repository.index, after)
    return reach | {
        "branch": repository.branch,
        "head": repository.head,
        "index": digest(before),
        "after": digest(after),
        "filtered": filtered,
        "unfiltered": digest(after, without=filtered),
    }


def _reached(repository: Repository, reach: Json, *indexes: Files) -> list[Files]:
    """The part of each index that is bound and verified. With no pathspec, that is all of it."""
    paths = {*repository.records("ls-files", "-z", "--", *reach["pathspecs"]), *reach["paths"]}
    is_whole = not reach["pathspecs"]
    return [
        one if is_whole else {path: one[path] for path in paths & one.keys()} for one in indexes
    ]


def _added(repository: Repository, pathspecs: list[str], protected: Protected) -> Files:
    """The index as `git add` would leave it. Files are hashed, but no object is stored."""
    with repository.scratch() as scratch:
        options = ("-z", "--name-status", "--no-renames", "--ignore-submodules=dirty")
        records = scratch.records("diff-files", *options, "--", *pathspecs)
        # A file in conflict is listed twice, and the second time says whether it is there.
        tracked = dict(zip(records[1::2], records[::2], strict=True))
        gone = {path for path, status in tracked.items() if status == "D"}
        others = scratch.records("ls-files", "-z", "-o", "--exclude-standard", "--", *pathspecs)
        require_showable(files=len(others))
        # A nested repository is listed with a slash.
        present = [*sorted(tracked.keys() - gone), *(path.rstrip("/") for path in others)]
        refuse_secrets(repository, present, protected)
        # For its objections: a path that matches nothing, is ignored, or is in a submodule.
        scratch.run("add", "--dry-run", "--", *pathspecs)
        scratch.feed("update-index", "--force-remove", paths=gone)
        scratch.feed("update-index", "--info-only", "--add", "--remove", "--replace", paths=present)
        return scratch.index


def _filtered(repository: Repository, paths: list[str]) -> dict[str, str]:
    """The paths that a program such as Git LFS would convert, each with its config section."""
    sections = {key.rpartition(".")[0] for key in repository.filters}
    records = repository.feed("check-attr", "filter", paths=paths) if sections else []
    chosen = zip(records[::3], (f"filter.{name}" for name in records[2::3]), strict=True)
    return {path: section for path, section in chosen if section in sections}


def _on_disk(repository: Repository, after: Files, paths: list[str]) -> Unstored:
    files = {
        after[path].oid: repository.root / path for path in paths if after[path].mode != SUBMODULE
    }
    sizes = {oid: file.lstat().st_size for oid, file in files.items()}
    require_showable(size=sum(size for size in sizes.values() if size <= LARGEST_FILE))
    blobs = {oid: _blob(files[oid], oid) for oid, size in sizes.items() if size <= LARGEST_FILE}
    return {oid: (size, blobs.get(oid)) for oid, size in sizes.items()}


def _blob(file: Path, oid: str) -> bytes | None:
    """The bytes that git hashed, or None if it converted more than the line endings."""
    content = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()  # noqa: PTH115 - Path would tidy the target
    for blob in (content, content.replace(b"\r\n", b"\n")):
        if hashlib.sha1(b"blob %d\0%b" % (len(blob), blob)).hexdigest() == oid:
            return blob
    return None
