"""Each file that a person hands over, as editors and shells save it."""

import json
import re

import pytest
from typer.testing import CliRunner
from vetted import rule, write_site

from draftgate import Config
from draftgate.cli import amending, proving
from draftgate.cli.commands import app
from draftgate.cli.hook.settings import Settings
from draftgate.cli.mcp import importing
from draftgate.cli.mcp.editing import TomlFile
from draftgate.cli.presence import Presence
from draftgate.config.variables import Variables
from draftgate.errors import ConfigError, InvalidInput, Unproven
from draftgate.store.key import read_key

INPUT = '{"amount": 5,\n"to": "Zoë"}\n'


def beside(file):
    return file.parents[1] / "draftgate.toml"


# By a file's name: its text, and how "Zoë" is read from it.
FILES = {
    "draftgate.toml": ('\ntools = ["Zoë"]\n', lambda file: Config.load(file).tools[0]),
    "edited.toml": ('\nname = "Zoë"\n', lambda file: TomlFile(file).get("name")),
    "secrets.toml": (
        '\nWHO_IT_IS = "Zoë"\n',
        lambda file: Variables(Config.parse("", beside(file))).fill("${WHO_IT_IS}"),
    ),
    "agent.token": ("\nZoë\n", lambda file: Presence(beside(file)).token()),
    "mcp.json": (
        '{"mcpServers":\n{"a": {"command": "Zoë"}}}\n',
        lambda file: importing.read(file, [], prefixed=False)["a"].command[0],
    ),
    "settings.json": ('{\n"name": "Zoë"}\n', lambda file: Settings(file).values["name"]),
    "input.json": (INPUT, lambda file: amending._whole(file)["to"]),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_the_same_or_is_named_with_the_line(tmp_path, name):
    text, read = FILES[name]
    (file := tmp_path / ".draftgate" / name).parent.mkdir()
    for saved in (text, "\ufeff" + text, text.replace("\n", "\r\n"), text.strip()):
        file.write_bytes(saved.encode())
        assert read(file) == "Zoë"
    for encoding, line in (("utf-16", 1), ("cp1252", 2)):
        file.write_bytes(text.encode(encoding))
        with pytest.raises(ConfigError, match=re.escape(f"{file}: line {line} is not UTF-8")):
            read(file)


def test_a_key_that_powershell_wrote_is_refused_with_the_cause(tmp_path):
    (file := tmp_path / "key").write_text("ab" * 32, "utf-16")
    with pytest.raises(ConfigError, match="key: line 1 is not UTF-8"):
        read_key(file)


def test_standard_input_may_have_a_byte_order_mark(tmp_path):
    config = write_site(tmp_path, rule("hers", "deny", "params.to == 'Zoë'"))
    words = ["policy", "explain", "pay", "-", "--agent=a", "--json", f"--config={config}"]
    done = CliRunner().invoke(app, words, INPUT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert json.loads(done.stdout)["ruling"]["decision"] == "deny"
    done = CliRunner().invoke(app, words, INPUT.encode("utf-16"))
    assert "INPUT: line 1 is not UTF-8" in str(done.exception)


@pytest.mark.parametrize("name", ["Bücher", "Bu\u0308cher", "\uff22ücher"])
def test_a_server_gets_one_name_however_its_accents_were_saved(tmp_path, name):
    (file := tmp_path / "mcp.json").write_text(json.dumps({"servers": {name: {"command": "a"}}}))
    assert importing.read(file, [], prefixed=False)[name].name == "Bucher"


def test_a_file_with_the_wrong_content_is_named(tmp_path):
    (file := tmp_path / "wrong.txt").write_text("{\n,")
    with pytest.raises(InvalidInput, match=r"wrong\.txt: not valid JSON.* line 2"):
        amending._whole(file)
    with pytest.raises(Unproven, match=r"wrong\.txt: It holds no public key"):
        proving.public_keys([str(file)])
