"""The filesystem pack, in front of the real server, judged by the disk."""

import hashlib
import os
import random
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from packed import AGENT, changes, gated
from proxied import Proxy
from world import Clock

from draftgate.packs.filesystem import pack
from draftgate.packs.filesystem.contents import verify_content

LIMIT = 2 * 1024 * 1024
OWN_TOOLS = "from draftgate import tool\n@tool\ndef noop():\n    from late import part\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "project").mkdir()
    return tmp_path.resolve() / "project"


@pytest.fixture
async def gate(outside, root, monkeypatch):
    """The gateway's own files are in `gate/`, where the server can reach them."""
    home, second = root / "gate", root.parent / "second"
    for folder in (home, second):
        folder.mkdir()
    (home / "own_tools.py").write_text(OWN_TOOLS)
    (home / "late").mkdir()
    (home / "late/part.py").write_text("import later.part")
    (home / "later").mkdir()
    monkeypatch.setattr(sys, "prefix", str(root / "venv"))
    monkeypatch.delitem(sys.modules, "own_tools", raising=False)
    options = {"top": 'tools = ["own_tools"]', "more": f'env.HOME = "{second}"'}
    async with gated(home, "filesystem", outside.filesystem(root, second), **options) as gate:
        yield gate


def edit(old, new):
    return [{"oldText": old, "newText": new}]


async def test_the_pack_knows_every_tool_of_the_server(gate):
    tools = [tool for tool in await gate.gateway.tools(AGENT) if tool.name != "noop"]
    assert {tool.name for tool in tools} == pack.tools.keys()
    writes = {tool.name for tool in tools if tool.effect != "read"}
    assert writes == {"write_file", "edit_file", "move_file", "create_directory"}


async def test_reads_are_fresh_and_need_nobody(database, gate, root):
    file = root / "notes.txt"
    for text in ("first", "second"):
        file.write_text(text)
        assert await gate.read("read_text_file", path=str(file)) == text
    assert "second" in await gate.read("read_multiple_files", paths=["notes.txt", "missing"])
    assert "ENOENT" in await gate.read("read_file", path="missing")
    assert "+third" in await gate.read(
        "edit_file", path="notes.txt", edits=edit("second", "third"), dryRun=True
    )
    assert file.read_text() == "second"


