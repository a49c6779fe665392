"""The git pack, in front of the real server, judged by git."""

import os
import shutil
import sys
from types import SimpleNamespace

import pytest
from packed import AGENT, changes, gated
from repositories import Repo

from draftgate import Mismatch
from draftgate.diffs import diff_changes
from draftgate.packs.git import pack
from draftgate.packs.git.repository import Repository
from draftgate.packs.git.staging import verify_index


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Repo(tmp_path.resolve() / "repo")


@pytest.fixture
async def gate(outside, repo):
    """The gateway's own files are in the work tree."""
    repo.write({".git/info/exclude": "draftgate.toml\n*.log\n"})
    async with gated(repo.root, "git", outside.git(repo.root)) as gate:
        yield gate


async def test_the_pack_knows_every_tool_and_reads_are_fresh(database, gate, repo):
    tools = await gate.gateway.tools(AGENT)
    assert {tool.name for tool in tools} == pack.tools.keys()
    writes = {tool.name for tool in tools if tool.effect != "read"}
    assert writes == {"git_add", "git_reset", "git_commit", "git_create_branch", "git_checkout"}
    assert "new.txt" not in await gate.read("git_status", **repo.at)
    repo.write({"new.txt": ""})
    assert "new.txt" in await gate.read("git_status", **repo.at)


async def test_a_commit_shows_what_is_staged_and_runs_once(database, gate, repo):
    parent = repo.commit({"a.txt": "one\ntwo\n", "b.txt": "b\n"})
    repo.stage({"a.txt": "one\ntwo!\n"})
    repo.write({"a.txt": "not staged\n", "b.txt": "not staged\n"})
    action = await gate.propose("git_commit", repo_path=".", message="--amend é\r\n\n# body ")
    assert action.summary == f"Commit 1 file to the branch main, in {repo.root}"
    assert action.scope == [f"git:{repo.root}/.git"]
    assert changes(action) == {"a.txt": ("one\ntwo\n", "one\ntwo!\n")}
    done = await gate.complete(action)
    await gate.complete(action)
    assert repo.git("rev-list", "main").split() == [done.evidence["commit"], parent]
    assert repo.git("show", "main:a.txt") == "one\ntwo!"


async def test_a_change_during_the_wait_invalidates_a_commit(database, gate, repo):
    repo.commit({"a": "a"})
    for meddle in [
        lambda: repo.stage({"extra": "extra"}),
        lambda: repo.stage({"logo": b"\0two"}),
        lambda: repo.git("update-index", "--chmod=+x", "logo"),
        lambda: repo.git("checkout", "-b", "other"),
        lambda: repo.git("commit", "--allow-empty", "--only", "-m", "Moved on"),
        lambda: repo.hook("post-commit", "true"),
    ]:
        repo.stage({"logo": b"\0one"})
        action = await gate.propose("git_commit", **repo.at, message="Add the logo")
        meddle()
        assert await gate.is_invalidated(action)
        assert "Add the logo" not in repo.git("log", "--all")


async def test_looking_at_the_status_during_the_wait_does_not(gate, repo):
    repo.stage({"a": "a"})
    action = await gate.propose("git_commit", **repo.at, message="Start")
    assert "to the branch main, as its first commit" in action.summary
    os.utime(repo.root / "a", (0, 1))
    repo.git("status")
    await gate.complete(action)


