"""The how-to on gating MCP servers, followed with the real filesystem server."""

import re
from pathlib import Path

from desktop import QuickDesktop
from packed import AGENT, gated

from draftgate import Config

PAGE = Path(__file__).parents[2] / "docs/mcp-setup.md"


def test_add_shows_the_folders_and_replace_adds_one(outside, tmp_path, monkeypatch):
    notes, docs = tmp_path.resolve() / "notes", tmp_path.resolve() / "My Docs"
    for folder in (notes, docs):
        folder.mkdir()
    with QuickDesktop(tmp_path, monkeypatch) as desktop:
        desktop.run("mcp", "add", "files", "--", *outside.filesystem(notes))
        assert Config.load().upstreams["files"].cwd == "."
        desktop.config.write_text(f"{desktop.config.read_text()}\n{rule(notes)}")
        command = outside.filesystem(notes, docs)
        told = desktop.run("mcp", "add", "files", "--replace", "--", *command).stderr
        assert re.findall("Serves the folder (.*)", told) == [str(notes), str(docs)]
        assert [one.name for one in Config.load().rules] == ["scratch"]


async def test_the_rule_allows_writes_in_its_folder_alone(outside, tmp_path):
    notes = tmp_path.resolve() / "notes"
    (scratch := notes / "scratch").mkdir(parents=True)
    (scratch / "out").symlink_to(notes)
    async with gated(tmp_path, "filesystem", outside.filesystem(notes), more=rule(notes)) as gate:
        for tool, input in [
            ("create_directory", {"path": "scratch/new"}),
            ("write_file", {"path": f"{scratch}/a.md", "content": "a"}),
            ("edit_file", {"path": "scratch/a.md", "edits": [{"oldText": "a", "newText": "b"}]}),
            ("move_file", {"source": "scratch/a.md", "destination": "scratch/new/b.md"}),
        ]:
            action = await gate.send(tool, **input)
            assert (await gate.gateway.get(AGENT, action.id, wait=30)).state == "completed"
        for path in ("a.md", "scratch/../b.md", "scratch/out/c.md", "scratch.md"):
            await gate.propose("write_file", path=path, content="a")
        await gate.propose("move_file", source="scratch/new/b.md", destination="b.md")
    assert (scratch / "new/b.md").read_text() == "b"
    assert [*notes.iterdir()] == [scratch]


def rule(notes):
    text = re.search(r"(?s)## Allow writes.*?```toml\n(.*?)```", PAGE.read_text())[1]
    return text.replace("/home/you/notes", str(notes))
