"""The `draftgate mcp` commands edit a config, and leave the rest of it as it was written."""

import tomllib

import pytest

from draftgate.cli.mcp.editing import TomlFile


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff# ours\r\n[defaults]\r\napprovers = ["a"]  # ours\r\n',
        'server.port = 1  # ours\nupstreams.old.url = "http://old"\nmcp.hold = "1s"',
        "defaults = {}  # ours",
        'defaults.approvers = [\n  "a",  # ours\n]\ntools = []',
        'upstreams = { old = { url = "http://old" } }  # ours\n',
        '[upstreams.a]\nurl = "http://a"\n[mcp]  # ours\n[upstreams.b]\nurl = "http://b"\n',
        '[upstreams]\nold.url = "http://old"  # ours\n[[rules]]\nname = "r"',
    ],
)
def test_a_config_keeps_the_way_it_was_written(tmp_path, text):
    (real := tmp_path / "real.toml").write_bytes(text.encode())
    real.chmod(0o640)
    (link := tmp_path / "link.toml").symlink_to(real)
    table = {"command": ["a", 'b "c"\n'], "env": {"A.B": "1"}, "cwd": "/"}
    file = TomlFile(link)
    file.put("upstreams", "gone", table)
    file.put("upstreams", "new", table)
    file.put("defaults", "approvers", ["a", "requester"])
    file.put("upstreams", "gone", None)
    file.save(keep_mode=True)

    saved, expected = real.read_bytes().decode(), tomllib.loads(text.lstrip("\ufeff"))
    expected.setdefault("upstreams", {})["new"] = table
    expected["defaults"] = {"approvers": ["a", "requester"]}
    assert tomllib.loads(saved.lstrip("\ufeff")) == expected
    assert saved[0] == text[0] and saved.count("# ours") == text.count("# ours")
    assert saved.count("\r\n") == (saved.count("\n") if "\r\n" in text else 0)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_after_the_last_rule_has_gone_another_can_be_written(tmp_path):
    rule = '[[rules]]\nname = "r"\n'
    (path := tmp_path / "a.toml").write_text(rule)
    file = TomlFile(path)
    file.drop("rules", 0)
    assert tomllib.loads(file.text + rule) == {"rules": [{"name": "r"}]}


def test_removing_a_table_keeps_the_comments_on_the_next(tmp_path):
    rest = '# Money needs two people.\n[[rules]]\nname = "money"\n'
    (path := tmp_path / "a.toml").write_text(f"[upstreams.a]\n[upstreams.a.env]\nA = 1\n\n{rest}")
    file = TomlFile(path)
    file.put("upstreams", "a", None)
    assert file.text.strip() == rest.strip()
