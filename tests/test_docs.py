"""The docs say what the product does."""

import re
import subprocess
import sys

import pytest
from manual import PAGES, ROOT, blocks, page
from typer.main import get_command

from draftgate import Config
from draftgate.cli.commands import app
from draftgate.states import Code, State
from support import diagram, reference

each_page = pytest.mark.parametrize("file", PAGES, ids=lambda file: str(file.relative_to(ROOT)))


def prose(file):
    return re.sub(r"(?s)```.*?```", "", file.read_text())


def links(file):
    """Each as the file that it names, and the heading."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(file))
    return [((file.parent / (name or file.name)).resolve(), heading) for name, heading in found]


def anchors(file):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"\]\(.*?\)", "", prose(file)))
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


@each_page
def test_links_lead_somewhere(file):
    assert [to for to, _ in links(file) if not to.exists()] == []
    assert [(to.name, at) for to, at in links(file) if at and at not in anchors(to)] == []


def test_each_page_is_within_two_clicks_of_the_readme():
    near = {to for to, _ in links(ROOT / "README.md") if to.suffix == ".md"}
    reached = near | {to for file in near for to, _ in links(file)}
    assert [file for file in ROOT.glob("docs/**/*.md") if file not in reached] == []


def test_the_reference_is_what_make_docs_writes():
    assert [file.name for file, text in reference.pages().items() if file.read_text() != text] == []


@each_page
def test_each_config_is_one_that_loads(file):
    for text in re.findall(r"(?s)```toml\n(.*?)```", file.read_text()):
        Config.parse(text)


@pytest.fixture(scope="module")
def commands():
    """The options of each command, by its words."""

    def walk(command, words):
        yield words, {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
        for name, inner in getattr(command, "commands", {}).items():
            yield from walk(inner, (*words, name))

    return dict(walk(get_command(app), ()))


@each_page
def test_each_command_exists_with_its_options(file, commands):
    typed = "".join(re.findall(r"(?s)```(?:sh|console)\n(.*?)```", file.read_text()))
    lines = re.findall(r"(?m)(?:^|\$ |\$\()draftgate ([^#|;&)\n]*)", typed)
    for line in lines + re.findall(r"`draftgate ([^`]+)`", prose(file)):
        words, named = line.partition(" -- ")[0].split(), ()
        while words and (*named, words[0]) in commands:
            named = (*named, words.pop(0))
        is_group = any(other[:-1] == named for other in commands if other)
        assert not (is_group and words and words[0].isalpha() and words[0].islower()), line
        options = {*re.findall(r"(?<![\w-])--[\w-]+", " ".join(words))}
        assert options <= {*commands[named], "--help", "--config"}, line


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


def test_every_state_and_code_is_documented():
    assert [word for word in (*State, *Code) if f"`{word}`" not in page("actions")] == []


@pytest.mark.usefixtures("database")
def test_the_embedding_example_runs(tmp_path):
    (tmp_path / "example.py").write_text(blocks("embedding", "python")[0])
    printed = subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, text=True)
    assert printed == "sent to sales\n"
