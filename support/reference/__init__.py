"""The pages of docs/reference, made from the code. `make docs` writes them."""

from pathlib import Path

from support.reference import cli, config, http, python

FOLDER = Path(__file__).parents[2] / "docs/reference"

_PAGES = {"cli": cli.parts, "config": config.parts, "http": http.parts, "python": python.parts}
_NOTICE = "<!-- `make docs` makes this page from the code. Change the code, not the page. -->"


def pages() -> dict[Path, str]:
    return {
        FOLDER / f"{name}.md": "\n\n".join(filter(None, (_NOTICE, *parts()))) + "\n"
        for name, parts in _PAGES.items()
    }
