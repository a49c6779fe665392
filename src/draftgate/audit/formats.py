"""The names of the files' formats. What a version means never changes: a change takes a new one."""

import re

from draftgate.errors import Unproven

EXPORT = "draftgate/export@v1"
RECEIPT = "draftgate/receipt@v1"


class LaterFormat(Unproven):
    """The file could not be checked, which says nothing against it."""


def refuse_later(document: object, known: str) -> None:
    """Ask this first, for a later version may have any other members."""
    kind, _, version = known.rpartition("@v")
    named = document.get("format") if isinstance(document, dict) else None
    found = re.fullmatch(rf"{re.escape(kind)}@v([1-9][0-9]{{0,5}})", str(named))
    if found and int(found[1]) > int(version):
        raise LaterFormat(
            f"This file is in the format {named}, of a later release. This draftgate reads "
            f"{known}. Upgrade it, and check the file again."
        )
