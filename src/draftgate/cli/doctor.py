"""`draftgate doctor` and `draftgate schema`."""

import typer

from draftgate.cli.local import with_tools
from draftgate.cli.options import AsJson, ConfigPath
from draftgate.cli.output import print_json, print_table


def doctor(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Check the config, key, database, tools, upstreams and channels, and say what to fix.

    Exits with 1 if there is an error.
    """
    from draftgate.vetting.doctor import examine

    checks = with_tools(examine(config))
    is_well = all(check.status != "error" for check in checks)
    if as_json:
        print_json({"ok": is_well, "checks": [check._asdict() for check in checks]})
    else:
        print_table(("Check", "Status", "Detail"), checks, empty="")
    raise typer.Exit(0 if is_well else 1)


def schema() -> None:
    """Print the JSON Schema of draftgate.toml, for an editor."""
    from draftgate.vetting.config_schema import config_schema

    print_json(config_schema())