async def test_every_kind_of_change_is_shown(gate, repo):
    long = "".join(f"line {number}\n" for number in range(20))
    first = repo.commit({"gone": "gone\n", "old": long, "run": "run\n"})
    repo.git("checkout", "--detach")
    repo.git("rm", "gone", "old")
    binaries = {"logo": b"\x89\0", "latin": b"caf\xe9", "huge": b"a" * (2 * 1024 * 1024 + 1)}
    repo.stage({"new": long + "more\n", "crlf": "\ufeffa\r\n", "a → b": "odd", **binaries})
    repo.git("update-index", "--chmod=+x", "run")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{first},vendor")
    (repo.root / "link").symlink_to("run")
    repo.write({"promised": "later"})
    repo.git("add", "link")
    repo.git("add", "--intent-to-add", "promised")
    done = await gate.do("git_commit", **repo.at, message="Everything")
    assert "to a detached HEAD" in done.summary
    assert changes(done) == {
        "gone": ("gone\n", None),
        "old → new": (long, long + "more\n"),
        "crlf": (None, "\ufeffa\r\n"),
        '"a → b"': (None, "odd"),
        "run (file → executable)": ("run\n", "run\n"),
        "vendor (submodule)": (None, {"commit": first}),
        "link (symbolic link)": (None, "run"),
        "promised": (None, repo.git("show", "HEAD:promised")),
    } | {
        name: (None, {"bytes": len(content), "blob": repo.git("rev-parse", f"HEAD:{name}")})
        for name, content in binaries.items()
    }


async def test_a_merge_is_resolved_and_concluded(gate, repo):
    repo.commit({"a": "base\n", "b": "base\n"})
    theirs = repo.branch("theirs", {"a": "theirs\n", "b": "theirs\n"})
    ours = repo.commit({"a": "ours\n", "b": "ours\n"})
    repo.git("merge", "theirs", check=False)
    assert "conflict" in await gate.refusal("git_commit", **repo.at, message="Merge")
    repo.write({"a": "ours\n"})
    (repo.root / "b").unlink()
    added = await gate.do("git_add", **repo.at, files=["."])
    assert {field: after for field, (_, after) in changes(added).items()} == {
        "a (conflict → file)": "ours\n",
        "b (conflict)": None,
    }
    done = await gate.do("git_commit", **repo.at, message="Merge")
    assert f"merging {theirs[:12]}" in done.summary
    assert repo.git("log", "-1", "--format=%P") == f"{ours} {theirs}"


@pytest.mark.parametrize(
    ("hook", "script", "differs"),
    [
        ("pre-commit", "echo x > extra; git add extra", "content"),
        ("commit-msg", 'echo Signed >> "$1"', "message"),
        ("pre-commit", "git commit -n --allow-empty --only -m Between", "parents"),
    ],
)
async def test_a_hook_is_shown_and_what_it_alters_is_a_mismatch(gate, repo, hook, script, differs):
    repo.commit({"a": "a"})
    repo.stage({"a": "b"})
    repo.git("config", "core.hooksPath", "hooks")
    repo.hook(hook, script, "hooks")
    repo.hook("prepare-commit-msg", "true", "hooks")  # the server does not run this one
    action = await gate.propose("git_commit", **repo.at, message="Change a")
    assert action.summary.endswith(f"running the hooks {hook}")
    assert script in action.changes[-1]["after"]
    assert diff_changes(action.changes)[-1].notes == []
    done = await gate.approve(action)
    assert (done.state, done.evidence["differs_in"]) == ("unknown", [differs])


async def test_an_add_is_shown_as_git_will_stage_it(database, gate, repo):
    repo.commit({".gitattributes": "*.txt text\n", "gone": "1", "run": "2", "a": "3", "d/e": "4"})
    repo.commit({"same": "5", "linked/f": "6"})
    for name in ("gone", "a"):
        (repo.root / name).unlink()
    for name in ("d", "linked"):
        shutil.rmtree(repo.root / name)
    (repo.root / "linked").symlink_to("a/")
    (repo.root / "run").chmod(0o755)
    os.utime(repo.root / "same", (0, 1))
    nested = Repo(repo.root / "nested").commit({"x": "x"})
    repo.write({"crlf.txt": "a\r\n", "a/f": "7", "d": "8", "--all": "9", "l\nf": "", "x.log": ""})

    one = await gate.do("git_add", **repo.at, files=["--all", f"{repo.root}/*.txt"])
    assert changes(one) == {"--all": (None, "9"), "crlf.txt": (None, "a\n")}
    assert repo.git("diff", "--cached", "--name-only").split() == ["--all", "crlf.txt"]
    assert changes(await gate.do("git_add", **repo.at, files=["."])) == {
        "gone": ("1", None),
        "run (file → executable)": ("2", "2"),
        "a": ("3", None),
        "a/f": (None, "7"),
        "d/e": ("4", None),
        "d": (None, "8"),
        "linked/f": ("6", None),
        "linked (symbolic link)": (None, "a/"),
        "l\nf": (None, ""),
        "nested (submodule)": (None, {"commit": nested}),
    }
    assert repo.git("diff", "--name-only") == ""


