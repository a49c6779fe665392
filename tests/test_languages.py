"""Every text that is marked for translation has one, with the same placeholders."""

import re
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

import draftgate
from draftgate.languages import NAMES, catalogs, gettext, speaking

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
