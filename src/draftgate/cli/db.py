"""`draftgate db`."""

from pathlib import Path
from typing import Annotated

import typer

from draftgate.cli.options import ConfigPath, takes_config
from draftgate.cli.output import say
from draftgate.display import counted, moment
from draftgate.errors import ConfigError

app = typer.Typer(
    help="Back up, restore, move and upgrade the database.",
    callback=takes_config,
    no_args_is_help=True,
)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file to write.")],
    config: ConfigPath = None,
) -> None:
    """Write the database to a new file, as it is at one moment. The gateway may be serving."""
    from draftgate.config import Config
    from draftgate.store.backups import back_up

    loaded = Config.load(config)
    say(f"Wrote {file}, with {_actions(back_up(loaded, file))}.")
    say(f"It holds no key, and cannot be restored without {loaded.key_file}. Keep that apart.")
    say("It does hold every action's parameters and results, unencrypted.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `db backup`.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard all that the database holds.")
    ] = False,
    config: ConfigPath = None,
) -> None:
    """Fill the database from a backup. Every write that was still open in it becomes unknown."""
    from draftgate.config import Config
    from draftgate.gateway import restoring

    done = restoring.restore(Config.load(config), file, replace=replace)
    say(f"Restored {_actions(done.actions)}, as of {moment(done.taken_at)}.")
    if done.in_doubt:
        say(
            f"{_actions(done.in_doubt)} may have run since, and will not be sent. Once the gateway "
            "serves, verify steps settle what they can. See: draftgate list --state unknown"
        )
    say("The backup knows nothing of what came after it:")
    say("- Later actions are forgotten. An agent that repeats such a call makes a new action.")
    say("- Later rejections and revocations are undone. Before you resume, revoke tokens, disable")
    say("  people and take roles away again. See `draftgate token list` and `draftgate user list`.")
    say("- Later erasures are undone. Run `draftgate erase` again for each.")
    say("Writes are paused. Once you have seen to these, run: draftgate resume")
    say("If the backup came from another database than this one, never serve that one again.")
    for node in done.silent_nodes:
        say(f"Once you are sure that {node} has stopped, run: draftgate node stopped {node}")


@app.command()
def copy(
    url: Annotated[str, typer.Argument(metavar="URL", help="An empty PostgreSQL database.")],
    config: ConfigPath = None,
) -> None:
    """Move from SQLite to PostgreSQL, history and all. The SQLite file is never served again."""
    from draftgate.config import Config
    from draftgate.gateway.moving import move

    loaded = Config.load(config)
    say(f"Copied {_actions(move(loaded, url))}. The SQLite file will not be served again.")
    say(f"Give every node that URL as DRAFTGATE_DATABASE_URL, and the key in {loaded.key_file}.")
    setting = '[database] type = "postgresql"'
    try:
        _require_postgresql(loaded.path)
    except (ConfigError, OSError):
        say(f"Add {setting} to {loaded.path}, so that no node starts without that URL.")
    else:
        say(f"Added {setting} to {loaded.path}, so that no node starts without that URL.")


def _require_postgresql(file: Path) -> None:
    from draftgate.canonical import text_of
    from draftgate.config import Config

    table = '\n[database]\ntype = "postgresql"\n'
    Config.parse(text_of(file.read_bytes(), file) + table, file)  # it may have the table already
    with file.open("a", encoding="utf-8") as config:
        config.write(table)


@app.command()
def upgrade(config: ConfigPath = None) -> None:
    """Bring the database's schema up to this draftgate's, as starting a gateway also does."""
    from contextlib import closing

    from draftgate.config import Config
    from draftgate.store import schema, setup
    from draftgate.store.batch import NO_TENANT
    from draftgate.store.database import Database

    loaded = Config.load(config)
    with (
        setup.failing_as("The database was not upgraded"),
        closing(Database(loaded)) as database,
        database.transaction([NO_TENANT]) as connection,
    ):
        before = setup.revision(connection)
        setup.make_ready(connection, loaded.key_file)
    how = {None: "was created at", schema.REVISION: "is already at"}
    say(f"{database.name} {how.get(before, f'went from {before} to')} revision {schema.REVISION}.")


def _actions(count: int) -> str:
    return counted(count, "action")