async def test_an_add_and_a_reset_are_bound(gate, repo):
    repo.commit({"a": "one"})
    for meddled in ({"a": "six"}, {"extra": ""}):
        repo.write({"a": "two"})
        action = await gate.propose("git_add", **repo.at, files=["."])
        repo.write(meddled)
        assert await gate.is_invalidated(action)
        assert repo.git("diff", "--cached") == ""

    repo.stage({"a": "two"})
    action = await gate.propose("git_reset", **repo.at)
    repo.stage({"extra": "extra"})
    assert await gate.is_invalidated(action)
    done = await gate.do("git_reset", **repo.at)
    assert changes(done) == {"a": ("two", "one"), "extra": ("extra", None)}
    assert (repo.git("diff", "--cached"), (repo.root / "a").read_text()) == ("", "two")


async def test_adds_of_different_files_do_not_collide(gate, repo):
    repo.commit({"a": "one"})
    repo.write({"a": "two", "d/b": "b"})
    adds = [await gate.propose("git_add", **repo.at, files=[name]) for name in ("a", "d", ".")]
    for action in adds[:2]:
        await gate.complete(action)
    assert await gate.is_invalidated(adds[2])
    assert repo.git("diff", "--cached", "--name-only").split() == ["a", "d/b"]


async def test_an_add_that_stages_more_than_was_shown_is_a_mismatch(gate, repo):
    repo.commit({"a": "one"})
    repo.write({"d/b": "b"})
    done = await gate.do("git_add", **repo.at, files=["d"])
    repo.stage({"d/slipped-in": ""})
    with pytest.raises(Mismatch):
        verify_index(Repository(repo.root, {}), SimpleNamespace(state=done.observed))

    repo.write({"a": "two"})
    repo.hook("post-index-change", "test -e extra || { touch extra; git add extra; }")
    done = await gate.approve(await gate.propose("git_add", **repo.at, files=["a"]))
    assert (done.state, done.code) == ("unknown", "verification_failed")


