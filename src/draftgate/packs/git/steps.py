"""What every writing tool of the git server has in common.

A tool's own code is a plain function of a `Repository`. Here it is put on a thread, after the
server has accepted the repository, and its plan is made into a draft.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from draftgate import Call, Change, Draft, Mismatch, Refused, Upstream
from draftgate.packing import Protected
from draftgate.packs.common import ask, disagreement, local_folder, sha256, utf8
from draftgate.packs.git.changes import hook_changes
from draftgate.packs.git.repository import Files, Repository, differing
from draftgate.packs.guard import Guard, ReadGuard

Json = dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    summary: str
    state: Json
    changes: Sequence[Change]
    paths: Sequence[str] = ()
    hooks: dict[str, Change] = field(default_factory=dict)


def drafting(
    plan: Callable[[Repository, Json, Protected], Plan],
) -> Callable[[Json, Upstream], Awaitable[Draft]]:
    async def step(input: Json, upstream: Upstream) -> Draft:
        repository = await _open(input["repo_path"], upstream)
        protected = upstream.protected
        return await asyncio.to_thread(
            lambda: _draft(repository, input, plan(repository, input, protected))
        )

    return step


def verifying(
    verify: Callable[[Repository, Call], Json | None],
) -> Callable[[Call, Upstream], Awaitable[Json | None]]:
    async def step(call: Call, upstream: Upstream) -> Json | None:
        return await asyncio.to_thread(verify, Repository(Path(call.params["repo_path"]), {}), call)

    return step


def judged(found: Json, *, before: Json, after: Json) -> Json | None:
    """Evidence if the approved state was found, None if the earlier one, else `Mismatch`."""
    if found == after:
        return found
    if found == before:
        return None
    raise Mismatch(found)


def git_hooks(repository: Repository, *names: str) -> dict[str, Change]:
    """The hooks that the git program would run."""
    return hook_changes(repository.path("--git-path", "hooks"), names)


def where(repository: Repository) -> str:
    return f"the branch {repository.branch}" if repository.branch else "a detached HEAD"


def refuse_secrets(repository: Repository, paths: Iterable[str], protected: Protected) -> None:
    """The config and the tool modules are ordinary source. The state and the key are not."""
    guard = Guard(protected.secret)
    for path in paths:
        guard.check(repository.root / path, utf8(path))


def arriving(before: Files, after: Files) -> list[str]:
    return [path for path in differing(before, after) if path in after]


def _draft(repository: Repository, input: Json, plan: Plan) -> Draft:
    root = str(repository.root)
    hooks = {name: sha256(repr(change).encode()) for name, change in plan.hooks.items()}
    running = f", running the hooks {', '.join(hooks)}" if hooks else ""
    return Draft(
        params=input | {"repo_path": root},
        summary=f"{plan.summary}, in {root}{running}",
        # Linked work trees share their branches, so they take turns too.
        scope=[f"git:{repository.path('--git-common-dir')}"],
        state=plan.state | {"hooks": hooks},
        facts={"repository": root, "branch": repository.branch or "", "paths": list(plan.paths)},
        changes=[*plan.changes, *plan.hooks.values()],
    )


async def _open(name: str, upstream: Upstream) -> Repository:
    folder = local_folder(upstream)
    # Not git_status, which refreshes the index.
    await ask(upstream, "git_branch", repo_path=name, branch_type="local")
    root = Path(await asyncio.to_thread(os.path.realpath, folder / name))
    # The server checks a path as it is, but expands these before it opens it.
    if Path(name).parts[:1] == ("~",) or re.search(r"\$[\w{]", utf8(f"{name} {root}")):
        raise Refused("Give the repository's absolute path, with no ~ and no $NAME in it.")
    log = await upstream.read("git_log", repo_path=name, max_count=1)
    served = re.match(r"Commit history:\nCommit: (\w+)", log.text)

    def confirmed() -> Repository:
        repository = Repository(root, {})
        if not root.is_dir() or repository.head != (served and served[1]):
            raise disagreement(upstream, root)
        top = repository.maybe("rev-parse", "--show-toplevel")
        if top is None or not root.samefile(top):
            raise Refused(f"{root} is not the top folder of a work tree.")
        ReadGuard(upstream.protected).check(repository.git_dir, name)
        return repository

    return await asyncio.to_thread(confirmed)
