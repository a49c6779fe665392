"""The languages in which people are addressed. Source text is English, and is its own key.

Each package keeps its translations in `locales/LANGUAGE/*.po`. They are read as they are, so there
is nothing to compile.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from pathlib import Path
from typing import Literal

Language = Literal["en", "zh-Hans"]
NAMES: dict[Language, str] = {"en": "English", "zh-Hans": "简体中文"}

_spoken: ContextVar[Language] = ContextVar("language", default="en")


@contextmanager
def speaking(language: Language) -> Iterator[None]:
    token = _spoken.set(language)
    try:
        yield
    finally:
        _spoken.reset(token)


def spoken() -> Language:
    return _spoken.get()


def gettext(text: str) -> str:
    """With placeholders as in `%(name)s`, which the caller fills in."""
    return _translations(spoken()).gettext(text)


def ngettext(one: str, several: str, count: int) -> str:
    return _translations(spoken()).ngettext(one, several, count)


def N_(text: str) -> str:
    """Marks a text in a table, to be translated when it is used."""
    return text


def catalogs(language: Language) -> list[Path]:
    return sorted(Path(__file__).parent.glob(f"**/locales/{language}/*.po"))


@cache
def _translations(language: Language) -> NullTranslations:
    translations = NullTranslations()
    for file in catalogs(language):
        from babel.messages import mofile, pofile  # English needs none of it

        with file.open("rb") as source:
            mofile.write_mo(compiled := BytesIO(), pofile.read_po(source))
        translations.add_fallback(GNUTranslations(BytesIO(compiled.getvalue())))
    return translations
