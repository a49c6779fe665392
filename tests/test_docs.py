"""The docs say what the product does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from draftgate import Config
from draftgate.api import ROUTES
from draftgate.cli.commands import app
from draftgate.states import Code, State
from support import diagram

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.mark.parametrize("file", PAGES, ids=lambda file: str(file.relative_to(ROOT)))
def test_links_lead_somewhere(file):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", file.read_text())
    assert [link for link in links if not (file.parent / link).exists()] == []


def test_every_guarantee_names_tests_that_exist():
    source = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    rows = re.findall(r"^\| P\d+ .*", page("guarantees"), re.MULTILINE)
    assert len(rows) == 15
    for row in rows:
        assert set() < {*re.findall(r"`(test_\w+)`", row)} <= {*re.findall(r"def (\w+)", source)}


def test_the_architecture_has_the_tables_diagram_and_names_files_that_exist():
    text = (ROOT / "ARCHITECTURE.md").read_text()
    assert f"```mermaid\n{diagram.mermaid()}```" in text
    files = re.findall(r"`([\w/]+\.py)`", text)
    assert files
    assert [one for one in files if not (ROOT / "src/draftgate" / one).exists()] == []


def test_the_documented_defaults_are_the_defaults():
    defaults, *others = blocks("config", "toml")
    assert Config.parse(defaults).model_dump() == Config().model_dump()
    for text in others:
        assert Config.parse(text).model_dump() != Config().model_dump()


def test_every_state_code_and_route_is_documented():
    assert [word for word in (*State, *Code) if f"`{word}`" not in page("actions")] == []
    endings = {route.path_format.rpartition("/")[2] for route in ROUTES}
    assert [ending for ending in endings if f"/{ending}" not in page("http")] == []


def test_each_command_for_auditors_exists_with_its_options():
    commands = re.findall(r"`draftgate ([^`]+)`", page("auditors"))
    assert len(commands) > 10
    for words in map(str.split, commands):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for one in command.params for name in one.opts}
        assert {word for word in words if word.startswith("--")} <= options


@pytest.mark.usefixtures("database")
def test_the_embedding_example_runs(tmp_path):
    (tmp_path / "example.py").write_text(blocks("embedding", "python")[0])
    printed = subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, text=True)
    assert printed == "sent to sales\n"
