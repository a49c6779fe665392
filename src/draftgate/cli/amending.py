"""`draftgate amend`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from draftgate.cli.consent import confirmed, require_open, require_reader
from draftgate.cli.options import ActionId, AsJson, ConfigPath, Digest, Note, Token, Url, Wait
from draftgate.cli.outcomes import raise_if_it_went_wrong
from draftgate.cli.output import print_json, say
from draftgate.cli.remote import connect
from draftgate.errors import InvalidInput
from draftgate.views import ActionView

_CONSEQUENCE = (
    "This action is cancelled with its votes, and another is drafted from the new input. "
    "If a rule allows that one, it runs with no further question."
)


def amend(
    action_id: ActionId,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="A new value: text in place of a text, and otherwise JSON. Repeat for more.",
        ),
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave one out. Repeat for more.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="The whole new input, as JSON.")
    ] = None,
    digest: Digest = None,
    note: Note = None,
    wait: Wait = 0,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Replace an action with one that has your values, and show the replacement."""
    from draftgate.cli.review import print_action
    from draftgate.sheet.lines import edit_lines

    if bool(settings or unset) == bool(file):
        raise typer.BadParameter("give either --set and --unset, or --input FILE.")
    if not all("=" in setting for setting in settings or ()):
        raise typer.BadParameter("write --set NAME=VALUE.")
    require_reader(digest)
    with connect(url, token, config) as client:
        old = client.get(action_id)
        input = _whole(file) if file else _edited(old, settings or [], unset or [])
        if digest is None:
            require_open(old, "amend")
            edits = [*edit_lines(_not_in(input, old.input), _not_in(old.input, input))]
            if not edits:
                raise InvalidInput.at("input", "it is the one that the action already has")
            digest = confirmed(old, "Amend it so?", {"New input": edits, "Then": [_CONSEQUENCE]})
        new = client.amend(old, input, digest=digest, note=note, wait=wait)
    if as_json:
        print_json(new)
    else:
        say(f"{old.id} is cancelled, and this replaces it:")
        print_action(new)
        if "approve" in new.can:
            say(f"Amending is no vote. To approve it: draftgate approve {new.id}")
    raise_if_it_went_wrong(new)


def _edited(action: ActionView, settings: list[str], unset: list[str]) -> dict[str, Any]:
    """What is not named is never written out and read back, and so stays exact."""
    for name in unset:
        if name not in action.input:
            raise InvalidInput.at(name, "the action's input does not have it")
    input = {name: value for name, value in action.input.items() if name not in unset}
    present = (action.params or {}) | action.input  # a default shows its type only in `params`
    for name, _, text in (setting.partition("=") for setting in settings):
        is_text = isinstance(present.get(name), str)  # so an id of 007 or a price of 9.10 is kept
        input[name] = text if is_text else _parsed(os.fsencode(text), name)
    return input


def _not_in(others: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    from draftgate.canonical import same

    return {
        name: value
        for name, value in values.items()
        if name not in others or not same(value, others[name])
    }


def _whole(file: Path) -> dict[str, Any]:
    from draftgate.canonical import parse, plain, text_of

    input = plain(parse(text_of(file.read_bytes(), file).encode(), str(file)), "input")
    if not isinstance(input, dict):
        raise InvalidInput.at("input", "it must be a JSON object")
    return input


def _parsed(text: bytes, field: str) -> Any:
    """As the gateway reads it, which refuses a number that would be rounded."""
    from draftgate.canonical import parse, plain

    try:
        value = parse(text)
    except InvalidInput as problem:
        fault = problem.detail.removeprefix("body: ")
        raise InvalidInput.at(field, f"{fault}. A text needs double quotes here.") from None
    return plain(value, field)
