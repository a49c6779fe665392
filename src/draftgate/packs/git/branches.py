"""git_create_branch and git_checkout."""

import os
import re
from itertools import islice
from pathlib import Path

from draftgate import Call, Change, Refused
from draftgate.packing import Protected
from draftgate.packs.common import count, utf8
from draftgate.packs.git.changes import file_changes, require_showable
from draftgate.packs.git.repository import LINK, SUBMODULE, Files, Repository, differing, digest
from draftgate.packs.git.steps import Json, Plan, git_hooks, judged, where
from draftgate.packs.guard import WriteGuard


def plan_branch(repository: Repository, input: Json, protected: Protected) -> Plan:
    name = input["branch_name"]
    ref = f"refs/heads/{name}"
    is_valid = repository.maybe("check-ref-format", ref) is not None
    if not is_valid or name in ("HEAD", "@") or name.startswith(("-", "refs/")):
        raise Refused(f"{name} is not a valid name for a branch.")
    for other in repository.refs:
        if f"{other}/".startswith(f"{ref}/") or ref.startswith(f"{other}/"):
            raise Refused(f"The branch {utf8(_short(other))} already exists.")
    base = input.get("base_branch") or repository.branch
    if base is None:
        raise Refused("HEAD is detached, so there is no branch to start from. Give base_branch.")
    commit = _base_commit(repository, base)
    return Plan(
        summary=f"Create the branch {name} from {base} at {commit[:12]}",
        state={"base": base, "commit": commit},
        changes=[Change(ref, None, commit)],
    )


def verify_branch(repository: Repository, call: Call) -> Json | None:
    ref = repository.refs.get(f"refs/heads/{call.params['branch_name']}")
    found = {"commit": ref and ref.oid}
    return judged(found, before={"commit": None}, after={"commit": call.state["commit"]})


def plan_checkout(repository: Repository, input: Json, protected: Protected) -> Plan:
    branch, commit = _destination(repository, input["branch_name"])
    before = repository.index
    after = _switched(repository, commit)
    paths = differing(before, after)
    require_showable(files=len(paths))
    guard = WriteGuard(protected)
    for path in paths:
        guard.check_whole(repository.root / path, utf8(path))
        if path in after and after[path].mode == LINK:  # it may lead to a package
            guard.check(repository.root / path / "__init__.py", path)
        if path not in before:
            _refuse_loss(repository, path, is_submodule=after[path].mode == SUBMODULE)
    to = f"the branch {branch}" if branch else f"a detached HEAD at {commit[:12]}"
    also = ", and abandon the merge in progress" if repository.merging else ""
    return Plan(
        summary=f"Switch from {where(repository)} to {to}, changing "
        f"{count(len(paths), 'file')}{also}",
        state={
            "before": _position(repository),
            "after": {"branch": branch, "head": commit, "index": digest(after)},
            "merging": repository.merging,
        },
        changes=file_changes(repository, before, after),
        paths=paths,
        hooks=git_hooks(repository, "post-index-change", "reference-transaction", "post-checkout"),
    )


def verify_checkout(repository: Repository, call: Call) -> Json | None:
    return judged(_position(repository), before=call.state["before"], after=call.state["after"])


def _position(repository: Repository) -> Json:
    return {"branch": repository.branch, "head": repository.head, "index": digest(repository.index)}


def _short(ref: str) -> str:
    return ref.split("/", 2)[2] if ref.count("/") > 1 else ref


def _base_commit(repository: Repository, base: str) -> str:
    """The server looks the name up again, and would prefer an object or a tag to the branch."""
    meanings = {entry for ref, entry in repository.refs.items() if _short(ref) == base}
    if not meanings:
        raise Refused(f"There is no branch or tag {base} with a commit.")
    is_hexadecimal = re.fullmatch("[0-9a-fA-F]{4,40}", base)
    if len(meanings) > 1 or (
        is_hexadecimal and repository.line("rev-parse", f"--disambiguate={base}")
    ):
        raise Refused(f"{base} names more than one thing in this repository.")
    [(kind, oid)] = meanings
    if kind != "commit":
        raise Refused(f"The server cannot start a branch from the annotated tag {base}.")
    return oid


def _destination(repository: Repository, name: str) -> tuple[str | None, str]:
    """The branch, or None for a detached HEAD, and the commit."""
    # To `git checkout` these mean something other than the commit that they name.
    if name in ("HEAD", "@") or re.search(r"^-|@\{|:|\.\.", name):
        raise Refused(f"Give the name of a branch, a tag or a commit, not {name}.")
    if ref := repository.refs.get(f"refs/heads/{name}"):
        return name, ref.oid
    if commit := repository.commit(name):
        return None, commit
    raise Refused(f"There is no branch, tag or commit {name}.")


def _switched(repository: Repository, commit: str) -> Files:
    """The index after the switch, which carries staged changes over. Refuses where git would."""
    # A clone that was never checked out has no index, and gets every file.
    start = repository.head if (repository.git_dir / "index").exists() else None
    with repository.scratch() as scratch:
        scratch.maybe("update-index", "-q", "--ignore-submodules", "--refresh")
        scratch.run("read-tree", "--dry-run", "-m", "-u", *filter(None, [start]), commit)
    old, new, index = repository.tree(start), repository.tree(commit), dict(repository.index)
    for path in differing(old, new):
        index.pop(path, None)
        if path in new:
            index[path] = new[path]
    return index


def _refuse_loss(repository: Repository, path: str, *, is_submodule: bool) -> None:
    """Without a word, git overwrites ignored files that stand in the way of a new one."""
    root = repository.root
    lineage = (root / part for part in [*reversed(Path(path).parents), Path(path)])
    # Only the first counts: what lies beyond a link is not touched.
    obstacles = list(islice(filter(_is_leaf, lineage), 1))
    if not obstacles and not is_submodule:
        for folder, folders, names in os.walk(root / path):
            obstacles += filter(_is_leaf, (Path(folder, name) for name in folders + names))
    for obstacle in obstacles:
        if (name := str(obstacle.relative_to(root))) not in repository.index:
            raise Refused(f"The switch would destroy the ignored file {utf8(name)}. Move it first.")


def _is_leaf(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())