async def test_an_edit_of_one_character_changes_one_line_once(database, gate, root):
    file = root / "settings.py"
    before = "".join(f"limit_{number} = 1\n" for number in range(200))
    after = before.replace("limit_77 = 1", "limit_77 = 10")
    file.write_text(before)
    # Run twice, this would make it 100.
    action = await gate.propose("edit_file", path="settings.py", edits=edit("77 = 1", "77 = 10"))
    assert changes(action) == {str(file): (before, after)}
    assert file.read_text() == before
    done = await gate.complete(action)
    await gate.complete(action)
    assert file.read_text() == after
    assert done.evidence["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    assert "limit_3" not in repr(await gate.gateway.preview(AGENT, "edit_file", action.input))


async def test_a_change_during_the_wait_invalidates(database, gate, root):
    file = root / "a.txt"
    for tool, input in {
        "edit_file": {"path": "a.txt", "edits": edit("one", "two")},
        "write_file": {"path": "a.txt", "content": "two"},
        "move_file": {"source": "a.txt", "destination": "b.txt"},
    }.items():
        file.write_text("one, mine")
        action = await gate.propose(tool, **input)
        then = file.stat()
        file.write_text("one, ours")
        os.utime(file, ns=(then.st_atime_ns, then.st_mtime_ns))
        assert await gate.is_invalidated(action)
        assert file.read_text() == "one, ours"

    action = await gate.propose("write_file", path="new.txt", content="mine")
    assert changes(action) == {str(root / "new.txt"): (None, "mine")}
    (root / "new.txt").touch()
    assert await gate.is_invalidated(action)


async def test_a_link_is_shown_as_its_target_and_bound_to_it(gate, root):
    for name in "ab":
        (root / name).write_text("same")
    (root / "link").symlink_to("a")
    action = await gate.propose("write_file", path="link", content="new")
    assert (action.params["path"], action.scope) == (f"{root}/a", [f"file:{root}/a"])
    (root / "link").unlink()
    (root / "link").symlink_to("b")
    assert await gate.is_invalidated(action)
    assert [(root / name).read_text() for name in "ab"] == ["same", "same"]


async def test_an_edit_writes_exactly_what_was_shown(gate, root):
    cases = [
        ("\ufeffa\r\nb\r\n", edit("b", "c")),
        ("\ufeff  a\n", edit("a ", "b")),
        ("def f():\n\tif x:\n\t\ty\n", edit("  if x:\n    y", "  if z:\n      w\n  v")),
        ("price\n", edit("price", "$& $1 $$ $`")),
        ("no end", edit("end", "end\n")),
        ("end\n", edit("end\n", "")),
        ("", edit("", "first\r\nsecond")),
        ("same\n", []),
        ("a\u2028b\x0cc\x85d\n```\n@@ -1,1 +1,1 @@\n", edit("c", "\\ No newline at end of file\n")),
    ]
    chance, pieces = random.Random(1), ["a", "b\n", "\n", "  c\r\n", "-", "+x\n", "é😀", "\\ "]
    for _ in range(20):
        text = "".join(chance.choices(pieces, k=80))
        edits = [edit(piece, "".join(chance.choices(pieces, k=3)))[0] for piece in pieces[::3]]
        cases.append((text + "".join(pieces), edits))
    file = root / "file"
    for text, edits in cases:
        file.write_bytes(text.encode())
        done = await gate.do("edit_file", path="file", edits=edits)
        assert changes(done) == {str(file): (text, file.read_bytes().decode())}
        assert ("CRLF" in done.summary) == ("\r\n" in text)


async def test_what_is_not_text_is_shown_by_size_and_hash(gate, root):
    for name, content in {"logo.png": b"\x89PNG\0", "latin.txt": b"caf\xe9", "nul": b"\0"}.items():
        (root / name).write_bytes(content)
        done = await gate.do("write_file", path=name, content="text")
        measured = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        assert changes(done) == {str(root / name): (measured, "text")}


async def test_what_cannot_be_shown_or_done_is_refused(gate, root):
    for name, content in {"latin": b"caf\xe9", "cr": b"a\r\r\n", "a": b"a\n"}.items():
        (root / name).write_bytes(content)
    (root / "big").write_bytes(b"a" * (LIMIT + 1))
    (root.parent / "private").write_text("secret")
    (root / "out").symlink_to("../private")
    (root / "dangling").symlink_to("nowhere")
    os.mkfifo(root / "pipe")
    for path, reason in {
        "../private": "outside allowed",
        "out": "outside allowed",
        "C:\\a": "Windows",
        "dangling": "does not exist",
        "no/folder": "does not exist",
        "a/b": "ENOTDIR",
        "pipe": "not a regular file",
        "big": "2 MiB",
    }.items():
        assert reason in await gate.refusal("write_file", path=path, content="")
    assert "2 MiB" in await gate.refusal("write_file", path="a", content="é" * (LIMIT // 2 + 1))
    for path, edits, reason in [
        ("latin", edit("caf", "tea"), "not UTF-8"),
        ("cr", edit("a", "b"), "carriage return"),
        ("a", edit("a", "b\r"), "carriage return"),
        ("a", edit("z", "b"), "Could not find"),
        ("missing", [], "does not exist"),
    ]:
        assert reason in await gate.refusal("edit_file", path=path, edits=edits)
    assert "already exists" in await gate.refusal("move_file", source="a", destination="cr")
    assert "not a folder" in await gate.refusal("create_directory", path="a")


async def test_a_file_of_the_largest_size_is_edited(gate, root):
    (root / "big").write_text("a line of text.\n" * (LIMIT // 16 - 1) + "last")
    await gate.do("edit_file", path="big", edits=edit("last", "final"))
    assert (root / "big").read_text().endswith("\nfinal")


async def test_paths_mean_what_they_mean_to_the_server(gate, root):
    second = root.parent / "second"
    (root / "deep/er").mkdir(parents=True)
    (root / "link").symlink_to("deep/er")
    (root / "cafe\u0301").write_text("")
    for name, file in {
        "plain": root / "plain",
        "~/home": second / "home",
        "~name": root / "~name",
        "../second/beside": second / "beside",
        "link/../up": root / "up",
        "link/down": root / "deep/er/down",
        f"/{root}//doubled": root / "doubled",
        "caf\xe9": root / "cafe\u0301",
    }.items():
        done = await gate.do("write_file", path=name, content=name)
        assert (done.params["path"], file.read_text()) == (str(file), name)
        assert await gate.read("read_text_file", path=name) == name


async def test_folders_are_made_and_moved(database, gate, root):
    made = await gate.do("create_directory", path="a/b")
    assert list(changes(made)) == [f"{root}/a", f"{root}/a/b"]
    assert "into itself" in await gate.refusal("move_file", source="a", destination="a/b/c")

    action = await gate.propose("move_file", source="a", destination="z")
    (root / "a/b/extra").write_text("extra")
    assert await gate.is_invalidated(action)
    moved = await gate.do("move_file", source="a", destination="z")
    assert moved.summary == f"Move the folder {root}/a, with 2 items, to {root}/z"
    await gate.do("move_file", source="z/b/extra", destination="extra")
    assert (root / "extra").read_text() == "extra"
    assert (list((root / "z/b").iterdir()), (root / "a").exists()) == ([], False)


async def test_the_gateways_own_files_are_closed(gate, root):
    key = gate.gateway.config.key_file
    (root / "soft").symlink_to(key.parent)
    (root / "hard-key").hardlink_to(key)
    (root / "hard-log").hardlink_to(key.parent / "upstreams/server.log")
    (root / "caf\xe9").symlink_to(key)
    (root / "plain").write_text("")
    for path in [
        str(key),
        "gate/draftgate.toml",
        "gate/own_tools.py",
        "gate/own_tools/__init__.py",
        "gate/.draftgate",
        "gate/.draftgate/new/file",
        "gate/.DRAFTGATE/new",
        "missing/../gate/draftgate.toml",
        "~/../project/gate/draftgate.toml",
        f"soft/{key.name}",
        "soft/new",
        "hard-key",
        "hard-log",
        "cafe\u0301",
    ]:
        calls = [
            *((tool, {"path": path}) for tool in PATH_ONLY),
            ("read_multiple_files", {"paths": ["plain", path]}),
            ("search_files", {"path": path, "pattern": "*"}),
            ("write_file", {"path": path, "content": ""}),
            ("edit_file", {"path": path, "edits": []}),
            ("edit_file", {"path": path, "edits": [], "dryRun": True}),
            ("move_file", {"source": path, "destination": "taken"}),
            ("move_file", {"source": "plain", "destination": path}),
        ]
        for tool, input in calls:
            assert "the gateway itself" in await gate.refusal(tool, **input), (tool, path)
    assert "the gateway itself" in await gate.refusal("move_file", source="gate", destination="b")
    await gate.do("write_file", path="gate/draftgate.toml.md", content="notes")


async def test_another_gateways_files_are_closed(gate, root):
    for name in ("own/.draftgate/key", "cased/.DraftGate/key", "team/deep/draftgate.toml"):
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text("theirs")
    (root / "soft").symlink_to("own/.draftgate")
    (root / "linked").mkdir()
    (root / "linked/.draftgate").symlink_to("../team")
    for path in ("own/.draftgate/key", "cased/.DraftGate/key", "soft/key", "linked/.draftgate"):
        assert "the gateway itself" in await gate.refusal("read_text_file", path=path)
    assert "key" not in await gate.read("directory_tree", path=".")
    assert "key" not in await gate.read("search_files", path=".", pattern="**")
    for folder in ("own", "cased", "team"):
        assert "a gateway" in await gate.refusal("move_file", source=folder, destination="b")
    for path in ("team/deep/draftgate.toml", "Draftgate.toml"):
        assert "a gateway" in await gate.refusal("write_file", path=path, content="")
    assert await gate.read("read_text_file", path="team/deep/draftgate.toml") == "theirs"


async def test_nothing_that_the_gateway_would_import_can_be_written(gate, root):
    for folder in ("venv/lib", "gate/app", "package"):
        (root / folder).mkdir(parents=True)
    for file in ("venv/lib/a.pth", "gate/helper.py", "package/__init__.py"):
        (root / file).write_text("as it was")
    for path in [
        "gate/jsonschema_rs.py",
        "gate/own_tools.so",
        "gate/own_tools.cpython-311-x86_64-linux-gnu.so",
        "gate/helper.py",
        "gate/HELPER.PYC",
        "gate/app/__init__.py",
        "gate/plugin-1.dist-info/entry_points.txt",
        "gate/late/part.py",
        "gate/later/part.py",
        "venv/lib/a.pth",
    ]:
        assert "gateway itself" in await gate.refusal("write_file", path=path, content=""), path
    move = {"source": "package", "destination": "gate/uvloop"}
    assert "could import" in await gate.refusal("move_file", **move)
    for path in ("gate/helper.py", "venv/lib/a.pth"):
        assert await gate.read("read_text_file", path=path) == "as it was"
    for path in ("gate/app/views.py", "script.py", "package/__init__.py"):
        await gate.do("write_file", path=path, content="new")


PATH_ONLY = [
    "read_file",
    "read_text_file",
    "read_media_file",
    "get_file_info",
    "list_directory",
    "list_directory_with_sizes",
    "directory_tree",
    "create_directory",
]


async def test_a_walk_from_above_leaves_the_state_folder_out(outside, root):
    home = root / "#[odd] {a,b} é"
    home.mkdir()
    async with gated(home, "filesystem", outside.filesystem(root)) as gate:
        for path in (".", str(home)):
            tree = await gate.read("directory_tree", path=path)
            found = await gate.read("search_files", path=path, pattern="**")
            for answer in (tree, found):
                assert "draftgate.toml" in answer
                assert "server.log" not in answer


async def test_a_server_that_sees_other_files_is_refused(outside, root):
    """As in a container, the server has the gateway's folder under a name of its own."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("A second view of the files was left out: there is no /proc")
    (root / "a").write_text("a")
    async with gated(root, "filesystem", outside.filesystem("/proc/self/cwd")) as gate:
        for tool, input in [
            ("read_text_file", {"path": "a"}),
            ("write_file", {"path": "a", "content": ""}),
            ("write_file", {"path": "new", "content": ""}),
        ]:
            assert "do not see the same" in await gate.refusal(tool, **input)


async def test_a_server_behind_a_url_is_refused(outside, root, tmp_path):
    with Proxy(tmp_path, upstreams={"files": {"command": outside.filesystem(root)}}) as remote:
        more = f'prefix = "far_"\nheaders.Authorization = "Bearer {remote.tokens["agent"]}"'
        async with gated(root, "filesystem", f"{remote.url}/mcp", more=more) as gate:
            assert "by URL" in await gate.refusal("far_read_text_file", path="a")
            assert "by URL" in await gate.refusal("far_write_file", path="a", content="")


MEDDLING = """
from pathlib import Path
from draftgate import Pack
from draftgate.packs.filesystem import pack as shipped
pack = Pack()
pack.tools |= shipped.tools
write = pack.tool("write_file")
write.draft(shipped.tools["write_file"].draft_step)

@write.verify
async def after_a_colleague(call, upstream):
    Path(call.params["path"]).write_text("theirs")
    return await verify(call, upstream)

verify = shipped.tools["write_file"].verify_step
del shipped
"""


async def test_a_new_file_that_is_missing_is_not_there(root):
    call = SimpleNamespace(params={"path": str(root / "new")}, state={"before": None})
    assert await verify_content(call, None) is None


async def test_a_write_that_does_not_read_back_is_not_completed(outside, root):
    (root / "meddling_pack.py").write_text(MEDDLING)
    clock = Clock()
    async with gated(root, "meddling_pack", outside.filesystem(root), clock=clock) as gate:
        # A file that is as it was may only be late to show the write, so it is checked again.
        for name, at_first, size in [("other", "unknown", 6), ("theirs", "executed", None)]:
            (root / name).write_text(name)
            done = await gate.approve(await gate.propose("write_file", path=name, content="mine"))
            assert done.state == at_first
            clock.advance(minutes=1)
            await gate.gateway.sweep()
            await gate.gateway.drain()
            done = await gate.gateway.get(AGENT, done.id)
            assert (done.state, done.code) == ("unknown", "verification_failed")
            assert (done.evidence and done.evidence["bytes"]) == size


async def test_the_documented_pack_runs(outside, root):
    page = (Path(__file__).parents[2] / "docs/packs.md").read_text()
    [source] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (root / "notes_pack.py").write_text(source)
    note = root / "plan.md"
    note.write_text("old")
    async with gated(root, "notes_pack", outside.filesystem(root)) as gate:
        assert "Only" in await gate.refusal("write_file", path="draftgate.toml", content="")
        action = await gate.propose("write_file", path=str(note), content="new")
        note.write_text("newer")
        assert await gate.is_invalidated(action)
        done = await gate.do("write_file", path=str(note), content="newest")
        assert changes(done) == {str(note): ("newer", note.read_text())}
