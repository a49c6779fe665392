"""The commands, from what `--help` says."""

from collections.abc import Iterator
from inspect import cleandoc
from typing import Any

from typer.main import get_command

from draftgate.cli.commands import app
from support.reference.tables import table


def parts() -> Iterator[str]:
    commands = get_command(app).commands  # type: ignore[attr-defined]
    yield "# Commands"
    yield "[The command line](../cli.md) has what they share: `--config`, output and exit codes."
    yield " · ".join(f"[{name}](#draftgate-{name})" for name in commands)
    for name, command in commands.items():
        yield from _command(command, ["draftgate", name])


def _command(command: Any, words: list[str]) -> Iterator[str]:
    context = command.context_class(command)
    records = [one.get_help_record(context) for one in command.params if one.name != "config"]
    yield f"{'#' * len(words)} {' '.join(words)}"
    yield cleandoc(command.help).replace("\b\n", "")
    yield table(("Takes", "Meaning"), [(f"`{use}`", said) for use, said in filter(None, records)])
    for name, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from _command(inner, [*words, name])