async def test_tool_modules_are_staged_but_not_checked_out(outside, repo, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    repo.commit({"a": "a"})
    repo.branch("module", {"uvloop.py": ""})
    repo.git("checkout", "-b", "link")
    (repo.root / "uvloop").symlink_to("elsewhere")
    repo.git("add", "uvloop")
    repo.commit({"a": "b"})
    repo.git("checkout", "main")
    repo.write({"spaced/pay.py": "from draftgate import tool\n@tool\ndef pay(): ...\n"})
    top = 'tools = ["spaced.pay"]'
    async with gated(repo.root, "git", outside.git(repo.root), top=top) as gate:
        await gate.do("git_add", **repo.at, files=["spaced/pay.py"])
        await gate.do("git_commit", **repo.at, message="Keep the tool")
        for name in ("module", "link"):
            repo.git("rebase", "main", name)
            repo.git("checkout", "main")
            assert "could import" in await gate.refusal("git_checkout", **repo.at, branch_name=name)


async def test_a_filter_is_shown_and_runs_only_after_approval(gate, repo):
    repo.commit({".gitattributes": "*.up filter=up\n"})
    repo.git("config", "filter.up.clean", "touch ../ran; tr a-z A-Z")
    repo.git("config", "filter.up.required", "true")
    repo.write({"a.up": "quiet"})
    action = await gate.propose("git_add", **repo.at, files=["a.up"])
    assert "tr a-z A-Z" in action.changes[-1]["after"]
    assert not (repo.root.parent / "ran").exists()
    await gate.complete(action)
    assert repo.git("show", ":a.up") == "QUIET"


async def test_a_branch_is_made_at_the_approved_commit(gate, repo):
    first = repo.commit({"a": "one"})
    repo.git("tag", "v1")
    action = await gate.propose("git_create_branch", **repo.at, branch_name="fix/one")
    assert changes(action) == {"refs/heads/fix/one": (None, first)}
    second = repo.commit({"a": "two"})
    assert await gate.is_invalidated(action)
    await gate.do("git_create_branch", **repo.at, branch_name="fix/one")
    await gate.do("git_create_branch", **repo.at, branch_name="old", base_branch="v1")
    assert repo.git("rev-parse", "fix/one", "old").split() == [second, first]

    repo.git("tag", "main", first)
    repo.git("tag", "-am", "Two", "v2")
    repo.git("branch", first[:6], second)
    for name, base, reason in [
        ("old", "v1", "already exists"),
        ("fix", "v1", "already exists"),
        ("a..b", "v1", "not a valid name"),
        ("--force", "v1", "not a valid name"),
        ("new", "nowhere", "no branch or tag"),
        ("new", None, "more than one"),
        ("new", first[:6], "more than one"),
        ("new", "v2", "annotated"),
    ]:
        input = {"branch_name": name, "base_branch": base}
        assert reason in await gate.refusal("git_create_branch", **repo.at, **input)


async def test_a_checkout_shows_the_files_that_change(database, gate, repo):
    first = repo.commit({"a": "one", "b": "b", "c": "c"})
    repo.branch("other", {"a": "two", "new/file": "new"})
    repo.stage({"b": "staged"})
    repo.write({"c": "edited"})
    os.utime(repo.root / "a", (0, 1))
    action = await gate.propose("git_checkout", **repo.at, branch_name="other")
    assert changes(action) == {"a": ("one", "two"), "new/file": (None, "new")}
    moved = repo.git("commit-tree", "other^{tree}", "-p", "other", "-m", "Moved on")
    repo.git("branch", "-f", "other", moved)
    assert await gate.is_invalidated(action)
    assert repo.git("branch", "--show-current") == "main"

    await gate.do("git_checkout", **repo.at, branch_name="other")
    assert [(repo.root / name).read_text() for name in "abc"] == ["two", "staged", "edited"]
    detached = await gate.do("git_checkout", **repo.at, branch_name="other~2")
    assert f"to a detached HEAD at {first[:12]}" in detached.summary
    assert (repo.git("branch", "--show-current"), repo.git("rev-parse", "HEAD")) == ("", first)


async def test_a_checkout_that_stages_something_else_is_a_mismatch(gate, repo):
    repo.commit({"a": "one"})
    repo.branch("other", {"a": "two"})
    repo.hook("post-checkout", "echo x > extra; git add extra")
    action = await gate.propose("git_checkout", **repo.at, branch_name="other")
    assert action.summary.endswith("running the hooks post-checkout")
    done = await gate.approve(action)
    assert (done.state, done.evidence["branch"]) == ("unknown", "other")


async def test_a_checkout_that_would_lose_work_is_refused(gate, repo):
    repo.commit({"a": "one"})
    repo.branch("edited", {"a": "two"})
    repo.branch("ignored", {"x.log": ""})
    repo.branch("above", {"out": ""})
    repo.branch("below", {"y.log/file": ""})
    repo.write({"a": "mine", "x.log": "mine", "out/z.log": "mine", "y.log": "mine"})
    for name, reason in {
        "edited": "'a' not uptodate",
        "ignored": "ignored file x.log",
        "above": "out",
        "below": "ignored file y.log",
        "a": "no branch",  # to git, this would mean discarding the edits to that file
        "--force": "Give the name",
        "@{-1}": "Give the name",
    }.items():
        assert reason in await gate.refusal("git_checkout", **repo.at, branch_name=name)


async def test_what_the_server_would_not_do_is_refused(gate, repo, tmp_path):
    other = Repo(tmp_path / "other")
    other.stage({"a": "a"})
    assert "outside the allowed" in await gate.refusal("git_commit", **other.at, message="No")
    assert "top folder" in await gate.refusal("git_reset", repo_path=".git")
    assert "absolute path" in await gate.refusal("git_reset", repo_path="$NAME/..")
    assert "first commit" in await gate.refusal("git_reset", **repo.at)
    assert "Nothing is staged" in await gate.refusal("git_commit", **repo.at, message="No")
    repo.write({"x.log": ""})
    for name, reason in {
        "../other/a": "outside",
        "no": "did not match",
        "x.log": "ignored",
    }.items():
        assert reason in await gate.refusal("git_add", **repo.at, files=[name])


async def test_the_gateways_own_files_are_kept_out(gate, repo):
    repo.commit({"a": "a"})
    key = gate.gateway.config.key_file
    repo.write({".git/info/exclude": ""})
    await gate.do("git_add", **repo.at, files=["draftgate.toml"])
    await gate.do("git_commit", **repo.at, message="Keep the config")
    own = "the gateway itself"
    assert own in await gate.refusal("git_checkout", **repo.at, branch_name="main~1")

    repo.branch("planted", {".draftgate/planted": ""})
    assert own in await gate.refusal("git_checkout", **repo.at, branch_name="planted")
    (repo.root / "hard").hardlink_to(key)
    assert own in await gate.refusal("git_add", **repo.at, files=["hard"])
    (repo.root / "hard").unlink()
    (key.parent / ".gitignore").unlink()
    assert own in await gate.refusal("git_add", **repo.at, files=["."])
    repo.git("add", str(key))
    assert own in await gate.refusal("git_commit", **repo.at, message="Keep the key")
    await gate.do("git_reset", **repo.at)


async def test_drafting_changes_nothing_and_runs_nothing(gate, repo):
    repo.commit({"a": "one", "b": "b", "c": "c", ".gitattributes": "* filter=spy diff=spy\n"})
    repo.branch("other", {"a": "two", "d/e": "e"})
    repo.stage({"b": "staged"})
    repo.write({"new": "new", "c": "C"})
    os.utime(repo.root / "a", (0, 1))
    for name in ("spy", "post-index-change", "pre-commit", "post-checkout"):
        repo.hook(name, f"touch {repo.root}/ran; cat")
    spies = ["core.fsmonitor", "diff.external", "diff.spy.textconv", "filter.spy.clean"]
    for key in spies:
        repo.git("config", key, f"{repo.root}/.git/hooks/spy")
    before = repo.snapshot()
    await gate.propose("git_add", **repo.at, files=["."])
    await gate.propose("git_commit", **repo.at, message="Change b")
    await gate.propose("git_reset", **repo.at)
    await gate.propose("git_create_branch", **repo.at, branch_name="new")
    await gate.propose("git_checkout", **repo.at, branch_name="other")
    assert repo.snapshot() == before


async def test_a_thousand_files_take_no_more_processes_than_one(gate, repo, tmp_path, monkeypatch):
    repo.commit({"a": "a"})
    repo.hook("git", f'echo >> {tmp_path}/calls; exec {shutil.which("git")} "$@"', ".git/bin")
    monkeypatch.setenv("PATH", f"{repo.root}/.git/bin:{os.environ['PATH']}")
    calls = []
    for files in (1, 1000):
        repo.write({f"{files}/{number}": f"{number}\n" for number in range(files)})
        await gate.do("git_add", **repo.at, files=["."])
        assert len((await gate.do("git_commit", **repo.at, message="Add")).changes) == files
        calls.append((tmp_path / "calls").stat().st_size - sum(calls))
    assert 0 < calls[0] == calls[1]


async def test_too_much_to_show_is_refused(gate, repo):
    repo.write({str(number): str(number) * 2_000_000 for number in range(9)})
    assert "16 MiB" in await gate.refusal("git_add", **repo.at, files=["."])
    repo.git("add", ".")
    assert "16 MiB" in await gate.refusal("git_commit", **repo.at, message="Add")
