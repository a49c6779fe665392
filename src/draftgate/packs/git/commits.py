"""git_commit. The server commits the index through GitPython, not through `git commit`."""

import re
from pathlib import Path

from draftgate import Call, Mismatch, Refused
from draftgate.packing import Protected
from draftgate.packs.common import count
from draftgate.packs.git.changes import file_changes, hook_changes, require_showable
from draftgate.packs.git.repository import CONFLICT, Repository, differing, digest
from draftgate.packs.git.steps import Json, Plan, arriving, refuse_secrets, where

_HOOKS = ("pre-commit", "commit-msg", "post-commit")


def plan_commit(repository: Repository, input: Json, protected: Protected) -> Plan:
    before, after = repository.tree(repository.head), repository.index
    paths = differing(before, after)
    if any(entry.mode == CONFLICT for entry in after.values()):
        raise Refused("Some files are in conflict. Resolve them and stage them first.")
    if not paths and not repository.merging:
        raise Refused("Nothing is staged. Use git_add first.")
    if repository.merging and (repository.git_dir / "MERGE_AUTOSTASH").exists():
        raise Refused(
            "Ending this merge would also apply a stash to the work tree, which cannot be shown. "
            "Ask a person to run `git commit`."
        )
    require_showable(files=len(paths))
    refuse_secrets(repository, arriving(before, after), protected)
    changes = file_changes(repository, before, after, renames=_renames(repository))
    parents = [repository.head, *repository.merging] if repository.head else []
    return Plan(
        summary=f"Commit {count(len(changes), 'file')} to {where(repository)}{_kind(parents)}",
        state={"branch": repository.branch, "parents": parents, "index": digest(after)},
        changes=changes,
        paths=paths,
        hooks=hook_changes(_hooks_folder(repository), _HOOKS),
    )


def verify_commit(repository: Repository, call: Call) -> Json | None:
    branch, parents = call.state["branch"], call.state["parents"]
    tip = repository.commit(f"refs/heads/{branch}" if branch else "HEAD")
    if tip is None or [tip] == parents[:1]:
        return None
    # Somebody may already have committed on top of it.
    named = re.search(r"with hash ([0-9a-f]{40})", str(call.result))
    commit = named[1] if named else tip
    header, _, message = repository.run("cat-file", "commit", commit).partition(b"\n\n")
    fields = [line.partition(" ")[::2] for line in header.decode(errors="replace").split("\n")]
    encoding = dict(fields).get("encoding", "utf-8")
    checks = {
        "branch": repository.maybe("merge-base", "--is-ancestor", commit, tip) is not None,
        "parents": [value for name, value in fields if name == "parent"] == parents,
        "message": message.decode(encoding, "replace") == call.params["message"],
        "content": digest(repository.tree(commit)) == call.state["index"],
    }
    evidence = {"commit": commit, "branch": branch}
    if wrong := [name for name, holds in checks.items() if not holds]:
        raise Mismatch(evidence | {"differs_in": wrong})
    return evidence


def _kind(parents: list[str]) -> str:
    if len(parents) > 1:
        return f", merging {', '.join(parent[:12] for parent in parents[1:])}"
    return "" if parents else ", as its first commit"


def _renames(repository: Repository) -> dict[str, str]:
    if repository.head is None:
        return {}
    options = ("-z", "--cached", "--name-status", "-M", "--diff-filter=R")
    records = repository.records("diff-index", *options, repository.head, "--")
    # The index was read again for this, and may have changed since.
    pairs = zip(records[2::3], records[1::3], strict=True)
    index = repository.index
    return {new: old for new, old in pairs if new in index and old not in index}


def _hooks_folder(repository: Repository) -> Path:
    # Unlike git, GitPython does not look in the common folder of a linked work tree.
    chosen = repository.maybe("config", "--type=path", "core.hooksPath")
    return repository.root / chosen if chosen else repository.git_dir / "hooks"
