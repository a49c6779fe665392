"""Every text that is marked for translation has one, with the same placeholders."""

import ast
import re
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

import draftgate
from draftgate.languages import NAMES, catalogs, gettext, speaking
from draftgate.sheet import reasons

SOURCES = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]


def key(message):
    return message if isinstance(message, str) else message[0]


def placeholders(text):
    return {*re.findall(r"%\((\w+)\)", text)}


@pytest.mark.parametrize("language", [*NAMES][1:])
def test_the_catalogs_hold_just_the_texts_that_are_used(language):
    options = {"**.html": {"trimmed": "true", "silent": "false"}}
    found = extract_from_dir(Path(draftgate.__file__).parent, SOURCES, options)
    used = {key(message) for _, _, message, *_ in found}
    entries = [
        one for file in catalogs(language) for one in read_po(file.read_bytes().splitlines())
    ]
    entries = [entry for entry in entries if entry.id]
    assert {key(entry.id) for entry in entries} == used

    for entry in entries:
        english = entry.id[-1] if entry.pluralizable else entry.id
        assert key(entry.string) and placeholders(key(entry.string)) == placeholders(english)
        if not entry.pluralizable:
            with speaking(language):  # two catalogs may not disagree
                assert gettext(entry.id) == entry.string


def test_each_reason_is_still_worded_so_by_the_gateway():
    package = Path(draftgate.__file__).parent
    files = [
        file for one in ("core", "gateway", "identity") for file in package.glob(f"{one}/**/*.py")
    ]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    said = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    # The gateway fills in "result", as it does the particulars.
    parts = (part for one in reasons.REASONS for part in re.split(r"%\(\w+\)s|result", one))
    assert [part for part in parts if part.strip(' .:"') not in said] == []


def test_a_reason_keeps_its_particulars_and_a_tools_words_stay():
    with speaking("zh-Hans"):
        nested = reasons.translated('Denied by rule "100%". The action is as it was.')
        assert nested == "被规则“100%”禁止。 该操作保持不变。"
        assert [reasons.translated(own) for own in ("Failed", "")] == ["Failed", ""]
